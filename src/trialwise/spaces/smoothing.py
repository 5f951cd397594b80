"""Smooth a volume as nilearn does, but only where the mask needs it."""

import numpy as np
from nibabel.affines import voxel_sizes

from trialwise.compute import kernel

TRUNCATE = 4.0  # standard deviations, as in scipy.ndimage
FWHM_PER_SD = np.sqrt(8 * np.log(2))
UNROLLED_TAPS = 11  # a much longer loop is not unrolled, and is then ten times as slow


class Smoother:
    """Turns volumes into their smoothed values inside a mask.

    Arrays are indexed (z, y, x), as files store them. The mask's bounding box is copied out with a
    reflected margin. In that box, flattened, each of the three passes is one long loop with a fixed
    stride. Not to be shared between threads.
    """

    def __init__(self, mask: np.ndarray, affine: np.ndarray, fwhm: float) -> None:
        self._taps = [_gaussian(fwhm / FWHM_PER_SD / size) for size in voxel_sizes(affine)[::-1]]
        self._sources = []  # along each axis, where the box's voxels are in the volume
        for in_mask, length, taps in zip(np.nonzero(mask), mask.shape, self._taps, strict=True):
            padded = np.pad(np.arange(length, dtype=np.uint32), len(taps) // 2, mode="symmetric")
            self._sources.append(padded[in_mask.min() : in_mask.max() + len(taps)])
        self._box = np.empty([len(source) for source in self._sources], np.float32)

        z, y, x = (in_mask - in_mask.min() for in_mask in np.nonzero(mask))
        self._plane_starts = np.searchsorted(z, np.arange(z.max() + 2))
        self._in_plane = (y * self._box.shape[2] + x).astype(np.uint32)

    def __call__(self, volume: np.ndarray, out: np.ndarray) -> None:
        _fill_box(volume, *self._sources, self._box)
        _smooth_box(self._box, *self._taps, self._plane_starts, self._in_plane, out)


def _gaussian(sigma: float) -> tuple[np.float32, ...]:
    """A tuple, since a length that is known when compiling lets the loop over taps be unrolled."""
    radius = int(TRUNCATE * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return tuple((taps / taps.sum()).astype(np.float32))


@kernel
def _fill_box(
    volume: np.ndarray, zs: np.ndarray, ys: np.ndarray, xs: np.ndarray, box: np.ndarray
) -> None:
    for z in range(len(zs)):
        for y in range(len(ys)):
            source = volume[zs[z], ys[y]]
            row = box[z, y]
            for x in range(len(xs)):
                value = source[xs[x]]
                row[x] = value if np.isfinite(value) else np.float32(0)


@kernel
def _convolve(source: np.ndarray, taps: tuple, stride: int, out: np.ndarray) -> None:
    """Apply the first taps in one sweep, and any further ones in a sweep each."""
    first_taps = taps[:UNROLLED_TAPS]
    for i in range(len(out)):
        total = np.float32(0)
        for k in range(len(first_taps)):
            total += first_taps[k] * source[np.uint64(i + k * stride)]
        out[i] = total
    for k in range(len(first_taps), len(taps)):
        tap = taps[k]
        shifted = source[k * stride :]
        for i in range(len(out)):
            out[i] += tap * shifted[i]


@kernel
def _smooth_box(
    box: np.ndarray,
    z_taps: tuple,
    y_taps: tuple,
    x_taps: tuple,
    plane_starts: np.ndarray,
    in_plane: np.ndarray,
    out: np.ndarray,
) -> None:
    """Smooth along z, y and x in turn, over the stretch of each plane that the mask needs."""
    width = box.shape[2]
    area = box[0].size
    flat = box.ravel()
    plane = np.empty(area, np.float32)
    spare = np.empty(area, np.float32)
    for z in range(len(plane_starts) - 1):
        wanted = in_plane[plane_starts[z] : plane_starts[z + 1]]
        if len(wanted) == 0:
            continue
        first = np.int64(wanted[0])
        x_stop = np.int64(wanted[-1]) + 1
        y_stop = x_stop + len(x_taps) - 1  # each pass supplies the margin of the next
        z_stop = y_stop + (len(y_taps) - 1) * width
        _convolve(flat[z * area + first :], z_taps, area, plane[first:z_stop])
        _convolve(plane[first:], y_taps, width, spare[first:y_stop])
        _convolve(spare[first:], x_taps, 1, plane[first:x_stop])
        values = out[plane_starts[z] : plane_starts[z + 1]]
        for i in range(len(wanted)):
            values[i] = plane[wanted[i]]
