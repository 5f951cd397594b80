"""Short, seeded runs of the calibration benchmarks. Bounds are the binomial's 99.9 % range around 5 %."""

import importlib

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ROOT

from trialwise import compare_groups, fit_behavior, simulate_decks
from trialwise.behavior.gains import Gains
from trialwise.paradigms.reversal.decks import draw_population


def near_five_percent(p):
    low, high = stats.binom.interval(0.999, len(p), 0.05)
    return (low <= (p <= 0.05).sum(axis=0)) & ((p <= 0.05).sum(axis=0) <= high)


def test_unequal_groups_in_regions_and_maps(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    null_cohort = importlib.import_module("calibration").null_cohort
    assert near_five_percent(
        np.array([null_cohort(seed, [10, 30], [3, 1], "two_sample") for seed in range(150)])
    ).all()


@pytest.fixture(scope="module")
def unlike_groups():
    """The second group's rate is steadier, so one prior for all overstates how much it varies."""
    people = draw_population(400).assign(group=np.repeat(["a", "b"], 200))
    people.loc[200:, "beta"], people.loc[200:, "gamma"] = (
        (3 * people["beta"]).clip(upper=10),
        0.7 * people["gamma"],
    )
    trials = simulate_decks(people, miss_rate=0).merge(people[["participant_id", "group"]])
    true, fit = fit_behavior(trials, parameters=people).trials["alpha"], fit_behavior(trials)
    x = fit.trials["alpha"] - fit.trials.groupby("participant_id")["alpha"].transform("mean")
    squares, products = (
        values.groupby(trials["participant_id"]).sum().to_numpy() for values in (x * x, x * true)
    )
    return people.assign(effect=products / squares, variance=0.01 / squares), fit, trials


def test_calibration_removes_a_difference_that_is_only_behavioural(unlike_groups):
    betas, fit, _ = unlike_groups
    raw, fair = (
        compare_groups(betas, by="group", tests="two_sample", calibration=x).iloc[0]
        for x in (None, fit.alpha_calibration)
    )
    assert raw["p"] < 0.05
    assert fair["p"] > 0.05
    halved = betas.assign(effect=betas["effect"] * np.where(betas["group"] == "b", 0.5, 1))
    assert (
        compare_groups(halved, by="group", tests="two_sample", calibration=fit.alpha_calibration)[
            "p"
        ].iloc[0]
        < 0.01
    )


def test_prior_by_moves_the_series_and_not_the_parameters(unlike_groups):
    trials = unlike_groups[2].query("'sub-170' < participant_id <= 'sub-230'")
    pooled, apart = fit_behavior(trials), fit_behavior(trials, prior_by="group")
    assert pooled.parameters.equals(apart.parameters)
    spread = [
        fit.trials.query("group == 'b'").groupby("participant_id")["alpha"].std().mean()
        for fit in (pooled, apart)
    ]
    assert spread[1] < spread[0]


def test_a_calibrated_difference_must_hold_with_and_without_the_spread(rng):
    group = np.repeat([0, 1], 30)
    log_sd = rng.normal(size=60) + 2 * group
    people = pd.DataFrame(
        {"participant_id": range(60), "group": group, "log_sd": log_sd, "variance": 1.0}
    )

    def exact(*_):
        return Gains(np.ones(60), np.zeros(60), np.ones((2, 60)), np.exp(log_sd))

    def compare(effects, **options):
        return compare_groups(effects, by="group", tests="two_sample", **options).iloc[0]

    for shift, slope, is_found in [(0, 1, False), (2, -1, False), (2, -2, False), (2, 0, True)]:
        effects = people.assign(effect=shift * group + slope * log_sd + rng.normal(0, 0.5, 60))
        assert min(compare(effects, covariates=x)["p"] for x in ((), "log_sd")) < 0.001
        found = compare(effects, calibration=exact)
        assert (found["p"] < 0.05) == is_found == (found["ci_low"] * found["ci_high"] > 0)
