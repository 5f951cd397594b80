"""Let a model play the task that a study's people played."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import NO_OPTION
from trialwise.behavior.engine import Pay, Recodings
from trialwise.behavior.fit import BehaviorFit, fit_model
from trialwise.behavior.layout import Layout, flag, positions_in
from trialwise.behavior.model import LearningModel
from trialwise.behavior.models.catalog import ModelLike, make_model
from trialwise.behavior.outcomes import OutcomesAsSeen, Seen
from trialwise.behavior.responses.base import Response
from trialwise.behavior.responses.binding import bind, find_response
from trialwise.behavior.rewards import (
    check_outcome_is_named,
    check_outcomes,
    credits_the_choice,
    recodings,
)
from trialwise.behavior.simulation import simulate_trials
from trialwise.errors import InputError, as_list
from trialwise.labels import label

N_BINS = 16  # of a learning curve


class Task:
    """A study's trials, as a task that a model can play again.

    Replicas keep each person's offers, cues, phases, misses and other columns. With `own_reward`,
    simulated choices are paid as real ones were, and columns that restate the reward follow it;
    otherwise the rewards stay too. A paradigm that knows its task's rules has a subclass.
    """

    def __init__(
        self, trials: pd.DataFrame, layout: Layout, response: Response, own_reward: bool = True
    ) -> None:
        learners, arrays = layout.encode(trials, response)
        learner = positions_in(learners, trials)
        order = np.argsort(learner, kind="stable")
        self.rows = order[learner[order] >= 0]  # each learner's trials together, in their order
        self.learner = learner[self.rows]
        self.trials = arrays.table.iloc[self.rows].reset_index(drop=True)
        self.options = arrays.options
        self.layout = replace(layout, options=arrays.options)
        self.response = response
        self.pays_choices = own_reward and response.is_choice and arrays.has_rewards

    def fit(
        self, trials: pd.DataFrame, model: LearningModel, method: str = "posterior", **rest: Any
    ) -> BehaviorFit:
        """Fit a model to this task's trials, or to a replica's."""
        return fit_model(trials, self.bind(model), self.layout, method, **rest)

    def bind(self, model: LearningModel) -> LearningModel:
        return bind(model, self.trials, self.layout, self.response.name)

    def simulate(
        self, model: LearningModel, parameters: pd.DataFrame, rng: np.random.Generator
    ) -> pd.DataFrame:
        """A replica of the trial table. `parameters` has a row for each learner."""
        return self.play(model, parameters, self.payer(rng) if self.pays_choices else None, rng)

    def play(
        self,
        model: LearningModel,
        parameters: pd.DataFrame,
        pay: Pay | None,
        rng: np.random.Generator,
    ) -> pd.DataFrame:
        restated = self._recodings if pay else {}
        model = self.bind(model)
        return simulate_trials(
            self.trials, model, parameters, self.layout, pay, rng, recodings=restated
        )

    @cached_property
    def _recodings(self) -> Recodings:
        others = self.trials.drop(columns=[*self.layout.fit_by, *self.layout.reset])
        return recodings(others, self.seen.rows)

    def payer(self, rng: np.random.Generator) -> Pay:
        """What an option pays depends on the cue, and on which option is the best."""
        return OutcomesAsSeen(
            self.seen,
            len(self.options),
            stretch=self.layout.stretches(self.trials),
            cue=self.number_levels(["state"]),
            situation=self.number_levels(["state", "best"]),
            rng=rng,
        )

    @cached_property
    def seen(self) -> Seen:
        option = self.number_options("choice")
        rows = np.flatnonzero((option != NO_OPTION) & ~flag(self.trials, "no_feedback", False))
        return Seen(rows, option[rows], self.trials["reward"].to_numpy(float)[rows])

    def number_options(self, column: str) -> np.ndarray:
        """The option that a column names in each row, or NO_OPTION."""
        codes, values = pd.factorize(self.trials[column])
        numbers = pd.Index(self.options).get_indexer([label(value) for value in values])
        return np.append(numbers, NO_OPTION)[codes]

    def number_levels(self, columns: Sequence[str]) -> np.ndarray:
        """Number the combinations of values in those of these columns that the table has."""
        present = [name for name in columns if name in self.trials]
        if not present:
            return np.zeros(len(self.trials), int)
        return self.trials.groupby(present, sort=False, dropna=False).ngroup().to_numpy()

    def learning_curve(self, trials: pd.DataFrame) -> pd.Series | None:
        """By trial since the last reset, in bins: the mean reward earned, or else the response."""
        if self.pays_choices:
            has_feedback = trials["choice"].notna() & ~flag(trials, "no_feedback", False)
            measure = trials["reward"].where(has_feedback)
        else:
            measure = self.response.summary(trials)
        if measure is None:
            return None
        counted = measure.notna()
        position = trials.groupby(self.layout.stretches(trials)).cumcount()[counted]
        width = math.ceil((position.max() + 1) / N_BINS)
        bin_centre = position // width * width + (width + 1) / 2
        return measure[counted].groupby(bin_centre.rename("trial")).mean()


def simulate_behavior(
    trials: pd.DataFrame,
    model: ModelLike,
    parameters: pd.DataFrame,
    *,
    initial_value: float | None = None,
    options: Sequence[Any] | None = None,
    reset: str | Sequence[str] = (),
    fit_by: str | Sequence[str] = (),
    response: str | None = None,
    own_reward: bool | None = None,
    seed: int | np.random.Generator = 0,
) -> pd.DataFrame:
    """Let a model play the trials of any task.

    Parameters
    ----------
    trials : pandas.DataFrame
        As for `fit_behavior`. Its offers, cues, misses and other columns are kept. It may lack the
        responses, if `response` or the model says what they are and no reward depends on them.
    model : str, LearningModel or its class
        A built-in model's name, or your own.
    parameters : pandas.DataFrame
        A row for each `participant_id` (and `fit_by`), with a column for each free parameter.
    initial_value : float, optional
        The value that every option or cue starts with.
    options : sequence, optional
        Every option, if some were never chosen.
    reset, fit_by : str or list of str, optional
        As for `fit_behavior`.
    response : {"choice", "number", "nothing"}, optional
        As for `fit_behavior`.
    own_reward : bool, optional
        Whether the reward is the outcome of the choice. If so, it is drawn from what that person
        got for that option, nearest in time; if not, it stays. By default, it is if the model
        learns from it in that way.
    seed : int or numpy.random.Generator, default 0
        For the responses and rewards.

    Returns
    -------
    pandas.DataFrame
        `trials`, with the simulated `choice` or `response`, `reward`, and the model's signals.

    Examples
    --------
    >>> import pandas as pd
    >>> from trialwise import simulate_behavior
    >>> trials = pd.DataFrame({"participant_id": "a", "state": "tone", "reward": [1, 1, 0, 1]})
    >>> rater = pd.DataFrame(
    ...     {"participant_id": ["a"], "alpha": 0.5, "intercept": 1, "slope": 8, "sd": 0.01}
    ... )
    >>> rated = simulate_behavior(trials, "rescorla_wagner", rater, response="number")
    >>> rated["response"].round().tolist()
    [1.0, 5.0, 7.0, 4.0]
    """
    layout = Layout(None if options is None else list(options), as_list(reset), as_list(fit_by))
    model = make_model(model, initial_value=initial_value)
    kind = find_response(model, trials, response)
    is_schedule = not set(kind.columns) <= set(trials.columns)
    if is_schedule:
        trials = trials.assign(**kind.placeholders(trials, layout))
    model = bind(model, trials, layout, kind.name)
    arrays = layout.encode(trials, kind).arrays
    check_outcomes(model, arrays)
    if own_reward is not False:
        check_outcome_is_named(model, arrays)
    if own_reward is None:
        own_reward = credits_the_choice(model, arrays)
    task = Task(trials, layout, kind, own_reward)
    if is_schedule and task.pays_choices:
        raise InputError(
            "without real choices, what each option pays is unknown. Give trials with a `choice`, "
            "or set own_reward=False if the rewards do not depend on it."
        )
    replica = task.simulate(model, parameters, np.random.default_rng(seed))
    replica = task.fit(replica, model, parameters=parameters).trials
    replica.index = trials.index[task.rows]
    return replica.iloc[np.argsort(task.rows)]
