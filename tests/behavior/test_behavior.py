"""Measures, simulators, model comparison and recovery."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import REFERENCE, golden, read

from trialwise import compare_models, fit_behavior, simulate_decks, simulate_selection
from trialwise.behavior.comparison import select_models
from trialwise.behavior.layout import Layout
from trialwise.behavior.models.catalog import make_model
from trialwise.behavior.recovery import predict_curves, recover
from trialwise.behavior.replicas import Task
from trialwise.behavior.responses.choice import Choice
from trialwise.paradigms.reversal import shift_measures as measures
from trialwise.paradigms.reversal.decks import criterion_trials, draw_population
from trialwise.paradigms.reversal.reversal import Reversal
from trialwise.paradigms.reversal.reversal_task import ReversalTask
from trialwise.paradigms.reversal.shifts import curve_around_shifts, find_shifts
from trialwise.paradigms.selection import pairs as selection
from trialwise.study.definition import Study


def test_deck_measures():
    task = golden("deck_task")
    expected = task["expected"]
    choice = np.array(task["choice"], object)
    best = pd.Series(expected["best_deck"])
    rewards = np.sign(np.array(task["points"], float))
    trials = pd.DataFrame({"participant_id": "a", "choice": choice, "reward": rewards})
    assert criterion_trials(choice == best.to_numpy()) == expected["last_trial_of_stage"]

    study = Study(data={"task": "t"}, trials={"choice": "c", "reward": "reward", "best": "b"})
    table = trials.assign(best=best, missed=trials["choice"].isna(), original_reward=rewards)
    found = Reversal(study).measure(table).people.iloc[0]
    assert found["stages"] == expected["stages"]
    for ours, theirs in {
        "optimal_choices": "optimal",
        "perseveration": "perseveration_2_8",
        "early_perseveration": "perseveration_2_5",
        "switching": "switch",
        "win_stay": "win_stay",
        "lose_shift": "lose_shift",
        "post_shift_win_stay": "win_stay_3_8",
        "early_win_stay": "win_stay_3_5",
        "early_lose_stay": "lose_stay_2_5",
    }.items():
        assert found[ours] == pytest.approx(expected[theirs]["count"] / expected[theirs]["n"])

    alpha = fit_behavior(trials, fixed=task["params"]).trials["alpha"]
    curve = curve_around_shifts(best, alpha.to_numpy())
    assert_allclose(curve, expected["alpha_curve"], atol=1e-9)
    wanted = [expected[name] for name in ("pre_shift_slope", "rise_post_1_8", "rise_post_2_8")]
    assert_allclose(list(measures.curve_measures(curve).values())[:3], wanted, atol=1e-9)


def test_simulated_decks_follow_the_criterion_and_the_published_stage_counts():
    trials = simulate_decks(draw_population(300), seed=1)
    assert ReversalTask(trials, Layout(), Choice()).is_three_decks
    stages = np.array(
        [len(find_shifts(rows)) for _, rows in trials.groupby("participant_id")["best"]]
    )
    assert 5.6 < stages[stages > 0].mean() < 7


@pytest.fixture(scope="module")
def instructed():
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.uniform(0.05, 0.4, (400, 2)), columns=["alpha_gain", "alpha_loss"])
    people = people.assign(
        participant_id=range(400),
        gamma=5,
        alpha_ia=6 ** rng.random(400),
        alpha_id=6 ** rng.random(400),
    )
    return people, simulate_selection(people, n_iterations=1)


def test_instruction_raises_choose_i_and_lowers_avoid_i(instructed):
    people, biased = instructed
    for trials, expected in [
        (biased, [0.85, 0.44]),
        (simulate_selection(people, "dual_rate"), [0.67, 0.71]),
    ]:
        pairs = selection.describe_pairs(trials, selection.PROBABILITIES)
        found = selection.selection_measures(
            pairs, ["participant_id", "iteration"], selection.PROBABILITIES
        )
        assert_allclose(found[["choose_i", "avoid_i"]].mean(), expected, atol=0.05)
    assert set(biased.groupby("participant_id")["block"].max()) == {2, 3, 4, 5, 6}
    assert (biased.groupby("participant_id")["no_feedback"].sum() == 90).all()


def test_selection_measures_by_hand():
    offered, choice = ["EF", "EF", "AC", "AF", "BD", "EF", "BF", "AB"], list("FEAFDFFB")
    trials = pd.DataFrame(
        {"participant_id": "a", "offered": offered, "choice": choice, "instructed": "F"}
    )
    pairs = selection.describe_pairs(
        trials.assign(no_feedback=trials.index > 1), selection.PROBABILITIES
    )
    found = selection.selection_measures(pairs, ["participant_id"], selection.PROBABILITIES).iloc[0]
    assert found[["training_accuracy", "choose_a", "avoid_b", "choose_i", "avoid_i"]].tolist() == [
        0.5,
        0.5,
        1,
        1,
        0,
    ]
    assert (
        selection.instruction_following(pairs, ["participant_id"])["instruction_following"][0]
        == 0.5
    )
    assert selection.easiest_test_accuracy(pairs, selection.PROBABILITIES) == 0


def test_the_bias_factors_are_fitted_apart(instructed):
    trials = (
        instructed[1].query("participant_id < 3").assign(scored=lambda rows: rows["no_feedback"])
    )
    both, first, second = (
        fit_behavior(trials, "instructed_bias", "mle", fixed=fixed).parameters
        for fixed in (None, {"alpha_id": 1}, {"alpha_ia": 1})
    )
    assert_allclose(both["aic"], 2 * 5 - first["log_likelihood"] - second["log_likelihood"])
    assert_allclose(both[["alpha_ia", "alpha_id"]], np.c_[first["alpha_ia"], second["alpha_id"]])


@pytest.mark.parametrize("name", ["two_models", "four_models", "near_null"])
def test_selection_agrees_with_spm(name):
    spm = json.loads((REFERENCE / "bms/spm.json").read_text())[name]
    found = select_models(read(REFERENCE / f"bms/{name}.tsv").to_numpy())
    assert_allclose(
        found.dirichlet, spm["alpha"], atol=4.5e-3
    )  # SPM stops iterating early, and samples xp
    assert_allclose(found.frequency, spm["exp_r"], atol=2.5e-4)
    assert_allclose(
        [found.exceedance, found.protected_exceedance], [spm["xp"], spm["pxp"]], atol=5.5e-4
    )
    assert found.omnibus_risk == pytest.approx(spm["bor"], abs=4.5e-8)


def test_comparison_table():
    expected = golden("statistics")["model_comparison"]
    aic = (
        pd.DataFrame(expected["aic"])
        .rename_axis("participant_id")
        .reset_index()
        .melt("participant_id", var_name="model", value_name="aic")
    )
    found = compare_models(aic.assign(log_likelihood=0, bic=0, n_trials=1))
    for ours, theirs in {
        "aic_weight": "weights_of_mean_aic",
        "mean_aic_weight": "mean_of_subject_weights",
        "exceedance": "exceedance",
    }.items():
        assert_allclose(found[ours], expected[theirs], atol=1e-9)
    assert_allclose(found["frequency"] * 9, expected["dirichlet"], atol=1e-9)


def test_guessers_and_estimates_at_a_bound_are_flagged():
    people = pd.DataFrame(
        {
            "participant_id": ["guesser", "learner", "rash"],
            "alpha": [0.5, 0.4, 1],
            "gamma": [0, 3, 6],
        }
    )
    found = fit_behavior(
        simulate_decks(people, "rescorla_wagner", n_trials=100), "rescorla_wagner", "mle"
    ).parameters
    assert found["at_chance"].tolist() == [True, False, False]
    assert found["at_bound"].fillna("").tolist()[1:] == ["", "alpha"]


def test_map_shrinks_towards_the_population():
    people = pd.DataFrame({"participant_id": range(30), "alpha": 0.4, "gamma": 2})
    trials = simulate_decks(people, "rescorla_wagner", n_runs=1)
    mle, shrunk = (
        fit_behavior(trials, "rescorla_wagner", method).parameters["alpha"]
        for method in ("mle", "map")
    )
    assert ((shrunk - 0.4) ** 2).mean() < 0.5 * ((mle - 0.4) ** 2).mean()


@pytest.mark.parametrize(("shape", "least"), [("U", 0.95), ("L", 0.90)])
def test_series_are_recovered(shape, least):
    found = []
    for seed in range(4):
        people = draw_population(49, seed, shape)
        trials = simulate_decks(people, seed=seed)
        true, fitted = (fit_behavior(trials, parameters=given).trials for given in (people, None))
        found.append(
            pd.DataFrame(
                {
                    x: true[x].groupby(trials["participant_id"]).corr(fitted[x])
                    for x in ("delta", "alpha")
                }
            )
        )
    assert (pd.concat(found).median() >= [0.99, least]).all()


def test_recovery_and_prediction_on_a_task_known_only_from_its_table(instructed, rng):
    people = instructed[0][:30].assign(alpha_gain=np.linspace(0.2, 0.7, 30), alpha_loss=0.03)
    task = Task(simulate_selection(people, "dual_rate", n_iterations=1), Layout(), Choice())
    models = [make_model("dual_rate"), make_model("rescorla_wagner", initial_value=0.5)]
    replica = task.simulate(models[0], people, rng).groupby("choice")["reward"].mean()
    assert_allclose(replica[["A", "C", "E"]], [0.8, 0.7, 0.6], atol=0.04)
    found = recover(task, models, n_cohorts=1)
    assert found.confusion.query("simulated == fitted")["cohorts_by_bic"].tolist() == [1, 1]
    assert found.summary.query("quantity == 'delta(t)'")["r"].min() > 0.98
    curve = predict_curves(task, models[0], task.fit(task.trials, models[0]), rng)
    assert curve["observed"].between(curve["low"], curve["high"]).mean() >= 0.75
