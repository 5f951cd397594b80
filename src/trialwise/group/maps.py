"""Group tests on maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.affines import apply_affine, voxel_sizes
from nibabel.spatialimages import SpatialImage
from nilearn.datasets import load_mni152_gm_mask

from trialwise.compute import map_threads
from trialwise.errors import InputError, as_list, listing, require
from trialwise.group.calibration import Calibration, calibrated
from trialwise.group.hypotheses import Hypothesis, index_people, list_hypotheses
from trialwise.group.inference import ALPHA, METHODS, Corrector, Inference
from trialwise.group.permutation import Rearranger
from trialwise.group.smoothness import ACF
from trialwise.labels import Difference
from trialwise.spaces.volumes import load_image, on_grid

COLUMNS = ["test", "groups", "x", "y", "z", "statistic", "n_voxels", "p_corrected", "by", "roi"]
RUNNERS_UP = 5  # clusters that are listed though they are not significant


@dataclass(frozen=True)
class MapTest:
    """One test on maps.

    Attributes
    ----------
    images : "effect" (for t tests), "t" or "F", "logp" (-log10 of the corrected p) and "thresholded" (at 0.05).
    clusters : the significant clusters and the best of the rest, and each small volume's peak.
    thresholds : the critical values at 0.05, the cluster-forming value, and the median df.
    """

    test: str
    groups: str
    by: str | None
    n: int
    images: dict[str, nib.Nifti1Image]
    clusters: pd.DataFrame
    thresholds: dict[str, float]
    compared: Difference | None = None


@dataclass(frozen=True)
class MapComparison:
    """Every test, and the `mask` of the voxels that were tested.

    `comparison["two_sample"]` is the first of that kind.
    """

    tests: list[MapTest]
    mask: nib.Nifti1Image

    @property
    def clusters(self) -> pd.DataFrame:
        tables = [test.clusters for test in self.tests if len(test.clusters)]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)

    def __getitem__(self, key: str | tuple[str, str]) -> MapTest:
        for test in self.tests:
            if key in (test.test, (test.test, test.groups)):
                return test
        raise KeyError(
            f"{key!r} is not among {listing((test.test, test.groups) for test in self.tests)}"
        )


def compare_maps(
    effects: Mapping[str, Any] | Sequence[Any],
    participants: pd.DataFrame | None = None,
    by: str | Sequence[str] = (),
    *,
    variances: Mapping[str, Any] | Sequence[Any] | None = None,
    covariates: str | Sequence[str] = (),
    correlate: str | Sequence[str] = (),
    equal_variance: bool = False,
    mask: Any = None,
    inference: str = "cluster_mass",
    cluster_p: float = 0.001,
    n_permutations: int = 10_000,
    small_volumes: Mapping[str, Any] | None = None,
    acf: Sequence[float] | None = None,
    calibration: Calibration | None = None,
    tests: str | Sequence[str] = (),
    seed: int = 0,
    n_jobs: int = -1,
) -> MapComparison:
    """Make the tests of `compare_groups` at every voxel that everyone covers, two-sided and corrected over the map.

    Parameters
    ----------
    effects, variances : {participant_id: image or path}. Variances make the tests precision-weighted. Plain lists
        serve when there is no `participants` table to join.
    participants, by, covariates, correlate, equal_variance : as for `compare_groups`.
    mask : an image, or "grey_matter" for the MNI template's.
    inference : by permutation, "cluster_mass", "cluster_size", "voxel" or "tfce"; or "fdr"; or "monte_carlo".
    cluster_p : the two-sided p at which clusters of face neighbours are formed.
    n_permutations : or the number of Monte Carlo fields.
    small_volumes : {name: mask image}, in each of which the peak is also corrected by permutation.
    acf : (a, b, c) of the first-level residuals, for "monte_carlo".
    calibration : as for `compare_groups`; it needs `variances`.
    tests : the kinds to make, such as "two_sample"; by default all.
    seed : gives the same result with any `n_jobs`.
    """
    require("kind of inference called", [inference], METHODS)
    if inference == "monte_carlo" and acf is None:
        raise InputError("monte_carlo needs the residuals' `acf`. Estimate it with estimate_acf.")
    if not (0 < cluster_p < 0.5 and n_permutations >= 1):
        raise InputError(
            "`cluster_p` is a p-value such as 0.001, and `n_permutations` must be positive."
        )
    if participants is not None and not isinstance(effects, Mapping):
        raise InputError(
            "a list of maps could be in another order than `participants`. Give {participant_id: map}."
        )
    if not isinstance(effects, Mapping | list | tuple) or len(effects) < 2:
        raise InputError(
            "give a 3D map for each of at least two people, as {participant_id: map} or as a list."
        )
    if calibration and variances is None:
        raise InputError("`calibration` applies to weighted tests. Give the `variances` too.")
    effects = _by_id(effects)
    ids, groupings, covariates, correlate = (
        sorted(effects),
        as_list(by),
        as_list(covariates),
        as_list(correlate),
    )
    variances = None if variances is None else _by_id(variances)
    if variances is not None and set(variances) != set(ids):
        raise InputError(
            f"{listing(set(variances) ^ set(ids))} lack an effect or a variance. Give both for everyone."
        )
    people = index_people(participants, ids, [*groupings, *covariates, *correlate])
    planned = list_hypotheses(
        people, groupings, covariates, correlate, equal_variance, as_list(tests)
    )
    planned = [calibrated(hypothesis, ids, calibration) for hypothesis in planned]
    if not any(hypothesis.is_testable for hypothesis in planned):
        raise InputError(
            "no test can be made. Check that the groups have two people each, and that no covariate repeats them."
        )
    grid, inside, y, v = _load(
        [effects[x] for x in ids], variances and [variances[x] for x in ids], mask, n_jobs
    )
    regions = {
        name: np.flatnonzero(on_grid(load_image(x, 3), grid)[inside] > 0)
        for name, x in (small_volumes or {}).items()
    }
    correct = Corrector(
        inside, voxel_sizes(grid.affine), inference, cluster_p, n_permutations, seed, n_jobs,
        None if acf is None else ACF(*acf), {name: voxels for name, voxels in regions.items() if len(voxels)},
    )  # fmt: skip
    found = []
    for hypothesis in planned:
        if hypothesis.is_testable:
            rearranger = Rearranger(y, v, hypothesis, n_jobs)
            found.append(
                _describe(hypothesis, rearranger.estimate, correct(rearranger), inside, grid.affine)
            )
            del rearranger
    return MapComparison(found, nib.Nifti1Image(inside.astype(np.uint8), grid.affine))


def _by_id(maps: Any) -> Mapping[Any, Any]:
    return maps if isinstance(maps, Mapping) else dict(enumerate(maps))


def _load(
    effects: list, variances: Any, mask: Any, n_jobs: int
) -> tuple[SpatialImage, np.ndarray, np.ndarray, Any]:
    """The grid, the voxels that everyone covers, and the effects and variances there: (people, voxels)."""
    grid = load_image(effects[0], 3)
    inside = on_grid(load_image((variances or effects)[0], 3), grid) != 0
    if mask is not None:
        is_template = isinstance(mask, str) and mask == "grey_matter"
        inside &= (
            on_grid(load_mni152_gm_mask(resolution=2) if is_template else load_image(mask, 3), grid)
            > 0
        )
    sources, index = (
        [*effects, *(variances or ())],
        np.ravel_multi_index(inside.nonzero(), inside.shape, order="F"),
    )
    data = np.empty((len(sources), len(index)), np.float32)

    def read(row: int) -> None:
        data[row] = on_grid(load_image(sources[row], 3), grid).ravel(order="F")[index]

    map_threads(read, range(len(sources)), n_jobs)
    y, v = data[: len(effects)], data[len(effects) :]
    covered = y.all(axis=0) & (v.min(axis=0) > 0 if variances else True) & (np.ptp(y, axis=0) > 0)
    if not covered.any():
        raise InputError(
            "no voxel is covered by everyone. Check that the maps and the mask are in one space."
        )
    inside[inside] = covered
    for row in (
        data if not covered.all() else ()
    ):  # in place, for the maps of a large study fill much of the memory
        row[: covered.sum()] = row[covered]
    return grid, inside, y[:, : covered.sum()], v[:, : covered.sum()] if variances else None


def _describe(
    hypothesis: Hypothesis,
    estimate: np.ndarray,
    found: Inference,
    inside: np.ndarray,
    affine: np.ndarray,
) -> MapTest:
    def image(values: np.ndarray) -> nib.Nifti1Image:
        volume = np.zeros(inside.shape, np.float32)
        volume[inside] = values
        return nib.Nifti1Image(volume, affine)

    maps = (
        {"effect": estimate, "t": found.statistic}
        if len(hypothesis.contrast) == 1
        else {"F": found.statistic}
    )
    maps |= {
        "logp": -np.log10(found.p_corrected),
        "thresholded": found.statistic * (found.p_corrected <= ALPHA),
    }
    labels = {"test": hypothesis.test, "groups": hypothesis.groups, "by": hypothesis.by}
    table = found.clusters.sort_values(
        ["p_corrected", "n_voxels"], ascending=[True, False], ignore_index=True
    )
    peaks = table.pop("peak").to_numpy(int)
    place = dict(zip("xyz", apply_affine(affine, np.argwhere(inside)[peaks]).T, strict=True))
    table = table.assign(**labels, **place, statistic=found.statistic[peaks])
    table = table.reindex(columns=[*COLUMNS, *table.columns.difference(COLUMNS)])
    table = table[((table["p_corrected"] > ALPHA).cumsum() <= RUNNERS_UP) | table["roi"].notna()]
    images = {name: image(values) for name, values in maps.items()}
    return MapTest(
        hypothesis.test,
        hypothesis.groups,
        hypothesis.by,
        len(hypothesis.rows),
        images,
        table,
        found.thresholds,
        hypothesis.compared,
    )
