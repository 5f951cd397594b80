"""What a user's model may do, and what it is stopped from doing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from trialwise import (
    InputError,
    LearningModel,
    Parameter,
    Signal,
    fit_behavior,
    simulate_behavior,
    simulate_decks,
)
from trialwise.behavior.derived import follow
from trialwise.behavior.signals import STANDARD
from trialwise.paradigms.reversal.decks import draw_population

PEOPLE = pd.DataFrame({"participant_id": list("abc"), "alpha": [0.3, 0.5, 0.7], "gamma": 3})


class Plain(LearningModel):
    parameters = {"alpha": Parameter(0.01, 0.9), "gamma": Parameter(0.1, 20, log=True)}

    def learn(self, state, trial, p):
        delta = trial.reward - state.q[trial.chosen]
        state.q[trial.chosen] += p.alpha * delta
        return {"delta": delta}


class Elsewhere(Plain):
    """The same learner, with a state of its own."""

    def start(self, state, trial, p):
        state.v = np.zeros_like(state.q)

    def utilities(self, state, trial, p):
        return p.gamma * state.v[trial.offered]

    def learn(self, state, trial, p):
        delta = trial.reward - state.v[trial.chosen]
        state.v[trial.chosen] += p.alpha * delta
        return {"delta": delta}


@pytest.fixture(scope="module")
def decks():
    return simulate_decks(PEOPLE, Plain)


def replay(trials, model):
    return fit_behavior(trials, model, parameters=PEOPLE).trials


def test_a_model_that_does_not_use_q_has_no_value_until_it_says_what_that_is(decks):
    class WithValues(Elsewhere):
        def values(self, state, trial, p):
            return state.v[trial.offered]

    assert not {"value", "updated_value"} & set(replay(decks, Elsewhere))
    pd.testing.assert_frame_equal(replay(decks, WithValues), replay(decks, Plain))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda log_p: log_p + 0.1, "sum to 1.105, not 1"),
        (lambda log_p: np.exp(log_p), "not 1"),
        (lambda log_p: log_p[0], "a value for each option"),
    ],
)
def test_probabilities_that_are_none_are_refused(decks, rule, message):
    class Faulty(Plain):
        def log_probabilities(self, state, trial, p):
            return rule(super().log_probabilities(state, trial, p))

    for use in (fit_behavior, replay, lambda _, model: simulate_decks(PEOPLE, model)):
        with pytest.raises(InputError, match=message):
            use(decks, Faulty)


def test_probability_given_to_what_is_not_on_offer_is_refused():
    class Lapsing(Plain):
        def log_probabilities(self, state, trial, p):
            return np.log(0.9 * np.exp(super().log_probabilities(state, trial, p)) + 0.1 / 3)

    trials = pd.DataFrame({"participant_id": "a", "offered": ["ABC"] * 9 + ["AB"], "choice": "A"})
    with pytest.raises(InputError, match="sum to 0.9667"):
        fit_behavior(trials.assign(reward=1), Lapsing)


def test_a_class_may_bring_a_gamma_that_suits_its_rewards(decks):
    class InPoints(Plain):
        parameters = Plain.parameters | {"gamma": Parameter(0.001, 0.2, log=True)}

    points = decks.assign(reward=100 * decks["reward"])
    with pytest.raises(InputError, match="size 100.*from 0.1 to 20"):
        fit_behavior(points, Plain)
    scaled = fit_behavior(points, InPoints, "mle").parameters
    assert_allclose(
        100 * scaled["gamma"], fit_behavior(decks, Plain, "mle").parameters["gamma"], 1e-3
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [("HGF", "hgf"), ("BinaryHGF", "binary_hgf"), ("TDLearner", "td_learner"), ("RW2", "rw2")],
)
def test_names_keep_their_acronyms(name, expected):
    assert type(name, (Plain,), {})().name == expected


def test_columns_that_a_model_reads_follow_the_simulation(decks):
    class ByColumns(Plain):
        def learn(self, state, trial, p):
            is_chosen = np.array(list("ABC"))[:, None, None] == trial["choice"]
            delta = trial["reward"] - (state.q * is_chosen).sum(axis=0)
            state.q += p.alpha * delta * is_chosen
            return {"delta": delta}

    pd.testing.assert_frame_equal(simulate_decks(PEOPLE, ByColumns), decks)


def test_is_instructed_marks_the_option_that_its_column_names():
    class Obedient(LearningModel):
        def utilities(self, state, trial, p):
            return np.log(3) * trial.is_instructed

    trials = pd.DataFrame({"participant_id": "a", "choice": list("ABB")})
    told = trials.assign(instructed=["A", "A", None])
    assert_allclose(fit_behavior(told, Obedient).trials["p_choice"], [0.75, 0.25, 0.5])
    assert_allclose(fit_behavior(trials, Obedient).trials["p_choice"], 0.5)
    with pytest.raises(InputError, match="instructed column.*'Z'"):
        fit_behavior(trials.assign(instructed="Z"), Obedient)


@pytest.mark.parametrize("signals", [{"pe": Signal()}, {"delta": Signal("choice")}])
def test_a_declared_signal_must_be_given_at_its_moment(decks, signals):
    with pytest.raises(InputError, match="declares the signal"):
        replay(decks, type("Boaster", (Plain,), {"signals": signals}))


def test_a_model_that_learns_asks_for_rewards(decks):
    with pytest.raises(InputError, match="learns from rewards"):
        fit_behavior(decks.drop(columns="reward"), Plain)


def test_declarations_follow_formulas():
    formulas = {"pe": "-delta / 2", "size": "abs(pe)", "step": "alpha * size", "slow": "rt > 1"}
    found = follow(STANDARD, formulas)
    assert "slow" not in found
    assert (found["pe"].parts, found["pe"].kind) == (("reward", "value"), "prediction_error")
    assert (found["size"].parts, found["size"].calibrated) == (None, False)
    assert found["step"].calibrated
    assert found["step"].rivals == STANDARD["alpha"].rivals


def test_gains_of_a_derived_signal_are_slopes_of_its_true_on_its_fitted_form():
    trials = simulate_decks(draw_population(8), n_runs=2)
    fit = fit_behavior(trials)
    copy = fit.calibration("rate", {"twice": "2 * alpha", "rate": "twice + 1"})
    assert_allclose(copy.gains, fit.alpha_calibration.gains, atol=1e-4)
    assert_allclose(copy.sd, 2 * fit.alpha_calibration.sd)

    # With one free parameter, a sample's gain lies between those at the two ends of its bin.
    fit = fit_behavior(trials, "rescorla_wagner", fixed={"gamma": 2})
    formula = "abs(delta) * trial"
    found = fit.calibration("size", {"size": formula})

    def slopes(bins):
        given = fit.parameters.assign(alpha=0.01 + 0.89 * bins / 24)
        true = fit_behavior(trials, "rescorla_wagner", parameters=given).trials
        both = trials.assign(x=fit.trials.eval(formula), y=true.eval(formula)).dropna()
        return [np.polyfit(own["x"], own["y"], 1)[0] for _, own in both.groupby("participant_id")]

    for sample in (0, 100, 300):
        ends = [slopes(found.bins[0, :, sample] + edge) for edge in (0, 1)]
        assert (found.gains[:, sample] > np.min(ends, axis=0) - 1e-3).all()
        assert (found.gains[:, sample] < np.max(ends, axis=0) + 1e-3).all()
    assert np.ptp(found.gains) > 0.2


def test_gains_are_the_same_whether_a_signal_is_read_at_the_choice_or_the_outcome():
    fit = fit_behavior(simulate_decks(draw_population(8), n_runs=2, miss_rate=0))
    late = fit.calibration("expected", {"expected": "reward - delta"})
    mixed = fit.calibration("half", {"copy": "value", "half": "(copy + reward - delta) / 2"})
    assert np.ptp(late.gains) > 0.2
    assert_allclose(fit.calibration("value").gains, late.gains, atol=1e-4)
    assert_allclose(mixed.gains, late.gains, atol=1e-4)


def test_rewards_that_are_news_about_the_world_stay_in_a_simulation(decks):
    class Observer(Plain):
        """The reward is 1 if A was the right answer, whatever was chosen."""

        def learn(self, state, trial, p):
            delta = trial.reward - state.q[0]
            state.q[0] += p.alpha * delta
            return {"delta": delta}

    replica = simulate_behavior(decks, Observer, PEOPLE)
    assert replica["reward"].equals(decks["reward"])
    assert not replica["choice"].equals(decks["choice"])
    assert not simulate_behavior(decks, Plain, PEOPLE)["reward"].equals(decks["reward"])


class InPoints(Plain):
    def learn(self, state, trial, p):
        state.q[trial.chosen] += p.alpha * (trial["points"] / 100 - state.q[trial.chosen])


def test_columns_that_restate_the_reward_follow_it_in_a_simulation(decks, rng):
    labels = decks["reward"].map({1: "win", -1: "loss"})
    trials = decks.assign(points=100 * decks["reward"], label=labels, rt=rng.random(len(decks)))
    replica = simulate_behavior(trials, InPoints, PEOPLE)
    assert replica["choice"].equals(simulate_behavior(decks, Plain, PEOPLE)["choice"])
    assert replica["label"].equals(replica["reward"].map({1: "win", -1: "loss"}))
    assert replica["rt"].equals(trials["rt"])

    continuous = trials.assign(reward=trials["reward"] + rng.normal(size=len(trials)))
    replica = simulate_behavior(
        continuous.assign(points=100 * continuous["reward"]), InPoints, PEOPLE
    )
    assert_allclose(replica["points"], 100 * replica["reward"])
    assert replica["rt"].equals(trials["rt"])


def test_an_outcome_that_is_not_named_as_the_reward_is_not_simulated(decks):
    trials = decks.assign(points=100 * decks["reward"]).drop(columns="reward")
    with pytest.raises(InputError, match="from points.*name it as the `reward`"):
        simulate_behavior(trials, InPoints, PEOPLE)
    kept = simulate_behavior(trials, InPoints, PEOPLE, own_reward=False)
    assert kept["points"].equals(trials["points"])


@pytest.mark.parametrize("cell", ["1oo", None])
def test_a_cell_that_stops_a_model_is_named(decks, cell):
    points = (
        (100 * decks["reward"]).astype(object if cell else float).mask(decks.index == 200, cell)
    )
    with pytest.raises(InputError, match="participant_id b, run 2, trial 1, points is no number"):
        fit_behavior(decks.assign(points=points), InPoints)


def test_a_model_without_any_rule_is_refused(decks):
    class Misspelt(LearningModel):
        parameters = Plain.parameters
        lern = Plain.learn

    with pytest.raises(InputError, match="no rule. Define one of learn"):
        fit_behavior(decks, Misspelt)
