"""What a model would make of people whose learning rate never changes."""

import numpy as np
import pandas as pd

from trialwise.behavior.fit import BehaviorFit
from trialwise.behavior.gains import LEAST_SD
from trialwise.behavior.model import LearningModel
from trialwise.behavior.models.delta_rules import RescorlaWagner
from trialwise.behavior.replicas import Task
from trialwise.behavior.rewards import suited_to
from trialwise.study.definition import Study


def rate_varies(fit: BehaviorFit) -> bool:
    if "alpha" not in fit.series:
        return False
    return fit.trials.groupby("participant_id")["alpha"].std().max() > LEAST_SD


def fit_to_constant_rate(
    study: Study, task: Task, model: LearningModel, rng: np.random.Generator
) -> pd.DataFrame:
    """The model's signals for simulated people who are like the study's, but for a constant rate.

    The user asked for neither of these fits, so their ranges of gamma adapt to the rewards.
    """
    rewards = task.seen.reward
    constant: LearningModel = RescorlaWagner(initial_value=model.initial_value)
    given = model.bounds.get("gamma")
    if given and given[0] > 0:  # as its log scale requires
        constant = constant.varied(bounds={"gamma": given})
    constant = suited_to(constant, rewards)
    population = task.fit(task.trials, constant, prior_by=study.learning.prior_by, seed=study.seed)
    simulated = task.simulate(constant, population.draw(rng), rng)
    fit = task.fit(simulated, suited_to(model, rewards), study.learning.method, seed=study.seed)
    return fit.trials
