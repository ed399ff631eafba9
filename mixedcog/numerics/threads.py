"""Threads for large data, in place of BLAS's own."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
lazy from joblib import cpu_count
lazy from threadpoolctl import ThreadpoolController


@cache
def _blas() -> Any:
    # Freeing one large block raises glibc's threshold for returning memory to the system,
    # after which the engine's temporaries reuse pages and do not fault in new ones.
    # The block is never touched, so takes no memory. benchmarks/allocation.py shows the gain.
    np.empty(4_000_000)
    return ThreadpoolController().select(user_api="blas")


@cache
def _cores() -> int:
    return int(cpu_count())


def _limit_in_environment() -> int:
    """The limit where threadpoolctl sees no BLAS, as with Accelerate. joblib sets these too."""
    names = ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    values = (os.environ.get(name, "").partition(",")[0].strip() for name in names)
    return min((int(x) for x in values if x.isdecimal() and int(x)), default=2**20)


class _Budget:
    """BLAS is held to one thread while any fit runs; the engine takes the threads it had.

    So limits set by the user, or by joblib in its workers, hold for the engine too.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.holders = 0
        self.threads = 1

    def acquire(self) -> None:
        with self._lock:
            if not self.holders:
                pools = _blas().lib_controllers
                self.threads = min((pool.num_threads for pool in pools), default=0)
                self.threads = self.threads or _limit_in_environment()
                self._limit = _blas().limit(limits=1)
            self.holders += 1

    def release(self) -> None:
        with self._lock:
            self.holders -= 1
            if not self.holders:
                self._limit.restore_original_limits()


_BUDGET = _Budget()


@contextmanager
def numerical_work() -> Iterator[None]:
    """Hold BLAS to one thread, and silence NumPy: overflow at a trial point is expected."""
    _BUDGET.acquire()
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _BUDGET.release()


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], in_turn: bool = False
) -> list[Result]:
    """``function`` of each item, in order, on as many threads as are allowed, or ``in_turn``."""

    def quietly(item: Item) -> Result:
        with np.errstate(all="ignore"):
            return function(item)

    if len(items) == 1 and _BUDGET.holders:
        return [quietly(items[0])]
    with numerical_work():
        if (workers := min(_BUDGET.threads, _cores(), len(items))) < 2 or in_turn:
            return [function(item) for item in items]
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(quietly, items))
