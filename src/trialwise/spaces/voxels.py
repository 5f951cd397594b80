"""A participant's masked, smoothed and scaled voxel series, read once and served in blocks."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from nibabel.spatialimages import SpatialImage

from trialwise.compute import kernel, map_threads, run_slices
from trialwise.errors import InputError
from trialwise.spaces.block_stores import ROW_BYTES, WIDTH, open_store
from trialwise.spaces.scaling import refuse_centred, scale_runs
from trialwise.spaces.smoothing import Smoother
from trialwise.spaces.streaming import stream_volumes
from trialwise.spaces.volumes import describe

BASELINE_SAMPLE = 200  # voxels that are looked at for whether the data have been centred
# Flags for what a voxel has held in any volume of a run.
SIGNAL = 1
NOT_FINITE = 2


class Voxels:
    """The retained volumes of all runs, for the mask's voxels in the order that files store them.

    Parameters
    ----------
    images, volumes : each run's 4D image and the numbers of its retained volumes.
    mask : on the grid that the results will have.
    percent : scale each voxel and run to percent of its mean.
    memory, scratch : data of more than `memory` bytes wait in a file in the folder `scratch`.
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
        self.mask = mask
        self.percent = percent
        self._fwhm = smoothing_fwhm
        self._inside = np.asarray(mask.dataobj).T > 0
        self.index = np.flatnonzero(self._inside).astype(np.uint32)
        self.count = len(self.index)
        self.runs = run_slices([len(run) for run in volumes])
        self._starts = np.array([0, *(rows.stop for rows in self.runs)])
        self._n_rows = self.runs[-1].stop
        self.n_blocks = math.ceil(self.count / WIDTH)
        self.block_bytes = self._n_rows * ROW_BYTES
        self._store = open_store(self.n_blocks, self._n_rows, memory, scratch)
        try:
            jobs = zip(images, volumes, self.runs, strict=True)
            by_run = map_threads(lambda job: self._read_run(*job), jobs, n_jobs)
            self._has_signal = np.all(by_run, axis=0)
            self._check_signal(images)
        except BaseException:
            self._store.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._store.close()

    def at(self, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Series (rows, voxels) for rising voxel numbers, and which are usable. Others are zero."""
        return self._scale(self._raw_at(voxels), voxels)

    def blocks(self, first: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """As `at`, for a range of blocks."""
        parts = [self._store.read(block) for block in range(first, min(stop, self.n_blocks))]
        raw = np.hstack(parts) if len(parts) > 1 else parts[0]  # one block needs no copy
        return self._scale(raw, slice(first * WIDTH, stop * WIDTH))

    def sample(self, count: int) -> np.ndarray:
        """Series from all over the mask."""
        series, _ = self.at(self._evenly_spaced(count))
        return series

    def average(self, voxels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted mean series of the usable ones among these voxels, and which those are."""
        total = np.zeros(self._n_rows)
        usable = np.zeros(len(voxels), bool)
        for first in range(0, len(voxels), WIDTH):
            part = slice(first, first + WIDTH)
            series, usable[part] = self.at(voxels[part])
            total += series @ weights[part]
        total_weight = weights[usable].sum()
        return total / (total_weight or np.nan), usable

    def to_volume(self, values: np.ndarray) -> np.ndarray:
        """One value a voxel as an (x, y, z) array, zero outside the mask."""
        volume = np.zeros(self._inside.shape, np.float32)
        volume.ravel()[self.index] = values
        return volume.T

    def _read_run(self, image: SpatialImage, numbers: np.ndarray, rows: slice) -> np.ndarray:
        """Store one run, and return which voxels hold any signal."""
        flags = np.zeros(self.count, np.uint8)
        self._store.write(rows, self._masked_volumes(image, numbers, flags))
        n_broken = np.count_nonzero(flags == (SIGNAL | NOT_FINITE))
        if n_broken:
            raise InputError(
                f"{describe(image)}: {n_broken} voxel(s) in the mask are NaN or infinite in some "
                "volumes. Repair the image, or leave them out of the mask."
            )
        return flags == SIGNAL

    def _masked_volumes(
        self, image: SpatialImage, numbers: np.ndarray, flags: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Each volume's values in turn, in one array of shape (blocks, WIDTH). Sets `flags`."""
        smooth = Smoother(self._inside, self.mask.affine, self._fwhm) if self._fwhm else None
        values = np.zeros((self.n_blocks, WIDTH), np.float32)
        for volume in stream_volumes(image, numbers, self.mask):
            _take_and_flag(volume.ravel(), self.index, values.ravel(), flags)
            if smooth:
                smooth(volume, values.ravel())
            yield values

    def _check_signal(self, images: Sequence[SpatialImage]) -> None:
        if not self._has_signal.any():
            raise InputError(
                f"{describe(images[0])}: no voxel in the mask has a signal in every run. Check "
                "the mask."
            )
        if self.percent:
            sample = self._raw_at(self._evenly_spaced(BASELINE_SAMPLE))
            for image, rows in zip(images, self.runs, strict=True):
                refuse_centred(sample[rows], describe(image))

    def _evenly_spaced(self, count: int) -> np.ndarray:
        """Up to `count` of the voxels that have a signal."""
        candidates = np.flatnonzero(self._has_signal)
        places = np.linspace(0, len(candidates) - 1, count).astype(int)
        return candidates[np.unique(places)]

    def _raw_at(self, voxels: np.ndarray) -> np.ndarray:
        blocks, columns = np.divmod(voxels, WIDTH)
        parts = [
            self._store.read(block).take(columns[blocks == block], axis=1)
            for block in np.unique(blocks)
        ]
        return np.hstack(parts)

    def _scale(self, raw: np.ndarray, voxels: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        usable = self._has_signal[voxels].copy()
        series = scale_runs(raw, self._starts, self.percent, usable)
        return series, usable


@kernel
def _take_and_flag(
    volume: np.ndarray, index: np.ndarray, out: np.ndarray, flags: np.ndarray
) -> None:
    for i in range(len(index)):
        out[i] = volume[index[i]]
    # A loop of its own, with arithmetic in place of branches, so that it is vectorised.
    for i in range(len(index)):
        is_finite = np.isfinite(out[i])
        is_signal = is_finite & (out[i] != 0)
        flags[i] |= np.uint8(SIGNAL * is_signal + NOT_FINITE * (not is_finite))
