"""Check a model against its rows, and learn from them what its structure needs."""

from dataclasses import replace

from mixedcog.engine.closed_form import ClosedForm
from mixedcog.engine.likelihood import check_dimensions
from mixedcog.formula import Design, Rows
from mixedcog.mixing import Mixing
from mixedcog.numerics.threads import numerical_work
from mixedcog.observation.base import Observation
from mixedcog.observation.battery import Battery
from mixedcog.observation.link import Link
from mixedcog.observation.outcome import Outcome
from mixedcog.spec import checks
from mixedcog.spec.battery import BatteryStructure
from mixedcog.spec.coordinates import Coordinates, row_repeats
from mixedcog.spec.levels import check_size, check_visits, level_parts
from mixedcog.spec.outer_groups import outer_parts
from mixedcog.spec.serial import Serial, serial_parts
from mixedcog.spec.structure import Structure


def outcome_of(design: Design, rows: Rows, score_range: tuple[float, float] | None) -> Outcome:
    """The response of some rows; of the test in focus, without the rows that lack it."""
    assert rows.y is not None
    outcome = Outcome(
        design.response_name,
        rows.y,
        rows.trials,
        tuple(design.test_levels.values()) or design.response_levels,
        score_range,
        row_repeats(design, rows),
        (rows.index, rows.positions),
    )
    if design.focus is None:
        return outcome
    return outcome.of_test(design.tests.index(design.focus), design.focus, score_range)


def _check_tests(design: Design, observation: Observation) -> None:
    if design.tests and not isinstance(observation, Battery):
        raise ValueError(
            f"The {observation.label} models one score, not {design.response_name!r}. For "
            "several tests of one level use latent_process; or fit each apart; or sum them, as "
            "in I(a + b)."
        )
    if "specific" in design.parts:
        common = {
            x
            for part in ("fixed", "varying")
            if part in design.parts
            for x in design.parts[part].names
        }
        if lone := [name for name in design.parts["specific"].names if name not in common]:
            raise ValueError(
                f"specific has {lone[0]}, whose effects are departures from a common one. Add it "
                "to the main formula too."
            )


def _check_latent_scale(random: list[str], mixing: Mixing, latent_scale: str) -> None:
    if latent_scale == "intercept" and (mixing.varying_part or "Intercept" not in random):
        raise ValueError(
            'latent_scale="intercept" needs Gaussian random effects with a random intercept. '
            'Add one, or use latent_scale="residual".'
        )


def _check_variances(
    design: Design, rows: Rows, observation: Observation, mixing: Mixing, is_latent: bool
) -> None:
    """Raise if a variance is to differ by class, or a link's error by row, but cannot."""
    if mixing.covariance != "shared" and not design.random_blocks:
        raise ValueError(
            f"covariance={mixing.covariance!r} needs random effects within the classes. Add a "
            'term such as (1|id), or leave covariance="shared".'
        )
    sigma = design.parts.get("sigma")
    if mixing.error == "class" and sigma is None:
        raise ValueError(
            f'The {observation.label} has no sigma, so error="class" has no meaning. Leave it '
            'out, or use family="betabinomial".'
        )
    if sigma and not sigma.has_intercept and (is_latent or mixing.error == "class"):
        raise ValueError(
            "Here sigma's terms are differences from a reference, so its formula needs its "
            f"intercept. Remove the 0 or -1 from sigma={design.extra['sigma']!r}."
        )
    if is_latent and mixing.error == "class" and rows.offset is not None:
        raise ValueError(
            'Under a link an offset is in units of the error, which with error="class" has no '
            "one size. Enter it as a covariate."
        )


def learn_structure(
    design: Design,
    rows: Rows,
    observation: Observation,
    mixing: Mixing,
    score_range: tuple[float, float] | None,
    latent_scale: str,
) -> Structure:
    """The structure of a model of these rows. Raises if they cannot identify it."""
    is_latent = isinstance(observation, Link)
    random = design.parts["random"].names if mixing.has_gaussian_effects else []
    is_battery = isinstance(observation, Battery)
    _check_tests(design, observation)
    if not observation.has_gaussian_error:
        has_own = isinstance(observation, Battery) and observation.own_intercepts
        check_dimensions(len(random) + has_own * len(design.tests))
    _check_latent_scale(random, mixing, latent_scale)
    _check_variances(design, rows, observation, mixing, is_latent)
    checks.check_smooths(design, observation.scale_names)
    checks.check_proportions(design, rows, observation)
    checks.check_subjects(design, rows, mixing)
    checks.check_membership(design, rows)
    with numerical_work():
        observation = observation.bind(outcome_of(design, rows, score_range))
        coordinates = Coordinates.learn(design, rows, observation, mixing, is_latent)
    checks.check_random_effects(design, rows, observation)
    kind = BatteryStructure if is_battery else Structure
    return kind(design, observation, mixing, coordinates, latent_scale)


def with_levels(structure: Structure, rows: Rows, serial: Serial | None) -> Structure:
    """The structure with the serial process, and the formula's other random intercepts."""
    design, observation = structure.design, structure.observation
    parts = serial_parts(serial, design, rows, observation.unit)
    parts += level_parts(design, rows, structure.mixing, observation.unit)
    outer = outer_parts(design, rows, observation.unit)
    if not parts:
        return replace(structure, parts=(*structure.parts, *outer)) if outer else structure
    structure = replace(structure, parts=(*parts, *structure.parts))
    with numerical_work():
        data = structure.joined(structure.observed(rows), rows)
    check_size(data)
    check_visits(data, structure.parts, observation.identifies_single_visits(rows.trials))
    if not ClosedForm.suits(data):
        check_dimensions(data.n_random)
    return replace(structure, parts=(*structure.parts, *outer))
