"""Cluster sizes in simulated Gaussian fields, as AFNI's 3dClustSim -acf defines them."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import fft
from scipy.optimize import brentq
from scipy.special import ndtri

from trialwise.compute import kernel, map_threads
from trialwise.group.significance import SIGNIFICANCE
from trialwise.group.smoothness import ACF, periodic_distance

PAIRS_IN_A_BATCH = 10  # of fields; each batch has its own random stream
# Looking up 16 random bits here is quicker than drawing a normal number.
NORMAL_QUANTILES = ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)
LEAST_SHARE = 1e-9  # keeps shares of 0 and 1 finite on the Gumbel scale

# These are AFNI's choices, so that the thresholds are comparable with its own.
PADDED_TO_CORRELATION = 0.02  # the grid is padded as far as the ACF takes to fall to this
SHORTEST_AXIS = 16
FFT_LENGTHS = sorted(factor * 2**power for factor in (1, 3, 5, 15) for power in range(1, 14))
LEAST_POWER = 1e-5  # frequencies with less than this share of the mean's power are left out


def simulate_fields(
    summarise: Callable[[np.ndarray], np.ndarray],
    acf: ACF,
    mask: np.ndarray,
    voxel_size: Sequence[float],
    count: int,
    seed: int = 0,
    n_jobs: int = -1,
) -> np.ndarray:
    """Stack `summarise(fields)` over `count` fields with this ACF, given as (fields, voxels)."""
    amplitude = _amplitude(acf, mask.shape, voxel_size)
    inside = np.flatnonzero(mask)

    def batch(rng: np.random.Generator) -> np.ndarray:
        fields = np.empty((PAIRS_IN_A_BATCH, 2, len(inside)), np.float32)
        spectrum = np.empty(amplitude.shape, np.complex64)
        as_reals = spectrum.view(np.float32).ravel()
        for pair in fields:
            bits = rng.bit_generator.random_raw(amplitude.size // 2).view(np.uint16)
            _draw_spectrum(bits, NORMAL_QUANTILES, amplitude.ravel(), as_reals)
            # The real and the imaginary part are two independent fields.
            parts = _inverse_transform(spectrum, mask.shape).view(np.float32).reshape(-1, 2)
            root_mean_square = np.sqrt((parts.T @ parts).diagonal() / len(parts))
            pair[:] = parts.take(inside, axis=0).T / root_mean_square[:, None]
        return summarise(fields.reshape(-1, len(inside)))

    n_batches = math.ceil(count / (2 * PAIRS_IN_A_BATCH))
    streams = np.random.default_rng(seed).spawn(n_batches)
    return np.concatenate(map_threads(batch, streams, n_jobs))[:count]


def _inverse_transform(spectrum: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The field without its padding, which is dropped axis by axis. Overwrites the spectrum."""
    field = spectrum
    kept = [slice(None) for _ in shape]
    for axis, length in enumerate(shape):
        kept[axis] = slice(length)
        field = fft.ifft(field, axis=axis, overwrite_x=True)[tuple(kept)]
    return np.ascontiguousarray(field)


def _amplitude(acf: ACF, shape: Sequence[int], size: Sequence[float]) -> np.ndarray:
    """The root of the power spectrum on a padded grid, without the frequencies that AFNI omits."""
    reach = brentq(lambda r: acf.at(r) - PADDED_TO_CORRELATION, 0, 10 * max(acf.b, acf.c))
    padded = [
        _fft_length(n + 2 * math.ceil(reach / step)) for n, step in zip(shape, size, strict=True)
    ]
    correlation = acf.at(periodic_distance(padded, size))
    for axis, length in enumerate(padded):
        np.moveaxis(correlation, axis, 0)[length // 2] = 0
    power = fft.fftn(correlation).real
    power[power < LEAST_POWER * power[0, 0, 0]] = 0
    power[0, 0, 0] = 0
    for axis, length in enumerate(padded):
        nyquist = length // 2
        np.moveaxis(power, axis, 0)[nyquist - 1 : nyquist + 2] = 0
    return np.sqrt(power).astype(np.float32)


def _fft_length(needed: int) -> int:
    return next(length for length in FFT_LENGTHS if length >= max(SHORTEST_AXIS, needed))


@kernel
def _draw_spectrum(
    bits: np.ndarray, quantiles: np.ndarray, amplitude: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` with the real and imaginary parts of white noise times the amplitude."""
    for i in range(len(amplitude)):
        real = quantiles[bits[2 * i]] * amplitude[i]
        imaginary = quantiles[bits[2 * i + 1]] * amplitude[i]
        out[2 * i] = real
        out[2 * i + 1] = imaginary


def size_threshold(largest_sizes: np.ndarray) -> float:
    """The cluster size that is just significant, from the size of each field's largest cluster.

    Between whole sizes it is interpolated on the Gumbel scale, as in AFNI.
    """
    counts = np.bincount(largest_sizes.astype(int), minlength=int(largest_sizes.max()) + 2)
    share_reaching = np.cumsum(counts[::-1])[::-1] / len(largest_sizes)
    size = np.flatnonzero(share_reaching >= SIGNIFICANCE)[-1]
    here = _gumbel(share_reaching[size])
    beyond = _gumbel(share_reaching[size + 1])
    return float(size + (_gumbel(SIGNIFICANCE) - here) / (beyond - here))


def _gumbel(share: float) -> float:
    return np.log(-np.log1p(-np.clip(share, LEAST_SHARE, 1 - LEAST_SHARE)))
