"""Connectivity and whole-brain tests, through a study file."""

import json

import nibabel as nib
import numpy as np
import pytest
from support import ROOT, read, undescribed

from trialwise import load_region, run_study, simulate_study

EXTRA = """
[ppi.both]
seed = ["dmpfc", "control"]
event = "outcome"
by = "rate_label"
summary = "eigenvariate"
[ppi.general]
seed = "dmpfc"
event = "outcome"
by = "rate_label"
generalised = true
contrasts = { difference = "ppi_1 - ppi_minus1" }
[ppi.bold]
seed = "dmpfc"
event = "outcome"
by = "rate_label"
deconvolve = false
[ppi.continuous]
seed = "dmpfc"
event = "outcome"
by = "alpha"
[ppi.all]
matrix = true
event = "outcome"
by = "rate_label"
[beta_series.trials]
event = "outcome"
by = "rate_label"
[first_level]
maps = false
"""


@pytest.fixture(scope="module")
def bids(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study") / "bids"
    return simulate_study(
        folder, 12, voxel_size=10, delta=1.5, alpha=0, coupling=4, noise=1, patients=1, spread=0.1
    ).parent


@pytest.fixture(scope="module")
def out(bids):
    (bids / "more.toml").write_text((bids / "study.toml").read_text() + EXTRA)
    return run_study(bids, bids.parent / "more", config=bids / "more.toml", quiet=True)


def test_every_column_is_described(bids, out):
    assert undescribed(out, next(bids.glob("sub-01/func/*_events.tsv"))) == set()


def overall(out, name):
    return (
        read(out / f"group/{name}.tsv")
        .query("test == 'one_sample' and groups == 'all'")
        .set_index(["analysis", "contrast", "roi"])
    )


def test_each_kind_of_ppi_finds_the_planted_coupling(out):
    tests = overall(out, "roi_tests")
    for key in [
        ("dmpfc", "ppi"),
        ("both_dmpfc", "ppi"),
        ("general", "difference"),
        ("general", "ppi_1"),
        ("bold", "ppi"),
    ]:
        assert tests.loc[(*key, "vs"), "statistic"] > 4
    assert tests.loc[("both_control", "ppi", "vs"), "p"] > 0.01
    mean = tests.loc[("dmpfc", "ppi", "vs"), "estimate"]
    assert tests.loc[("both_dmpfc", "ppi", "vs"), "estimate"] == pytest.approx(mean, rel=0.05)
    assert tests.loc[("general", "difference", "vs"), "estimate"] == pytest.approx(
        2 * mean, rel=0.15
    )
    assert tests.xs("continuous").index.tolist() == [("ppi", "vs"), ("ppi", "control")]


def test_the_matrix_holds_each_seeds_ppi(out):
    links, seeded = overall(out, "connectivity_tests"), overall(out, "roi_tests")
    assert len(links.xs("all")) == 6
    assert links.loc[("all", "ppi", "dmpfc > vs"), "estimate"] == pytest.approx(
        seeded.loc[("dmpfc", "ppi", "vs"), "estimate"]
    )


def test_single_trials_carry_the_effect_and_their_correlation_does_not(out):
    trials = read(out / "group/desc-trials_trials.tsv")
    assert len(trials) == (~read(out / "behavior/trials.tsv")["missed"]).sum()
    assert trials["event_onset"].equals(trials["onset"])
    known = trials.dropna(subset="beta_vs")
    assert np.polyfit(known["delta"], known["beta_vs"], 1)[0] == pytest.approx(1.5, rel=0.1)
    links = overall(out, "connectivity_tests").xs("trials")
    assert links.loc[("correlation_1_vs_minus1", "vs > dmpfc"), "statistic"] > 3
    assert links.loc[("correlation", "vs > control"), "p"] > 0.01


def test_the_papers_analysis(bids, no_figures):
    config = bids.parent / "paper.toml"
    config.write_text(
        (ROOT / "examples/hernaus2018.toml")
        .read_text()
        .replace("n_permutations = 10000", "n_permutations = 200")
    )
    out = run_study(bids, bids.parent / "paper", config=config, quiet=True)
    clusters = read(out / "group/clusters.tsv").query(
        "contrast == 'outcome_x_delta' and groups == 'all' and test == 'one_sample'"
    )
    assert clusters["p_corrected"].iloc[0] < 0.01
    assert np.linalg.norm(clusters[["x", "y", "z"]].iloc[0] - [0, 8, -10]) < 32
    assert "control, patient high, patient low" in set(read(out / "group/roi_tests.tsv")["groups"])
    sidecar = next(
        out.glob(
            "group/maps/*desc-delta_contrast-outcomeXdelta_test-onesample_groups-all_statmap.json"
        )
    )
    assert len(json.loads(sidecar.read_text())["ACF"]) == 3
    effect = nib.load(next(out.glob("sub-01/func/*desc-delta_contrast-outcomeXdelta_stat-effect*")))
    weights = load_region("vs", effect).get_fdata() * (effect.get_fdata() != 0)
    beta = (
        read(out / "sub-01/sub-01_roi_betas.tsv")
        .query("contrast == 'outcome_x_delta' and roi == 'vs'")["effect"]
        .item()
    )
    assert beta == pytest.approx(np.average(effect.get_fdata(), weights=weights), rel=1e-5)
