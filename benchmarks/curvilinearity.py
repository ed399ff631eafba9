"""How often does check_curvilinearity raise an alarm, on linear scores and on curved ones?

Each sample has 500 subjects with five visits, and a whole-number score from 0 to 100.
"""

import time
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import argument_parser, format_seconds, markdown_table, progress, publish, verdict

import mixedcog as mc

SUBJECTS, VISITS, SAMPLES = 500, 5, 100
MOST_ALARMS = 0.1


class Scenario(NamedTuple):
    """Random effects from a gamma with this shape (None for normal), and a bend in the scale."""

    shape: float | None
    slopes: bool = False
    bend: float = 0.0


SCENARIOS = {
    "normal": Scenario(None),
    "gamma2": Scenario(2),
    "gamma2-slopes": Scenario(2, slopes=True),
    "exponential": Scenario(1),
    "normal-curved": Scenario(None, bend=0.005),
    "gamma2-curved": Scenario(2, bend=0.005),
}


def sample(scenario: Scenario, seed: int) -> pd.DataFrame:
    """Visits whose random effects have a long lower tail, as cognition does."""
    rng, shape = np.random.default_rng(seed), scenario.shape
    size = 2, SUBJECTS
    effects = (
        rng.normal(size=size)
        if shape is None
        else (shape - rng.gamma(shape, size=size)) / shape**0.5
    )
    subject, t = np.divmod(np.arange(SUBJECTS * VISITS), VISITS)
    level, slope = effects[:, subject]
    y = subject % 2 + 6 * level + (scenario.slopes * slope - 1) * t + 3 * rng.normal(size=len(t))
    y = (60 + y - scenario.bend * y**2).round().clip(0, 100)
    return pd.DataFrame({"id": subject, "t": t, "x": subject % 2, "y": y})


def row(name: str, samples: int) -> list[str]:
    """A scenario's share of alarms, by AIC alone and by the verdict."""
    scenario, start, alarms = SCENARIOS[name], time.process_time(), []
    progress(name)
    formula = f"y ~ t*x + ({'t' if scenario.slopes else 1}|id)"
    for seed in range(samples):
        check = mc.check_curvilinearity(formula, sample(scenario, seed), (0, 100))
        alarms.append((check.curvilinear or check.gain_with_classes is not None, check.curvilinear))
    by_aic, final = np.mean(alarms, axis=0)
    met = "" if scenario.bend else verdict(final < MOST_ALARMS)
    seconds = format_seconds((time.process_time() - start) / samples)
    return [name, str(samples), f"{by_aic:.0%}", f"{final:.0%}", met, seconds]


def main() -> None:
    """Print the table."""
    parser = argument_parser(__doc__, SCENARIOS)
    parser.add_argument("--samples", type=int, default=SAMPLES)
    arguments = parser.parse_args()
    header = ["Scenario", "Samples", "By AIC alone", "Alarms", "Under 10%", "Mean time"]
    rows = [row(name, arguments.samples) for name in arguments.only or SCENARIOS]
    complete = not arguments.only and arguments.samples >= SAMPLES
    publish("curvilinearity", [markdown_table(header, rows)], complete)


if __name__ == "__main__":
    main()
