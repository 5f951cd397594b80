"""Comparisons of groups on a fitted signal, and a short run of the false-positive benchmark."""

import importlib
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import ROOT

from trialwise import InputError, compare_groups, fit_behavior, simulate_decks
from trialwise.paradigms.reversal.decks import draw_population


def test_unequal_groups_have_five_percent_false_positives(monkeypatch):
    """In regions and in maps. The bounds are the binomial's 99.9 % range."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    null_cohort = importlib.import_module("calibration").null_cohort
    p = np.array([null_cohort(seed, [10, 30], [3, 1], "two_sample") for seed in range(150)])
    low, high = stats.binom.interval(0.999, len(p), 0.05)
    false_positives = (p <= 0.05).sum(axis=0)
    assert low <= false_positives.min()
    assert false_positives.max() <= high


def difference(effects, **options):
    return compare_groups(effects, by="group", tests="two_sample", **options).iloc[0]


@pytest.fixture(scope="module")
def unlike_groups():
    """The second group's rate is steadier, so one prior for all overstates how much it varies.

    Each effect is the slope of the person's true rate on their fitted one.
    """
    people = draw_population(400).assign(group=np.repeat(["a", "b"], 200))
    people.loc[200:, "beta"] = (3 * people["beta"]).clip(upper=10)
    people.loc[200:, "gamma"] *= 0.7
    trials = simulate_decks(people, miss_rate=0).merge(people[["participant_id", "group"]])
    ids = trials["participant_id"]
    true = fit_behavior(trials, parameters=people).trials["alpha"]
    fit = fit_behavior(trials)
    fitted = fit.trials["alpha"] - fit.trials["alpha"].groupby(ids).transform("mean")
    squares = (fitted * fitted).groupby(ids).sum().to_numpy()
    products = (fitted * true).groupby(ids).sum().to_numpy()
    betas = people.assign(effect=products / squares, variance=0.01 / squares)
    return SimpleNamespace(betas=betas, calibration=fit.alpha_calibration, trials=trials)


def test_calibration_removes_a_difference_that_is_only_behavioural(unlike_groups):
    assert difference(unlike_groups.betas)["p"] < 0.05
    row = difference(unlike_groups.betas, calibration=unlike_groups.calibration)
    assert row["p"] > 0.05
    assert row["note"] == "calibrated for how well alpha is fitted in each group"


def test_calibration_keeps_a_real_difference(unlike_groups):
    betas = unlike_groups.betas.copy()
    betas.loc[betas["group"] == "b", "effect"] /= 2
    row = difference(betas, calibration=unlike_groups.calibration)
    assert row["estimate"] == pytest.approx(0.5, abs=0.15)
    assert row["p"] < 0.01


def test_prior_by_moves_the_series_and_not_the_parameters(unlike_groups):
    def spread_in_b(fit):
        return fit.trials.query("group == 'b'").groupby("participant_id")["alpha"].std().mean()

    trials = unlike_groups.trials.query("'sub-170' < participant_id <= 'sub-230'")
    pooled = fit_behavior(trials)
    apart = fit_behavior(trials, prior_by="group")
    assert pooled.parameters.equals(apart.parameters)
    assert spread_in_b(apart) < spread_in_b(pooled)


@dataclass
class KnownGains:
    """A calibration without uncertainty, for people whose ids are their positions."""

    gain: np.ndarray
    sd: np.ndarray
    signal: str = "surprise"

    def __call__(self, ids, groups):
        gain = self.gain[ids]
        return SimpleNamespace(
            mean=gain, variance=0 * gain, by_prior=np.array([gain, gain]), sd=self.sd[ids]
        )


@pytest.fixture
def people():
    group = np.repeat([0, 1], 30)
    return pd.DataFrame({"participant_id": range(60), "group": group, "variance": 1.0})


@pytest.mark.parametrize(
    ("shift", "slope", "is_found"), [(0, 1, False), (2, -1, False), (2, -2, False), (2, 0, True)]
)
def test_a_difference_must_hold_with_and_without_the_spread(people, rng, shift, slope, is_found):
    people["log_sd"] = rng.normal(2 * people["group"])
    people["effect"] = rng.normal(shift * people["group"] + slope * people["log_sd"], 0.5)
    either = [difference(people)["p"], difference(people, covariates="log_sd")["p"]]
    assert min(either) < 0.001
    calibration = KnownGains(np.ones(60), np.exp(people["log_sd"].to_numpy()))
    row = difference(people, calibration=calibration)
    assert (row["p"] < 0.05) == is_found
    assert (row["ci_low"] * row["ci_high"] > 0) == is_found


@pytest.mark.parametrize("key", ["cue", ("main", "cue")])
def test_any_signal_is_calibrated_in_the_contrast_that_is_named(people, rng, key):
    gain = np.where(people["group"], 0.5, 1)
    calibration = KnownGains(gain, rng.lognormal(size=60))
    people = people.assign(analysis="main", effect=gain * rng.normal(1, 0.01, 60))
    effects = pd.concat([people.assign(contrast=name) for name in ("cue", "outcome")])
    options = {"by": "group", "tests": "two_sample", "plain": False}
    found = compare_groups(effects, calibration={key: calibration}, **options)
    assert_allclose(found["estimate"], [0, 0.5], atol=0.01)
    assert found["note"][0] == "calibrated for how well surprise is fitted in each group"
    assert pd.isna(found["note"][1])
    with pytest.raises(InputError, match="which of cue, outcome follows surprise"):
        compare_groups(effects, calibration=calibration, **options)
