"""Read everyone's maps at the voxels that all of them cover."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage
from nilearn.datasets import load_mni152_gm_mask

from trialwise.compute import map_threads
from trialwise.errors import InputError
from trialwise.spaces.masks import on_grid
from trialwise.spaces.volumes import load_image

Map = SpatialImage | str | Path
GREY_MATTER = "grey_matter"


@dataclass(frozen=True)
class MapStack:
    """Everyone's values, with the voxels in the order of `inside.nonzero()`."""

    grid: SpatialImage
    inside: np.ndarray  # (x, y, z)
    effects: np.ndarray  # (people, voxels)
    variances: np.ndarray | None  # (people, voxels)

    def voxels_in(self, region: Map) -> np.ndarray:
        """The numbers of the voxels that lie in a mask."""
        return np.flatnonzero(_read(region, self.grid)[self.inside] > 0)

    def to_image(self, values: np.ndarray) -> nib.Nifti1Image:
        """One value a voxel as an image, which is zero elsewhere."""
        volume = np.zeros(self.inside.shape, np.float32)
        volume[self.inside] = values
        return nib.Nifti1Image(volume, self.grid.affine)


def read_stack(
    effects: Sequence[Map], variances: Sequence[Map], mask: Map | None, n_jobs: int
) -> MapStack:
    """Read the maps on the grid of the first. `variances` may be empty."""
    grid = load_image(effects[0], 3)
    first = variances[0] if variances else effects[0]
    inside = _read(first, grid) != 0
    if isinstance(mask, str) and mask == GREY_MATTER:
        mask = load_mni152_gm_mask(resolution=2)
    if mask is not None:
        inside &= _read(mask, grid) > 0

    values = _read_voxels([*effects, *variances], grid, inside, n_jobs)
    y, own_variances = np.split(values, [len(effects)])
    is_covered = y.all(axis=0) & (np.ptp(y, axis=0) > 0)
    if variances:
        is_covered &= own_variances.min(axis=0) > 0
    n_covered = is_covered.sum()
    if not n_covered:
        raise InputError(
            "no voxel is covered by everyone. Check that the maps and the mask are in one space."
        )
    if not is_covered.all():
        inside[inside] = is_covered
        for row in values:  # in place, for the maps of a large study fill much of the memory
            row[:n_covered] = row[is_covered]
    kept_variances = own_variances[:, :n_covered] if variances else None
    return MapStack(grid, inside, y[:, :n_covered], kept_variances)


def _read(source: Map, grid: SpatialImage) -> np.ndarray:
    return on_grid(load_image(source, 3), grid)


def _read_voxels(
    sources: Sequence[Map], grid: SpatialImage, inside: np.ndarray, n_jobs: int
) -> np.ndarray:
    """Shape (sources, voxels). Files are in Fortran order, so indexing them so spares a copy."""
    index = np.ravel_multi_index(inside.nonzero(), inside.shape, order="F")
    values = np.empty((len(sources), index.size), np.float32)

    def read_row(row: int) -> None:
        values[row] = _read(sources[row], grid).ravel(order="F")[index]

    map_threads(read_row, range(len(sources)), n_jobs)
    return values
