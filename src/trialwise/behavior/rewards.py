"""Whether a study's rewards suit a model, and whose rewards they are."""

from dataclasses import replace

import numpy as np

from trialwise.behavior.arrays import NO_OPTION, TrialArrays
from trialwise.behavior.engine import Learner
from trialwise.behavior.layout import refuse_rows
from trialwise.behavior.model import LearningModel, defines
from trialwise.behavior.parameters import UnitScaled, middle_sets
from trialwise.errors import InputError

USUAL_SIZES = (0.2, 10)  # of the largest reward; the usual ranges of gamma suit these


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


@np.errstate(all="ignore")
def credits_the_choice(model: LearningModel, arrays: TrialArrays) -> bool:
    """Whether the model takes each reward as the outcome of the choice that came before it.

    If other choices with the same rewards would leave its predictions as they are, the rewards
    are news about the world.
    """
    if not (arrays.has_rewards and "choice" in arrays.table and defines(model, "learn")):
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
