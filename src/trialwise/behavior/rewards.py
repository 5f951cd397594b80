"""Whether a study's rewards suit a model, and whose rewards they are."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import NO_OPTION, TrialArrays
from trialwise.behavior.engine import Learner
from trialwise.behavior.layout import refuse_rows
from trialwise.behavior.model import LearningModel, defines
from trialwise.behavior.parameters import UnitScaled, middle_sets
from trialwise.errors import InputError, listing

USUAL_SIZES = (0.2, 10)  # of the largest reward; the usual ranges of gamma suit these
STRUCTURE = ("choice", "offered", "state", "best")  # columns that say what a trial was
REPEATS = 10  # of each reward, on average, after which a column cannot match them by chance


def check_outcomes(model: LearningModel, arrays: TrialArrays) -> None:
    """Refuse rewards that a model that learns cannot learn from."""
    if not (defines(model, "learn") and arrays.has_rewards):
        return
    absent = np.zeros(len(arrays.table), bool)
    absent[arrays.row[arrays.real & ~np.isfinite(arrays.reward)]] = True
    refuse_rows(arrays.table, absent, "the reward is no number. Give one, or set `no_feedback`")
    rewards = arrays.reward[arrays.feedback]
    low, high = model.reward_range
    if ((rewards < low) | (rewards > high)).any():
        raise InputError(
            f"{model.name} needs rewards from {low:g} to {high:g}. Recode them with "
            "`reward_values`."
        )


def check_reward_size(model: LearningModel, rewards: np.ndarray) -> None:
    """Refuse to fit an inverse temperature whose range does not suit the rewards."""
    size = _size(rewards)
    if not _suits(model, size):
        gamma = model.parameters["gamma"]
        raise InputError(
            f"the largest reward has size {size:g}, which does not suit gamma of {model.name}, "
            f"from {gamma.low:g} to {gamma.high:g}. Recode the rewards with `reward_values` (such "
            "as 1 and -1), or give `bounds` for gamma that suit this scale."
        )


def suited_to(model: LearningModel, rewards: np.ndarray) -> LearningModel:
    """The model, with the range of gamma rescaled if it does not suit these rewards."""
    size = _size(rewards)
    if _suits(model, size):
        return model
    gamma = model.parameters["gamma"]
    scale = size or 1
    return model.varied(bounds={"gamma": (gamma.low / scale, gamma.high / scale)})


def _size(rewards: np.ndarray) -> float:
    """NaN if there are no rewards."""
    known = rewards[np.isfinite(rewards)]
    return np.abs(known).max() if len(known) else np.nan


def _suits(model: LearningModel, size: float) -> bool:
    gamma = model.free.get("gamma")
    if gamma is None or "gamma" in model.bounds or np.isnan(size) or not defines(model, "learn"):
        return True
    if USUAL_SIZES[0] <= size <= USUAL_SIZES[1]:
        return True
    # A class's own range will do if it runs from noisy to steady choices at this size.
    return not isinstance(gamma, UnitScaled) and gamma.low * size <= 1 <= gamma.high * size


def recodings(trials: pd.DataFrame, rows: np.ndarray) -> dict[str, dict[float, Any]]:
    """The columns that only restate the reward in these rows, with their value for each reward."""
    seen = trials.iloc[rows]
    rewards = seen["reward"]
    found = {}
    for name in seen.columns.difference(["participant_id", "reward", *STRUCTURE]):
        pairs = seen[["reward", name]].drop_duplicates()
        if pairs["reward"].duplicated().any() or pairs[name].nunique(dropna=False) < 2:
            continue
        # Where rewards hardly repeat, any column has one value for each of them.
        values = pairs.sort_values("reward")[name]
        is_ordered = values.is_monotonic_increasing or values.is_monotonic_decreasing
        if is_ordered or len(rewards) >= REPEATS * len(pairs):
            found[name] = dict(zip(pairs["reward"], pairs[name], strict=True))
    return found


def check_outcome_is_named(model: LearningModel, arrays: TrialArrays) -> None:
    """Without `reward`, refuse a model that learns about the chosen option from other columns.

    If they hold the outcomes of the choices, a simulation would pair them with other choices.
    """
    if arrays.has_rewards or not credits_the_choice(model, arrays):
        return
    learner = Learner(
        model, replace(arrays, columns={}), middle_sets(model.parameters, arrays.n_people)
    )
    learner.learn(learner.begin_trial(0))
    read = sorted(set(learner.arrays.columns) - set(STRUCTURE))
    if read:
        raise InputError(
            f"{model.name} learns about the chosen option from {listing(read)}, and there is no "
            "`reward`. If that is the outcome of the choice, name it as the `reward`, so that "
            "simulations draw it anew. If it is the same whatever is chosen, set `own_reward` to "
            "false."
        )


@np.errstate(all="ignore")
def credits_the_choice(model: LearningModel, arrays: TrialArrays) -> bool:
    """Whether the model takes each outcome as that of the choice that came before it.

    If other choices with the same outcomes would leave its predictions as they are, the outcomes
    are news about the world.
    """
    if not ("choice" in arrays.table and defines(model, "learn")):
        return False
    predict = model.log_probabilities if model.response_model.is_choice else model.values
    n_offered = (arrays.offered != NO_OPTION).sum(axis=1)
    middle = middle_sets(model.parameters, arrays.n_people)  # where no choice is sticky
    actual = Learner(model, arrays, middle)
    other = Learner(model, replace(arrays, pick=arrays.pick.copy(), columns={}), middle)
    for step, real in enumerate(arrays.real):
        next_on_offer = (arrays.pick[step] + 1) % n_offered[step]
        other.arrays.set_picks(step, real, next_on_offer[real])
        predictions = []
        for learner in (actual, other):
            trial = learner.begin_trial(step)
            predictions.append(np.array(predict(learner.state, trial, learner.p)[..., real, :]))
            learner.learn(trial)
        if not np.allclose(predictions[0], predictions[1], equal_nan=True):
            return True
    return False
