"""Saving, loading and pickling a fit, and removing its data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mixedcog.formula import FormulaError
from mixedcog.results.base import ResultsBase

if TYPE_CHECKING:
    from mixedcog.results.results import MixedResults
    from mixedcog.storage.archive import File


def load(fname: File, *, trusted: bool = False) -> MixedResults:
    """Open a fit that ``save`` wrote, in this release or an earlier one.

    Parameters
    ----------
    fname : path or binary file
    trusted : bool
        Let the formula import the modules that it names and run any code. By default it may
        use only mixedcog's formula functions and NumPy's maths.

    Raises
    ------
    ValueError
        If the file is damaged, of another kind or from a newer release, or needs ``trusted``.
    """
    from mixedcog.results.results import MixedResults
    from mixedcog.storage import archive, state

    tree = archive.read(fname)
    try:
        return MixedResults(*state.from_state(tree, trusted is True), tree.get("kept"))
    except FormulaError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise archive.damaged(fname, f"its parts do not agree ({error!r})") from error


class Saving(ResultsBase):
    """Keeping a fit for later, with or without its data."""

    load = staticmethod(load)

    def save(self, fname: File, remove_data: bool = False) -> None:
        """Write the fit to a file that ``mixedcog.load`` opens, in later releases too.

        The file is a zip of JSON and NumPy arrays. It holds the ids, the index and the
        columns that the model uses, and no other column. A save that fails leaves an
        earlier file of the same name whole.

        Parameters
        ----------
        fname : path or binary file
        remove_data : bool
            Leave out of the file what :meth:`remove_data` removes. This object keeps it.

        Raises
        ------
        ValueError
            For a ``Transform`` link, or a formula that calls a function which another
            process could not import. With ``remove_data``, for a lookup by subject.
        """
        from mixedcog.storage import archive, state
        from mixedcog.storage.anonymous import anonymous

        fit, kept = (self.model, self.estimate), self._keep() if remove_data else self._kept
        tree = state.to_state(*(anonymous(*fit) if remove_data else fit))
        archive.write(fname, tree | {"kept": kept})

    def remove_data(self) -> None:
        """Forget every id, score, covariate row and estimate for a subject.

        The summary, tests, and prediction and simulation for new data still work. The
        model on which ``fit`` was called keeps its data.

        Raises
        ------
        ValueError
            If a formula looks values up by subject, as ``id.map(lookup)`` does.

        Notes
        -----
        What remains describes the sample as a whole: the estimates, the counts, the
        levels of factors and of the score, each covariate's mean and rounded range, and
        the rounded knots of splines, which move predictions very slightly.
        A mass point that holds one subject is still that subject's trajectory.
        """
        from mixedcog.storage.anonymous import anonymous

        self.__dict__ = type(self)(*anonymous(self.model, self.estimate), self._keep()).__dict__

    def __reduce__(self) -> tuple[Any, ...]:
        # Whatever else the object holds is a cache.
        return type(self), (self.model, self.estimate, self._kept)
