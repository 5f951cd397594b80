"""Each person's parameters and signals, from a fitter or from parameters that are given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import TrialArrays
from trialwise.behavior.engine import Replay, log_likelihood, replay
from trialwise.behavior.fitting.coordinates import to_sets
from trialwise.behavior.fitting.fitters import Fitter
from trialwise.behavior.fitting.importance import ImportanceSamples
from trialwise.behavior.fitting.likelihood import Likelihood
from trialwise.behavior.gaps import naming_text_cells
from trialwise.behavior.model import LearningModel, Series
from trialwise.behavior.parameters import Sets, middle_sets
from trialwise.errors import InputError, listing, require

REHEARSED_TRIALS = 3


@dataclass(frozen=True)
class Estimates:
    parameters: Sets  # (people,)
    draws: Sets  # (people, draws)
    log_likelihood: np.ndarray  # at its maximum
    signals: Replay
    samples: ImportanceSamples | None = None


def estimate(
    model: LearningModel, arrays: TrialArrays, fitter: Fitter, groups: np.ndarray, seed: int
) -> Estimates:
    """Fit a model, or average its partial fits."""
    model.response_model.check(model, arrays)
    # A replay explains a faulty rule, which a search would not.
    with np.errstate(all="ignore"), naming_text_cells(arrays):
        first_trials = arrays.of(slice(None), REHEARSED_TRIALS)
        replay(model, first_trials, middle_sets(model.free, arrays.n_people))
    parts = [_fit(part, arrays, fitter, groups, seed) for part in model.partial_fits()]
    return parts[0] if len(parts) == 1 else _average(parts)


def take_as_given(model: LearningModel, arrays: TrialArrays, sets: Sets) -> Estimates:
    """Replay one parameter set for each person."""
    with naming_text_cells(arrays):
        signals = replay(model, arrays, sets)
    parameters = {name: values[:, 0] for name, values in sets.items()}
    return Estimates(parameters, sets, log_likelihood(model, arrays, sets)[:, 0], signals)


def given_sets(model: LearningModel, learners: pd.DataFrame, parameters: pd.DataFrame) -> Sets:
    """The free parameters of these learners, from a table that has their keys."""
    keys = list(learners.columns)
    names = list(model.free)
    require("column of parameters called", [*keys, *names], parameters.columns)
    given = parameters[keys + names].drop_duplicates()
    twice = given.loc[given.duplicated(keys), "participant_id"].unique()
    if len(twice):
        raise InputError(f"{listing(twice)} have several parameter sets. Keep one.")
    joined = learners.merge(given, how="left")
    values = joined[names].apply(pd.to_numeric, errors="coerce")
    without = joined.loc[values.isna().any(axis=1), "participant_id"]
    if len(without):
        raise InputError(f"{listing(without)} have no parameters. Give numbers for everyone.")
    return {name: values[[name]].to_numpy(float) for name in names}


def _fit(
    model: LearningModel, arrays: TrialArrays, fitter: Fitter, groups: np.ndarray, seed: int
) -> Estimates:
    likelihood = Likelihood(model, arrays, seed)
    posterior = fitter.fit(likelihood, groups)
    draws = to_sets(model, arrays, posterior.draws)
    return Estimates(
        parameters=to_sets(model, arrays, posterior.estimate),
        draws=draws,
        log_likelihood=likelihood.maximum.height[:, 0],
        signals=replay(model, arrays, draws),
        samples=likelihood.samples,
    )


def _average(parts: Sequence[Estimates]) -> Estimates:
    return Estimates(
        parameters=_means([part.parameters for part in parts]),
        draws=_means([part.draws for part in parts]),
        log_likelihood=np.mean([part.log_likelihood for part in parts], axis=0),
        signals=Replay(
            _means([part.signals.at_choice for part in parts]),
            _means([part.signals.at_outcome for part in parts]),
        ),
    )


def _means(tables: Sequence[Sets]) -> Series:
    """Each quantity's mean over the tables that have it."""
    found: dict[str, list[np.ndarray]] = {}
    for table in tables:
        for name, values in table.items():
            found.setdefault(name, []).append(values)
    return {name: np.mean(values, axis=0) for name, values in found.items()}
