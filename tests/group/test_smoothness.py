"""The spatial autocorrelation and the Monte Carlo cluster sizes, against AFNI's stored results."""

import json

import nibabel as nib
import numpy as np
import pytest
from nilearn.datasets import load_mni152_brain_mask
from numpy.testing import assert_allclose, assert_array_less
from scipy import stats
from support import REFERENCE, read

from trialwise import estimate_acf
from trialwise.group.clusters import map_maxima, neighbour_table
from trialwise.group.monte_carlo import simulate_fields, size_threshold
from trialwise.group.smoothness import ACF

CLUSTSIM = REFERENCE / "clustsim"


@pytest.mark.parametrize(("key", "radius"), [("default", None), ("radius_24", 24)])
def test_acf_agrees_with_afni(key, radius):
    afni = json.loads((CLUSTSIM / "fwhmx.json").read_text())[key]
    mask = nib.load(CLUSTSIM / "noise_mask.nii.gz").get_fdata() > 0
    residuals = nib.load(CLUSTSIM / "noise.nii.gz").get_fdata()[mask].T
    found = estimate_acf(residuals, mask, (3, 3, 3), radius)
    assert_allclose([found.a, found.b], [afni["a"], afni["b"]], atol=0.02)
    assert found.c == pytest.approx(afni["c"], abs=0.05)


def test_thresholds_from_afnis_counts():
    counts = read(CLUSTSIM / "max_cluster_counts.tsv").groupby(["acf", "nn", "sided", "p"])
    for row in read(CLUSTSIM / "thresholds.tsv").itertuples():
        own = counts.get_group((row.acf, row.nn, row.sided, row.p))
        largest_sizes = np.repeat(own["max_size"], own["count"]).to_numpy()
        assert size_threshold(largest_sizes) == pytest.approx(row.threshold, abs=0.051)


def test_simulated_thresholds_agree_with_afni():
    """Our 2,000 fields have five times the Monte Carlo variance of AFNI's 10,000."""
    afni = read(CLUSTSIM / "thresholds.tsv").query("acf == 'A' and nn == 1 and sided == 'bisided'")
    mask = load_mni152_brain_mask(resolution=3).get_fdata() > 0
    neighbours = neighbour_table(mask)
    heights = stats.norm.isf(afni["p"] / 2)

    def largest_sizes(fields):
        return np.transpose([map_maxima(fields, height, neighbours).size for height in heights])

    sizes = simulate_fields(largest_sizes, ACF(0.7, 3, 8), mask, (3, 3, 3), 2000)
    found = [size_threshold(column) for column in sizes.T]
    sd_of_difference = np.sqrt(5 + 1) * afni["mc_sd"]
    assert_array_less(np.abs(found - afni["threshold"]), 3 * sd_of_difference)
