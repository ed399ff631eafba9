"""Many independent tasks, with the same results however they are spread over workers."""

from collections.abc import Callable, Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
lazy from joblib import Parallel, delayed

from mixedcog._progress import progress

Seed = int | np.random.SeedSequence | np.random.Generator | None


def generator(rng: Seed) -> np.random.Generator:
    """The generator that a user's ``rng`` stands for."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(
            "rng must be a seed (a whole number, 0 or more), a numpy.random.Generator or None; "
            f"got {rng!r}."
        ) from None


def seeds(rng: Seed, n: int) -> list[np.random.SeedSequence]:
    """An independent seed for each of ``n`` tasks.

    A task's seed does not depend on ``n``. A ``Generator`` moves on, so that a second
    call gives other seeds; a number or a ``SeedSequence`` always gives the same.
    """
    return np.random.SeedSequence(generator(rng).integers(2**32, size=4).tolist()).spawn(n)


def check_count(name: str, value: Any, least: int = 1) -> int:
    """A number of replicates, as an ``int``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")
    return int(value)


def run_tasks[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task], n_jobs: int | None, description: str
) -> Iterator[Result]:
    """``function`` of each task, in order, with a progress bar if that takes long.

    Parameters
    ----------
    function : callable
        Takes one task. Warnings in other processes are lost, so it should return a status.
    tasks : iterable
    n_jobs : int or None
        The number of workers; -1 uses every core. None is 1, unless the call is inside
        ``joblib.parallel_config``, whose backend is always honoured.
    description : str
        The label of the progress bar.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(
            f"n_jobs must be a number of workers, -1 for every core, or None; got {n_jobs!r}."
        )
    tasks = list(tasks)
    try:
        parallel = Parallel(n_jobs, return_as="generator")
    except ValueError:
        # Some backends give their results only when all are done.
        parallel = Parallel(n_jobs)
    return iter(progress(parallel(map(delayed(function), tasks)), description, len(tasks)))
