"""Responses other than a rewarded choice, with the models in examples/."""

import runpy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit
from support import ROOT, public, read

from trialwise import InputError, Parameter, compare_models, fit_behavior, simulate_behavior
from trialwise.behavior.fitting.coordinates import to_shares
from trialwise.behavior.fitting.importance import normalise
from trialwise.behavior.fitting.likelihood import Likelihood
from trialwise.behavior.layout import Layout
from trialwise.behavior.responses.binding import bind

Rater = runpy.run_path(str(ROOT / "examples/ratings_model.py"))["Rater"]
Conditioning = runpy.run_path(str(ROOT / "examples/conditioning_model.py"))["Conditioning"]
Discounting = runpy.run_path(str(ROOT / "examples/discounting_model.py"))["Discounting"]


def cue_values(rows, alpha):
    """Each trial's expectation, written plainly."""
    learnt = dict.fromkeys(rows["state"], 0.0)
    values = []
    for cue, reward in zip(rows["state"], rows["reward"], strict=True):
        values.append(learnt[cue])
        learnt[cue] += alpha * (reward - learnt[cue])
    return np.array(values)


@pytest.fixture(scope="module")
def ratings():
    """Six people who rate two cues from 0 to 100, on four trials in five."""
    rng = np.random.default_rng(0)
    tables = []
    for person, alpha in enumerate(np.linspace(0.1, 0.6, 6)):
        cues = rng.choice(["plus", "minus"], 100)
        rewards = rng.random(100) < np.where(cues == "plus", 0.7, 0.2)
        rows = pd.DataFrame({"participant_id": person, "state": cues, "reward": 1.0 * rewards})
        response = 15 + 60 * cue_values(rows, alpha) + rng.normal(0, 3 + 2 * person, 100)
        tables.append(rows.assign(response=np.where(rng.random(100) < 0.8, response, np.nan)))
    return pd.concat(tables, ignore_index=True)


def regress(rows, alpha):
    """The line, its noise and the log-likelihood at their maximum, in closed form."""
    rated = rows["response"].notna()
    x = cue_values(rows, alpha)[rated]
    y = rows.loc[rated, "response"]
    slope, intercept = np.polyfit(x, y, 1)
    residuals = y - intercept - slope * x
    sd = residuals.std(ddof=0)
    return intercept, slope, sd, stats.norm.logpdf(residuals, scale=sd).sum()


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (0.003, 0), (37, -5000)])
def test_the_maximum_for_numbers_equals_profiled_least_squares(ratings, unit, origin):
    trials = ratings.assign(response=origin + unit * ratings["response"])
    for row in fit_behavior(trials, Rater, "mle").parameters.itertuples():
        own = trials[trials["participant_id"] == row.participant_id]
        best = minimize_scalar(lambda x, own=own: -regress(own, x)[-1], bounds=(0.01, 1))
        assert_allclose([row.alpha, row.log_likelihood], [best.x, -best.fun], atol=1e-3)
        assert_allclose([row.intercept, row.slope, row.sd], regress(own, best.x)[:3], rtol=3e-3)
        assert (row.n_trials, row.at_chance) == (own["response"].count(), False)
        assert row.aic == pytest.approx(8 - 2 * row.log_likelihood)


@pytest.mark.parametrize("noise", [15, 3, 0.05])
def test_the_posterior_for_numbers_is_as_wide_as_the_exact_one(ratings, rng, noise):
    """Under flat priors the line and its noise integrate out, which leaves a grid over alpha."""
    for _, own in ratings.query("participant_id < 3").groupby("participant_id"):
        own = own.assign(response=15 + 60 * cue_values(own, 0.3) + rng.normal(0, noise, len(own)))
        grid = np.linspace(max(0.3 - noise / 25, 0.005), 0.3 + noise / 25, 200)
        spreads = np.array([cue_values(own, alpha).std() for alpha in grid])
        residual = np.array([regress(own, alpha)[2] for alpha in grid])
        weights = (residual / residual.min()) ** (2 - len(own)) / spreads
        mean = np.average(grid, weights=weights)
        sd = np.sqrt(np.average((grid - mean) ** 2, weights=weights))

        model = bind(Rater(), own, Layout())
        samples = Likelihood(model, Layout().encode(own, model.response_model).arrays, 0).samples
        alpha = 0.001 + 0.999 * to_shares(samples.z[0, :, 0])
        found = normalise(samples.log_weight)[0]
        assert np.average(alpha, weights=found) == pytest.approx(mean, abs=0.1 * sd)
        assert np.sqrt(np.cov(alpha, aweights=found)) == pytest.approx(sd, rel=0.1)


@pytest.mark.parametrize("method", ["posterior", "map", "mle"])
def test_each_persons_baseline_and_amplitude_change_only_their_line(ratings, method):
    amplitude = np.geomspace(0.001, 3, 6)
    baseline = np.array([20, -3, 0, 700, 2, 11])
    person = ratings["participant_id"]
    scaled = ratings.assign(response=baseline[person] + amplitude[person] * ratings["response"])
    usual = fit_behavior(ratings, Rater, method).parameters
    found = fit_behavior(scaled, Rater, method).parameters
    assert_allclose(found["alpha"], usual["alpha"], atol=0.003)
    assert_allclose(found["alpha"], np.linspace(0.1, 0.6, 6), atol=0.1)
    assert_allclose(found["slope"], amplitude * usual["slope"], rtol=0.01)
    assert_allclose(found["sd"], amplitude * usual["sd"], rtol=0.01)
    assert_allclose((found["intercept"] - baseline) / amplitude, usual["intercept"], atol=0.3)


def test_a_stray_code_spoils_only_its_own_persons_fit(ratings):
    stray = ratings.assign(response=ratings["response"].mask(ratings.index == 0, 99999))
    usual, found = (fit_behavior(x, Rater, "mle").parameters[1:] for x in (ratings, stray))
    assert_allclose(found["log_likelihood"], usual["log_likelihood"])


def test_a_model_cannot_use_the_lines_parameters_for_something_else(ratings):
    class Sloped(Rater):
        parameters = {"slope": Parameter(0, 1)}

        def learn(self, state, trial, p):
            state.q[trial.chosen] += p.slope * (trial.reward - state.q[trial.chosen])

    with pytest.raises(InputError, match="uses p.slope.*another name"):
        fit_behavior(ratings, Sloped)


def test_an_outcome_is_learnt_from_without_a_rating(ratings):
    fit = fit_behavior(ratings, Rater, fixed={"alpha": 0.3, "intercept": 2, "slope": 5, "sd": 9})
    values = np.concatenate([cue_values(x, 0.3) for _, x in ratings.groupby("participant_id")])
    assert_allclose(fit.trials["value"], values)
    assert_allclose(fit.trials["expected_response"], 2 + 5 * values)


def test_chance_for_numbers_is_each_persons_mean_and_sd(ratings, rng):
    shuffled = ratings.assign(response=rng.normal(50, 10, len(ratings)))
    found = fit_behavior(shuffled, Rater, "mle").parameters
    for row, (_, own) in zip(found.itertuples(), shuffled.groupby("participant_id"), strict=True):
        chance = stats.norm.logpdf(own["response"], *stats.norm.fit(own["response"])).sum()
        assert row.at_chance == (2 * (row.log_likelihood - chance) < stats.chi2.ppf(0.95, 2))
    assert found["at_chance"].mean() > 0.5


def test_built_in_learners_explain_numbers_without_their_gamma(ratings):
    built_in = fit_behavior(ratings, "rescorla_wagner", "mle").parameters
    assert "gamma" not in built_in
    own = fit_behavior(ratings, Rater, "mle").parameters
    assert_allclose(built_in["log_likelihood"], own["log_likelihood"], atol=1e-4)


def test_simulated_numbers_have_their_line_their_noise_and_their_gaps(ratings):
    people = pd.DataFrame({"participant_id": range(6), "alpha": 0.4, "intercept": 1, "slope": 7})
    replica = simulate_behavior(ratings, Rater, people.assign(sd=0.5))
    assert replica["response"].isna().equals(ratings["response"].isna())
    values = np.concatenate([cue_values(x, 0.4) for _, x in ratings.groupby("participant_id")])
    noise = (replica["response"] - 1 - 7 * values).dropna()
    assert stats.kstest(noise, stats.norm(0, 0.5).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"response": "high"}, "response is no number"),
        ({"response": lambda rows: rows["reward"]}, "fewer than three values"),
        ({"reward": 0}, "never changes"),
    ],
)
def test_numbers_that_cannot_be_fitted_are_refused(ratings, change, message):
    with pytest.raises(InputError, match=message):
        fit_behavior(ratings.assign(**change), Rater)


def test_models_of_different_responses_are_not_compared(ratings):
    trials = ratings.dropna().assign(choice=lambda rows: rows["response"] > 40)
    of_choices = fit_behavior(trials, "rescorla_wagner", "mle").parameters
    of_numbers = fit_behavior(trials, Rater, "mle").parameters
    with pytest.raises(InputError, match=r"different responses \(choice, number\)"):
        compare_models(pd.concat([of_choices, of_numbers]))


def test_without_a_response_parameters_are_fixed_or_given(ratings):
    trials = ratings.drop(columns="response")
    with pytest.raises(InputError, match="alpha_shock, alpha_safe .* cannot be fitted"):
        fit_behavior(trials, Conditioning)
    fit = fit_behavior(trials, Conditioning, fixed={"alpha_shock": 0.2, "alpha_safe": 0.2})
    values = np.concatenate([cue_values(x, 0.2) for _, x in trials.groupby("participant_id")])
    assert_allclose(fit.trials["pe"], trials["reward"] - values)
    assert "log_likelihood" not in fit.parameters
    given = pd.DataFrame({"participant_id": range(6), "alpha": 0.2})
    assert_allclose(
        fit_behavior(trials, "rescorla_wagner", parameters=given).trials["value"], values
    )


@pytest.mark.parametrize("name", ["Choice", "key"])
def test_choices_under_another_name_are_not_taken_for_no_response(name):
    trials = pd.DataFrame({"participant_id": "a", name: list("AB"), "reward": 1})
    with pytest.raises(InputError, match="no trial column 'choice'"):
        fit_behavior(trials, "rescorla_wagner", fixed={"alpha": 0.5})


def test_discounting_needs_no_reward(rng):
    people = pd.DataFrame({"participant_id": range(4), "k": [0.003, 0.01, 0.03, 0.1], "gamma": 0.5})
    offers = pd.DataFrame({"amount": rng.uniform(21, 85, 400), "delay": rng.uniform(1, 180, 400)})
    schedule = people[["participant_id"]].merge(offers.assign(sooner_amount=20), how="cross")
    trials = simulate_behavior(schedule, Discounting, people, options=[0, 1], response="choice")
    later = trials["amount"] / (1 + np.repeat(people["k"].to_numpy(), 400) * trials["delay"])
    assert_allclose(trials["later_value"], later)
    assert_allclose(trials["value"], later.where(trials["choice"] == 1, 20))
    assert_allclose(trials["p_choice"], expit(0.5 * (later - 20) * (2 * trials["choice"] - 1)))
    assert_allclose(fit_behavior(trials, Discounting).parameters["k"], people["k"], rtol=0.15)


def test_real_discounting_reaches_the_known_maximum():
    paths = sorted(public("ds002843").glob("sub-*/ses-*/func/*itc*_events.tsv"))
    paths = [path for path in paths if "sub-dmp0330" not in path.parts]  # as in the reference
    tables = [read(x).assign(participant_id=x.parts[-4], session=x.parts[-3]) for x in paths]
    trials = pd.concat(tables, ignore_index=True)
    trials = trials.rename(columns={"choseAccept": "choice", "Delay": "delay"})
    fit = fit_behavior(trials.assign(sooner_amount=20), Discounting, "mle", fit_by="session")
    assert fit.parameters["log_likelihood"].sum() == pytest.approx(-8348.43, abs=0.05)
