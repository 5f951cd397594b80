import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import REFERENCE, read

from trialwise import make_ppi
from trialwise.glm.ppi import deconvolve_seed, interaction, microtime_series

TIMES = np.arange(213) * 2.0


def load(case):
    folder = REFERENCE / "ppi" / case
    tables = {path.stem: read(path) for path in folder.glob("*.tsv")}
    return tables | json.loads((folder / "meta.json").read_text())


@pytest.mark.parametrize("case", ["case1", "case2", "case3"])
def test_agrees_with_spm(case):
    spm = load(case)
    onset, duration, weight = spm["events"][["onset", "duration", "weight"]].to_numpy(float).T
    psych = microtime_series(onset, duration, weight, 2.0, 213)
    assert_allclose(psych, spm["spm_microtime"]["psy"], atol=1e-9)
    neural = deconvolve_seed(spm["seed"]["seed"].to_numpy(), spm["confounds"].to_numpy(float), 2.0)
    ppi = interaction(
        neural, spm["spm_microtime"]["psy"].to_numpy(), 2.0, spm["microtime_onset"] - 1
    )
    assert_allclose(
        ppi, spm["spm_scan"]["ppi"], atol=1e-4 * min(1, spm["spm_scan"]["ppi"].abs().max())
    )


@pytest.mark.parametrize("deconvolve", [True, False])
def test_the_seeds_units_do_not_matter(deconvolve):
    spm = load("case1")
    seed = spm["seed"]["seed"].to_numpy()
    plain, *others = (
        make_ppi(x, spm["events"], TIMES, deconvolve=deconvolve)
        for x in (seed, seed + 1e4, seed * 100)
    )
    assert plain["seed"].std() == pytest.approx(1)
    for other in others:
        assert_allclose(other, plain, atol=1e-7)


def test_a_censored_volume_does_not_leak_into_the_term():
    spm = load("case1")
    seed = spm["seed"]["seed"].to_numpy()
    whole, censored = (
        make_ppi(x, spm["events"], TIMES)["ppi"]
        for x in (seed, np.where(TIMES == 200, np.nan, seed))
    )
    assert whole.corr(censored) > 0.995


def test_named_conditions_get_a_term_each():
    spm = load("case1")
    events = spm["events"].assign(trial_type=spm["events"]["weight"].map({1: "CS+", -1: "CS-"}))
    named, signed = (
        make_ppi(spm["seed"]["seed"].to_numpy(), events, TIMES, by)
        for by in ("trial_type", "weight")
    )
    assert_allclose(named["ppi_CS_plus"] - named["ppi_CS_minus"], signed["ppi"], atol=1e-12)


def test_zero_and_minus_one_are_two_conditions_as_zero_and_one_are():
    spm = load("case1")
    seed = spm["seed"]["seed"].to_numpy()
    events = spm["events"].assign(up=spm["events"]["weight"].clip(0, 1))
    events["down"] = events["up"] - 1
    up = make_ppi(seed, events, TIMES, "up")
    assert_allclose(make_ppi(seed, events, TIMES, "down"), up, atol=1e-12)
    # Centred weights are 1 - share for one condition, and -share for the other.
    named = make_ppi(seed, events, TIMES, "up", generalised=True)
    share = events["up"].mean()
    assert_allclose(up["ppi"], (1 - share) * named["ppi_1"] - share * named["ppi_0"], atol=1e-12)
    assert up["ppi"].std() > 0.01
