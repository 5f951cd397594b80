"""What every model must do, built in or a user's."""

import runpy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import ROOT

from trialwise import LearningModel, Parameter, fit_behavior
from trialwise.behavior.layout import Layout
from trialwise.behavior.models.catalog import MODELS, make_model
from trialwise.behavior.simulation import simulate_trials


class ReadsAColumn(LearningModel):
    parameters = {"alpha": Parameter(0, 1), "gamma": Parameter(0.1, 20, log=True)}

    def learn(self, state, trial, p):
        delta = trial.reward * trial["stake"] - state.q[trial.chosen]
        state.q[trial.chosen] += p.alpha * delta
        return {"delta": delta}


USERS = [ReadsAColumn, runpy.run_path(str(ROOT / "examples/my_models.py"))["Pavlovian"]]
EVERY = [make_model(model) for model in (*MODELS, "kalman+stickiness", *USERS)]
EVERY += [
    make_model("dynamic_rate", errors="per_option"),
    make_model("instructed_bias", factors="joint"),
]


@pytest.fixture(scope="module", params=EVERY, ids=lambda model: model.name)
def played(request):
    """A model, its people, and their choices, with uneven lengths and offers, misses and tests."""
    model = request.param
    rng = np.random.default_rng(1)
    people = pd.DataFrame({name: x.at(rng.uniform(0.4, 0.7, 4)) for name, x in model.free.items()})
    people["participant_id"] = list("abcd")
    ids = np.repeat(list("abcd"), [50, 60, 70, 80])
    n = len(ids)
    schedule = pd.DataFrame(
        {
            "participant_id": ids,
            "reward": 0.0,
            "instructed": 1,
            "offered": rng.choice(["1,2", "2,3", "1,2,3"], n),
            "choice": np.where(rng.random(n) < 0.05, np.nan, 2),
            "no_feedback": rng.random(n) < 0.2,
            "block": np.arange(n) // 45,
            "stake": rng.uniform(0.5, 1, n),
        }
    )

    def pay(rows, option):
        return rng.random(len(option)) < 0.8 - 0.3 * option

    return (
        model,
        people,
        simulate_trials(schedule, model, people, Layout(reset=["block"]), pay, rng),
    )


def replay(played, trials):
    return fit_behavior(trials, played[0], parameters=played[1], reset="block", options=[1, 2, 3])


def test_probabilities_sum_to_one_over_the_offer(played):
    for row in played[2].dropna(subset="choice").index[::40]:
        alternatives = [
            played[2].assign(choice=played[2]["choice"].mask(played[2].index == row, int(x)))
            for x in played[2].loc[row, "offered"].split(",")
        ]
        assert sum(
            replay(played, trials).trials.loc[row, "p_choice"] for trials in alternatives
        ) == pytest.approx(1)


def test_a_person_is_the_same_alone_and_without_their_misses(played):
    together, own = (
        replay(played, played[2]),
        played[2].query("participant_id == 'b'").dropna(subset="choice"),
    )
    assert_allclose(
        replay(played, own).trials[together.series], together.trials.loc[own.index, together.series]
    )
    assert together.trials.loc[played[2]["choice"].isna(), together.series].isna().all(axis=None)
    assert together.trials.loc[played[2]["no_feedback"], "delta"].isna().all()
    summed = np.log(together.trials["p_choice"]).groupby(played[2]["participant_id"]).sum()
    assert_allclose(together.parameters["log_likelihood"], summed)


@pytest.mark.parametrize("method", ["mle", "map", "posterior"])
def test_fits_stay_in_bounds_and_beat_the_truth(played, method):
    model, _, trials = played
    fit = fit_behavior(trials, model, method, reset="block")
    for name, bounds in model.free.items():
        assert fit.parameters[name].between(bounds.low - 1e-12, bounds.high + 1e-12).all()
    assert np.isfinite(fit.trials["delta"][trials["choice"].notna() & ~trials["no_feedback"]]).all()
    if len(model.partial_fits()) == 1:
        assert (
            fit.parameters["log_likelihood"]
            >= replay(played, trials).parameters["log_likelihood"] - 1e-6
        ).all()
