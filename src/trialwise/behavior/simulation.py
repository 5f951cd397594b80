"""Let a model play a schedule of trials."""

import numpy as np
import pandas as pd

from trialwise.behavior.engine import Pay, Recodings, play
from trialwise.behavior.fitting.estimates import given_sets
from trialwise.behavior.layout import Layout
from trialwise.behavior.model import LearningModel
from trialwise.behavior.responses.binding import bind


def simulate_trials(
    trials: pd.DataFrame,
    model: LearningModel,
    parameters: pd.DataFrame,
    layout: Layout,
    pay: Pay | None,
    rng: np.random.Generator,
    given: np.ndarray | None = None,
    recodings: Recodings | None = None,
) -> pd.DataFrame:
    """Replace the responses by a model's, whose `parameters` have a row for each learner.

    `pay(rows, options)` gives the rewards in those rows for the options, which are numbered in
    sorted order. Without it the rewards stay, as does everything in the rows marked in `given`.
    The columns in `recodings` follow the rewards.
    """
    model = bind(model, trials, layout)
    learners, arrays = layout.encode(trials, model.response_model, sort=False)
    play(model, arrays, given_sets(model, learners, parameters), pay, rng, given, recodings)
    replaced = [*model.response_model.columns, *(recodings or ())]
    simulated = {name: arrays.column(name) for name in replaced}
    if pay:
        was_paid = np.zeros(len(trials), bool)
        was_paid[arrays.row[arrays.feedback]] = True
        simulated["reward"] = np.where(was_paid, arrays.column("reward"), np.nan)
    return trials.assign(**simulated)
