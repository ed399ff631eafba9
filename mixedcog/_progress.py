"""A progress bar that appears only once work has proved long."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")

_DELAY_SECONDS = 3.0


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """The items, with a bar on standard error if going through them takes a few seconds."""
    from multiprocessing import parent_process

    from tqdm import tqdm

    # Bars from worker processes would garble the one that their parent shows.
    in_worker = parent_process() is not None
    return tqdm(items, description, total, leave=False, delay=_DELAY_SECONDS, disable=in_worker)
