"""What every kind of response does."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import TrialArrays
from trialwise.behavior.engine import Learner
from trialwise.behavior.layout import Layout
from trialwise.behavior.model import LearningModel, Series
from trialwise.behavior.parameters import Parameter, Sets
from trialwise.behavior.trial import Trial


@dataclass(frozen=True)
class Wording:
    """For the report's methods: how the sentence on the model starts, and one on the likelihood."""

    opening: str
    likelihood: str = ""


class Response(ABC):
    """Links a model's values to what people gave."""

    name: ClassVar[str]
    wording: ClassVar[Wording]
    columns: ClassVar[tuple[str, ...]]  # of the trial table, that hold it
    is_choice: ClassVar[bool] = False  # whether it decides which option is met, and so the reward
    has_likelihood: ClassVar[bool] = True
    n_chance_parameters: ClassVar[int] = 0  # that the chance level fits to each person
    is_sharp: ClassVar[bool] = False  # whether a few trials can pin a parameter down very closely

    def read(self, trials: pd.DataFrame) -> pd.DataFrame:
        """The table with this response's columns in the types that it works on."""
        return trials

    def took_place(self, trials: pd.DataFrame) -> np.ndarray:
        """The rows that the model steps through. In a task with choices, they have one."""
        if "choice" in trials:
            return trials["choice"].notna().to_numpy()
        return np.ones(len(trials), bool)

    def was_given(self, trials: pd.DataFrame) -> np.ndarray:
        """The rows that have a response to score."""
        return trials[list(self.columns)].notna().all(axis=1).to_numpy()

    def placeholders(self, trials: pd.DataFrame, layout: Layout) -> dict[str, Any]:
        """Valid responses for a schedule that has none yet, for a simulation to replace."""
        return {}

    def parameters(
        self, model: LearningModel, trials: pd.DataFrame, layout: Layout
    ) -> dict[str, Parameter]:
        """The parameters that a model has when it gives this response."""
        return dict(model.parameters)

    def in_own_units(self, model: LearningModel, arrays: TrialArrays, sets: Sets) -> Sets:
        """Convert the parameters whose ranges are relative to each person's responses."""
        return sets

    def check(self, model: LearningModel, arrays: TrialArrays) -> None:
        """Refuse trials to which the model cannot be fitted."""
        return

    @abstractmethod
    def log_density(self, learner: Learner, trial: Trial) -> np.ndarray:
        """Of the responses that were given: shape (people, sets)."""

    @abstractmethod
    def signals(self, learner: Learner, trial: Trial) -> Series:
        """What the model expects of this trial's responses, for the trial table."""

    @abstractmethod
    def sample(
        self, learner: Learner, trial: Trial, who: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Draw a response for each of those marked in `who`, and write it to the trial's arrays."""

    @abstractmethod
    def chance(self, arrays: TrialArrays) -> np.ndarray:
        """Each person's log-likelihood if their responses had nothing to do with the task."""

    @abstractmethod
    def summary(self, trials: pd.DataFrame) -> pd.Series | None:
        """A number for each trial whose mean shows the course of behaviour, named for an axis."""


def without_choice_rule(model: LearningModel) -> dict[str, Parameter]:
    """A model's parameters where nothing is chosen.

    One that leaves its response open loses its inverse temperature. One that declares it has
    listed what it needs, and its gamma may be anything, such as a discount factor.
    """
    unused = {"stickiness"} if model.response else {"stickiness", "gamma"}
    return {name: bounds for name, bounds in model.parameters.items() if name not in unused}
