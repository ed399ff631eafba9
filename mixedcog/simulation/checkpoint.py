"""The finished samples of a study, on disk: a line of JSON for the study, then one a sample."""

import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mixedcog.simulation.fingerprint import fingerprint
from mixedcog.simulation.trial import Analysis, Outcome, Trial

_FORMAT = "mixedcog study checkpoint 1"
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_FINGERPRINT_SUBJECTS = 2000


def _describe(analysis: Analysis) -> str:
    text = repr(sorted(analysis.items()) if isinstance(analysis, Mapping) else analysis)
    return _ADDRESS.sub("", text)


def _identity(trial: Trial) -> dict[str, Any]:
    """What must be the same for saved samples to belong. Sizes and counts may change."""
    population = trial.population
    # A cohort may be any function, so it is known by the data that it gives.
    data = population.sample(_FINGERPRINT_SUBJECTS, 0).select_dtypes(["number", "bool"])
    return {
        "seed": list(trial.entropy),
        "true model": repr(population.model),
        "true parameters": population.params.tolist(),
        "cohort": [len(data), *data.astype(float).mean().tolist()],
        "models": [f"{name}: {_describe(analysis)}" for name, analysis in trial.models.items()],
        "terms": [f"{target.model}: {target.term}" for target in trial.targets],
        # The intervals of variances and covariances are saved, and depend on alpha.
        "alpha": trial.alpha if any(x.kind != "coefficient" for x in trial.targets) else None,
    }


def _agree(first: Any, second: Any) -> bool:
    """Equal, but for the rounding by which two machines may differ."""
    first, second = np.asarray(first), np.asarray(second)
    if first.shape == second.shape and first.dtype.kind == second.dtype.kind == "f":
        return np.allclose(first, second, rtol=1e-5, atol=1e-9, equal_nan=True)
    return np.array_equal(first, second)


class Checkpoint:
    """A file that gains a line as each sample ends, so an interrupt loses only those under way.

    Attributes
    ----------
    outcomes : list of Outcome
        What the file held when it was opened.
    """

    def __init__(self, path: str | os.PathLike[str], trial: Trial) -> None:
        self._path = Path(path)
        self.outcomes: list[Outcome] = []
        identity = _identity(trial)
        code, settings = fingerprint([*trial.models.values(), *trial.statistics.values()])
        marks = {"python": sys.implementation.cache_tag, "code": code, "settings": settings}
        content = self._path.read_bytes() if self._path.exists() else b""
        if not content:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._write({"format": _FORMAT, **identity, **marks})
            return
        *lines, unfinished = content.split(b"\n")
        saved = self._read(lines)
        differences = [key for key, value in identity.items() if not _agree(value, saved.get(key))]
        if saved.get("python") == marks["python"] and saved.get("code") != code:
            differences = differences or ["analysis functions, or the constants that they read"]
        in_doubt = any(saved.get(key) != mark for key, mark in marks.items())
        if differences or not self._is_repeatable(trial, every=in_doubt):
            raise ValueError(
                f"The checkpoint {str(self._path)!r} is from a different study: it differs in its "
                f"{', '.join(differences) or 'estimates'}. Name another file, or delete that one "
                "to start again."
            )
        if unfinished:
            os.truncate(self._path, len(content) - len(unfinished))

    def _read(self, lines: list[bytes]) -> dict[str, Any]:
        """Load the outcomes, and return the study's identity."""
        try:
            saved = dict(json.loads(lines[0]))
            if saved["format"] == _FORMAT:
                self.outcomes = [Outcome(*json.loads(line)) for line in lines[1:]]
                return saved
        except LookupError, TypeError, ValueError:
            pass
        raise ValueError(
            f"{str(self._path)!r} is not a checkpoint of run_study, or is damaged. It was left as "
            "it is. Name another file."
        )

    def _is_repeatable(self, trial: Trial, every: bool) -> bool:
        """Whether one saved sample, or every one, comes out the same again."""
        ranked = sorted(self.outcomes, key=lambda x: (sum(map(bool, x.failures)), x.n_subjects))
        for saved in ranked if every else ranked[:1]:
            again = trial((saved.n_subjects, saved.sample))
            if not _agree(again.estimates + again.errors, saved.estimates + saved.errors):
                return False
        return True

    def _write(self, line: Any) -> None:
        with self._path.open("ab") as file:
            file.write(json.dumps(line).encode() + b"\n")

    def add(self, outcome: Outcome) -> None:
        """Save a finished sample."""
        self._write(outcome)
