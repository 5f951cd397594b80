"""The threads and memory that a run may use."""

from dataclasses import dataclass
from typing import Self

import psutil

from trialwise.compute import count_threads

GIGABYTE = 2**30
SHARE_OF_FREE_MEMORY = 0.8
JOB_THREADS = 4
JOB_GIGABYTES = 16
HEADROOM = 1.25  # a job asks for this much more than it plans to use, or a scheduler may kill it


@dataclass(frozen=True)
class Resources:
    """Threads, and bytes of memory."""

    n_threads: int
    memory: float

    @classmethod
    def of_this_machine(cls, nprocs: int | None, mem_gb: float | None) -> Self:
        """For a whole run: by default every core, and most of the free memory."""
        n_threads = count_threads(nprocs or -1)
        if mem_gb:
            return cls(n_threads, mem_gb * GIGABYTE)
        return cls(n_threads, SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available)

    @classmethod
    def of_one_job(cls, nprocs: int | None, mem_gb: float | None) -> Self:
        """For each job under a scheduler, whose request must stay within `mem_gb`."""
        return cls(nprocs or JOB_THREADS, (mem_gb or JOB_GIGABYTES) * GIGABYTE / HEADROOM)
