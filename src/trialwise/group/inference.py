"""Corrected p-values for one hypothesis on a map."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

from trialwise.compute import map_threads
from trialwise.group.clusters import label_clusters, map_extremes, neighbour_table, tfce
from trialwise.group.linear import welch_factor
from trialwise.group.permutation import BATCH, Rearranger
from trialwise.group.smoothness import ACF, simulate_fields, size_threshold

METHODS = ("cluster_mass", "cluster_size", "voxel", "tfce", "fdr", "monte_carlo")
ALPHA = 0.05


@dataclass(frozen=True)
class Inference:
    """Values for each voxel, a row for each cluster (whose `peak` is a voxel's number), and the critical values."""

    statistic: np.ndarray
    p_corrected: np.ndarray
    clusters: pd.DataFrame
    thresholds: dict[str, float]


@dataclass(frozen=True)
class Corrector:
    """How maps inside one mask are corrected. `small_volumes` holds the numbers of each region's voxels."""

    mask: np.ndarray
    voxel_size: Sequence[float]
    method: str
    cluster_p: float
    count: int
    seed: int
    n_jobs: int
    acf: ACF | None = None
    small_volumes: Mapping[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def neighbours(self) -> np.ndarray:
        return neighbour_table(self.mask)

    @cached_property
    def simulated_sizes(self) -> np.ndarray:
        assert self.acf
        height, neighbours = stats.norm.isf(self.cluster_p / 2), self.neighbours
        return simulate_fields(
            lambda fields: map_extremes(fields, height, neighbours)[:, 1],
            self.acf,
            self.mask,
            self.voxel_size,
            self.count,
            self.seed,
            self.n_jobs,
        )

    def __call__(self, rearranger: Rearranger) -> Inference:
        statistic, q, df = (
            rearranger.observed(),
            len(rearranger.hypothesis.contrast),
            np.median(rearranger.df),
        )
        height = stats.f.isf(self.cluster_p, q, df) ** (0.5 if q == 1 else 1)
        by_permutation = self.method not in ("fdr", "monte_carlo")
        null = self._null(rearranger, height) if by_permutation or self.small_volumes else {}
        if self.method in ("cluster_mass", "cluster_size"):
            p, clusters = self._by_cluster(statistic, statistic, height, null)
        elif self.method == "monte_carlo":
            null["cluster_size"] = self.simulated_sizes
            z = np.copysign(
                stats.norm.isf(_uncorrected(statistic, rearranger) / 2), statistic
            ).astype(np.float32)
            p, clusters = self._by_cluster(
                statistic,
                z,
                stats.norm.isf(self.cluster_p / 2),
                {"cluster_size": self.simulated_sizes},
            )
        else:
            if self.method == "fdr":
                p = stats.false_discovery_control(_uncorrected(statistic, rearranger))
            else:
                p = tail(
                    null[self.method],
                    np.abs(
                        tfce(statistic, self.neighbours) if self.method == "tfce" else statistic
                    ),
                )
            clusters = self._by_voxel(statistic, p)
        for name, voxels in self.small_volumes.items():
            inside = np.ones(len(p))
            inside[voxels] = tail(null[f"in {name}"], np.abs(statistic[voxels]))
            peak = voxels[np.abs(statistic[voxels]).argmax()]
            row = {
                "roi": name,
                "peak": peak,
                "n_voxels": (inside <= ALPHA).sum(),
                "p_corrected": inside[peak],
            }
            clusters = pd.concat([clusters, pd.DataFrame([row])], ignore_index=True)
        thresholds = {name: float(np.quantile(values, 1 - ALPHA)) for name, values in null.items()}
        if self.method == "monte_carlo":
            thresholds["cluster_size"] = float(size_threshold(self.simulated_sizes, ALPHA))
        return Inference(
            statistic, p, clusters, thresholds | {"cluster_forming": float(height), "df": float(df)}
        )

    def _null(self, rearranger: Rearranger, height: float) -> dict[str, np.ndarray]:
        """Each summary's values under all rearrangements. They are drawn first, so the threads do not matter."""
        rearrangements, neighbours = (
            rearranger.draw(self.count, np.random.default_rng(self.seed)),
            self.neighbours,
        )
        buffers = threading.local()

        def summarise(first: int) -> dict[str, np.ndarray]:
            if not hasattr(buffers, "maps"):
                buffers.maps = np.empty((BATCH, rearranger.n_voxels), np.float32)
            maps = rearranger.statistics(rearrangements[first : first + BATCH], buffers.maps)
            found = dict(
                zip(
                    ("voxel", "cluster_size", "cluster_mass"),
                    map_extremes(maps, height, neighbours).T,
                    strict=True,
                )
            )
            if self.method == "tfce":
                found["tfce"] = np.array(
                    [np.abs(tfce(values, neighbours)).max() for values in maps]
                )
            return found | {
                f"in {name}": np.abs(maps[:, voxels]).max(axis=1)
                for name, voxels in self.small_volumes.items()
            }

        batches = map_threads(summarise, range(0, self.count, BATCH), self.n_jobs)
        return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}

    def _by_cluster(
        self,
        statistic: np.ndarray,
        values: np.ndarray,
        height: float,
        null: Mapping[str, np.ndarray],
    ) -> tuple[np.ndarray, pd.DataFrame]:
        labels, table = self._clusters(statistic, values, height)
        seen = {
            "cluster_mass": table["mass"],
            "cluster_size": table["n_voxels"],
            "voxel": np.abs(statistic[table["peak"]]),
        }
        table = table.assign(
            **{
                f"p_{name}": tail(null[name], np.asarray(x))
                for name, x in seen.items()
                if name in null
            }
        )
        table["p_corrected"] = table[
            "p_cluster_mass" if self.method == "cluster_mass" else "p_cluster_size"
        ]
        return np.append(table["p_corrected"], 1)[labels], table

    def _by_voxel(self, statistic: np.ndarray, p: np.ndarray) -> pd.DataFrame:
        labels, table = self._clusters(statistic, statistic * (p <= ALPHA), 0.0)
        return table.drop(columns="mass").assign(
            p_corrected=pd.Series(p[labels >= 0]).groupby(labels[labels >= 0]).min()
        )

    def _clusters(
        self, statistic: np.ndarray, values: np.ndarray, height: float
    ) -> tuple[np.ndarray, pd.DataFrame]:
        labels, extents = label_clusters(values, height, self.neighbours)
        peaks = pd.Series(np.abs(statistic))[labels >= 0].groupby(labels[labels >= 0]).idxmax()
        return labels, pd.DataFrame(
            {
                "peak": peaks.to_numpy(int),
                "n_voxels": extents[:, 0].astype(int),
                "mass": extents[:, 1],
            }
        )


def tail(null: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """The share of null values, the observed one included, that are at least as large. Rounding cannot break a tie."""
    return (1 + len(null) - np.searchsorted(np.sort(null), observed * (1 - 1e-5))) / (1 + len(null))


def _uncorrected(statistic: np.ndarray, rearranger: Rearranger) -> np.ndarray:
    q, df = len(rearranger.hypothesis.contrast), rearranger.df
    f = statistic.astype(float) ** (2 if q == 1 else 1)
    return stats.f.sf(f / welch_factor(rearranger.hypothesis, df), q, df).clip(1e-300)
