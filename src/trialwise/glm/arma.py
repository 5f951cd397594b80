"""ARMA(1,1) noise, e[t] = a e[t-1] + w[t] + b w[t-1], seen through a Kalman filter.

The correlation at lag k is lambda a^(k-1), so one number carries the past: the prediction of the
next volume. The inverse correlation matrix R^-1 is thus applied in linear time, whatever the gaps.
`gaps[t]` counts the volumes skipped before row t, and is infinite where a run starts. In the
kernels, `known` is the variance of the prediction: the share of the next volume that the past
explains.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trialwise.compute import kernel

LANES = 256  # series filtered side by side; their state stays in the first-level cache


@dataclass(frozen=True)
class Grid:
    """The pairs (a, b) that are searched: white noise, then all with a positive correlation."""

    largest_a: int  # in tenths
    largest_b: int  # in tenths, of either sign
    in_stages: bool  # search every other value first, and then around the best of those

    @cached_property
    def tenths(self) -> np.ndarray:
        """a and b in tenths: shape (pairs, 2)."""
        a_values = range(self.largest_a + 1)
        b_values = range(-self.largest_b, self.largest_b + 1)
        correlated = [(a, b) for a in a_values for b in b_values if a + b > 0]
        return np.array([(0, 0), *correlated])

    def __len__(self) -> int:
        return len(self.tenths)

    @property
    def a(self) -> np.ndarray:
        return self.tenths[:, 0] / 10

    @property
    def b(self) -> np.ndarray:
        return self.tenths[:, 1] / 10


DEFAULT_GRID = Grid(largest_a=9, largest_b=8, in_stages=False)
AFNI_GRID = Grid(largest_a=8, largest_b=8, in_stages=True)  # as 3dREMLfit searches by default


def lag_one(a: np.ndarray | float, b: np.ndarray | float) -> np.ndarray:
    """The correlation between adjacent volumes, lambda."""
    return np.divide((a + b) * (1 + a * b), 1 + 2 * a * b + b**2)


def find_gaps(volumes: Sequence[np.ndarray]) -> np.ndarray:
    """`gaps` for runs that retain these volume numbers."""
    return np.concatenate([np.diff(run, prepend=-np.inf) - 1 for run in volumes])


@kernel
def _advance(known: float, a: float, lag_one: float, one: float) -> tuple[float, float, float]:
    """One step of the filter: the innovation's precision, the Kalman gain, and the next `known`.

    `one` is 1 in the caller's type, which keeps single precision from being widened.
    """
    precision = one / (one - known)
    covariance = lag_one - a * known
    gain = covariance * precision
    return precision, gain, a * a * known + gain * covariance


@kernel
def log_determinants(gaps: np.ndarray, a: np.ndarray, lag_one: np.ndarray) -> np.ndarray:
    """ln det R for each pair."""
    result = np.zeros(len(a))
    for pair in range(len(a)):
        known = 0.0
        for gap in gaps:
            if gap:
                known *= a[pair] ** (2 * gap)
            precision, _, known = _advance(known, a[pair], lag_one[pair], 1.0)
            result[pair] -= np.log(precision)
    return result


@kernel
def sums_of_squares(
    y: np.ndarray, gaps: np.ndarray, a: np.ndarray, lag_one: np.ndarray
) -> np.ndarray:
    """y' R^-1 y for every pair and every column of y (rows, series): shape (pairs, series)."""
    real = y.dtype.type
    result = np.zeros((len(a), y.shape[1]), y.dtype)
    for first in range(0, y.shape[1], LANES):
        predictions = np.zeros((len(a), LANES), y.dtype)
        known = np.zeros(len(a))
        totals = np.zeros_like(predictions)
        width = min(LANES, y.shape[1] - first)
        for t in range(len(y)):
            row = y[t, first:]
            for pair in range(len(a)):
                if gaps[t]:
                    predictions[pair] *= real(a[pair] ** gaps[t])
                    known[pair] *= a[pair] ** (2 * gaps[t])
                precision, gain, known[pair] = _advance(known[pair], a[pair], lag_one[pair], 1.0)
                # In y's type, or the inner loop would run in double precision.
                weight = real(precision)
                step = real(gain)
                carry = real(a[pair])
                for i in range(width):
                    innovation = row[i] - predictions[pair, i]
                    totals[pair, i] += weight * innovation * innovation
                    predictions[pair, i] = carry * predictions[pair, i] + step * innovation
        result[:, first : first + width] = totals[:, :width]
    return result


@kernel
def decorrelate(y: np.ndarray, gaps: np.ndarray, a: np.ndarray, lag_one: np.ndarray) -> np.ndarray:
    """R^-1 y, where each column of y (rows, series) has a pair of its own, given in y's type."""
    one = y.dtype.type(1)
    result = np.empty_like(y)
    gains = np.empty_like(y)
    state = np.zeros_like(a)
    known = np.zeros_like(a)
    # Forwards, the filter gives each innovation over its variance.
    for t in range(len(y)):
        if gaps[t]:
            decay = _decay(a, gaps[t])
            state *= decay
            known *= decay * decay
        for i in range(len(a)):
            precision, gain, known[i] = _advance(known[i], a[i], lag_one[i], one)
            innovation = y[t, i] - state[i]
            result[t, i] = precision * innovation
            gains[t, i] = gain
            state[i] = a[i] * state[i] + gain * innovation
    # Backwards, its transpose. With a falling range, the inner loop would not be vectorised.
    state[:] = 0
    for t in np.arange(len(y))[::-1]:
        for i in range(len(a)):
            value = result[t, i] + gains[t, i] * state[i]
            next_state = a[i] * state[i] - value
            result[t, i] = value
            state[i] = next_state
        if gaps[t]:
            state *= _decay(a, gaps[t])
    return result


@kernel
def _decay(a: np.ndarray, gap: float) -> np.ndarray:
    """a ** gap, by multiplication, which is quicker for the short gaps that censoring leaves."""
    if np.isinf(gap):
        return np.zeros_like(a)
    result = a.copy()
    for _ in range(int(gap) - 1):
        result *= a
    return result
