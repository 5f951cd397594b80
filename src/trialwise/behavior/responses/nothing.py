"""No response, as in passive conditioning."""

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import TrialArrays
from trialwise.behavior.engine import Learner
from trialwise.behavior.layout import Layout
from trialwise.behavior.model import LearningModel, Series
from trialwise.behavior.parameters import Parameter
from trialwise.behavior.responses.base import Response, Wording, without_choice_rule
from trialwise.behavior.trial import Trial
from trialwise.errors import InputError, listing


class Nothing(Response):
    """There is no likelihood, so every parameter is fixed or given."""

    name = "nothing"
    wording = Wording("There was no response to fit. Trial-wise signals came from")
    columns = ()
    has_likelihood = False

    def parameters(
        self, model: LearningModel, trials: pd.DataFrame, layout: Layout
    ) -> dict[str, Parameter]:
        return without_choice_rule(model)

    def check(self, model: LearningModel, arrays: TrialArrays) -> None:
        if model.free:
            raise InputError(
                f"without a `choice` or a `response`, {listing(model.free)} of {model.name} cannot "
                "be fitted. Name one of those columns, or give values in `fixed` or `parameters`."
            )

    def log_density(self, learner: Learner, trial: Trial) -> np.ndarray:
        return np.zeros(learner.shape)

    def signals(self, learner: Learner, trial: Trial) -> Series:
        return {}

    def sample(
        self, learner: Learner, trial: Trial, who: np.ndarray, rng: np.random.Generator
    ) -> None:
        """There is nothing to draw."""

    def chance(self, arrays: TrialArrays) -> np.ndarray:
        return np.zeros(arrays.n_people)

    def summary(self, trials: pd.DataFrame) -> None:
        return None
