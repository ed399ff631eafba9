"""Time and peak memory of every public operation, by number of subjects and by shape of data."""

import io
import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import common
import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
from common import Study, shaped_study

import mixedcog as mc

SIZES = (50, 500, 10_000, 100_000)
PATIENCE_SECONDS = 4.0
FIT_REPEAT_SECONDS = 0.3


class Workspace:
    """A study, with the fits and the file that its operations share."""

    def __init__(self, study: Study, directory: Path) -> None:
        self.study = study
        self.path = directory / "results.mixedcog"
        self._fits: dict[str, Any] = {}

    def refit(self, model: str) -> None:
        """Fit a model, and keep the results for later operations."""
        self._fits[model] = common.fit(model, self.study)

    def results(self, model: str) -> Any:
        """A model's results, fitted on first use."""
        if model not in self._fits:
            self.refit(model)
        return self._fits[model]


@dataclass(frozen=True)
class Operation:
    """``prepare`` is not timed; it gives the call that is.

    Results cache what they compute, so by default a call is timed only once.
    """

    prepare: Callable[[Workspace], Callable[[], object]]
    repeat_seconds: float = 0.0


def fitting(model: str) -> Operation:
    """Fit a model from its formula."""
    return Operation(lambda space: partial(space.refit, model), FIT_REPEAT_SECONDS)


def on_study(action: Callable[[Study], object]) -> Operation:
    """Act on a study that has no fit yet."""
    return Operation(lambda space: partial(action, space.study))


def on_results(action: Callable[[Any], object], model: str = "threshold") -> Operation:
    """Act on a fitted model."""
    return Operation(lambda space: partial(action, space.results(model)))


def on_new_rows(action: Callable[[Any, pd.DataFrame], object], n_rows: int = 0) -> Operation:
    """Act on the threshold fit and ``n_rows`` new rows, or as many as it was fitted to."""

    def prepare(space: Workspace) -> Callable[[], object]:
        rows = common.new_rows(space.study, n_rows or len(space.study.data))
        return partial(action, space.results("threshold"), rows)

    return Operation(prepare)


def prepare_comparison(space: Workspace) -> Callable[[], object]:
    """Compare a discrete model with two continuous ones."""
    return partial(mc.compare, {m: space.results(m) for m in ("threshold", "linear", "splines")})


def prepare_lr_test(space: Workspace) -> Callable[[], object]:
    """Test the random slope."""
    intercept_only = common.fit("beta", Study(space.study.data, "mmse ~ t*educ + (1|id)"))
    return partial(mc.lr_test, intercept_only, space.results("beta"))


def prepare_load(space: Workspace) -> Callable[[], object]:
    """Open a saved fit."""
    space.results("threshold").save(space.path)
    return partial(mc.load, space.path)


def render(figure: Any) -> None:
    """Draw a figure to PNG, since matplotlib does most of its work only then."""
    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


OPERATIONS = {
    **{f"fit-{model}": fitting(model) for model in common.MODELS},
    "summary": on_results(lambda res: str(res.summary())),
    "wald-test-terms": on_results(lambda res: res.wald_test_terms()),
    "random-effects": on_results(lambda res: res.random_effects),
    "predict-population": on_new_rows(lambda res, rows: res.predict(rows)),
    "predict-subject": on_new_rows(lambda res, rows: res.predict(rows, level="subject")),
    "predict-prob": on_new_rows(lambda res, rows: res.predict(rows, which="prob")),
    "bands-100": on_new_rows(common.bands, 100),
    "contrast-100": on_new_rows(
        lambda res, rows: res.contrast(rows.assign(educ=1), rows.assign(educ=0)), 100
    ),
    "years-equivalent": on_results(lambda res: res.years_equivalent("educ", time="t", at=[0, 1])),
    "resid": on_results(lambda res: res.resid),
    "resid-quantile": on_results(lambda res: res.resid_quantile(rng=0)),
    "discrete-loglike-beta": on_results(lambda res: res.discrete_loglike(), "beta"),
    "compare-3": Operation(prepare_comparison),
    "lr-test": Operation(prepare_lr_test),
    "check-curvilinearity": on_study(
        lambda s: mc.check_curvilinearity(s.formula, s.data, score_range=s.score_range)
    ),
    "select-components-K2-4": on_study(
        lambda s: mc.select_components(common.MODELS["binomial-K8"](s), k=range(2, 5))
    ),
    "simulate": on_results(lambda res: res.simulate(rng=0)),
    "bootstrap-5-beta": on_results(lambda res: res.bootstrap(5, rng=0, n_jobs=1), "beta"),
    "describe-waves": on_study(
        lambda s: mc.describe_waves(s.data.assign(wave=s.data["t"] // 0.5), "mmse", "wave")
    ),
    "plot-spaghetti": on_study(lambda s: render(mc.plot_spaghetti(s.data, "mmse", "t", "id"))),
    "plot-scores": on_study(lambda s: render(mc.plot_scores(s.data, "mmse"))),
    "plot-link": on_results(lambda res: render(res.plot_link())),
    "plot-trajectories": on_results(lambda res: render(res.plot_trajectories())),
    "plot-components": on_results(lambda res: render(res.plot_components()), "binomial-K8"),
    "plot-residuals": on_results(lambda res: render(res.plot_residuals())),
    "save": Operation(lambda space: partial(space.results("threshold").save, space.path)),
    "load": Operation(prepare_load),
}
LABELS = {
    **{f"fit-{model}": f"Fit: {common.in_words(model)}" for model in common.MODELS},
    "predict-population": "Predict population means",
    "predict-subject": "Predict subjects' means",
    "predict-prob": "Predict probabilities",
    "bands-100": "Intervals for 100 means",
    "contrast-100": "100 contrasts",
    "resid": "Residuals",
    "resid-quantile": "Quantile residuals",
    "discrete-loglike-beta": "Discrete likelihood, Beta link",
    "compare-3": "Compare 3 models",
    "lr-test": "Likelihood-ratio test",
    "select-components-K2-4": "Choose from 2 to 4 mass points",
    "bootstrap-5-beta": "5 bootstrap fits, Beta link",
}
SHAPE_OPERATIONS = (
    "fit-threshold",
    "fit-beta",
    "fit-normal",
    "fit-betabinomial",
    "fit-binomial-K8",
    "predict-population",
    "bands-100",
    "resid-quantile",
    "discrete-loglike-beta",
)


SHAPES: dict[str, Callable[[], Study]] = {
    "6 visits": shaped_study,
    "50 visits": partial(shaped_study, visits=50),
    "40 covariates": partial(shaped_study, covariates=40),
    "3 random effects": partial(shaped_study, effects=3),
    "4 random effects": partial(shaped_study, effects=4),
    "100 score levels": partial(shaped_study, levels=100),
}


@dataclass(frozen=True)
class Cell:
    """One entry of a table. Its time is infinite if the operation was skipped or failed."""

    text: str
    seconds: float = math.inf


SKIPPED = Cell("skipped")
FAILED = Cell("**failed**")


def run_column(label: str, study: Study, names: Sequence[str]) -> dict[str, Cell]:
    """Measure the named operations on one study."""
    cells = {}
    with tempfile.TemporaryDirectory() as directory:
        space = Workspace(study, Path(directory))
        for name in names:
            try:
                cells[name] = run_cell(OPERATIONS[name], space)
            except Exception as error:  # One failure should not cost the rest of a long run.
                cells[name] = FAILED
                common.progress(f"{label}, {name}: {error!r}")
            else:
                common.progress(f"{label}, {name}: {cells[name].text}")
    return cells


def run_cell(operation: Operation, space: Workspace) -> Cell:
    """The time of an operation, and the memory that it adds at its peak."""
    timing = common.measure(operation.prepare(space), operation.repeat_seconds)
    added_mb = max(timing.peak_mb - timing.start_mb, 0)
    memory = "" if math.isnan(added_mb) else f", {added_mb:,.0f} MB"
    return Cell(common.format_seconds(timing.seconds) + memory, timing.seconds)


def run_sizes(
    sizes: Sequence[int], names: Sequence[str], patience: float
) -> dict[str, dict[str, Cell]]:
    """A column for each size. Past 10,000 subjects, operations that were slow are skipped."""
    columns: dict[str, dict[str, Cell]] = {}
    slow: set[str] = set()
    for size in sorted(sizes):
        label = f"{size:,} subjects"
        wanted = [name for name in names if size <= 10_000 or name not in slow]
        columns[label] = run_column(label, common.simulated_study(size), wanted)
        slow |= {name for name, cell in columns[label].items() if cell.seconds > patience}
    return columns


def label(name: str) -> str:
    """An operation's name for a reader."""
    return LABELS.get(name, name.replace("-", " ").capitalize())


def table(columns: dict[str, dict[str, Cell]], names: Sequence[str]) -> str:
    """Operations by row, studies by column."""
    rows = [[label(name), *(c.get(name, SKIPPED).text for c in columns.values())] for name in names]
    return common.markdown_table(["Step", *columns], rows)


def main() -> None:
    """Measure the operations named on the command line, or all of them."""
    parser = common.argument_parser(__doc__, [*OPERATIONS, "import"])
    parser.add_argument("--sizes", nargs="+", type=int, help="numbers of subjects; omits shapes")
    parser.add_argument(
        "--patience",
        type=float,
        default=PATIENCE_SECONDS,
        help="past 10,000 subjects, skip what took more seconds than this on fewer",
    )
    options = parser.parse_args()
    matplotlib.use("Agg")
    names = [name for name in OPERATIONS if not options.only or name in options.only]

    # First calls import modules and fill caches, which is not the cost of the operation.
    run_column("warm-up", common.simulated_study(SIZES[0]), names)
    sizes = run_sizes(options.sizes or SIZES, names, options.patience) if names else {}
    shapes = {}
    shape_names = [name for name in SHAPE_OPERATIONS if name in names and not options.sizes]
    if shape_names:
        shapes = {label: run_column(label, make(), shape_names) for label, make in SHAPES.items()}

    blocks = []
    if sizes:
        blocks += [
            table(sizes, names),
            "Each cell is a time and the peak memory that the call adds to the process, on the "
            "simulated cohort (5.6 visits a subject) with a random slope. Operations use the "
            "threshold fit unless they name another model; predictions are for as many rows as "
            "were fitted, and plots include drawing a PNG. Past 10,000 subjects, what took over "
            f"{options.patience:g} s on fewer is skipped; `--patience inf` runs it.",
        ]
    if shapes:
        blocks += [
            table(shapes, shape_names),
            "Each shape has 500 subjects and changes one thing in the first column's "
            "design: 6 visits, 2 random effects and 31 score levels.",
        ]
    if not options.only or "import" in options.only:
        (seconds,) = common.import_seconds("mixedcog", repeats=3)
        blocks.append(f"`import mixedcog` takes {common.format_seconds(seconds)}.")

    failed = any(FAILED in column.values() for column in (sizes | shapes).values())
    common.publish("operations", blocks, not (options.only or options.sizes or failed))
    if failed:
        raise SystemExit("Some operations failed.")


if __name__ == "__main__":
    main()
