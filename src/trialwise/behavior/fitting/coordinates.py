"""The coordinates on which likelihoods are explored.

At z, a parameter lies the share sin(pi z / 2)^2 of the way between its bounds. That needs no
constraints, and spends more points near the bounds, where real estimates often lie.
"""

from collections.abc import Callable

import numpy as np

from trialwise.behavior.arrays import TrialArrays
from trialwise.behavior.engine import log_likelihood
from trialwise.behavior.model import LearningModel
from trialwise.behavior.parameters import Sets

# From some people's numbers and their z (people, sets, parameters), to heights (people, sets).
Objective = Callable[[np.ndarray, np.ndarray], np.ndarray]


def to_shares(z: np.ndarray) -> np.ndarray:
    return np.sin(np.pi / 2 * z) ** 2


def fold(z: np.ndarray) -> np.ndarray:
    """The mirror image between 0 and 1, which stands for the same parameters."""
    return np.abs((z + 1) % 2 - 1)


def to_sets(model: LearningModel, arrays: TrialArrays, shares: np.ndarray) -> Sets:
    """The free parameters, from shares of shape (people, ..., parameters)."""
    sets = {name: bounds.at(shares[..., i]) for i, (name, bounds) in enumerate(model.free.items())}
    return model.response_model.in_own_units(model, arrays, sets)


def make_objective(
    model: LearningModel, arrays: TrialArrays, dtype: type = np.float64
) -> Objective:
    def objective(people: np.ndarray, z: np.ndarray) -> np.ndarray:
        own = arrays.of(people)
        return log_likelihood(model, own, to_sets(model, own, to_shares(z)), dtype)

    return objective
