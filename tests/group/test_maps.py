"""`compare_maps` against nilearn, scipy and refits, and on planted effects."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.glm.second_level import SecondLevelModel
from nilearn.mass_univariate import permuted_ols
from numpy.testing import assert_allclose
from scipy import linalg, ndimage, stats
from statsmodels.stats.multitest import fdrcorrection

from trialwise import InputError, compare_maps
from trialwise.group.freedman_lane import REML_TOLERANCE, FreedmanLane
from trialwise.group.hypotheses import list_hypotheses
from trialwise.group.inference import METHODS
from trialwise.group.linear import evaluate, precision_weights, weighted_fit, welch_factor
from trialwise.group.null_maxima import p_values

SHAPE = (14, 13, 12)
AFFINE = np.diag([3.0, 3, 3, 1])
IDS = [f"sub-{i:02}" for i in range(24)]


@pytest.fixture
def noise(rng):
    """A smooth map for each of the people."""
    smooth = ndimage.gaussian_filter(rng.normal(size=(24, *SHAPE)), (0, 1, 1, 1), mode="wrap")
    return smooth / smooth.std()


@pytest.fixture
def people(rng):
    group = np.repeat(["a", "b"], [10, 14])
    age = rng.normal(np.where(group == "a", 38, 30), 5)
    site = np.resize(list("xyz"), 24)
    return pd.DataFrame({"participant_id": IDS, "group": group, "age": age, "site": site})


def images(data):
    return {
        name: nib.Nifti1Image(volume.astype(np.float32), AFFINE)
        for name, volume in zip(IDS, data, strict=True)
    }


def test_t_maps_equal_nilearns(people, noise):
    maps = images(noise)
    found = compare_maps(
        maps, people[::-1], "group", covariates="age", equal_variance=True, n_permutations=10
    )
    design = pd.get_dummies(people["group"], dtype=float)
    design["age"] = people["age"] - people["age"].mean()
    for test, columns, contrast in [
        ("two_sample", design, "a - b"),
        ("one_sample", design[["age"]].assign(mean=1), "mean"),
    ]:
        peer = SecondLevelModel(mask_img=found.mask).fit(list(maps.values()), design_matrix=columns)
        for ours, theirs in {"t": "stat", "effect": "effect_size"}.items():
            expected = peer.compute_contrast(contrast, output_type=theirs).get_fdata()
            assert_allclose(found[test].images[ours].get_fdata(), expected, atol=2e-5)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("equal_variance", [False, True])
def test_every_rearrangement_equals_a_refit(people, rng, weighted, equal_variance):
    effects = rng.normal(1, 1, (24, 1100)).astype(np.float32)
    variances = rng.lognormal(size=effects.shape).astype(np.float32) if weighted else None
    hypotheses = list_hypotheses(people, ["site"], ["age"], equal_variance=equal_variance)
    hypotheses += list_hypotheses(people, correlate=["age"])
    for hypothesis in hypotheses:
        y = effects[hypothesis.rows].astype(float)
        null_design = hypothesis.design @ linalg.null_space(hypothesis.contrast)
        weights = np.ones_like(y)
        if weighted:
            own = variances[hypothesis.rows].astype(float)
            weights = precision_weights(y, own, null_design, REML_TOLERANCE)
        residuals = weighted_fit(y, weights, null_design).residuals

        refits = FreedmanLane(effects, variances, hypothesis, n_jobs=1)
        (drawn,) = refits.draw(1, rng)
        exchangeable = ["regression", "two_sample", "anova"] if equal_variance else ["regression"]
        if hypothesis.test in exchangeable and not weighted:
            assert sorted(drawn) == list(range(len(y)))
            rearranged = residuals[np.argsort(drawn)]
        else:
            assert set(drawn) <= {-1, 1}
            rearranged = residuals * drawn[:, None]
        result = evaluate(rearranged, weights, hypothesis)
        expected = result.statistic * welch_factor(hypothesis, result.df)
        assert_allclose(refits.statistics(drawn[None])[0], expected, rtol=2e-3, atol=1e-4)


def test_the_threshold_agrees_with_nilearns_permutations(people, noise):
    found = compare_maps(
        images(noise),
        people,
        "group",
        covariates="age",
        equal_variance=True,
        n_permutations=4000,
        tests="two_sample",
    )
    tested = (people[["group"]] == "a").to_numpy(float)
    peer = permuted_ols(
        tested, noise.reshape(24, -1), people[["age"]].to_numpy(), n_perm=4000, random_state=0
    )
    expected = np.quantile(peer["h0_max_t"], 0.95)
    monte_carlo_sd = 0.05
    assert found["two_sample"].thresholds["voxel"] == pytest.approx(
        expected, abs=3 * monte_carlo_sd
    )


def test_p_values_count_the_observed_value_and_its_ties():
    null = np.array([3, 1, 4, 2.0])
    observed = np.array([0, 3, 3.000001, 3.1, 5])
    assert_allclose(p_values(null, observed), np.array([5, 3, 3, 2, 1]) / 5)


def test_the_false_discovery_rate_equals_statsmodels(noise):
    noise[:, :5] += 0.8
    found = compare_maps(images(noise), inference="fdr")["one_sample"]
    is_discovery, q = fdrcorrection(stats.ttest_1samp(noise, 0).pvalue.ravel())
    assert_allclose(found.images["logp"].get_fdata().ravel(), -np.log10(q), atol=1e-4)
    assert found.clusters["n_voxels"].sum() == is_discovery.sum() > 100


@pytest.mark.parametrize("unit", [3.7e-7, 0.37, 7.3e5])
def test_the_unit_of_the_maps_scales_the_effect_alone(people, noise, rng, unit):
    variances = rng.lognormal(-1, 1, noise.shape)

    def compare(unit):
        return compare_maps(
            images(unit * noise),
            people,
            "group",
            variances=images(unit**2 * variances),
            tests="two_sample",
            n_permutations=50,
        )["two_sample"]

    expected = compare(1)
    found = compare(unit)
    assert found.thresholds == pytest.approx(expected.thresholds, rel=1e-4)
    for name, factor in {"t": 1, "effect": unit}.items():
        values = found.images[name].get_fdata() / factor
        assert_allclose(values, expected.images[name].get_fdata(), atol=1e-4)


@pytest.mark.parametrize("inference", METHODS)
def test_a_planted_blob_is_found_alike_on_any_number_of_cores(people, noise, inference):
    blob = np.zeros(SHAPE)
    blob[2:6, 4:8, 7:11] = 1
    noise[10:] += 3.5 * blob
    options = {
        "inference": inference,
        "n_permutations": 200,
        "acf": (0.99, 4.24, 3),
        "tests": "two_sample",
        "small_volumes": {"blob": nib.Nifti1Image(blob, AFFINE)},
    }
    found = compare_maps(images(noise), people, "group", n_jobs=1, **options)["two_sample"]
    threaded = compare_maps(images(noise), people, "group", n_jobs=2, **options)["two_sample"]
    pd.testing.assert_frame_equal(found.clusters, threaded.clusters)
    assert found.thresholds == threaded.thresholds
    assert found.thresholds["in blob"] < found.thresholds["voxel"]

    top = found.clusters[found.clusters["roi"].isna()].iloc[0]
    t = found.images["t"].get_fdata()
    peak = np.unravel_index(t.argmin(), SHAPE)
    assert blob[peak]
    assert top[["x", "y", "z", "statistic"]].tolist() == [*np.multiply(peak, 3), t.min()]
    assert top["p_corrected"] < 0.01
    assert found.clusters.query("roi == 'blob'")["p_corrected"].item() < 0.01
    is_significant = found.images["thresholded"].get_fdata() != 0
    assert is_significant[blob > 0].mean() > 0.8
    assert is_significant[blob == 0].mean() < 0.02


def test_only_what_everyone_covers_is_tested(noise):
    expected = stats.ttest_1samp(noise, 0).statistic
    noise[3, :2] = 0
    noise[5, :, :2] = np.nan
    found = compare_maps(images(noise), n_permutations=5)
    is_covered = np.zeros(SHAPE, bool)
    is_covered[2:, 2:] = True
    assert np.array_equal(found.mask.get_fdata(), is_covered)
    assert_allclose(found["one_sample"].images["t"].get_fdata(), expected * is_covered, atol=1e-4)


def test_a_list_of_maps_is_not_joined_to_a_table(people, noise):
    with pytest.raises(InputError, match="another order"):
        compare_maps(list(images(noise).values()), people, "group")


@pytest.mark.parametrize("inference", ["cluster_mass", "voxel", "tfce", "fdr"])
def test_a_map_with_nothing_in_it_has_no_clusters(noise, inference):
    noise[12:] = -noise[:12]
    found = compare_maps(images(noise), inference=inference, n_permutations=50)
    assert found.clusters.empty
    assert not found["one_sample"].images["thresholded"].get_fdata().any()
