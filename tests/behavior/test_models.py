"""Models against values computed in 50-digit arithmetic."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import golden

from trialwise import fit_behavior, simulate_selection
from trialwise.behavior.models.catalog import make_model
from trialwise.paradigms.reversal.shifts import find_shifts, label_rates

EXACT = {"atol": 1e-9, "rtol": 0}
SELECTION = {
    "pst_standard": "dual_rate",
    "pst_bias": "instructed_bias",
    "pst_epsilon_greedy": "epsilon_greedy",
    "pst_strong_prior": "strong_prior",
    "pst_hypothesis_testing": "hypothesis_testing",
    "pst_override": "override",
}


def cases(*names):
    return [
        pytest.param(name, case, id=f"{name}-{case['name']}")
        for name in names
        for case in golden(name)["cases"]
    ]


def check_series(trials, expected, options):
    for row, wanted in zip(trials.itertuples(), expected, strict=True):
        if pd.isna(row.choice):
            assert np.isnan([row.value, row.delta, row.p_choice]).all()
            continue
        found = [row.value, row.p_choice, row.delta, getattr(row, "alpha", np.nan)]
        wanted = [
            wanted["q"][options.index(row.choice)],
            wanted["p_choice"],
            wanted.get("delta"),
            wanted.get("alpha"),
        ]
        assert_allclose(found, np.array(wanted, float), **EXACT)


@pytest.mark.parametrize(("name", "case"), cases("dynamic_rate", "rescorla_wagner"))
def test_deck_models(name, case):
    reward = np.sign(np.array(case["points"], float))
    trials = pd.DataFrame({"participant_id": "a", "choice": case["choice"], "reward": reward})
    fit = fit_behavior(
        trials, make_model(name, fixed=case["params"], **case["options"]), options=[0, 1, 2]
    )
    check_series(fit.trials, case["expected"]["trials"], [0, 1, 2])
    assert_allclose(fit.parameters["log_likelihood"], case["expected"]["loglik"], **EXACT)
    assert fit.parameters["n_trials"][0] == case["expected"]["n_valid"]


@pytest.mark.parametrize(("name", "case"), cases(*SELECTION))
@pytest.mark.parametrize("phase", ["train", "test"])
def test_selection_models(name, case, phase):
    trials = pd.DataFrame(case["trials"]).rename(columns={"pair": "offered"})
    trials = trials.assign(participant_id="a", instructed=case["instructed"])
    trials = trials.assign(no_feedback=trials["phase"] == "test", scored=trials["phase"] == phase)
    fit = fit_behavior(trials, SELECTION[name], fixed=case["params"])
    check_series(fit.trials, case["expected"]["trials"], list("ABCDEF"))
    assert_allclose(fit.parameters["log_likelihood"], case["expected"][f"loglik_{phase}"], **EXACT)
    final = fit.trials.groupby("choice")["updated_value"].last().dropna()
    assert_allclose(
        final, pd.Series(case["expected"]["q_final"], list("ABCDEF"))[final.index], **EXACT
    )


def test_shifts_and_labels():
    task = golden("deck_task")
    best, answered = pd.Series(task["expected"]["best_deck"]), pd.notna(task["choice"])
    assert find_shifts(best).tolist() == task["expected"]["last_trial_of_stage"]
    for variant, labels in task["expected"]["ppi_labels"].items():
        assert label_rates(best, answered, *variant.split("/")).tolist() == labels


def series_of(model, choice, reward, **fixed):
    trials = pd.DataFrame({"participant_id": "a", "choice": list(choice), "reward": reward})
    return fit_behavior(trials, model, fixed=fixed, options=["A", "B"]).trials


def test_kalman_without_drift_takes_the_running_mean():
    rewards = np.array([1, 0, 0, 1, 1.0])
    found = series_of("kalman", "AAAAA", rewards, initial_variance=1, drift_variance=0, gamma=1)
    assert_allclose(found["updated_value"], rewards.cumsum() / np.arange(2, 7))


def test_kalman_gain_settles_at_its_fixed_point():
    found = series_of("kalman", "A" * 60, 1.0, initial_variance=5, drift_variance=1, gamma=1)
    assert found["alpha"].iloc[-1] == pytest.approx((5**0.5 - 1) / 2)


def test_pearce_hall_rate_follows_each_options_last_error():
    found = series_of(
        "pearce_hall", "AABA", [1, 0, 1, 1], associability=0.8, eta=1, kappa=0.5, gamma=1
    )
    assert_allclose(found["alpha"], [0.4, 0.5, 0.4, 0.2])


def test_stickiness_favours_the_last_choice():
    found = series_of(
        "rescorla_wagner+stickiness", "AAB", 0.0, alpha=0.5, gamma=1, stickiness=np.log(3)
    )
    assert_allclose(found["p_choice"], [0.5, 0.75, 0.25])


def test_each_cue_has_values_of_its_own():
    trials = pd.DataFrame(
        {"participant_id": "a", "choice": list("AAAB"), "state": list("xyxx"), "reward": 1}
    )
    found = fit_behavior(trials, "rescorla_wagner", fixed={"alpha": 0.5, "gamma": 1}).trials
    assert_allclose(found["value"], [0, 0, 0.5, 0])


def test_the_circuits_make_opposite_predictions():
    """B wins one time in five, but was announced as the best."""
    people = pd.DataFrame(
        {"participant_id": range(900), "efficacy": np.tile([0.005, 0.02, 0.08], 300)}
    )
    people = people.assign(prefrontal=2, gamma=8, instructed="B")
    found = {}
    for model in ("go_nogo_bias", "go_nogo_override"):
        trials = fit_behavior(
            simulate_selection(people, model, n_iterations=1), model, parameters=people
        ).trials
        trials = trials.merge(people[["participant_id", "efficacy"]]).query(
            "no_feedback and offered.str.contains('B')"
        )
        value = trials[trials["choice"] == "B"].groupby("efficacy")["value"].mean()
        found[model] = value, (trials["choice"] != "B").groupby(trials["efficacy"]).mean()
    assert (np.diff(found["go_nogo_bias"][0]) > 0.02).all()  # ever more overvalued
    assert (np.diff(found["go_nogo_override"][1]) > 0.05).all()  # ever better avoided
