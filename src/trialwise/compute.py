"""Compiled kernels and threads, set up one way for the whole package."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cache
from importlib import import_module
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from threadpoolctl import ThreadpoolController


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop that frees the GIL. Sums may be reordered; NaN and infinity stay as such."""
    flags = {"contract", "reassoc", "nsz", "arcp"}
    compiled = numba.njit(function, nogil=True, fastmath=flags, error_model="numpy")
    # With nowhere to write, not even a home folder, each run compiles for itself.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def count_threads(n_jobs: int) -> int:
    """The threads that `n_jobs` stands for: -1 is every core that we may use, -2 all but one."""
    if n_jobs > 0:
        return n_jobs
    n_cores = numba.config.NUMBA_DEFAULT_NUM_THREADS  # type: ignore[attr-defined]
    return max(1, n_cores + 1 + n_jobs)


@cache
def _blas() -> ThreadpoolController:
    import_module("scipy.linalg")  # it brings a BLAS of its own, which is found only once loaded
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager:
    """Our matrices are small and we have threads of our own, so BLAS's would only slow them."""
    return _blas().limit(limits=1)


def map_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int
) -> list[Result]:
    """Apply a function to each item, in threads that BLAS does not compete with."""
    with one_blas_thread(), ThreadPoolExecutor(count_threads(n_jobs)) as pool:
        return list(pool.map(function, items))


def run_slices(lengths: Sequence[int]) -> list[slice]:
    """The rows of each run, when runs of these lengths are stacked."""
    return [slice(int(start), int(stop)) for start, stop in pairwise(np.cumsum([0, *lengths]))]
