"""Smooth a volume as nilearn does, but only where the mask needs it."""

import numpy as np
from nibabel.affines import voxel_sizes

from trialwise.compute import kernel

TRUNCATE = 4.0  # standard deviations, as in scipy.ndimage


class Smoother:
    """Turns volumes into their smoothed values inside a mask. Arrays are indexed (z, y, x), as files store them.

    The mask's bounding box is copied out with a reflected margin. In that box, flattened, each of the three
    passes is one long loop with a fixed stride. Not to be shared between threads.
    """

    def __init__(self, mask: np.ndarray, affine: np.ndarray, fwhm: float) -> None:
        self._taps = [
            _gaussian(fwhm / np.sqrt(8 * np.log(2)) / size) for size in voxel_sizes(affine)[::-1]
        ]
        self._sources, inside = [], []
        for where, length, taps in zip(np.nonzero(mask), mask.shape, self._taps, strict=True):
            padded = np.pad(np.arange(length, dtype=np.uint32), len(taps) // 2, mode="symmetric")
            self._sources.append(padded[where.min() : where.max() + len(taps)])
            inside.append(where - where.min())
        self._box = np.empty([len(source) for source in self._sources], np.float32)
        self._plane_starts = np.searchsorted(inside[0], np.arange(inside[0].max() + 2))
        self._in_plane = (inside[1] * self._box.shape[2] + inside[2]).astype(np.uint32)

    def __call__(self, volume: np.ndarray, out: np.ndarray) -> None:
        _fill_box(volume, *self._sources, self._box)
        _smooth_box(self._box, *self._taps, self._plane_starts, self._in_plane, out)


def _gaussian(sigma: float) -> tuple[np.float32, ...]:
    """A tuple, because a length that is known when compiling lets the loop over taps be unrolled."""
    radius = int(TRUNCATE * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return tuple((taps / taps.sum()).astype(np.float32))


@kernel
def _fill_box(
    volume: np.ndarray, zs: np.ndarray, ys: np.ndarray, xs: np.ndarray, box: np.ndarray
) -> None:
    for z in range(len(zs)):
        for y in range(len(ys)):
            source, row = volume[zs[z], ys[y]], box[z, y]
            for x in range(len(xs)):
                value = source[xs[x]]
                row[x] = value if np.isfinite(value) else np.float32(0)


@kernel
def _convolve(source: np.ndarray, taps: tuple, stride: int, out: np.ndarray) -> None:
    for i in range(len(out)):
        total = np.float32(0)
        for k in range(len(taps)):
            total += taps[k] * source[np.uint64(i + k * stride)]
        out[i] = total


@kernel
def _smooth_box(
    box: np.ndarray,
    z_taps: tuple,
    y_taps: tuple,
    x_taps: tuple,
    starts: np.ndarray,
    in_plane: np.ndarray,
    out: np.ndarray,
) -> None:
    width, area, flat = box.shape[2], box[0].size, box.ravel()
    one, other = np.empty(area, np.float32), np.empty(area, np.float32)
    for z in range(len(starts) - 1):
        wanted, values = in_plane[starts[z] : starts[z + 1]], out[starts[z] : starts[z + 1]]
        if len(wanted):
            first, stop = np.int64(wanted[0]), np.int64(wanted[-1]) + 1
            after_y = stop + len(x_taps) - 1
            _convolve(
                flat[z * area + first :],
                z_taps,
                area,
                one[first : after_y + (len(y_taps) - 1) * width],
            )
            _convolve(one[first:], y_taps, width, other[first:after_y])
            _convolve(other[first:], x_taps, 1, one[first:stop])
            for i in range(len(wanted)):
                values[i] = one[wanted[i]]
