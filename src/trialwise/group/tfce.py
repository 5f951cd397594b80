"""Threshold-free cluster enhancement (Smith and Nichols, 2009), as an exact integral."""

import numpy as np

from trialwise.compute import kernel


def tfce(values: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """At each voxel, the integral over heights of its cluster's extent^0.5 times height^2.

    Each sign is enhanced apart. `neighbours` is a `clusters.neighbour_table`.
    """
    return _enhance(values, np.argsort(-np.abs(values)), neighbours)


@kernel
def _enhance(values: np.ndarray, highest_first: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    # Union-find: each voxel in turn becomes the parent of the clusters that it touches.
    parent = np.full(len(values), -1, np.int32)
    root = np.full(len(values), -1, np.int32)
    extent = np.ones(len(values), np.int32)
    for voxel in highest_first:
        root[voxel] = voxel
        for other in neighbours[voxel]:
            if other >= 0 and root[other] >= 0 and values[other] * values[voxel] > 0:
                while root[other] != other:
                    root[other] = root[root[other]]
                    other = root[other]
                if other != voxel:
                    parent[other] = voxel
                    root[other] = voxel
                    extent[voxel] += extent[other]

    # From its parent's height up to its own, a voxel's cluster has one extent.
    result = np.zeros(len(values))
    for voxel in highest_first[::-1]:
        below = parent[voxel]
        top = np.float64(values[voxel])
        bottom = np.float64(values[below]) if below >= 0 else 0.0
        integral_below = result[below] if below >= 0 else 0.0
        result[voxel] = integral_below + np.sqrt(extent[voxel]) * (top**3 - bottom**3) / 3
    return result
