"""Sets of points in millimetres, and the share of each voxel that they fill."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from nibabel.spatialimages import SpatialImage

from trialwise.errors import InputError, listing

LEAST_COVERAGE = 0.5  # a region with less of itself in the data has no value


class Ellipsoid:
    """The points x with (x - center)' inv(matrix) (x - center) <= 1."""

    def __init__(self, center: Sequence[float], matrix: np.ndarray) -> None:
        self._center, self._inverse = np.array(center, float), np.linalg.inv(matrix)
        reach = np.sqrt(np.diag(matrix))
        self.corners = self._center + reach * np.array(list(product((-1, 1), repeat=3)))
        self.detail = (
            np.sqrt(np.linalg.eigvalsh(matrix)[0]) / 10
        )  # mm between the points that are tested

    def contains(self, points: np.ndarray) -> np.ndarray:
        offset = points - self._center
        return np.einsum("ij,ij->i", offset @ self._inverse, offset) <= 1


class Labels:
    """The voxels of an atlas that have certain labels, or those of a mask."""

    def __init__(self, image: SpatialImage, labels: Sequence[int] | None) -> None:
        data = np.nan_to_num(np.asarray(image.dataobj)).reshape(image.shape[:3])
        found = np.unique(data[data != 0])
        if labels is None and len(found) != 1:
            raise InputError(
                f"the image is no mask: it holds the values {listing(found, 6)}. List the `labels` to use."
            )
        if absent := sorted(set(labels or ()) - set(np.rint(found))):
            raise InputError(
                f"the image has no label {listing(absent)}. Its labels are {listing(np.unique(found.astype(int)))}."
            )
        self._inside = data != 0 if labels is None else np.isin(np.rint(data), labels)
        self._to_index = np.linalg.inv(image.affine)
        edges = [(axis.min() - 0.5, axis.max() + 0.5) for axis in np.nonzero(self._inside)]
        self.corners = apply_affine(image.affine, list(product(*edges)))
        self.detail = voxel_sizes(image.affine).min() / 2

    def contains(self, points: np.ndarray) -> np.ndarray:
        index = np.floor(apply_affine(self._to_index, points) + 0.5).astype(int)
        within = ((index >= 0) & (index < self._inside.shape)).all(axis=1)
        within[within] = self._inside[tuple(index[within].T)]
        return within


Shape = Ellipsoid | Labels


@dataclass(frozen=True)
class Region:
    """A region on a grid.

    Attributes
    ----------
    index, weights : the voxels that it touches (flat, in the order of a NIfTI file), and its share of each.
    size : its whole volume in voxels, including any part beyond the grid.
    """

    index: np.ndarray
    weights: np.ndarray
    size: float
    shape: tuple[int, ...]
    affine: np.ndarray

    def to_image(self) -> nib.Nifti1Image:
        data = np.zeros(np.prod(self.shape), np.float32)
        data[self.index] = self.weights
        return nib.Nifti1Image(data.reshape(self.shape, order="F"), self.affine)


def place_region(shapes: Sequence[Shape], grid: SpatialImage) -> Region:
    """Put shapes that do not overlap on a grid, by testing a finer lattice of points inside each voxel."""
    index, weights, size = [np.zeros(0, int)], [np.zeros(0)], 0.0
    for shape in shapes:
        # An even count keeps the points off the borders of an atlas that is offset by half a voxel.
        split = 2 * np.ceil(voxel_sizes(grid.affine) / shape.detail / 2 - 1e-6).astype(int)
        corners = (apply_affine(np.linalg.inv(grid.affine), shape.corners) + 0.5) * split
        x, y, z = (
            np.arange(np.floor(low), np.ceil(high))
            for low, high in zip(corners.min(0), corners.max(0), strict=True)
        )
        for slab in np.array_split(z, min(len(z), 1 + len(x) * len(y) * len(z) // 2**20)):
            points = (np.stack(np.meshgrid(x, y, slab), axis=-1).reshape(-1, 3) + 0.5) / split - 0.5
            voxels = np.rint(points[shape.contains(apply_affine(grid.affine, points))]).astype(int)
            size += len(voxels) / split.prod()
            voxels = voxels[((voxels >= 0) & (voxels < grid.shape[:3])).all(axis=1)]
            touched, counts = np.unique(
                np.ravel_multi_index(voxels.T, grid.shape[:3], order="F"), return_counts=True
            )
            index.append(touched)
            weights.append(counts / split.prod())
    touched, position = np.unique(np.concatenate(index), return_inverse=True)
    return Region(
        touched, np.bincount(position, np.concatenate(weights)), size, grid.shape[:3], grid.affine
    )
