"""Writing a fit to a file, and reading it back."""

from mixedcog.formula import FormulaError
from mixedcog.results.fit import Fit
from mixedcog.storage import archive, state, version_1
from mixedcog.storage.anonymous import anonymous
from mixedcog.storage.archive import File


def read(fname: File, trusted: bool) -> Fit:
    """The fit in a file of any format version."""
    version, tree = archive.read(fname)
    try:
        return state.from_state(version_1.upgrade(tree, trusted) if version == 1 else tree, trusted)
    except FormulaError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise archive.damaged(fname, f"its parts do not agree ({error!r})") from error


def save(fit: Fit, fname: File, remove_data: bool = False) -> None:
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
    archive.write(fname, state.to_state(anonymous(fit) if remove_data else fit))
