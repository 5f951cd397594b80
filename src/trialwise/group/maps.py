"""Group tests on maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.affines import apply_affine, voxel_sizes

from trialwise.errors import InputError, as_list, listing, require
from trialwise.group.calibration import Calibration, calibrated
from trialwise.group.freedman_lane import FreedmanLane
from trialwise.group.hypotheses import Hypothesis, list_hypotheses
from trialwise.group.inference import METHODS, Correction, Inference
from trialwise.group.map_stack import Map, MapStack, read_stack
from trialwise.group.predictors import index_people
from trialwise.group.significance import SIGNIFICANCE
from trialwise.group.smoothness import ACF
from trialwise.labels import Difference

COLUMNS = ["test", "groups", "x", "y", "z", "statistic", "n_voxels", "p_corrected", "by", "roi"]
RUNNERS_UP = 5  # clusters that are listed though they are not significant

Maps = Mapping[Any, Map] | Sequence[Map]  # by participant_id, which may be text or a number


@dataclass(frozen=True)
class MapTest:
    """One test on maps.

    Attributes
    ----------
    test : {"one_sample", "two_sample", "anova", "regression"}
        The kind of test.
    groups : str
        Whom it is about, as in the table of `compare_groups`.
    by : str or None
        The column of groups, or the predictor of a regression.
    n : int
        The number of people.
    images : dict of str to nibabel.Nifti1Image
        "effect" and "t", or "F" for an ANOVA; "logp", which is -log10 of the corrected p; and
        "thresholded", the statistic where that p is at most 0.05.
    clusters : pandas.DataFrame
        The significant clusters, the five best of the rest, and each small volume's peak. See
        `compare_maps` for the columns.
    thresholds : dict of str to float
        The critical values at a corrected p of 0.05, of those among "voxel", "cluster_size",
        "cluster_mass", "tfce" and "in <small volume>" that were computed; the "cluster_forming"
        value of the statistic; and the median "df".
    compared : Difference or None
        For a two-sample test, the groups: the effect is ``compared.first`` minus
        ``compared.second``.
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
    """All the tests on one set of maps.

    ``comparison["two_sample"]`` is the first test of that kind, and
    ``comparison["one_sample", "patient"]`` the first with those `groups`.

    Attributes
    ----------
    tests : list of MapTest
        Every test that could be made.
    mask : nibabel.Nifti1Image
        The voxels that were tested.
    """

    tests: list[MapTest]
    mask: nib.Nifti1Image

    @property
    def clusters(self) -> pd.DataFrame:
        """The clusters of all tests, in one table. See `compare_maps` for the columns."""
        tables = [test.clusters for test in self.tests if len(test.clusters)]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)

    def __getitem__(self, key: str | tuple[str, str]) -> MapTest:
        for test in self.tests:
            if key in (test.test, (test.test, test.groups)):
                return test
        known = listing((test.test, test.groups) for test in self.tests)
        raise KeyError(f"{key!r} is not among {known}")


def compare_maps(
    effects: Maps,
    participants: pd.DataFrame | None = None,
    by: str | Sequence[str] = (),
    *,
    variances: Maps | None = None,
    covariates: str | Sequence[str] = (),
    correlate: str | Sequence[str] = (),
    equal_variance: bool = False,
    mask: Map | None = None,
    inference: str = "cluster_mass",
    cluster_p: float = 0.001,
    n_permutations: int = 10_000,
    small_volumes: Mapping[str, Map] | None = None,
    acf: Sequence[float] | None = None,
    calibration: Calibration | None = None,
    tests: str | Sequence[str] = (),
    seed: int = 0,
    n_jobs: int = -1,
) -> MapComparison:
    """Make the tests of `compare_groups` at every voxel, two-sided and corrected over the map.

    Only voxels that everyone covers are tested. Permutation rearranges the residuals of the null
    model [1]_: people are permuted where they are exchangeable, and otherwise their signs are
    flipped [2]_.

    Parameters
    ----------
    effects : dict or list of Niimg-like objects
        ``{participant_id: 3D image or path}``. A list serves if there is no `participants` table
        to join. The results are on the grid of the first id in sorted order.
    participants : pandas.DataFrame or None, default=None
        `participant_id`, and the columns that the other arguments name. It is joined by id.
    by : str or sequence of str, default=()
        The column of groups, or several that are each tested in turn.
    variances : dict or list of Niimg-like objects, or None, default=None
        The effects' variances, in the same form. They make the tests precision-weighted.
    covariates : str or sequence of str, default=()
        Columns to adjust for. Numbers get a slope, and text gets a mean for each level.
    correlate : str or sequence of str, default=()
        Columns to regress the effects on, in everyone and in each group of the first of `by`.
    equal_variance : bool, default=False
        Pool the groups' variances, in place of Welch's tests.
    mask : Niimg-like object, "grey_matter" or None, default=None
        Test only these voxels. "grey_matter" is that of the MNI template.
    inference : str, default="cluster_mass"
        "cluster_mass", "cluster_size", "voxel" or "tfce" [3]_, which control the familywise error
        by permutation; "fdr", for Benjamini and Hochberg's false discovery rate; or
        "monte_carlo", for cluster sizes in simulated fields, as in AFNI's ``3dClustSim -acf``.
    cluster_p : float, default=0.001
        The two-sided p-value at which clusters of face neighbours are formed.
    n_permutations : int, default=10000
        The number of rearrangements, or of simulated fields.
    small_volumes : dict of str to Niimg-like object, or None, default=None
        Masks by name. The peak in each is also corrected over that mask alone, by permutation.
    acf : sequence of 3 floats or None, default=None
        The first-level residuals' (a, b, c) from `estimate_acf`, which "monte_carlo" needs.
    calibration : calibration or None, default=None
        For effects that are slopes on a fitted signal: that signal's calibration, such as a fit's
        `alpha_calibration`. It needs `variances`. See `compare_groups`.
    tests : str or sequence of str, default=()
        The kinds to make, of "one_sample", "two_sample", "anova" and "regression". By default all.
    seed : int, default=0
        Of the rearrangements and fields. It gives the same result with any `n_jobs`.
    n_jobs : int, default=-1
        The number of threads; -1 is one for each core.

    Returns
    -------
    MapComparison
        Its `tests` each have `images` ("effect" and "t", or "F"; "logp"; "thresholded"),
        `clusters` and `thresholds`. Pick one as ``comparison["two_sample"]`` or
        ``comparison["one_sample", "patient"]``. Its `mask` holds the voxels that were tested, and
        its `clusters` is a table of every test's significant clusters, the five best of the rest
        and the small volumes, with these columns.

        - `test`, `groups`, `by`: as in the table of `compare_groups`.
        - `x`, `y`, `z`, `statistic`: the peak's place in mm, and its t or F.
        - `n_voxels`: the cluster's size, or the number of a small volume's significant voxels.
        - `p_corrected`: by the chosen `inference`, or within the small volume.
        - `roi`: the small volume's name, and empty for a cluster.
        - `mass`, `p_cluster_mass`, `p_cluster_size`, `p_voxel`: with inference on clusters, the
          sum of the statistic beyond the cluster-forming value, and the corrected p-values of
          the mass, the size and the peak. "monte_carlo" gives that of the size alone.

    Raises
    ------
    InputError
        If a column or a participant is missing, no test can be made, or no voxel is covered.

    References
    ----------
    .. [1] Freedman, D. and Lane, D. (1983). A nonstochastic interpretation of reported
       significance levels. Journal of Business and Economic Statistics, 1, 292-298.
    .. [2] Winkler, A. M., Ridgway, G. R., Webster, M. A., Smith, S. M. and Nichols, T. E. (2014).
       Permutation inference for the general linear model. NeuroImage, 92, 381-397.
    .. [3] Smith, S. M. and Nichols, T. E. (2009). Threshold-free cluster enhancement: addressing
       problems of smoothing, threshold dependence and localisation in cluster inference.
       NeuroImage, 44, 83-98.

    Examples
    --------
    Simulated maps, in which the controls have an effect in a cube of 27 voxels:

    >>> import nibabel as nib
    >>> import numpy as np
    >>> import pandas as pd
    >>> from trialwise import compare_maps
    >>> data = np.random.default_rng(0).normal(size=(20, 10, 10, 10))
    >>> data[:10, 2:5, 2:5, 2:5] += 4
    >>> maps = {i: nib.Nifti1Image(volume, np.eye(4)) for i, volume in enumerate(data)}
    >>> people = pd.DataFrame({"participant_id": range(20)})
    >>> people["group"] = ["control"] * 10 + ["patient"] * 10
    >>> comparison = compare_maps(maps, people, "group", tests="two_sample", n_permutations=999)
    >>> comparison.clusters.query("p_corrected <= 0.05")[["groups", "n_voxels", "p_corrected"]]
                  groups  n_voxels  p_corrected
    0  control - patient        27        0.001
    >>> list(comparison["two_sample"].images)
    ['effect', 't', 'logp', 'thresholded']
    """
    _check_inference(inference, acf, cluster_p, n_permutations)
    ids, effect_maps, variance_maps = _in_order(effects, variances, participants)
    if calibration and not variance_maps:
        raise InputError("`calibration` applies to weighted tests. Give the `variances` too.")

    by = as_list(by)
    covariates = as_list(covariates)
    correlate = as_list(correlate)
    people = index_people(participants, ids, [*by, *covariates, *correlate])
    hypotheses = list_hypotheses(people, by, covariates, correlate, equal_variance, as_list(tests))
    hypotheses = [calibrated(hypothesis, ids, calibration) for hypothesis in hypotheses]
    hypotheses = [hypothesis for hypothesis in hypotheses if hypothesis.is_testable]
    if not hypotheses:
        raise InputError(
            "no test can be made. Check that the groups have two people each, and that no "
            "covariate repeats them."
        )

    stack = read_stack(effect_maps, variance_maps, mask, n_jobs)
    regions = {name: stack.voxels_in(region) for name, region in (small_volumes or {}).items()}
    correction = Correction(
        mask=stack.inside,
        voxel_size=voxel_sizes(stack.grid.affine),
        method=inference,
        cluster_p=cluster_p,
        count=n_permutations,
        seed=seed,
        n_jobs=n_jobs,
        acf=None if acf is None else ACF(*acf),
        small_volumes={name: voxels for name, voxels in regions.items() if len(voxels)},
    )
    found = [_test(hypothesis, stack, correction) for hypothesis in hypotheses]
    return MapComparison(found, nib.Nifti1Image(stack.inside.astype(np.uint8), stack.grid.affine))


def _check_inference(
    inference: str, acf: Sequence[float] | None, cluster_p: float, n_permutations: int
) -> None:
    require("kind of inference called", [inference], METHODS)
    if inference == "monte_carlo" and acf is None:
        raise InputError("monte_carlo needs the residuals' `acf`. Estimate it with estimate_acf.")
    if not 0 < cluster_p < 0.5 or n_permutations < 1:
        raise InputError(
            "`cluster_p` is a p-value such as 0.001, and `n_permutations` must be positive."
        )


def _in_order(
    effects: Maps, variances: Maps | None, participants: pd.DataFrame | None
) -> tuple[list[str], list[Map], list[Map]]:
    """The sorted ids, and their effects and variances. The last is empty if none were given."""
    if participants is not None and not isinstance(effects, Mapping):
        raise InputError(
            "a list of maps could be in another order than `participants`. "
            "Give {participant_id: map}."
        )
    if not isinstance(effects, Mapping | list | tuple) or len(effects) < 2:
        raise InputError(
            "give a 3D map for each of at least two people, as {participant_id: map} or as a list."
        )
    effects = _by_id(effects)
    ids = sorted(effects)
    effect_maps = [effects[name] for name in ids]
    if variances is None:
        return ids, effect_maps, []
    variances = _by_id(variances)
    if unpaired := set(variances) ^ set(ids):
        raise InputError(
            f"{listing(unpaired)} lack an effect or a variance. Give both for everyone."
        )
    return ids, effect_maps, [variances[name] for name in ids]


def _by_id(maps: Maps) -> Mapping[Any, Map]:
    return maps if isinstance(maps, Mapping) else dict(enumerate(maps))


def _test(hypothesis: Hypothesis, stack: MapStack, correction: Correction) -> MapTest:
    refits = FreedmanLane(stack.effects, stack.variances, hypothesis, correction.n_jobs)
    found = correction.apply(refits)
    if len(hypothesis.contrast) == 1:
        maps = {"effect": refits.estimate, "t": found.statistic}
    else:
        maps = {"F": found.statistic}
    maps["logp"] = -np.log10(found.p_corrected)
    maps["thresholded"] = np.where(found.p_corrected <= SIGNIFICANCE, found.statistic, 0)
    return MapTest(
        test=hypothesis.test,
        groups=str(hypothesis.groups),
        by=hypothesis.by,
        n=len(hypothesis.rows),
        images={name: stack.to_image(values) for name, values in maps.items()},
        clusters=_cluster_table(hypothesis, found, stack),
        thresholds=found.thresholds,
        compared=hypothesis.groups.difference,
    )


def _cluster_table(hypothesis: Hypothesis, found: Inference, stack: MapStack) -> pd.DataFrame:
    """The clusters that are worth listing, the most significant first, with their peaks in mm."""
    table = found.clusters.sort_values(
        ["p_corrected", "n_voxels"], ascending=[True, False], ignore_index=True
    )
    peaks = table.pop("peak").to_numpy(int)
    x, y, z = apply_affine(stack.grid.affine, np.argwhere(stack.inside)[peaks]).T
    table = table.assign(test=hypothesis.test, groups=str(hypothesis.groups), by=hypothesis.by)
    table = table.assign(x=x, y=y, z=z, statistic=found.statistic[peaks])
    table = table.reindex(columns=[*COLUMNS, *table.columns.difference(COLUMNS)])
    n_not_significant = (table["p_corrected"] > SIGNIFICANCE).cumsum()
    is_small_volume = table["roi"].notna()
    return table[(n_not_significant <= RUNNERS_UP) | is_small_volume]
