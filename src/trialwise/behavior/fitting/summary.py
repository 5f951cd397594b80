"""The table of parameters and of how well each person is fitted."""

import numpy as np
import pandas as pd
from scipy.special import chdtri

from trialwise.behavior.arrays import TrialArrays
from trialwise.behavior.fitting.coordinates import to_sets
from trialwise.behavior.fitting.estimates import Estimates
from trialwise.behavior.model import LearningModel

NEAR_BOUND = 1e-3  # of a parameter's range
CHANCE_LEVEL = 0.05  # of the likelihood-ratio test against guessing
GOODNESS = ["log_likelihood", "n_trials", "aic", "bic", "at_bound", "at_chance"]
USUAL_RESPONSE = "choice"  # of a table that has no column `response`


def tabulate(
    model: LearningModel, learners: pd.DataFrame, arrays: TrialArrays, estimates: Estimates
) -> pd.DataFrame:
    response = model.response_model
    values = {**model.fixed, **estimates.parameters}
    table = learners.assign(model=model.name)
    if response.name != USUAL_RESPONSE:
        table = table.assign(response=response.name)
    table = table.assign(**{name: values[name] for name in model.parameters})
    if not response.has_likelihood:
        return table

    k = len(model.free)
    n_trials = arrays.scored.sum(axis=0)
    best = estimates.log_likelihood
    df = k - response.n_chance_parameters
    needed_gain = chdtri(df, CHANCE_LEVEL) / 2 if df > 0 else 0
    return table.assign(
        log_likelihood=best,
        n_trials=n_trials,
        aic=2 * k - 2 * best,
        bic=k * np.log(n_trials) - 2 * best,
        at_bound=_names_at_bound(model, arrays, estimates),
        at_chance=best - response.chance(arrays) <= needed_gain,
    )


def _names_at_bound(
    model: LearningModel, arrays: TrialArrays, estimates: Estimates
) -> list[str | None]:
    shape = (arrays.n_people, len(model.free))
    lowest = to_sets(model, arrays, np.full(shape, NEAR_BOUND))
    highest = to_sets(model, arrays, np.full(shape, 1 - NEAR_BOUND))
    names: list[list[str]] = [[] for _ in range(arrays.n_people)]
    for name in model.free:
        values = estimates.parameters[name]
        for person in np.flatnonzero((values < lowest[name]) | (values > highest[name])):
            names[person].append(name)
    return [",".join(own) or None for own in names]
