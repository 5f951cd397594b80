import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.datasets import load_mni152_brain_mask
from nilearn.glm.second_level import SecondLevelModel
from nilearn.mass_univariate import permuted_ols
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, ndimage, stats
from support import REFERENCE, read

from trialwise import InputError, compare_maps, estimate_acf
from trialwise.group.clusters import label_clusters, map_extremes, neighbour_table, tfce
from trialwise.group.hypotheses import list_hypotheses
from trialwise.group.linear import evaluate, precision_weights, weighted_fit, welch_factor
from trialwise.group.permutation import Rearranger
from trialwise.group.smoothness import ACF, simulate_fields, size_threshold

SHAPE, AFFINE = (14, 13, 12), np.diag([3.0, 3, 3, 1])
CLUSTSIM = REFERENCE / "clustsim"


def smooth_noise(rng, n):
    noise = ndimage.gaussian_filter(rng.normal(size=(n, *SHAPE)), (0, 1, 1, 1), mode="wrap")
    return noise / noise.std()


def images(data):
    return {
        f"sub-{i:02}": nib.Nifti1Image(volume.astype(np.float32), AFFINE)
        for i, volume in enumerate(data)
    }


@pytest.fixture
def people(rng):
    table = pd.DataFrame(
        {
            "participant_id": [f"sub-{i:02}" for i in range(24)],
            "group": np.repeat(["a", "b"], [10, 14]),
        }
    )
    return table.assign(
        age=rng.normal(30, 5, 24) + 8 * (table["group"] == "a"), site=np.resize(list("xyz"), 24)
    )


def test_t_maps_equal_nilearns(people, rng):
    maps = images(smooth_noise(rng, 24))
    found = compare_maps(
        maps, people[::-1], "group", covariates="age", equal_variance=True, n_permutations=10
    )
    design = pd.get_dummies(people["group"], dtype=float).assign(
        age=people["age"] - people["age"].mean()
    )
    for key, columns, contrast in [
        ("two_sample", design, "a - b"),
        ("one_sample", design[["age"]].assign(mean=1), "mean"),
    ]:
        peer = SecondLevelModel(mask_img=found.mask).fit(list(maps.values()), design_matrix=columns)
        for ours, theirs in {"t": "stat", "effect": "effect_size"}.items():
            assert_allclose(
                found[key].images[ours].get_fdata(),
                peer.compute_contrast(contrast, output_type=theirs).get_fdata(),
                atol=2e-5,
            )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("equal_variance", [False, True])
def test_every_rearrangement_equals_a_refit(people, rng, weighted, equal_variance):
    y = rng.normal(1, 1, (24, 1100)).astype(np.float32)
    variances = rng.lognormal(size=y.shape).astype(np.float32) if weighted else None
    for hypothesis in list_hypotheses(
        people, ["site"], ["age"], equal_variance=equal_variance
    ) + list_hypotheses(people, correlate=["age"]):
        rearranger, own = Rearranger(y, variances, hypothesis, 1), y[hypothesis.rows].astype(float)
        null = hypothesis.design @ linalg.null_space(hypothesis.contrast)
        weights = (
            precision_weights(own, variances[hypothesis.rows].astype(float), null, 1e-3)
            if weighted
            else np.ones_like(own)
        )
        (drawn,), residuals = rearranger.draw(1, rng), weighted_fit(own, weights, null)[0]
        result = evaluate(
            residuals[np.argsort(drawn)] if rearranger.permutes else residuals * drawn[:, None],
            weights,
            hypothesis,
        )
        assert_allclose(
            rearranger.statistics(drawn[None])[0],
            result.statistic * welch_factor(hypothesis, result.df),
            rtol=2e-3,
            atol=1e-4,
        )


def test_the_threshold_agrees_with_nilearns_permutations(people, rng):
    data = smooth_noise(rng, 24)
    found = compare_maps(
        images(data), people, "group", covariates="age", equal_variance=True, n_permutations=4000
    )
    peer = permuted_ols(
        (people[["group"]] == "a").to_numpy(float),
        data.reshape(24, -1),
        people[["age"]].to_numpy(),
        n_perm=4000,
        random_state=0,
    )
    assert found["two_sample"].thresholds["voxel"] == pytest.approx(
        np.quantile(peer["h0_max_t"], 0.95), abs=0.15
    )  # SD 0.05


@pytest.mark.parametrize("connectivity", [1, 2, 3])
def test_clusters_equal_scipys(rng, connectivity):
    mask = rng.random(SHAPE) < 0.9
    volume = (smooth_noise(rng, 1)[0] * mask).astype(np.float32)
    expected = []
    for sign in (1, -1):
        labels, count = ndimage.label(
            sign * volume > 1, ndimage.generate_binary_structure(3, connectivity)
        )
        expected += [
            ((labels == k).sum(), (sign * volume - 1)[labels == k].sum())
            for k in range(1, count + 1)
        ]
    neighbours = neighbour_table(mask, connectivity)
    assert_allclose(
        sorted(map(tuple, label_clusters(volume[mask], 1.0, neighbours)[1])),
        sorted(expected),
        atol=1e-4,
    )
    assert_allclose(
        map_extremes(volume[mask][None], 1.0, neighbours)[0],
        [np.abs(volume).max(), *np.max(expected, axis=0)],
        rtol=1e-5,
    )


def test_tfce_equals_its_definition(rng):
    volume, expected, step = smooth_noise(rng, 1)[0], np.zeros(SHAPE), 0.005
    for sign in (1, -1):
        for height in np.arange(step / 2, 5, step):
            labels = ndimage.label(sign * volume > height)[0]
            expected += (
                sign * (labels > 0) * np.bincount(labels.ravel())[labels] ** 0.5 * height**2 * step
            )
    assert_allclose(
        tfce(volume.ravel(), neighbour_table(np.ones(SHAPE, bool))),
        expected.ravel(),
        atol=0.1,
        rtol=0.01,
    )


@pytest.mark.parametrize(
    "inference", ["cluster_mass", "cluster_size", "voxel", "tfce", "fdr", "monte_carlo"]
)
def test_a_planted_blob_is_found_alike_on_any_number_of_cores(people, rng, inference):
    data, blob = smooth_noise(rng, 24), np.zeros(SHAPE)
    blob[3:7, 3:7, 3:7] = 1
    data[10:] += 3.5 * blob
    options = {
        "inference": inference,
        "n_permutations": 200,
        "acf": (0.99, 4.24, 3),
        "tests": "two_sample",
    }
    options["small_volumes"] = {"blob": nib.Nifti1Image(blob, AFFINE)}
    one, two = (compare_maps(images(data), people, "group", n_jobs=n, **options) for n in (1, 2))
    pd.testing.assert_frame_equal(one.clusters, two.clusters)
    top = one.clusters[one.clusters["roi"].isna()].iloc[0]
    assert top["p_corrected"] < 0.01
    assert top["statistic"] < -5
    assert top[["x", "y", "z"]].between(9, 18).all()
    assert one.clusters.query("roi == 'blob'")["p_corrected"].item() < 0.01
    significant = one["two_sample"].images["thresholded"].get_fdata() != 0
    assert significant[blob > 0].mean() > 0.8 > 0.02 > significant[blob == 0].mean()


def test_only_what_everyone_covers_is_tested(people, rng):
    data = smooth_noise(rng, 24)
    data[3, :2], data[5, :, :2] = 0, np.nan
    assert compare_maps(images(data), n_permutations=5).mask.get_fdata().sum() == 12 * 11 * 12
    with pytest.raises(InputError, match="another order"):
        compare_maps(list(images(data).values()), people, "group")


@pytest.mark.parametrize(("key", "radius"), [("default", None), ("radius_24", 24)])
def test_acf_agrees_with_afni(key, radius):
    afni, mask = (
        json.loads((CLUSTSIM / "fwhmx.json").read_text())[key],
        nib.load(CLUSTSIM / "noise_mask.nii.gz").get_fdata() > 0,
    )
    found = estimate_acf(
        nib.load(CLUSTSIM / "noise.nii.gz").get_fdata()[mask].T, mask, (3, 3, 3), radius
    )
    assert_allclose(found[:2], [afni["a"], afni["b"]], atol=0.02)
    assert found.c == pytest.approx(afni["c"], abs=0.05)


def test_thresholds_from_afnis_counts():
    counts = read(CLUSTSIM / "max_cluster_counts.tsv").groupby(["acf", "nn", "sided", "p"])
    for row in read(CLUSTSIM / "thresholds.tsv").itertuples():
        own = counts.get_group((row.acf, row.nn, row.sided, row.p))
        assert size_threshold(np.repeat(own["max_size"], own["count"]).to_numpy()) == pytest.approx(
            row.threshold, abs=0.051
        )


def test_simulated_thresholds_agree_with_afni():
    """2,000 fields, whose Monte Carlo SD is sqrt(5) times that of AFNI's 10,000."""
    mask = load_mni152_brain_mask(resolution=3).get_fdata() > 0
    rows, neighbours = (
        read(CLUSTSIM / "thresholds.tsv").query("acf == 'A' and nn == 1 and sided == 'bisided'"),
        neighbour_table(mask),
    )

    def sizes(fields):
        return np.transpose(
            [map_extremes(fields, stats.norm.isf(p / 2), neighbours)[:, 1] for p in rows["p"]]
        )

    found = np.array(
        list(map(size_threshold, simulate_fields(sizes, ACF(0.7, 3, 8), mask, (3, 3, 3), 2000).T))
    )
    assert_array_equal(np.abs(found - rows["threshold"]) < 3 * 6**0.5 * rows["mc_sd"], True)


@pytest.mark.parametrize("inference", ["cluster_mass", "voxel", "tfce", "fdr"])
def test_a_map_with_nothing_in_it_has_no_clusters(rng, inference):
    half = smooth_noise(rng, 5)
    found = compare_maps(images([*half, *-half]), inference=inference, n_permutations=50)
    assert found.clusters.empty
    assert not found["one_sample"].images["thresholded"].get_fdata().any()
