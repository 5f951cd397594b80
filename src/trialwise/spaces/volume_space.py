"""Data that come as 4D images, and regions' series within them."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage
from sklearn.utils.extmath import randomized_svd

from trialwise.spaces.masks import common_mask, on_grid
from trialwise.spaces.regions import Definition, region_shapes
from trialwise.spaces.shapes import LEAST_COVERAGE, Region, place_region
from trialwise.spaces.space import Cleaner, RegionSeries, Space
from trialwise.spaces.volumes import load_image
from trialwise.spaces.voxels import Voxels

# Measured needs of memory, in bytes.
THREAD_BYTES = 2**25  # a thread's buffers, besides those that grow with the data
THREAD_BYTES_PER_GRID_VOXEL = 32
THREAD_BYTES_PER_VOLUME = 25_000
RESULT_BYTES_PER_VOXEL = 300
LEAST_SERIES_BYTES = 2**26  # this much of the data stays in memory, however little is granted


class VolumeRun(NamedTuple):
    """One run's image, its mask if it has one, and the numbers of its retained volumes."""

    path: Path
    mask: Path | None
    volumes: np.ndarray


@dataclass
class VolumeSpace(Space):
    """The voxels that all runs' masks share. They are read at most once.

    Attributes
    ----------
    definitions : dict
        The regions, as `load_region` takes them.
    whole_brain : bool
        Whether to read the whole mask, or only the regions.
    smoothing_fwhm, percent, n_threads, scratch
        As for `Voxels`.
    memory : float
        The bytes that reading and fitting may take.
    """

    has_voxels = True

    runs: Sequence[VolumeRun]
    definitions: Mapping[str, Definition]
    whole_brain: bool
    smoothing_fwhm: float
    percent: bool
    n_threads: int
    memory: float
    scratch: Path
    _open: ExitStack = field(default_factory=ExitStack, init=False)

    @cached_property
    def images(self) -> list[SpatialImage]:
        return [load_image(run.path, ndim=4) for run in self.runs]

    @cached_property
    def regions(self) -> dict[str, Region]:
        return {
            name: place_region(region_shapes(definition), self.images[0])
            for name, definition in self.definitions.items()
        }

    @cached_property
    def voxels(self) -> Voxels:
        masks = [load_image(run.mask, ndim=3) if run.mask else None for run in self.runs]
        mask = common_mask(self.images, masks)
        voxels = Voxels(
            self.images,
            [run.volumes for run in self.runs],
            mask if self.whole_brain else restrict_mask(mask, self.regions),
            smoothing_fwhm=self.smoothing_fwhm,
            percent=self.percent,
            n_jobs=self.n_threads,
            memory=max(LEAST_SERIES_BYTES, self.memory - self._working_bytes),
            scratch=self.scratch,
        )
        return self._open.enter_context(voxels)

    def close(self) -> None:
        self._open.close()

    def average_regions(self) -> RegionSeries:
        return average_regions(self.voxels, self.regions)

    def overlaps(self) -> dict[str, list[str]]:
        def touching(region: Region) -> list[str]:
            others = self.regions.items()
            return [
                name for name, other in others if np.intersect1d(region.index, other.index).size
            ]

        return {name: touching(region) for name, region in self.regions.items()}

    def eigenvariates(self, regions: Sequence[str], clean: Cleaner) -> pd.DataFrame:
        return pd.DataFrame({name: self._eigenvariate(name, clean) for name in regions})

    def _eigenvariate(self, name: str, clean: Cleaner) -> np.ndarray:
        """The first principal component of a region's voxels, with the sign of their mean."""
        positions, weights = locate(self.regions[name], self.voxels.index)
        series, _ = self.voxels.at(positions)
        weighted = clean(series.astype(float)) * np.sqrt(weights)
        components, _, _ = randomized_svd(weighted, 1, n_iter=30, random_state=0)
        first = components[:, 0]
        return first * np.sign(first @ weighted @ np.sqrt(weights))

    def memory_needed(self) -> float:
        series_bytes = np.dtype(np.float32).itemsize * self._n_volumes * self._n_voxels
        return float(series_bytes + self._working_bytes)

    @property
    def _working_bytes(self) -> float:
        """All but the series themselves, which can wait on disk."""
        per_thread = (
            THREAD_BYTES
            + THREAD_BYTES_PER_GRID_VOXEL * self._n_grid_voxels
            + THREAD_BYTES_PER_VOLUME * self._n_volumes
        )
        return self.n_threads * per_thread + RESULT_BYTES_PER_VOXEL * self._n_voxels

    @property
    def _n_volumes(self) -> int:
        return sum(len(run.volumes) for run in self.runs)

    @property
    def _n_grid_voxels(self) -> int:
        return int(np.prod(self.images[0].shape[:3]))

    @cached_property
    def _n_voxels(self) -> int:
        """At most. Regions alone are too small to count."""
        mask = self.runs[0].mask
        if not self.whole_brain:
            return 0
        if mask is None:
            return self._n_grid_voxels
        return int(np.count_nonzero(on_grid(load_image(mask, ndim=3), self.images[0])))


def locate(region: Region, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A region's positions among the voxels `index`, and its weights there."""
    _, positions, inside = np.intersect1d(
        index, region.index, assume_unique=True, return_indices=True
    )
    return positions, region.weights[inside]


def restrict_mask(mask: SpatialImage, regions: Mapping[str, Region]) -> nib.Nifti1Image:
    """The part of a mask that regions touch; all of it if they touch none."""
    whole = np.asarray(mask.dataobj) > 0
    touched = np.zeros(whole.size, bool)
    for region in regions.values():
        touched[region.index] = True
    part = whole & touched.reshape(whole.shape, order="F")
    kept = part if part.any() else whole
    return nib.Nifti1Image(kept.astype(np.uint8), mask.affine)


def average_regions(voxels: Voxels, regions: Mapping[str, Region]) -> RegionSeries:
    """Each region's mean series, with each voxel weighted by its share in the region."""
    series = {}
    extent = {}
    for name, region in regions.items():
        positions, weights = locate(region, voxels.index)
        mean, usable = voxels.average(positions, weights)
        coverage = round(weights[usable].sum() / region.size, 6)
        series[name] = mean if coverage >= LEAST_COVERAGE else np.full_like(mean, np.nan)
        extent[name] = (int(usable.sum()), coverage)
    return RegionSeries(
        pd.DataFrame(series, index=range(voxels.runs[-1].stop)),
        pd.DataFrame.from_dict(extent, orient="index", columns=["n_voxels", "coverage"]),
    )
