"""Scale series to percent of each run's mean."""

import numpy as np

from trialwise.compute import kernel
from trialwise.errors import InputError

# Data have been centred already if few series have a mean well above their SD.
BASELINE_SDS = 3
LEAST_SHARE_WITH_BASELINE = 0.1


def refuse_centred(series: np.ndarray, source: str) -> None:
    """Refuse percent scaling for series (rows, series) that have lost their baseline."""
    has_baseline = series.mean(axis=0) > BASELINE_SDS * series.std(axis=0)
    if has_baseline.mean() < LEAST_SHARE_WITH_BASELINE:
        raise InputError(
            f"{source}: the mean signal is near zero, so a percent of it has no meaning. Use data "
            'that still have their baseline, or set scaling = "none" (in Python, '
            "signal_scaling=False)."
        )


@kernel
def scale_runs(
    raw: np.ndarray, starts: np.ndarray, percent: bool, usable: np.ndarray
) -> np.ndarray:
    """The first len(usable) columns of `raw`, in percent of each run's mean if asked.

    `starts` has each run's first row, and the number of rows. A series that is constant in a run,
    or whose mean is no larger than its SD, is struck from `usable` and set to zero.
    """
    n_series = len(usable)
    out = np.empty((len(raw), n_series), raw.dtype)
    for run in range(len(starts) - 1):
        first = raw[starts[run]]
        length = starts[run + 1] - starts[run]
        total = np.zeros(n_series, raw.dtype)
        squares = np.zeros(n_series, raw.dtype)
        for t in range(starts[run], starts[run + 1]):
            for i in range(n_series):
                step = raw[t, i] - first[i]  # small, so that single precision sums it well
                total[i] += step
                squares[i] += step * step

        centre = np.zeros(n_series, raw.dtype)
        factor = np.ones(n_series, raw.dtype)
        for i in range(n_series):
            mean = first[i] + total[i] / length
            variance = squares[i] / length - (total[i] / length) ** 2
            usable[i] &= variance > 0 and (not percent or mean > np.sqrt(variance))
            if percent and usable[i]:
                centre[i] = mean
                factor[i] = 100 / mean

        for t in range(starts[run], starts[run + 1]):
            for i in range(n_series):
                out[t, i] = (raw[t, i] - centre[i]) * factor[i]
    for i in range(n_series):
        if not usable[i]:
            out[:, i] = 0
    return out
