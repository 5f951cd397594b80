"""A choice among the options on offer."""

from typing import Any

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import NO_OPTION, TrialArrays
from trialwise.behavior.engine import Learner
from trialwise.behavior.layout import Layout, split_offer
from trialwise.behavior.model import LearningModel, Series
from trialwise.behavior.responses.base import Response, Wording
from trialwise.behavior.rewards import check_reward_size
from trialwise.behavior.trial import Trial
from trialwise.errors import InputError
from trialwise.labels import label

SUM_TOLERANCE = 1e-3  # of probabilities; it admits a floor that keeps their logarithms finite


class Choice(Response):
    """Scored by the model's `log_probabilities`. Chance is uniform over the offer."""

    name = "choice"
    wording = Wording("Choices were modelled with")
    columns = ("choice",)
    is_choice = True

    def placeholders(self, trials: pd.DataFrame, layout: Layout) -> dict[str, Any]:
        if "offered" in trials:
            options = [label(option) for option in layout.options or ()]
            offers = trials["offered"].map(lambda x: split_offer(x, options), na_action="ignore")
            return {"choice": offers.str[0]}
        if not layout.options:
            raise InputError("the trials have no `choice` or `offered`. List the `options`.")
        return {"choice": layout.options[0]}

    def check(self, model: LearningModel, arrays: TrialArrays) -> None:
        check_reward_size(model, arrays.reward[arrays.feedback])

    def log_density(self, learner: Learner, trial: Trial) -> np.ndarray:
        return learner.model.log_probabilities(learner.state, trial, learner.p)[trial.picked]

    def signals(self, learner: Learner, trial: Trial) -> Series:
        return {"p_choice": np.exp(_checked_log_probabilities(learner, trial)[trial.picked])}

    def sample(
        self, learner: Learner, trial: Trial, who: np.ndarray, rng: np.random.Generator
    ) -> None:
        log_p = _checked_log_probabilities(learner, trial)[..., 0]
        if np.isnan(log_p).any():
            raise InputError(
                f"{learner.model.name} gives probabilities that are no numbers. Check its "
                "parameters."
            )
        picks = (log_p + rng.gumbel(size=log_p.shape)).argmax(axis=0)
        trial.arrays.set_picks(trial.step, who, picks[who])

    def chance(self, arrays: TrialArrays) -> np.ndarray:
        n_offered = (arrays.offered != NO_OPTION).sum(axis=1)
        return -(np.log(n_offered) * arrays.scored).sum(axis=0)

    def summary(self, trials: pd.DataFrame) -> pd.Series:
        """Choices of the last option in order, which is 1 where 1 means accept, later or go."""
        choices = trials["choice"].map(label, na_action="ignore")
        last = choices.dropna().max()
        return (choices == last).where(choices.notna()).astype(float).rename(f"choices of {last}")


def _checked_log_probabilities(learner: Learner, trial: Trial) -> np.ndarray:
    model = learner.model
    log_p = model.log_probabilities(learner.state, trial, learner.p)
    offered = trial.is_offered
    if np.shape(log_p)[:-1] != offered.shape[:-1]:
        raise InputError(
            f"{model.name} does not give a value for each option on offer. Return an array of "
            "shape (offered, people, sets), as np.where(trial.is_option(1), a, b) does."
        )
    probabilities = np.exp(log_p)
    if trial.arrays.is_ragged:
        probabilities = np.where(offered, probabilities, 0)
    totals = probabilities.sum(axis=0)
    wrong = np.abs(totals - 1) > SUM_TOLERANCE
    if wrong.any():
        raise InputError(
            f"{model.name} gives the options on offer probabilities that sum to "
            f"{totals[wrong][0]:.4g}, not 1. Let `log_probabilities` return the logarithms of "
            "probabilities, or define `utilities` in its place."
        )
    return log_p
