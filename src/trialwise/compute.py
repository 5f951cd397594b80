"""Compiled kernels and threads, set up one way for the whole package."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop that frees the GIL. Sums may be reordered, but NaN and infinity keep their meaning."""
    flags = {"contract", "reassoc", "nsz", "arcp"}
    compiled = numba.njit(function, nogil=True, fastmath=flags, error_model="numpy")
    with suppress(
        RuntimeError
    ):  # with nowhere to write, not even a home folder, each run compiles for itself
        compiled.enable_caching()
    return compiled


def count_threads(n_jobs: int) -> int:
    """The number of threads that `n_jobs` stands for; -1 is every core that this process may use."""
    return n_jobs if n_jobs > 0 else max(1, numba.config.NUMBA_DEFAULT_NUM_THREADS + 1 + n_jobs)  # type: ignore[attr-defined]


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # it brings a BLAS of its own, which must be loaded to be found

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager:
    """Our matrices are small and our threads are our own, so BLAS's would only wait on each other."""
    return _blas().limit(limits=1)


def map_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int
) -> list[Result]:
    """Apply a function to each item, in threads that BLAS does not compete with."""
    with one_blas_thread(), ThreadPoolExecutor(count_threads(n_jobs)) as pool:
        return list(pool.map(function, items))


def run_slices(lengths: Sequence[int]) -> list[slice]:
    """The rows of each run, when runs of these lengths are stacked."""
    return [slice(int(start), int(stop)) for start, stop in pairwise(np.cumsum([0, *lengths]))]
