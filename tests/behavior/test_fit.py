import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from support import ROOT, public, read

from trialwise import InputError, fit_behavior, run_study
from trialwise.paradigms.reversal.decks import draw_population, simulate_decks


@pytest.fixture(scope="module")
def decks():
    return simulate_decks(draw_population(6, seed=3), seed=3)


def constant_rate(trials, alpha, gamma):
    """The log-likelihood and prediction errors of a Rescorla-Wagner learner, written plainly."""
    q, total, deltas = dict.fromkeys("ABC", 0 * alpha * gamma), 0, []
    for row in trials.dropna(subset="choice").itertuples():
        total = (
            total
            + gamma * q[row.choice]
            - np.log(sum(np.exp(gamma * value) for value in q.values()))
        )
        deltas.append(row.reward - q[row.choice])
        q[row.choice] = q[row.choice] + alpha * deltas[-1]
    return total, np.array(deltas)


def test_maximum_equals_scipys(decks):
    for row in fit_behavior(decks, "rescorla_wagner", "mle").parameters.itertuples():
        own = decks[decks["participant_id"] == row.participant_id]
        loss, bounds = lambda x, own=own: -constant_rate(own, *x)[0], [(0.01, 0.9), (0.001, 20)]
        best = min(
            (minimize(loss, [start, 1], bounds=bounds) for start in (0.1, 0.85)),
            key=lambda found: found.fun,
        )
        assert_allclose([row.log_likelihood, row.alpha, row.gamma], [-best.fun, *best.x], atol=2e-3)
        assert row.aic == pytest.approx(4 - 2 * row.log_likelihood)
        assert row.bic == pytest.approx(2 * np.log(own["choice"].count()) - 2 * row.log_likelihood)


def test_the_default_posterior_equals_empirical_bayes_on_a_grid():
    """Ten steps of EM for a histogram of 24 bins on each parameter, by summing over a grid."""
    people = pd.DataFrame({"participant_id": range(12), "alpha": 0.3, "gamma": 1.5})
    trials = simulate_decks(people, "rescorla_wagner", n_runs=1, n_trials=60)
    shares = (np.arange(24 * 6) + 0.5) / (24 * 6)
    alpha, gamma = np.meshgrid(0.01 + 0.89 * shares, 0.001 * 20_000**shares, indexing="ij")
    found = [constant_rate(own, alpha, gamma) for _, own in trials.groupby("participant_id")]
    likelihood = np.exp([log_likelihood for log_likelihood, _ in found])

    def normalised(weights):
        return weights / weights.sum(axis=(1, 2), keepdims=True)

    def histogram(marginal):
        return np.repeat(marginal.reshape(24, 6).sum(axis=1) + 0.001, 6)

    flat = weights = normalised(likelihood)
    for _ in range(10):
        population = weights.mean(axis=0)
        prior = np.outer(histogram(population.sum(axis=1)), histogram(population.sum(axis=0)))
        weights = normalised(likelihood * prior)

    # Everyone shares one set of quasi-random numbers, so its error averages out only over seeds.
    fits = [fit_behavior(trials, "rescorla_wagner", seed=seed) for seed in range(16)]
    for name, scale, values in [("alpha", np.asarray, alpha), ("gamma", np.log, np.log(gamma))]:
        mean = (weights * values).sum(axis=(1, 2))
        sd = np.sqrt((weights * values**2).sum(axis=(1, 2)) - mean**2)
        assert (np.abs((flat * values).sum(axis=(1, 2)) - mean) / sd).max() > 1  # the prior matters
        estimates = np.mean([scale(fit.parameters[name]) for fit in fits], axis=0)
        assert (np.abs(estimates - mean) / sd).max() < 0.1
    deltas = [(own * w).sum(axis=(1, 2)) for (_, own), w in zip(found, weights, strict=True)]
    mean_deltas = np.mean([x.trials["delta"].dropna() for x in fits], axis=0)
    assert_allclose(mean_deltas, np.concatenate(deltas), atol=0.01)


def test_log_likelihood_is_the_maximum_under_every_method(decks):
    posterior, mle = (
        fit_behavior(decks, method=method).parameters for method in ("posterior", "mle")
    )
    assert_allclose(posterior["log_likelihood"], mle["log_likelihood"])
    assert_allclose(
        fit_behavior(decks, parameters=mle).parameters["log_likelihood"], mle["log_likelihood"]
    )


def test_reset_and_fit_by_restart_the_values(decks):
    for arguments, n_rows in [({"reset": "run"}, 6), ({"fit_by": "run"}, 24)]:
        fit = fit_behavior(decks, "rescorla_wagner", "mle", initial_value=0.25, **arguments)
        assert (fit.trials.groupby(["participant_id", "run"])["value"].first() == 0.25).all()
        assert len(fit.parameters) == n_rows


def test_rewards_in_points_are_refused_unless_gamma_suits_them(decks):
    points = decks.assign(reward=100 * decks["reward"])
    with pytest.raises(InputError, match="size 100.*reward_values"):
        fit_behavior(points)
    scaled = fit_behavior(
        points, "rescorla_wagner", "mle", bounds={"gamma": (1e-5, 0.2)}
    ).parameters
    assert_allclose(
        100 * scaled["gamma"],
        fit_behavior(decks, "rescorla_wagner", "mle").parameters["gamma"],
        rtol=1e-2,
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reward": np.nan}, "reward is no number"),
        ({"offered": "AB"}, "not among the options on offer"),
        ({"choice": None}, "no answered trial"),
        ({"scored": 100}, "true or false"),
    ],
)
def test_bad_trials_are_named(decks, change, message):
    with pytest.raises(InputError, match=message):
        fit_behavior(decks.assign(**change))


def test_real_choices_reach_the_known_maximum(tmp_path):
    run_study(
        public("ds002543"), tmp_path, "behavior", config=ROOT / "examples/ds002543.toml", quiet=True
    )
    parameters = read(tmp_path / "behavior/parameters.tsv")
    assert len(parameters) == 45
    assert parameters["log_likelihood"].sum() == pytest.approx(-6496.62, abs=0.5)


def test_the_authors_parameters_give_their_prediction_errors(tmp_path):
    root = public("ds002543")
    firsts = {
        path.parts[-3]: read(path).iloc[0]
        for path in root.glob("sub-*/func/*learning*01_events.tsv")
    }
    pd.DataFrame(firsts).T.rename(columns={"Beta_Q": "gamma"}).to_csv(
        tmp_path / "p.csv", index_label="participant_id"
    )
    text = (
        (ROOT / "examples/ds002543.toml")
        .read_text()
        .replace('method = "mle"', 'parameters = "p.csv"')
    )
    (tmp_path / "study.toml").write_text(text)
    run_study(root, tmp_path / "out", "behavior", config=tmp_path / "study.toml", quiet=True)
    trials = read(tmp_path / "out/behavior/trials.tsv")
    assert trials["participant_id"].nunique() == 45
    assert trials["delta"].isna().equals(trials["Response"] == "omission")
    assert (trials["delta"] - trials["RPE"]).abs().max() < 0.001
