"""What the benchmarks share: timing whole processes, and a place for their simulated data."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

DEFAULT_DATA = Path(tempfile.gettempdir()) / "trialwise-benchmarks"
DATA = Path(os.environ.get("TRIALWISE_BENCHMARK_DATA", DEFAULT_DATA))
TRIALWISE = [sys.executable, "-m", "trialwise"]
POLL_SECONDS = 0.1


class Cost(NamedTuple):
    seconds: float
    peak_gb: float  # resident, of the largest process


class Timed(NamedTuple):
    seconds: float
    result: object


def process(*command):
    """Run a command and return its cost. If it fails, exit with its output."""
    start = time.perf_counter()
    peak = 0
    status = None
    with tempfile.TemporaryFile() as log:
        child = psutil.Popen(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT)
        while status is None:
            with suppress(psutil.Error):  # a process may end while it is being measured
                family = [child, *child.children(recursive=True)]
                peak = max(peak, *(member.memory_info().rss for member in family))
            with suppress(psutil.TimeoutExpired):
                status = child.wait(POLL_SECONDS)
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    return Cost(time.perf_counter() - start, peak / 1e9)


def timed(function, *arguments, **options):
    """Call a function. Returns its seconds and its result."""
    start = time.perf_counter()
    result = function(*arguments, **options)
    return Timed(time.perf_counter() - start, result)


def print_table(header, rows):
    """Print a Markdown table, under a line that describes the machine."""
    print(f"\n{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    for row in [header, ["---"] * len(header), *rows]:
        cells = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row]
        print(f"| {' | '.join(cells)} |")
