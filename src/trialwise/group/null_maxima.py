"""The distributions of a map's maxima under the null hypothesis, and p-values from them."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from trialwise.compute import map_threads
from trialwise.group.clusters import map_maxima
from trialwise.group.freedman_lane import FreedmanLane
from trialwise.group.tfce import tfce

Summary = Literal["voxel", "cluster_size", "cluster_mass", "tfce"]
BATCH = 48  # rearrangements at a time
TIE = 1e-5  # values that are this close, relative to their size, differ only by rounding


@dataclass(frozen=True)
class NullMaxima:
    """A value for each rearrangement or simulated field."""

    whole_map: dict[Summary, np.ndarray] = field(default_factory=dict)
    small_volumes: dict[str, np.ndarray] = field(default_factory=dict)  # the largest height in each


def rearranged_maxima(
    refits: FreedmanLane,
    rearrangements: np.ndarray,
    cluster_forming: float,
    neighbours: np.ndarray,
    small_volumes: Mapping[str, np.ndarray],
    with_tfce: bool,
    n_jobs: int,
) -> NullMaxima:
    """The maxima under each rearrangement. `small_volumes` holds the numbers of their voxels."""
    per_thread = threading.local()

    def summarise(first: int) -> NullMaxima:
        if not hasattr(per_thread, "maps"):
            per_thread.maps = np.empty((BATCH, refits.n_voxels), np.float32)
        maps = refits.statistics(rearrangements[first : first + BATCH], per_thread.maps)
        height, size, mass = map_maxima(maps, cluster_forming, neighbours)
        found = NullMaxima({"voxel": height, "cluster_size": size, "cluster_mass": mass})
        if with_tfce:
            enhanced = [np.abs(tfce(values, neighbours)).max() for values in maps]
            found.whole_map["tfce"] = np.array(enhanced)
        for name, voxels in small_volumes.items():
            found.small_volumes[name] = np.abs(maps[:, voxels]).max(axis=1)
        return found

    batches = map_threads(summarise, range(0, len(rearrangements), BATCH), n_jobs)
    joined = NullMaxima()
    for summary in batches[0].whole_map:
        joined.whole_map[summary] = np.concatenate([batch.whole_map[summary] for batch in batches])
    for name in small_volumes:
        joined.small_volumes[name] = np.concatenate(
            [batch.small_volumes[name] for batch in batches]
        )
    return joined


def p_values(null: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """For each observed value, the share of null values, itself included, that are as large."""
    n_smaller = np.searchsorted(np.sort(null), observed * (1 - TIE))
    return (1 + len(null) - n_smaller) / (1 + len(null))
