"""The spatial autocorrelation function (ACF) of noise, as AFNI's 3dFWHMx -acf defines it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.optimize import least_squares

from trialwise.errors import InputError

FWHM_PER_SD = np.sqrt(8 * np.log(2))

# These are AFNI's choices, so that estimates can be exchanged with it.
RADIUS_IN_FWHMS = 2.999
RADIUS_IN_VOXELS = 3.999
FEWEST_PAIRS = 6  # of voxels at an offset, for a correlation there
SAME_DISTANCE = 1.01  # offsets whose distances are within this ratio are averaged
WEIGHT_BOUNDS = (0.006, 0.994)  # of a
WIDTH_BOUNDS = (0.05, 5.55)  # of b and c, as multiples of their starting values

STARTING_WEIGHTS = (0.2, 0.5, 0.8)  # the fit has local minima
LEAST_CORRELATION = 1e-3  # keeps the starting widths positive for noise that is not smooth


class ACF(NamedTuple):
    """The correlation at r mm is a exp(-r^2 / (2 b^2)) + (1 - a) exp(-r / c).

    Attributes
    ----------
    a : float
        The weight of the Gaussian part.
    b : float
        The SD of the Gaussian part, in mm.
    c : float
        The length of the exponential part, in mm.
    """

    a: float
    b: float
    c: float

    def at(self, r: np.ndarray | float) -> np.ndarray:
        """The correlation between voxels that are `r` mm apart, in the shape of `r`."""
        return self.a * np.exp(-(r**2) / (2 * self.b**2)) + (1 - self.a) * np.exp(-r / self.c)


def estimate_acf(
    residuals: np.ndarray,
    mask: np.ndarray,
    voxel_size: Sequence[float],
    radius: float | None = None,
) -> ACF:
    """Estimate the spatial autocorrelation of first-level residuals.

    The model is the mixture of a Gaussian and an exponential of Cox et al. [1]_, as in AFNI's
    ``3dFWHMx -acf``. The mean over participants is what `compare_maps` takes as `acf`.

    Parameters
    ----------
    residuals : numpy.ndarray of shape (n_volumes, n_voxels)
        With the voxels in the order of ``mask.nonzero()``, as nilearn's maskers give them.
    mask : numpy.ndarray of shape (n_x, n_y, n_z)
        Positive at the voxels that `residuals` holds.
    voxel_size : sequence of 3 floats
        In mm.
    radius : float or None, default=None
        The largest distance that is fitted, in mm. By default it is three times the noise's FWHM,
        and at least four voxels.

    Returns
    -------
    ACF
        A named tuple ``(a, b, c)``. The correlation at r mm, which its method ``at(r)`` gives, is
        ``a * exp(-r**2 / (2 * b**2)) + (1 - a) * exp(-r / c)``.

    Raises
    ------
    InputError
        If the correlation does not fall to a half within the radius.

    References
    ----------
    .. [1] Cox, R. W., Chen, G., Glen, D. R., Reynolds, R. C. and Taylor, P. A. (2017). FMRI
       clustering in AFNI: false-positive rates redux. Brain Connectivity, 7, 152-171.

    Examples
    --------
    White noise that is smoothed with an SD of 3 mm has a correlation of 1 / e = 0.37 at 6 mm.

    >>> import numpy as np
    >>> from scipy.ndimage import gaussian_filter
    >>> from trialwise import estimate_acf
    >>> noise = np.random.default_rng(0).normal(size=(20, 30, 30, 30))
    >>> smooth = gaussian_filter(noise, (0, 1, 1, 1), mode="wrap")
    >>> mask = np.ones((30, 30, 30), bool)
    >>> acf = estimate_acf(smooth[:, mask], mask, voxel_size=(3, 3, 3))
    >>> print(f"{acf.at(6):.2f}")
    0.37
    """
    mask = _crop(np.asarray(mask) > 0)
    residuals = residuals - residuals.mean(axis=1, keepdims=True)
    residuals = residuals / residuals.std(axis=1, ddof=1, keepdims=True)
    size = np.array(voxel_size, float)
    if not radius:
        fwhm = _gaussian_fwhm(residuals, mask, size)
        radius = max(RADIUS_IN_FWHMS * fwhm, RADIUS_IN_VOXELS * size.prod() ** (1 / 3))
    distance, correlation = _correlate_offsets(residuals, mask, size, radius)
    return _fit_curve(*_merge_distances(distance, correlation))


def periodic_distance(shape: Sequence[int], size: Sequence[float] | np.ndarray) -> np.ndarray:
    """Each voxel's distance from the first, on a grid whose edges wrap around."""
    axes = [fft.fftfreq(n, 1 / n) * step for n, step in zip(shape, size, strict=True)]
    return np.sqrt(sum(offset**2 for offset in np.ix_(*axes)))


def _crop(mask: np.ndarray) -> np.ndarray:
    return mask[tuple(slice(axis.min(), axis.max() + 1) for axis in mask.nonzero())]


def _gaussian_fwhm(residuals: np.ndarray, mask: np.ndarray, size: np.ndarray) -> float:
    """The FWHM that adjacent voxels' differences imply: a geometric mean over axes and volumes."""
    numbers = np.where(mask, np.cumsum(mask).reshape(mask.shape) - 1, -1)
    widths = []
    for axis, step in enumerate(size):
        one = np.delete(numbers, 0, axis)
        other = np.delete(numbers, -1, axis)
        is_pair = (one >= 0) & (other >= 0)
        if is_pair.sum() < 2:
            continue
        for volume in residuals:
            differences = volume[one[is_pair]] - volume[other[is_pair]]
            correlation = 1 - np.var(differences, ddof=1) / 2
            if 0 < correlation < 1:
                widths.append(FWHM_PER_SD * step * np.sqrt(-1 / (4 * np.log(correlation))))
    return float(np.exp(np.mean(np.log(widths)))) if widths else 0.0


def _correlate_offsets(
    residuals: np.ndarray, mask: np.ndarray, size: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """The distance and the correlation of every offset within the radius."""
    padded = [
        fft.next_fast_len(int(n + radius / step + 1), real=True)
        for n, step in zip(mask.shape, size, strict=True)
    ]

    def power(values: np.ndarray) -> np.ndarray:
        volume = np.zeros(mask.shape, values.dtype)
        volume[mask] = values
        return np.abs(fft.rfftn(volume, padded)) ** 2

    distance = periodic_distance(padded, size)
    is_near = (distance > 0) & (distance <= radius)
    # Transforms give the sums of products, and the counts of pairs, at all offsets at once.
    products = fft.irfftn(sum(map(power, residuals)) / len(residuals), padded)[is_near]
    n_pairs = np.rint(fft.irfftn(power(np.ones(residuals.shape[1])), padded))[is_near]
    correlation = np.where(n_pairs >= FEWEST_PAIRS, products / np.maximum(n_pairs - 1, 1), 0)
    return distance[is_near], correlation


def _merge_distances(
    distance: np.ndarray, correlation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The correlation at rising distances from zero, averaged over the offsets at each."""
    order = np.argsort(distance)
    distance = distance[order]
    correlation = correlation[order]
    distances = [0.0]
    means = [1.0]
    first = 0
    while first < len(distance):
        stop = int(np.searchsorted(distance, SAME_DISTANCE * distance[first], "right"))
        distances.append(distance[first])
        means.append(correlation[first:stop].mean())
        first = stop
    return np.array(distances), np.array(means)


def _fit_curve(distance: np.ndarray, correlation: np.ndarray) -> ACF:
    is_under_half = correlation <= 0.5
    if not is_under_half.any():
        raise InputError(
            "the residuals are too smooth for their ACF to be estimated. Use permutation inference."
        )
    # Start from the b and the c with which either part alone would meet the first such point.
    half = np.argmax(is_under_half)
    decay = -np.log(max(correlation[half], LEAST_CORRELATION))
    widths = np.array([distance[half] / np.sqrt(2 * decay), distance[half] / decay])
    bounds = [
        [a, *(factor * widths)] for a, factor in zip(WEIGHT_BOUNDS, WIDTH_BOUNDS, strict=True)
    ]

    def misfit(parameters: np.ndarray) -> np.ndarray:
        return ACF(*parameters).at(distance) - correlation

    fits = [least_squares(misfit, [a, *widths], bounds=bounds) for a in STARTING_WEIGHTS]
    best = min(fits, key=lambda fit: fit.cost)
    return ACF(*map(float, best.x))
