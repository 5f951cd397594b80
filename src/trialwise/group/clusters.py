"""Clusters and threshold-free cluster enhancement of maps given as one value for each voxel of a mask."""

from itertools import product

import numpy as np

from trialwise.compute import kernel

CHUNK = 256


def neighbour_table(mask: np.ndarray, connectivity: int = 1) -> np.ndarray:
    """For each voxel, in the order of `mask.nonzero()`, its 6, 18 or 26 neighbours' numbers, or -1."""
    numbers = np.full(np.add(mask.shape, 2), -1, np.int32)
    where = np.argwhere(mask) + 1
    numbers[tuple(where.T)] = np.arange(len(where))
    steps = [
        step for step in product((-1, 0, 1), repeat=3) if 0 < np.abs(step).sum() <= connectivity
    ]
    return np.stack([numbers[tuple((where + step).T)] for step in steps], axis=1)


@kernel
def _grow(
    values: np.ndarray,
    start: int,
    threshold: float,
    neighbours: np.ndarray,
    marks: np.ndarray,
    mark: int,
    stack: np.ndarray,
) -> tuple[int, float]:
    """Mark the cluster of one sign around a voxel, and return its size and its mass above the threshold."""
    sign, size, mass, depth = np.sign(values[start]), 0, 0.0, 1
    stack[0], marks[start] = start, mark
    while depth:
        depth -= 1
        voxel = stack[depth]
        size, mass = size + 1, mass + sign * values[voxel] - threshold
        for other in neighbours[voxel]:
            if other >= 0 and sign * values[other] > threshold and marks[other] != mark:
                stack[depth], marks[other] = other, mark
                depth += 1
    return size, mass


@kernel
def label_clusters(
    values: np.ndarray, threshold: float, neighbours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's cluster (-1 for none), and the clusters' sizes and masses: shape (clusters, 2)."""
    labels, stack = np.full(len(values), -1, np.int32), np.empty(len(values), np.int32)
    found, count = np.empty((len(values), 2)), 0
    for voxel in range(len(values)):
        if abs(values[voxel]) > threshold and labels[voxel] < 0:
            found[count, 0], found[count, 1] = _grow(
                values, voxel, threshold, neighbours, labels, count, stack
            )
            count += 1
    return labels, found[:count].copy()


@kernel
def map_extremes(maps: np.ndarray, threshold: float, neighbours: np.ndarray) -> np.ndarray:
    """For each float32 map (row): the largest absolute value, cluster size and cluster mass."""
    marks, stack = np.full(maps.shape[1], -1, np.int32), np.empty(maps.shape[1], np.int32)
    result = np.zeros((len(maps), 3))
    for number in range(len(maps)):
        values = maps[number]
        bits = values.view(
            np.int32
        )  # without its sign bit a float sorts as an integer, whose maximum vectorises
        for first in range(0, len(values), CHUNK):
            chunk, largest = bits[first : first + CHUNK], np.int32(0)
            for i in range(len(chunk)):
                largest = max(largest, np.int32(chunk[i] & 0x7FFFFFFF))
            height = np.int32(largest).view(np.float32)
            result[number, 0] = max(result[number, 0], height)
            for voxel in range(first, first + len(chunk) * (height > threshold)):
                if abs(values[voxel]) > threshold and marks[voxel] != number:
                    size, mass = _grow(values, voxel, threshold, neighbours, marks, number, stack)
                    result[number, 1], result[number, 2] = (
                        max(result[number, 1], size),
                        max(result[number, 2], mass),
                    )
    return result


def tfce(values: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The exact integral of extent^0.5 height^2 over heights, for each sign apart (Smith and Nichols, 2009)."""
    return _enhance(values, np.argsort(-np.abs(values)), neighbours)


@kernel
def _enhance(values: np.ndarray, order: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Voxels join from the highest down, each becoming the parent of the clusters that it touches."""
    parent, root = np.full(len(values), -1, np.int32), np.full(len(values), -1, np.int32)
    size = np.ones(len(values), np.int32)
    for voxel in order:
        root[voxel] = voxel
        for other in neighbours[voxel]:
            if other >= 0 and root[other] >= 0 and values[other] * values[voxel] > 0:
                while root[other] != other:
                    root[other] = root[root[other]]
                    other = root[other]
                if other != voxel:
                    parent[other] = root[other] = voxel
                    size[voxel] += size[other]
    result = np.zeros(len(values))
    for voxel in order[::-1]:
        below, rest = (
            (0.0, 0.0) if parent[voxel] < 0 else (values[parent[voxel]], result[parent[voxel]])
        )
        result[voxel] = (
            rest
            + np.sqrt(size[voxel]) * (np.float64(values[voxel]) ** 3 - np.float64(below) ** 3) / 3
        )
    return result
