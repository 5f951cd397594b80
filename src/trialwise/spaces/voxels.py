"""A participant's masked, smoothed and scaled voxel series, read once and served in blocks."""

import errno
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from nibabel.spatialimages import SpatialImage

from trialwise.compute import kernel, map_threads, run_slices
from trialwise.errors import InputError
from trialwise.spaces.smoothing import Smoother
from trialwise.spaces.volumes import describe, stream_volumes

WIDTH = 1040  # voxels in a block; not a power of two, whose rows would collide in the cache
SPILLED_TOGETHER = 16  # volumes in one write to the temporary file
NEAR_ZERO = 3  # a typical mean below this many SDs has been centred already


class Voxels:
    """The retained volumes of all runs, for the mask's voxels in the order that files store them.

    Parameters
    ----------
    images, volumes : each run's 4D image and the numbers of its retained volumes.
    mask : on the grid that the results will have.
    percent : scale each voxel and run to percent of its mean.
    memory, scratch : data larger than `memory` bytes wait in a nameless file in the folder `scratch`.
    """

    def __init__(
        self,
        images: Sequence[SpatialImage],
        volumes: Sequence[np.ndarray],
        mask: SpatialImage,
        *,
        smoothing_fwhm: float | None = None,
        percent: bool = True,
        n_jobs: int = 1,
        memory: float = np.inf,
        scratch: Path | None = None,
    ) -> None:
        self.mask, self.percent, self._fwhm = mask, percent, smoothing_fwhm
        self._inside = np.asarray(mask.dataobj).T > 0
        self.index = np.flatnonzero(self._inside).astype(np.uint32)
        self.runs, self.count = run_slices([len(run) for run in volumes]), len(self.index)
        self.n_blocks, self.block_bytes = -(-self.count // WIDTH), self.runs[-1].stop * WIDTH * 4
        self._starts = np.array([0, *(rows.stop for rows in self.runs)])
        on_disk = self.n_blocks * self.block_bytes > memory
        self._file = tempfile.TemporaryFile(dir=scratch) if on_disk else None
        self._data = np.empty(
            (0 if on_disk else self.n_blocks, self.runs[-1].stop, WIDTH), np.float32
        )
        try:
            alive = map_threads(
                lambda run: self._read(*run), zip(images, volumes, self.runs, strict=True), n_jobs
            )
            self._alive = np.all(alive, axis=0)
            self._check_signal(images)
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._data = self._data[:0].copy()
        if self._file:
            self._file.close()

    def _read(self, image: SpatialImage, numbers: np.ndarray, rows: slice) -> np.ndarray:
        """Store one run, and return which voxels hold any signal."""
        smoother = Smoother(self._inside, self.mask.affine, self._fwhm) if self._fwhm else None
        values = np.zeros((self.n_blocks, WIDTH), np.float32)
        seen = np.zeros(self.count, np.uint8)
        waiting = np.empty(
            (self.n_blocks, SPILLED_TOGETHER if self._file else 0, WIDTH), np.float32
        )
        for number, volume in enumerate(stream_volumes(image, numbers, self.mask)):
            _take(volume.ravel(), self.index, values.ravel(), seen)
            if smoother:
                smoother(volume, values.ravel())
            if not self._file:
                self._data[:, rows.start + number] = values
                continue
            waiting[:, (place := number % SPILLED_TOGETHER)] = values
            if place == SPILLED_TOGETHER - 1 or number == len(numbers) - 1:
                for block, part in enumerate(waiting[:, : place + 1]):
                    offset = (
                        block * self.block_bytes + (rows.start + number - place) * values[0].nbytes
                    )
                    if os.pwrite(self._file.fileno(), part.data, offset) < part.nbytes:
                        raise OSError(
                            errno.ENOSPC, "No space left for the temporary file in the work folder"
                        )
        if broken := np.count_nonzero(seen == SIGNAL | NOT_FINITE):
            raise InputError(
                f"{describe(image)}: {broken} voxel(s) in the mask are NaN or infinite in some volumes. "
                "Repair the image, or leave them out of the mask."
            )
        return seen == SIGNAL

    def _raw(self, block: int) -> np.ndarray:
        if not self._file:
            return self._data[block]
        stored = os.pread(self._file.fileno(), self.block_bytes, block * self.block_bytes)
        return np.frombuffer(stored, np.float32).reshape(-1, WIDTH)

    def _raw_at(self, voxels: np.ndarray) -> np.ndarray:
        block, lane = np.divmod(voxels, WIDTH)
        return np.hstack(
            [self._raw(number).take(lane[block == number], axis=1) for number in np.unique(block)]
        )

    def _spread(self, count: int) -> np.ndarray:
        alive = np.flatnonzero(self._alive)
        return alive[np.unique(np.linspace(0, len(alive) - 1, count).astype(int))]

    def _check_signal(self, images: Sequence[SpatialImage]) -> None:
        if not self._alive.any():
            raise InputError(
                f"{describe(images[0])}: no voxel in the mask has a signal in every run. Check the mask."
            )
        sample = self._raw_at(self._spread(200)) if self.percent else None
        for image, rows in zip(images, self.runs, strict=True):
            if sample is not None:
                refuse_centred(sample[rows], describe(image))

    def _scale(self, raw: np.ndarray, voxels: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        usable = self._alive[voxels].copy()
        return scale_runs(raw, self._starts, self.percent, usable), usable

    def at(self, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Series (rows, voxels) for rising voxel numbers, and which are usable. The others are zero."""
        return self._scale(self._raw_at(voxels), voxels)

    def blocks(self, first: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """As `at`, for a range of blocks."""
        parts = [self._raw(block) for block in range(first, min(stop, self.n_blocks))]
        return self._scale(
            np.hstack(parts) if len(parts) > 1 else parts[0], slice(first * WIDTH, stop * WIDTH)
        )

    def sample(self, count: int) -> np.ndarray:
        """Series from all over the mask."""
        return self.at(self._spread(count))[0]

    def average(self, voxels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted mean series of the usable ones among these voxels, and which those are."""
        total, usable = np.zeros(self.runs[-1].stop), np.zeros(len(voxels), bool)
        for first in range(0, len(voxels), WIDTH):
            part = slice(first, first + WIDTH)
            y, usable[part] = self.at(voxels[part])
            total += y @ weights[part]
        return total / (weights[usable].sum() or np.nan), usable

    def to_volume(self, values: np.ndarray) -> np.ndarray:
        """One value a voxel as an (x, y, z) array, zero outside the mask."""
        volume = np.zeros(self._inside.shape, np.float32)
        volume.ravel()[self.index] = values
        return volume.T


def refuse_centred(series: np.ndarray, source: str) -> None:
    """Refuse percent scaling for series (rows, series) that have lost their baseline."""
    if np.mean(series.mean(axis=0) > NEAR_ZERO * series.std(axis=0)) < 0.1:
        raise InputError(
            f"{source}: the mean signal is near zero, so a percent of it has no meaning. Use data that still have "
            'their baseline, or set scaling = "none" (in Python, signal_scaling=False).'
        )


SIGNAL, NOT_FINITE = 1, 2


@kernel
def _take(volume: np.ndarray, index: np.ndarray, out: np.ndarray, seen: np.ndarray) -> None:
    for i in range(len(index)):
        out[i] = volume[index[i]]
    for i in range(len(index)):
        finite = np.isfinite(out[i])
        seen[i] |= np.uint8(SIGNAL * (finite & (out[i] != 0)) + NOT_FINITE * (not finite))


@kernel
def scale_runs(
    raw: np.ndarray, starts: np.ndarray, percent: bool, usable: np.ndarray
) -> np.ndarray:
    """The first len(usable) columns of `raw`, in percent of each run's mean if asked.

    Series that are constant in a run, or whose mean is lost in their noise, are struck from `usable` and zeroed.
    """
    n, real = len(usable), raw.dtype.type
    out = np.empty((len(raw), n), raw.dtype)
    for run in range(len(starts) - 1):
        first, length = raw[starts[run]], starts[run + 1] - starts[run]
        total, squares = np.zeros(n, raw.dtype), np.zeros(n, raw.dtype)
        for t in range(starts[run], starts[run + 1]):
            for i in range(n):
                step = raw[t, i] - first[i]  # small, so that single precision sums it well
                total[i] += step
                squares[i] += step * step
        centre, factor = np.zeros(n, raw.dtype), np.ones(n, raw.dtype)
        for i in range(n):
            mean = first[i] + total[i] / length
            variance = squares[i] / length - (total[i] / length) ** 2
            usable[i] &= variance > 0 and (not percent or mean > np.sqrt(variance))
            if percent and usable[i]:
                centre[i], factor[i] = mean, 100 / mean
        for t in range(starts[run], starts[run + 1]):
            for i in range(n):
                out[t, i] = (raw[t, i] - centre[i]) * factor[i]
    for i in range(n):
        if not usable[i]:
            out[:, i] = real(0)
    return out
