"""Fit a learning model to a trial table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri

from trialwise.behavior.arrays import Choices, encode_choices, flag
from trialwise.behavior.engine import Sets, log_likelihood, replay
from trialwise.behavior.fitting.priors import gaussian_log_prior, posterior_weights, resample
from trialwise.behavior.fitting.search import (
    Cloud,
    make_objective,
    maximise,
    sample_cloud,
    to_sets,
    to_shares,
)
from trialwise.behavior.gains import GainSamples, sample_gains
from trialwise.behavior.model import LearningModel, Series
from trialwise.behavior.models.catalog import ModelLike, make_model
from trialwise.errors import InputError, as_list, listing, require

METHODS = ("posterior", "map", "mle")
N_DRAWS = 256  # posterior draws over which a series is averaged
NEAR_BOUND = 1e-3  # of a parameter's range
MOST_PARAMETERS = 20


@dataclass(frozen=True)
class BehaviorFit:
    """A fitted model.

    Attributes
    ----------
    parameters : a row for each person.
    trials : the input, with the columns named in `series` added.
    draws : each parameter's posterior draws (people, draws), or just its estimates.
    alpha_calibration : what `compare_groups` needs to compare groups' responses to a fitted alpha(t) fairly.
    """

    parameters: pd.DataFrame
    trials: pd.DataFrame
    series: list[str]
    draws: Sets
    alpha_calibration: GainSamples | None = None

    def draw(self, rng: np.random.Generator) -> pd.DataFrame:
        """`parameters` with a draw for each person. Unlike posterior means, these vary as the population does."""
        place = rng.random(len(self.parameters))
        people = np.arange(len(place))
        return self.parameters.assign(
            **{k: x[people, (place * x.shape[1]).astype(int)] for k, x in self.draws.items()}
        )


@dataclass(frozen=True)
class Estimates:
    """Each person's parameters (people,), their draws, the maximum log-likelihood, and the series (rows,)."""

    parameters: Sets
    draws: Sets
    log_likelihood: np.ndarray
    series: Series
    cloud: Cloud | None = None


def fit_behavior(
    trials: pd.DataFrame,
    model: ModelLike = "dynamic_rate",
    method: str = "posterior",
    *,
    bounds: Mapping[str, Sequence[float]] | None = None,
    fixed: Mapping[str, float] | None = None,
    initial_value: float | None = None,
    options: Sequence[Any] | None = None,
    reset: str | Sequence[str] = (),
    fit_by: str | Sequence[str] = (),
    prior_by: str | None = None,
    parameters: pd.DataFrame | None = None,
    seed: int = 0,
) -> BehaviorFit:
    """Fit a learning model to each person's choices, and compute its trial-wise series.

    Parameters
    ----------
    trials : one row per trial, in the order played, with `participant_id`, `choice` (null if missed) and
        `reward`. Optional columns: `offered` ("AB" or "A,B"), `state` (a cue with values of its own),
        `instructed` (an option), and the flags `missed`, `no_feedback` and `scored`.
    model : a built-in model's name, a `LearningModel` class, or an instance.
    method : "posterior" (the mean under a prior learnt from everyone), "map" (the mode under such a prior)
        or "mle".
    bounds, fixed, initial_value : as for `LearningModel`.
    options : every option, if some were never chosen.
    reset : columns at whose change the learner's state restarts.
    fit_by : columns whose values each get parameters, and a state, of their own.
    prior_by : a column whose groups each get a prior of their own for the posterior series, but not the parameters.
    parameters : values to replay instead of fitting, with one row for each `participant_id` (and `fit_by`).
    seed : for the quasi-random samples.
    """
    model = make_model(model, bounds=bounds, fixed=fixed, initial_value=initial_value)
    keys, reset = ["participant_id", *as_list(fit_by)], as_list(reset)
    require("method", [method], METHODS)
    require("trial column", [*keys, *reset, *as_list(prior_by), "choice", "reward"], trials.columns)
    require(f"trial column, which {model.name} needs, called", model.needs, trials.columns)
    people, choices = encode_people(trials, keys, None if options is None else list(options), reset)
    if parameters is None and model.free:
        check_rewards(model, choices.reward[choices.feedback])
        groups = (
            pd.factorize(trials[prior_by].iloc[choices.row[0]])[0]
            if prior_by
            else np.zeros(len(people), int)
        )
        parts = [estimate(part, choices, method, groups, seed) for part in model.partial_fits()]
        estimates = parts[0] if len(parts) == 1 else _average(parts)
    else:
        sets = {} if parameters is None else _given_sets(model, people, parameters)
        best = log_likelihood(model, choices, sets)[:, 0]
        estimates = Estimates(
            {k: x[:, 0] for k, x in sets.items()}, sets, best, replay(model, choices, sets)
        )
    table = _tabulate(model, people, choices, estimates)
    gains = None
    if estimates.cloud and "alpha" in estimates.series and len(keys) == 1:
        gains = sample_gains(
            model, choices, estimates.cloud, estimates.series["alpha"], people[keys[0]].to_numpy()
        )
    return BehaviorFit(
        table, trials.assign(**estimates.series), list(estimates.series), estimates.draws, gains
    )


def encode_people(
    trials: pd.DataFrame, keys: list[str], options: Sequence[Any] | None, reset: list[str]
) -> tuple[pd.DataFrame, Choices]:
    """The `keys` of everyone who has a choice to score, sorted, and their trials as arrays."""
    if trials[keys].isna().any(axis=None):
        raise InputError(
            f"some trials have no {listing(keys)}. Fill it in, or leave those rows out."
        )
    trials = trials.assign(choice=trials["choice"].mask(flag(trials, "missed", False)))
    counts = trials["choice"].notna() & flag(trials, "scored", True)
    people = trials.loc[counts, keys].drop_duplicates().sort_values(keys, ignore_index=True)
    if people.empty:
        raise InputError(
            "there is no answered trial to fit. Check `choice`, `missing` and `score`."
        )
    person = pd.MultiIndex.from_frame(people).get_indexer(pd.MultiIndex.from_frame(trials[keys]))
    answered = trials.assign(choice=trials["choice"].where(person >= 0))
    return people, encode_choices(answered, person, options, reset)


def estimate(
    model: LearningModel, choices: Choices, method: str, groups: np.ndarray, seed: int
) -> Estimates:
    if len(model.free) > MOST_PARAMETERS:
        raise InputError(
            f"{model.name} has {len(model.free)} free parameters, and the limit is {MOST_PARAMETERS}. Fix some."
        )
    # Single precision is ample for weighing samples, and twice as fast.
    rough, objective = make_objective(model, choices, np.float32), make_objective(model, choices)
    rng = np.random.default_rng(seed)
    cloud = sample_cloud(rough, choices.n_people, len(model.free), rng)
    if (hopeless := ~np.isfinite(cloud.log_weight.max(axis=1))).any():
        who = choices.table["participant_id"].iloc[choices.row[0, hopeless]]
        raise InputError(
            f"{model.name} gives {listing(who)} no finite likelihood. Check for gaps in the columns that it reads."
        )
    z, best = maximise(objective, rough, cloud.z, cloud.log_likelihood, rng)
    if method == "map":
        prior = gaussian_log_prior(cloud)
        exact, quick = (lambda people, z, f=f: f(people, z) + prior(z) for f in (objective, rough))
        z = maximise(exact, quick, cloud.z, cloud.log_likelihood + prior(cloud.z), rng)[0]
    point = to_shares(z)
    draws = point[:, None]
    if method == "posterior":
        shares, weights = to_shares(cloud.z).astype(float), posterior_weights(cloud, 0 * groups)
        point = (weights[:, None] @ shares)[:, 0]
        draws = resample(
            shares, posterior_weights(cloud, groups) if groups.any() else weights, N_DRAWS
        )
    return Estimates(
        to_sets(model, point),
        to_sets(model, draws),
        best,
        replay(model, choices, to_sets(model, draws)),
        cloud,
    )


def _average(parts: list[Estimates]) -> Estimates:
    """Each quantity's mean over the partial fits that have it."""

    def means(tables: list[Sets]) -> Series:
        names = dict.fromkeys(name for table in tables for name in table)
        return {
            name: np.mean([table[name] for table in tables if name in table], axis=0)
            for name in names
        }

    best = np.mean([part.log_likelihood for part in parts], axis=0)
    return Estimates(
        means([x.parameters for x in parts]),
        means([x.draws for x in parts]),
        best,
        means([x.series for x in parts]),
    )


def check_rewards(model: LearningModel, rewards: np.ndarray) -> None:
    """The default range of the inverse temperature suits rewards of about 1."""
    rewards, (low, high) = rewards[np.isfinite(rewards)], model.reward_range
    if ((rewards < low) | (rewards > high)).any():
        raise InputError(
            f"{model.name} needs rewards from {low:g} to {high:g}. Recode them with `reward_values`."
        )
    size = np.abs(rewards).max(initial=0)
    if "gamma" in model.free and "gamma" not in model.bounds and not 0.2 <= size <= 10:
        raise InputError(
            f"the largest reward has size {size:g}, and {model.name} expects a scale of about 1. Recode the "
            "rewards with `reward_values` (such as 1 and -1), or give `bounds` for gamma that suit this scale."
        )


def _given_sets(model: LearningModel, people: pd.DataFrame, parameters: pd.DataFrame) -> Sets:
    keys, names = list(people.columns), list(model.free)
    require("column of parameters called", [*keys, *names], parameters.columns)
    given = parameters[keys + names].drop_duplicates()
    if (twice := given.duplicated(keys)).any():
        raise InputError(
            f"{listing(given.loc[twice, keys[0]].unique())} have several parameter sets. Keep one."
        )
    joined = people.merge(given, how="left")
    values = joined[names].apply(pd.to_numeric, errors="coerce")
    if (absent := values.isna().any(axis=1)).any():
        raise InputError(
            f"{listing(joined.loc[absent, keys[0]])} have no parameters. Give numbers for everyone."
        )
    return {name: values[[name]].to_numpy(float) for name in names}


def _tabulate(
    model: LearningModel, people: pd.DataFrame, choices: Choices, estimates: Estimates
) -> pd.DataFrame:
    k, n, best = len(model.free), choices.scored.sum(axis=0), estimates.log_likelihood
    values = {**model.fixed, **estimates.parameters}
    at_bound = [
        (values[name] < bounds.at(np.array(NEAR_BOUND)))
        | (values[name] > bounds.at(np.array(1 - NEAR_BOUND)))
        for name, bounds in model.free.items()
    ]
    return people.assign(
        model=model.name,
        **{name: values[name] for name in model.parameters},
        log_likelihood=best,
        n_trials=n,
        aic=2 * k - 2 * best,
        bic=k * np.log(n) - 2 * best,
        at_bound=[
            ",".join(np.array(list(model.free))[row]) or None
            for row in np.reshape(at_bound, (k, len(n))).astype(bool).T
        ],
        at_chance=2 * (best - choices.chance_log_likelihood) <= (chdtri(k, 0.05) if k else 0),
    )
