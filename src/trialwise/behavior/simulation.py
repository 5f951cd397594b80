"""Let a model play a task."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import encode_choices
from trialwise.behavior.engine import play
from trialwise.behavior.models.catalog import ModelLike, make_model


def simulate_choices(
    model: ModelLike,
    parameters: pd.DataFrame,
    trials: pd.DataFrame,
    pay: Callable[[np.ndarray, np.ndarray], np.ndarray],
    rng: np.random.Generator,
    *,
    keys: Sequence[str] = ("participant_id",),
    options: Sequence[Any] | None = None,
    reset: Sequence[str] = (),
    given: np.ndarray | None = None,
) -> pd.DataFrame:
    """Replace the answered trials' choices and rewards by a model's, whose `parameters` have a row a person.

    `pay(rows, options)` gives the rewards in those rows for the options, numbered in sorted order.
    """
    model, columns = make_model(model), list(keys)
    people = pd.MultiIndex.from_frame(parameters[columns])
    choices = encode_choices(
        trials, people.get_indexer(pd.MultiIndex.from_frame(trials[columns])), options, reset
    )
    play(
        model,
        choices,
        {name: parameters[[name]].to_numpy(float) for name in model.free},
        pay,
        rng,
        given,
    )
    chosen = np.take_along_axis(choices.offered, choices.pick[:, None], axis=1)[:, 0]
    choice, reward = np.full(len(trials), None, object), np.full(len(trials), np.nan)
    rows = choices.row[choices.real]
    choice[rows] = np.array(choices.options, object)[chosen[choices.real]]
    reward[rows] = np.where(choices.feedback, choices.reward, np.nan)[choices.real]
    return trials.assign(choice=choice, reward=reward)
