"""Replicas of a reversal task."""

from functools import cached_property

import numpy as np
import pandas as pd

from trialwise.behavior.engine import Pay
from trialwise.behavior.layout import flag, segments
from trialwise.behavior.model import LearningModel
from trialwise.behavior.replicas import N_BINS, Task
from trialwise.labels import label
from trialwise.paradigms.reversal.decks import (
    DECKS,
    WIN_PROBABILITIES,
    ThreeDecks,
    criterion_trials,
)
from trialwise.paradigms.reversal.shifts import find_shifts

WIN_RATE_TOLERANCE = 0.05  # within which the best option's wins are those of the three decks


class ReversalTask(Task):
    """Shifts stay where they were, unless the trials follow the rules of the three decks."""

    @cached_property
    def is_three_decks(self) -> bool:
        """Whether every shift followed the 8-of-9 rule, and the best deck won 9 times in 10."""
        rewards = self.seen.reward
        if len(self.options) != len(DECKS) or len(np.unique(rewards)) != 2:
            return False
        correct = self.number_options("choice") == self.number_options("best")
        for rows in self.trials.groupby(self.learner).indices.values():
            met = [trial for trial in criterion_trials(correct[rows]) if trial < len(rows) - 1]
            if met != find_shifts(self.trials["best"].iloc[rows]).tolist():
                return False
        win_rate = np.mean(rewards[correct[self.seen.rows]] == rewards.max())
        return abs(win_rate - WIN_PROBABILITIES.max()) < WIN_RATE_TOLERANCE

    def simulate(
        self, model: LearningModel, parameters: pd.DataFrame, rng: np.random.Generator
    ) -> pd.DataFrame:
        if not (self.pays_choices and self.is_three_decks):
            return super().simulate(model, parameters, rng)
        decks = ThreeDecks(self.learner, (self.seen.reward.max(), self.seen.reward.min()), rng)
        played = self.play(model, parameters, decks.pay, rng)
        return played.assign(best=np.array(self.options)[decks.best])

    def payer(self, rng: np.random.Generator) -> Pay:
        """Everyone's outcomes in the same condition for choosing, or missing, the best option."""
        if "state" in self.trials:
            return super().payer(rng)
        best = self.number_options("best")
        was_best = self.seen.option == best[self.seen.rows]
        pools = {}
        for number in np.unique(self._conditions[self.seen.rows]):
            inside = self._conditions[self.seen.rows] == number
            rewards = self.seen.reward[inside]
            good = rewards[was_best[inside]]
            bad = rewards[~was_best[inside]]
            pools[number] = (good if len(good) else rewards, bad if len(bad) else rewards)

        def pay(rows: np.ndarray, option: np.ndarray) -> np.ndarray:
            paid = np.zeros(len(rows))
            for number, (good, bad) in pools.items():
                who = self._conditions[rows] == number
                for_best = rng.choice(good, who.sum())
                for_others = rng.choice(bad, who.sum())
                paid[who] = np.where(option[who] == best[rows[who]], for_best, for_others)
            return paid

        return pay

    @cached_property
    def _conditions(self) -> np.ndarray:
        """Number the rows by the levels of `fit_by`, and keep blocks of gains and losses apart."""
        rewards = self.trials["reward"].groupby(self.layout.stretches(self.trials))
        kinds = [rewards.transform("max") > 0, rewards.transform("min") < 0]
        levels = self.number_levels(self.layout.fit_by)
        return self.trials.groupby([levels, *kinds]).ngroup().to_numpy()

    def learning_curve(self, trials: pd.DataFrame) -> pd.Series | None:
        """The share of choices of the best option, by trial since it changed."""
        if not self.response.is_choice:
            return super().learning_curve(trials)
        stage = segments(trials, [*self.layout.keys, *self.layout.reset, "best"])
        position = trials.groupby(stage).cumcount() + 1
        has_feedback = trials["choice"].notna() & ~flag(trials, "no_feedback", False)
        counted = has_feedback & (position <= N_BINS)
        chose_best = _labels(trials["choice"]) == _labels(trials["best"])
        curve = chose_best[counted].groupby(position[counted].rename("trial")).mean()
        return curve.rename("best choices")


def _labels(column: pd.Series) -> pd.Series:
    return column.map({value: label(value) for value in column.dropna().unique()})
