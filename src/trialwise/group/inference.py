"""Corrected p-values for one hypothesis on a map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

from trialwise.group.clusters import label_clusters, map_maxima, neighbour_table
from trialwise.group.freedman_lane import FreedmanLane
from trialwise.group.linear import welch_factor
from trialwise.group.monte_carlo import simulate_fields, size_threshold
from trialwise.group.null_maxima import NullMaxima, Summary, p_values, rearranged_maxima
from trialwise.group.significance import SIGNIFICANCE
from trialwise.group.smoothness import ACF
from trialwise.group.tfce import tfce

BY_PERMUTATION = ("cluster_mass", "cluster_size", "voxel", "tfce")
METHODS = (*BY_PERMUTATION, "fdr", "monte_carlo")
LEAST_P = 1e-300  # keeps z and log p finite


@dataclass(frozen=True)
class Inference:
    """One corrected map."""

    statistic: np.ndarray  # (voxels,)
    p_corrected: np.ndarray  # (voxels,)
    clusters: pd.DataFrame  # a row for each cluster and small volume; `peak` is a voxel's number
    thresholds: dict[str, float]


@dataclass(frozen=True)
class Correction:
    """How maps inside one mask are corrected for their many voxels."""

    mask: np.ndarray
    voxel_size: Sequence[float]
    method: str
    cluster_p: float
    count: int  # of rearrangements, or of simulated fields
    seed: int
    n_jobs: int
    acf: ACF | None = None
    small_volumes: Mapping[str, np.ndarray] = field(default_factory=dict)  # their voxels' numbers

    def apply(self, refits: FreedmanLane) -> Inference:
        """Test one hypothesis."""
        statistic = refits.observed()
        df = np.median(refits.df)
        cluster_forming = _critical_value(self.cluster_p, len(refits.hypothesis.contrast), df)
        null = self._null(refits, cluster_forming)

        if self.method in ("cluster_mass", "cluster_size"):
            p, clusters = self._by_cluster(statistic, statistic, cluster_forming, null.whole_map)
        elif self.method == "monte_carlo":
            z = np.copysign(stats.norm.isf(_uncorrected_p(statistic, refits) / 2), statistic)
            p, clusters = self._by_cluster(
                statistic,
                z.astype(np.float32),
                self._cluster_forming_z,
                {"cluster_size": self._simulated_sizes},
            )
        else:
            p = self._voxel_p(statistic, refits, null)
            clusters = self._significant_clusters(statistic, p)

        if self.small_volumes:
            peaks = self._small_volume_peaks(statistic, null)
            clusters = pd.concat([clusters, peaks], ignore_index=True)
        thresholds = self._critical_maxima(null)
        thresholds |= {"cluster_forming": float(cluster_forming), "df": float(df)}
        return Inference(statistic, p, clusters, thresholds)

    @cached_property
    def _neighbours(self) -> np.ndarray:
        return neighbour_table(self.mask)

    @cached_property
    def _cluster_forming_z(self) -> float:
        return stats.norm.isf(self.cluster_p / 2)

    @cached_property
    def _simulated_sizes(self) -> np.ndarray:
        """The size of each simulated field's largest cluster, which serves every hypothesis."""
        assert self.acf
        threshold = self._cluster_forming_z
        neighbours = self._neighbours

        def largest(fields: np.ndarray) -> np.ndarray:
            return map_maxima(fields, threshold, neighbours).size

        return simulate_fields(
            largest, self.acf, self.mask, self.voxel_size, self.count, self.seed, self.n_jobs
        )

    def _null(self, refits: FreedmanLane, cluster_forming: float) -> NullMaxima:
        if self.method not in BY_PERMUTATION and not self.small_volumes:
            return NullMaxima()
        # All are drawn first, so that the result does not depend on the threads.
        rearrangements = refits.draw(self.count, np.random.default_rng(self.seed))
        return rearranged_maxima(
            refits,
            rearrangements,
            cluster_forming,
            self._neighbours,
            self.small_volumes,
            with_tfce=self.method == "tfce",
            n_jobs=self.n_jobs,
        )

    def _critical_maxima(self, null: NullMaxima) -> dict[str, float]:
        maxima: dict[str, np.ndarray] = dict(null.whole_map.items())
        maxima |= {f"in {name}": heights for name, heights in null.small_volumes.items()}
        critical = {
            name: float(np.quantile(values, 1 - SIGNIFICANCE)) for name, values in maxima.items()
        }
        if self.method == "monte_carlo":
            critical["cluster_size"] = size_threshold(self._simulated_sizes)
        return critical

    def _by_cluster(
        self,
        statistic: np.ndarray,
        values: np.ndarray,
        threshold: float,
        null: Mapping[Summary, np.ndarray],
    ) -> tuple[np.ndarray, pd.DataFrame]:
        """Form clusters where `values` pass the threshold, and give each voxel its cluster's p."""
        labels, table = self._clusters(statistic, values, threshold)
        observed: dict[Summary, np.ndarray] = {
            "cluster_mass": table["mass"].to_numpy(),
            "cluster_size": table["n_voxels"].to_numpy(),
            "voxel": np.abs(statistic[table["peak"]]),
        }
        for summary, own in observed.items():
            if summary in null:
                table[f"p_{summary}"] = p_values(null[summary], own)
        deciding: Summary = "cluster_mass" if self.method == "cluster_mass" else "cluster_size"
        cluster_p = p_values(null[deciding], observed[deciding])
        p = np.ones(len(statistic))
        p[labels >= 0] = cluster_p[labels[labels >= 0]]
        return p, table.assign(p_corrected=cluster_p)

    def _voxel_p(self, statistic: np.ndarray, refits: FreedmanLane, null: NullMaxima) -> np.ndarray:
        if self.method == "fdr":
            return stats.false_discovery_control(_uncorrected_p(statistic, refits))
        if self.method == "tfce":
            return p_values(null.whole_map["tfce"], np.abs(tfce(statistic, self._neighbours)))
        return p_values(null.whole_map["voxel"], np.abs(statistic))

    def _significant_clusters(self, statistic: np.ndarray, p: np.ndarray) -> pd.DataFrame:
        """Neighbouring significant voxels, with the smallest p among them."""
        significant = np.where(p <= SIGNIFICANCE, statistic, 0)
        labels, table = self._clusters(statistic, significant, 0.0)
        smallest = pd.Series(p[labels >= 0]).groupby(labels[labels >= 0]).min()
        return table.drop(columns="mass").assign(p_corrected=smallest)

    def _clusters(
        self, statistic: np.ndarray, values: np.ndarray, threshold: float
    ) -> tuple[np.ndarray, pd.DataFrame]:
        """Each voxel's cluster in `values`, and a row for each with the peak of the statistic."""
        labels, sizes, masses = label_clusters(values, threshold, self._neighbours)
        heights = pd.Series(np.abs(statistic))[labels >= 0]
        peaks = heights.groupby(labels[labels >= 0]).idxmax().to_numpy(int)
        return labels, pd.DataFrame({"peak": peaks, "n_voxels": sizes, "mass": masses})

    def _small_volume_peaks(self, statistic: np.ndarray, null: NullMaxima) -> pd.DataFrame:
        rows = []
        for name, voxels in self.small_volumes.items():
            heights = np.abs(statistic[voxels])
            p = p_values(null.small_volumes[name], heights)
            rows.append(
                {
                    "roi": name,
                    "peak": voxels[heights.argmax()],
                    "n_voxels": (p <= SIGNIFICANCE).sum(),
                    "p_corrected": p[heights.argmax()],
                }
            )
        return pd.DataFrame(rows)


def _critical_value(p: float, n_contrasts: int, df: float) -> float:
    """The two-sided t, or for several contrasts the F, that has this p-value."""
    f = stats.f.isf(p, n_contrasts, df)
    return f**0.5 if n_contrasts == 1 else f


def _uncorrected_p(statistic: np.ndarray, refits: FreedmanLane) -> np.ndarray:
    q = len(refits.hypothesis.contrast)
    wald_f = statistic.astype(float) ** 2 if q == 1 else statistic.astype(float)
    f = wald_f / welch_factor(refits.hypothesis, refits.df)
    return stats.f.sf(f, q, refits.df).clip(LEAST_P)
