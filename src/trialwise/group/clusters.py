"""Clusters in maps that are given as one value for each voxel of a mask.

A cluster holds neighbouring voxels of one sign beyond a threshold. Its mass is the sum of their
distances from that threshold.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from trialwise.compute import kernel

CHUNK = 256  # voxels that are skipped together if none of them passes the threshold
ALL_BUT_SIGN = 0x7FFFFFFF  # the bits of a float32


class Clusters(NamedTuple):
    """The clusters of one map."""

    labels: np.ndarray  # (voxels,) the cluster's number, or -1
    sizes: np.ndarray  # (clusters,)
    masses: np.ndarray  # (clusters,)


class Maxima(NamedTuple):
    """The largest of each kind in each of several maps."""

    height: np.ndarray  # absolute
    size: np.ndarray
    mass: np.ndarray


def neighbour_table(mask: np.ndarray, connectivity: int = 1) -> np.ndarray:
    """For each voxel, in the order of `mask.nonzero()`, its neighbours' numbers, or -1.

    A connectivity of 1, 2 or 3 counts faces (6), edges too (18), or corners too (26).
    """
    numbers = np.full(np.add(mask.shape, 2), -1, np.int32)
    where = np.argwhere(mask) + 1
    numbers[tuple(where.T)] = np.arange(len(where))
    steps = [
        step for step in product((-1, 0, 1), repeat=3) if 0 < np.abs(step).sum() <= connectivity
    ]
    return np.stack([numbers[tuple((where + step).T)] for step in steps], axis=1)


@kernel
def _flood_fill(
    values: np.ndarray,
    start: int,
    threshold: float,
    neighbours: np.ndarray,
    marks: np.ndarray,
    mark: int,
    stack: np.ndarray,
) -> tuple[int, float]:
    """Set `marks` to `mark` in the cluster around the voxel `start`. Returns its size and mass."""
    sign = np.sign(values[start])
    size = 0
    mass = 0.0
    marks[start] = mark
    stack[0] = start
    depth = 1
    while depth:
        depth -= 1
        voxel = stack[depth]
        size += 1
        mass = mass + sign * values[voxel] - threshold
        for other in neighbours[voxel]:
            if other >= 0 and sign * values[other] > threshold and marks[other] != mark:
                marks[other] = mark
                stack[depth] = other
                depth += 1
    return size, mass


@kernel
def label_clusters(values: np.ndarray, threshold: float, neighbours: np.ndarray) -> Clusters:
    """Find the clusters of one map."""
    labels = np.full(len(values), -1, np.int32)
    stack = np.empty(len(values), np.int32)
    sizes = np.empty(len(values), np.int64)
    masses = np.empty(len(values))
    count = 0
    for voxel in range(len(values)):
        if abs(values[voxel]) > threshold and labels[voxel] < 0:
            size, mass = _flood_fill(values, voxel, threshold, neighbours, labels, count, stack)
            sizes[count] = size
            masses[count] = mass
            count += 1
    return Clusters(labels, sizes[:count].copy(), masses[:count].copy())


@kernel
def map_maxima(maps: np.ndarray, threshold: float, neighbours: np.ndarray) -> Maxima:
    """The largest height, cluster size and cluster mass in float32 maps (maps, voxels)."""
    n_maps, n_voxels = maps.shape
    marks = np.full(n_voxels, -1, np.int32)
    stack = np.empty(n_voxels, np.int32)
    heights = np.zeros(n_maps)
    sizes = np.zeros(n_maps)
    masses = np.zeros(n_maps)
    for number in range(n_maps):
        values = maps[number]
        bits = values.view(np.int32)
        for first in range(0, n_voxels, CHUNK):
            chunk = bits[first : first + CHUNK]
            # Without its sign bit a float sorts as an integer, whose maximum is vectorised.
            largest = np.int32(0)
            for i in range(len(chunk)):
                largest = max(largest, np.int32(chunk[i] & ALL_BUT_SIGN))
            height = np.int32(largest).view(np.float32)
            heights[number] = max(heights[number], height)
            if height > threshold:
                for voxel in range(first, first + len(chunk)):
                    if abs(values[voxel]) > threshold and marks[voxel] != number:
                        size, mass = _flood_fill(
                            values, voxel, threshold, neighbours, marks, number, stack
                        )
                        sizes[number] = max(sizes[number], size)
                        masses[number] = max(masses[number], mass)
    return Maxima(heights, sizes, masses)
