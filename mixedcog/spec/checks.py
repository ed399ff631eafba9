"""Designs that no fit could identify."""

import numpy as np

from mixedcog._typing import BoolArray, FloatArray
from mixedcog.formula import Design, Rows
from mixedcog.formula.misreadings import proportion_advice
from mixedcog.mixing import Mixing
from mixedcog.observation.base import Observation


def _varies_within(matrix: FloatArray, rows: Rows) -> BoolArray:
    """For each column and each row after the first, whether it changed within a subject."""
    return np.asarray(
        (matrix.T[:, 1:] != matrix.T[:, :-1]) & (rows.subject[1:] == rows.subject[:-1])
    )


def check_membership(design: Design, rows: Rows) -> None:
    """Raise if a covariate of the classes changes within a subject."""
    if "membership" not in rows.matrices:
        return
    changes = _varies_within(rows.matrices["membership"], rows)
    if changes.any():
        column, row = np.argwhere(changes)[0]
        raise ValueError(
            f"The membership covariate {design.parts['membership'].names[column]} changes within "
            f"a subject ({design.group} {rows.ids[rows.subject[row]]}), but a subject has one "
            "class. Use a value that is constant within subjects, such as its first."
        )


def check_proportions(design: Design, rows: Rows, observation: Observation) -> None:
    """Raise if a binomial score is a proportion, with its totals given as weights."""
    name = design.weights or design.freq_weights
    if "binomial" not in observation.label or rows.y is None or rows.weights is None or not name:
        return
    advice = proportion_advice(design.response_name, rows.y, name, rows.weights)
    if advice and (rows.y % 1).any():
        raise ValueError(f"The {observation.label} needs counts. {advice}")


def check_subjects(design: Design, rows: Rows, mixing: Mixing) -> None:
    """Raise if there are too few subjects for the random effects or the components."""
    repeats = rows.weights if design.freq_weights else None
    count = len(rows.ids) if repeats is None else int(repeats.sum())
    if count < 2 and (design.random_blocks or mixing.varying_part):
        raise ValueError(
            f"There is only one subject ({design.group} {rows.ids[0]}), so nothing can be learnt "
            "about how subjects differ. Check the grouping column and any subset."
        )
    if mixing.n_components > count:
        raise ValueError(
            f"{mixing.n_components} {mixing.plural} is more than the limit here, which is the "
            f"number of subjects, {count}. Ask for fewer."
        )
    if mixing.varying_part and design.group is None:
        raise ValueError(
            f"{mixing.plural.capitalize()} need to know the subjects. Add a random term such as "
            '(1|id) or, for classes with no variance inside them, pass groups="id".'
        )


def _check_repeated_measures(design: Design, rows: Rows) -> None:
    if len(rows.ids) == len(rows.subject):
        raise ValueError(
            f"There are no repeated measures: each {design.group} has one row, so the random "
            "effects cannot be told from the error. Check the grouping column and that the data "
            "has one row a visit, or remove the random term."
        )
    scores = [
        values.reshape(len(values), -1) for values in (rows.y, rows.trials) if values is not None
    ]
    if not any(_varies_within(values, rows).any() for values in scores):
        raise ValueError(
            f"The score {design.response_name!r} is constant within subjects, so there are no "
            "repeated measures to tell the random effects from the error. Check that it is each "
            f"visit's score, not a baseline value, and that {design.group} names the subjects."
        )


def check_random_effects(design: Design, rows: Rows, observation: Observation) -> None:
    """Raise if the visits cannot separate the random effects from the error or each other."""
    names = design.parts["random"].names
    if not names:
        return
    if not (names == ["Intercept"] and observation.identifies_single_visits(rows.trials)):
        _check_repeated_measures(design, rows)
    if "Intercept" in names and len(names) > 1:
        varies = _varies_within(rows.matrices["random"][:, 1:], rows).any(axis=1)
        if not varies.all():
            name = names[1 + int(varies.argmin())]
            raise ValueError(
                f"{name} is constant within subjects, so it cannot have a random slope. Keep it "
                f"as a fixed effect and take it out of the ( |{design.group}) term."
            )


def check_smooths(design: Design, scale_names: tuple[str, ...]) -> None:
    """Raise if a smooth is where it cannot be penalised."""
    for name, part in design.parts.items():
        if part.curves and name not in ("fixed", *scale_names):
            raise ValueError(
                f"The smooth {next(iter(part.curves))} is among the {name} terms, but s() can be "
                "only in the fixed effects, or in sigma, nu or tau. Use ns(x, df=3) there."
            )
