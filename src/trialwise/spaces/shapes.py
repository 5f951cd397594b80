"""Sets of points in millimetres, and the share of each voxel that they fill."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from nibabel.spatialimages import SpatialImage

from trialwise.errors import InputError, listing

LEAST_COVERAGE = 0.5  # a region with less of itself in the data has no value
POINTS_PER_RADIUS = 10  # along an ellipsoid's shortest axis; its volume is then right to 1 %
POINTS_PER_ATLAS_VOXEL = 2  # along each axis
POINTS_AT_ONCE = 2**20


class Ellipsoid:
    """The points x with (x - center)' inv(matrix) (x - center) <= 1.

    `corners` are those of its bounding box, and `spacing` is the mm between points that are tested.
    """

    def __init__(self, center: Sequence[float], matrix: np.ndarray) -> None:
        self._center = np.array(center, float)
        self._inverse = np.linalg.inv(matrix)
        half_widths = np.sqrt(np.diag(matrix))
        signs = np.array(list(product((-1, 1), repeat=3)))
        self.corners = self._center + half_widths * signs
        shortest_radius = np.sqrt(np.linalg.eigvalsh(matrix).min())
        self.spacing = shortest_radius / POINTS_PER_RADIUS

    def contains(self, points: np.ndarray) -> np.ndarray:
        offset = points - self._center
        return np.einsum("ij,ij->i", offset @ self._inverse, offset) <= 1


class Labels:
    """The voxels of an atlas that have certain labels, or those of a mask. See `Ellipsoid`."""

    def __init__(self, image: SpatialImage, labels: Sequence[int] | None) -> None:
        data = np.nan_to_num(np.asarray(image.dataobj)).reshape(image.shape[:3])
        self._inside = _mask_voxels(data) if labels is None else _labelled_voxels(data, labels)
        self._to_index = np.linalg.inv(image.affine)
        edges = [(axis.min() - 0.5, axis.max() + 0.5) for axis in np.nonzero(self._inside)]
        self.corners = apply_affine(image.affine, list(product(*edges)))
        self.spacing = voxel_sizes(image.affine).min() / POINTS_PER_ATLAS_VOXEL

    def contains(self, points: np.ndarray) -> np.ndarray:
        voxels = np.floor(apply_affine(self._to_index, points) + 0.5).astype(int)
        on_grid = _is_on_grid(voxels, self._inside.shape)
        inside = np.zeros(len(points), bool)
        inside[on_grid] = self._inside[tuple(voxels[on_grid].T)]
        return inside


def _mask_voxels(data: np.ndarray) -> np.ndarray:
    values = np.unique(data[data != 0])
    if len(values) != 1:
        raise InputError(
            f"the image is no mask: it holds the values {listing(values, 6)}. List the `labels` "
            "to use."
        )
    return data != 0


def _labelled_voxels(data: np.ndarray, labels: Sequence[int]) -> np.ndarray:
    present = np.unique(np.rint(data[data != 0])).astype(int)
    absent = sorted(set(labels) - set(present))
    if absent:
        raise InputError(
            f"the image has no label {listing(absent)}. Its labels are {listing(present)}."
        )
    return np.isin(np.rint(data), labels)


def _is_on_grid(voxels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.all((voxels >= 0) & (voxels < shape), axis=1)


Shape = Ellipsoid | Labels


@dataclass(frozen=True)
class Region:
    """A region on a grid.

    Attributes
    ----------
    index : the voxels that it touches: flat, in the order of a NIfTI file.
    weights : its share of each of them.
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
    """Put shapes that do not overlap on a grid, by testing a lattice of points in each voxel."""
    grid_shape = grid.shape[:3]
    indices = [np.zeros(0, int)]
    shares = [np.zeros(0)]
    size = 0.0
    for shape in shapes:
        per_axis = _points_per_axis(shape, grid.affine)
        for points in _lattice(shape, grid.affine, per_axis):
            inside = shape.contains(apply_affine(grid.affine, points))
            voxels = np.rint(points[inside]).astype(int)
            size += len(voxels) / per_axis.prod()
            voxels = voxels[_is_on_grid(voxels, grid_shape)]
            flat = np.ravel_multi_index(voxels.T, grid_shape, order="F")
            touched, counts = np.unique(flat, return_counts=True)
            indices.append(touched)
            shares.append(counts / per_axis.prod())
    index, position = np.unique(np.concatenate(indices), return_inverse=True)
    weights = np.bincount(position, np.concatenate(shares))
    return Region(index, weights, size, grid_shape, grid.affine)


def _points_per_axis(shape: Shape, affine: np.ndarray) -> np.ndarray:
    """An even count keeps the points off the borders of an atlas that is offset by half a voxel."""
    pairs = voxel_sizes(affine) / shape.spacing / 2
    return 2 * np.ceil(pairs - 1e-6).astype(int)  # a rounding error must not add a pair


def _lattice(shape: Shape, affine: np.ndarray, per_axis: np.ndarray) -> Iterator[np.ndarray]:
    """Points that fill a shape's bounding box, in voxel coordinates, a slab at a time."""
    corners = (apply_affine(np.linalg.inv(affine), shape.corners) + 0.5) * per_axis
    x, y, z = map(
        np.arange, np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0)), strict=True
    )
    n_slabs = 1 + len(x) * len(y) * len(z) // POINTS_AT_ONCE
    for slab in np.array_split(z, min(n_slabs, len(z))):
        steps = np.stack(np.meshgrid(x, y, slab), axis=-1).reshape(-1, 3)
        yield (steps + 0.5) / per_axis - 0.5
