"""A progress bar that appears only once work has proved long."""

import sys
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
lazy import multiprocessing

lazy from tqdm import tqdm

_DELAY_SECONDS = 3.0
_IS_INSIDE_A_BAR = ContextVar("is_inside_a_bar", default=False)


def _is_watched() -> bool:
    """Whether standard error is a terminal or a notebook, and not a log or absent."""
    stream = sys.stderr
    is_notebook = type(stream).__module__.startswith("ipykernel")
    return is_notebook or (hasattr(stream, "isatty") and stream.isatty())


def progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """The items, with a bar on standard error if going through them takes a few seconds."""
    # Bars from worker processes, or from inner loops, would garble the outer one.
    is_inner = _IS_INSIDE_A_BAR.get()
    hidden = is_inner or multiprocessing.parent_process() is not None or not _is_watched()
    _IS_INSIDE_A_BAR.set(True)
    try:
        # Passing disable= would override TQDM_DISABLE.
        yield from (
            items if hidden else tqdm(items, description, total, leave=False, delay=_DELAY_SECONDS)
        )
    finally:
        _IS_INSIDE_A_BAR.set(is_inner)
