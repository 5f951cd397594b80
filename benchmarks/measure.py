"""What the benchmarks share: timing whole processes, and a place for their simulated data."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

DATA = Path(
    os.environ.get("TRIALWISE_BENCHMARK_DATA", Path(tempfile.gettempdir()) / "trialwise-benchmarks")
)
TRIALWISE = [sys.executable, "-m", "trialwise"]


def process(*command):
    """Run a command. Returns its seconds, and the peak resident GB of its largest process."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log:
        child = psutil.Popen(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT)
        while True:
            with suppress(psutil.Error):
                peak = max(
                    peak,
                    *(
                        member.memory_info().rss
                        for member in [child, *child.children(recursive=True)]
                    ),
                )
            with suppress(psutil.TimeoutExpired):
                status = child.wait(0.1)
                break
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    return time.perf_counter() - start, peak / 1e9


def timed(function, *arguments, **options):
    """Call a function. Returns its seconds and its result."""
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def print_table(header, rows):
    print(f"\n{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print(
            "| "
            + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
            + " |"
        )
