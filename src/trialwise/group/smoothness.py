"""Spatial smoothness and Monte Carlo cluster sizes, as AFNI's 3dFWHMx -acf and 3dClustSim -acf define them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.optimize import brentq, least_squares
from scipy.special import ndtri

from trialwise.compute import kernel, map_threads
from trialwise.errors import InputError

FWHM_PER_SD = np.sqrt(8 * np.log(2))
PAIRS_IN_A_BATCH = 10
QUANTILES = ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


class ACF(NamedTuple):
    """The correlation at r mm is a exp(-r^2 / (2 b^2)) + (1 - a) exp(-r / c) (Cox et al., 2017)."""

    a: float
    b: float
    c: float

    def at(self, r: np.ndarray | float) -> np.ndarray:
        return self.a * np.exp(-(r**2) / (2 * self.b**2)) + (1 - self.a) * np.exp(-r / self.c)


def estimate_acf(
    residuals: np.ndarray,
    mask: np.ndarray,
    voxel_size: Sequence[float],
    radius: float | None = None,
) -> ACF:
    """Fit the ACF to residuals (volumes, voxels), whose voxels are in the order of `mask.nonzero()`."""
    mask = np.asarray(mask) > 0
    box = mask[tuple(slice(axis.min(), axis.max() + 1) for axis in mask.nonzero())]
    residuals = residuals - residuals.mean(axis=1, keepdims=True)
    residuals = residuals / residuals.std(axis=1, ddof=1, keepdims=True)
    size = np.array(voxel_size, float)
    radius = radius or max(
        2.999 * _classic_fwhm(residuals, box, size), 3.999 * size.prod() ** (1 / 3)
    )
    shape = [
        fft.next_fast_len(int(n + radius / step + 1), real=True)
        for n, step in zip(box.shape, size, strict=True)
    ]

    def power(values: np.ndarray) -> np.ndarray:
        volume = np.zeros(box.shape, values.dtype)
        volume[box] = values
        return np.abs(fft.rfftn(volume, shape)) ** 2

    # Transforms give the sums of products, and the counts of pairs, at all offsets at once.
    products = fft.irfftn(sum(map(power, residuals)) / len(residuals), shape)
    pairs = np.rint(fft.irfftn(power(np.ones(residuals.shape[1])), shape))
    distance = _periodic_distance(shape, size)
    near = (distance > 0) & (distance <= radius)
    correlation = np.where(pairs[near] > 5, products[near] / np.maximum(pairs[near] - 1, 1), 0)
    return _fit_curve(*_merge_distances(distance[near], correlation))


def _classic_fwhm(residuals: np.ndarray, mask: np.ndarray, size: np.ndarray) -> float:
    number, widths = np.where(mask, np.cumsum(mask).reshape(mask.shape) - 1, -1), []
    for axis, step in enumerate(size):
        one, other = np.delete(number, 0, axis), np.delete(number, -1, axis)
        both = (one >= 0) & (other >= 0)
        for volume in residuals if both.sum() > 1 else ():
            if (
                0
                < (correlation := 1 - np.var(volume[one[both]] - volume[other[both]], ddof=1) / 2)
                < 1
            ):
                widths.append(FWHM_PER_SD * step * np.sqrt(-1 / (4 * np.log(correlation))))
    return float(np.exp(np.mean(np.log(widths)))) if widths else 0.0


def _periodic_distance(shape: Sequence[int], size: Sequence[float] | np.ndarray) -> np.ndarray:
    offsets = np.ix_(*(fft.fftfreq(n, 1 / n) * step for n, step in zip(shape, size, strict=True)))
    return np.sqrt(sum(offset**2 for offset in offsets))


def _merge_distances(
    distance: np.ndarray, correlation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Average the offsets whose distances lie within 1 % of each other."""
    order, points, first = np.argsort(distance), [(0.0, 1.0)], 0
    distance, correlation = distance[order], correlation[order]
    while first < len(distance):
        stop = int(np.searchsorted(distance, 1.01 * distance[first], "right"))
        points.append((distance[first], correlation[first:stop].mean()))
        first = stop
    return np.array(points)[:, 0], np.array(points)[:, 1]


def _fit_curve(distance: np.ndarray, correlation: np.ndarray) -> ACF:
    if correlation.min() > 0.5:
        raise InputError(
            "the residuals are too smooth for their ACF to be estimated. Use permutation inference."
        )
    half = np.argmax(correlation <= 0.5)
    drop = -np.log(max(correlation[half], 1e-3))
    pure = np.array([distance[half] / np.sqrt(2 * drop), distance[half] / drop])
    bounds = [0.006, *(0.05 * pure)], [0.994, *(5.55 * pure)]
    fits = [
        least_squares(lambda x: ACF(*x).at(distance) - correlation, [a, *pure], bounds=bounds)
        for a in (0.2, 0.5, 0.8)
    ]
    return ACF(*map(float, min(fits, key=lambda fit: fit.cost).x))


def simulate_fields(
    summarise: Callable[[np.ndarray], np.ndarray],
    acf: ACF,
    mask: np.ndarray,
    voxel_size: Sequence[float],
    count: int,
    seed: int = 0,
    n_jobs: int = -1,
) -> np.ndarray:
    """Stack `summarise(fields)` over `count` Gaussian fields (fields, voxels of the mask) with this ACF."""
    amplitude, inside = _amplitude(acf, mask.shape, voxel_size), np.flatnonzero(mask)

    def batch(rng: np.random.Generator) -> np.ndarray:
        fields, noise = (
            np.empty((PAIRS_IN_A_BATCH, 2, len(inside)), np.float32),
            np.empty(amplitude.shape, np.complex64),
        )
        for pair in fields:  # the real and the imaginary part are two fields
            bits = rng.bit_generator.random_raw(amplitude.size // 2).view(np.uint16)
            _shape_noise(bits, QUANTILES, amplitude.ravel(), noise.view(np.float32).ravel())
            field = noise
            for axis, length in enumerate(mask.shape):
                field = fft.ifft(field, axis=axis, overwrite_x=True)[
                    (slice(None),) * axis + (slice(length),)
                ]
            parts = np.ascontiguousarray(field).view(np.float32).reshape(-1, 2)
            pair[:] = (
                parts.take(inside, axis=0).T
                / np.sqrt((parts.T @ parts).diagonal() / len(parts))[:, None]
            )
        return summarise(fields.reshape(-1, len(inside)))

    streams = np.random.default_rng(seed).spawn(-(-count // (2 * PAIRS_IN_A_BATCH)))
    return np.concatenate(map_threads(batch, streams, n_jobs))[:count]


def _amplitude(acf: ACF, shape: Sequence[int], size: Sequence[float]) -> np.ndarray:
    """The root of the spectrum on AFNI's padded grid, without the frequencies that AFNI leaves out."""
    reach = brentq(lambda r: acf.at(r) - 0.02, 0, 10 * max(acf.b, acf.c))
    lengths = sorted(factor << power for factor in (1, 3, 5, 15) for power in range(1, 14))
    padded = [
        next(x for x in lengths if x >= max(16, n + 2 * np.ceil(reach / d)))
        for n, d in zip(shape, size, strict=True)
    ]
    correlation = acf.at(_periodic_distance(padded, size))
    for axis, length in enumerate(padded):
        np.moveaxis(correlation, axis, 0)[length // 2] = 0
    spectrum = fft.fftn(correlation).real
    spectrum[spectrum < 1e-5 * spectrum[0, 0, 0]] = spectrum[0, 0, 0] = 0
    for axis, length in enumerate(padded):
        np.moveaxis(spectrum, axis, 0)[length // 2 - 1 : length // 2 + 2] = 0
    return np.sqrt(spectrum).astype(np.float32)


@kernel
def _shape_noise(
    bits: np.ndarray, quantiles: np.ndarray, amplitude: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(amplitude)):
        out[2 * i], out[2 * i + 1] = (
            quantiles[bits[2 * i]] * amplitude[i],
            quantiles[bits[2 * i + 1]] * amplitude[i],
        )


def size_threshold(largest: np.ndarray, alpha: float = 0.05) -> float:
    """The cluster size that a share `alpha` of the fields reach, interpolated as in AFNI."""
    reached = np.cumsum(np.bincount(largest.astype(int), minlength=int(largest.max()) + 2)[::-1])[
        ::-1
    ] / len(largest)
    size = np.flatnonzero(reached >= alpha)[-1]
    here, beyond, wanted = np.log(
        -np.log1p(-np.clip([*reached[size : size + 2], alpha], 1e-9, 1 - 1e-9))
    )
    return size + (wanted - here) / (beyond - here)
