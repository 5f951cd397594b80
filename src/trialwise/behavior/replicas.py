"""Let a model play the task that a study's people played."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import flag, segments
from trialwise.behavior.fit import BehaviorFit, encode_people, fit_behavior
from trialwise.behavior.model import LearningModel
from trialwise.behavior.simulation import simulate_choices
from trialwise.labels import label
from trialwise.paradigms.reversal.decks import WIN_PROBABILITIES, ThreeDecks, criterion_trials
from trialwise.paradigms.reversal.shifts import find_shifts

NEAREST = 12  # of a person's own outcomes for an option, from which a simulated one is drawn
Pay = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass
class Task:
    """A trial table and the arguments of `fit_behavior` that say how to read it.

    Replicas keep each person's offers, cues, instructions, phases and misses. Outcomes are drawn, by the first rule
    that applies: from the three-deck task, if the study is that task; from everyone's outcomes for choosing or not
    choosing the `best` option; from the person's own outcomes for that option, nearest in time.
    """

    trials: pd.DataFrame
    options: Sequence[Any] | None = None
    reset: Sequence[str] = ()
    fit_by: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.keys = ["participant_id", *self.fit_by]
        people, choices = encode_people(self.trials, self.keys, self.options, list(self.reset))
        self.options = choices.options
        self.trials = people.merge(
            self.trials, how="left"
        )  # each learner's trials together, in their order
        self._person = segments(self.trials, self.keys)
        self._option = self._codes("choice")
        self._rewarded = np.flatnonzero(
            (self._option >= 0) & ~flag(self.trials, "no_feedback", False)
        )
        self._reward = self.trials["reward"].to_numpy(float)

    def fit(
        self,
        trials: pd.DataFrame,
        model: LearningModel,
        method: str = "posterior",
        **arguments: Any,
    ) -> BehaviorFit:
        return fit_behavior(
            trials,
            model,
            method,
            options=self.options,
            reset=self.reset,
            fit_by=self.fit_by,
            **arguments,
        )

    def _codes(self, column: str) -> np.ndarray:
        return pd.Index(self.options).get_indexer(
            self.trials[column].map(label, na_action="ignore")
        )

    @cached_property
    def is_three_decks(self) -> bool:
        """Whether every shift followed the 8-of-9 rule, with three options and a best one that wins 9 times in 10."""
        rewards = self._reward[self._rewarded]
        if (
            "best" not in self.trials
            or len(self.options or ()) != 3
            or len(np.unique(rewards)) != 2
        ):
            return False
        correct = self._option == self._codes("best")
        for rows in np.split(np.arange(len(correct)), np.flatnonzero(np.diff(self._person)) + 1):
            met = [trial for trial in criterion_trials(correct[rows]) if trial < len(rows) - 1]
            if met != find_shifts(self.trials["best"].iloc[rows]).tolist():
                return False
        return (
            abs(
                np.mean(rewards[correct[self._rewarded]] == rewards.max()) - WIN_PROBABILITIES.max()
            )
            < 0.05
        )

    def simulate(
        self, model: LearningModel, parameters: pd.DataFrame, rng: np.random.Generator
    ) -> pd.DataFrame:
        """The trial table with the model's choices and outcomes. `parameters` has a row for each learner."""

        def play(pay: Pay) -> pd.DataFrame:
            return simulate_choices(
                model,
                parameters,
                self.trials,
                pay,
                rng,
                keys=self.keys,
                options=self.options,
                reset=self.reset,
            )

        if not self.is_three_decks:
            return play(self._pay_by_best(rng) if "best" in self.trials else self._pay_as_seen(rng))
        decks = ThreeDecks(self._person, (np.nanmax(self._reward), np.nanmin(self._reward)), rng)
        return play(decks.pay).assign(best=np.array(self.options)[decks.best])

    def _pay_by_best(self, rng: np.random.Generator) -> Pay:
        best, rewards = self._codes("best"), self._reward[self._rewarded]
        was_best = (self._option == best)[self._rewarded]
        good, bad = (rewards[mask] if mask.any() else rewards for mask in (was_best, ~was_best))
        return lambda rows, option: np.where(
            option == best[rows], rng.choice(good, len(rows)), rng.choice(bad, len(rows))
        )

    def _pay_as_seen(self, rng: np.random.Generator) -> Pay:
        n, seen, n_options = len(self.trials), self._rewarded, len(self.options or ())
        cue = pd.factorize(self.trials["state"])[0] if "state" in self.trials else np.zeros(n, int)
        context = segments(self.trials, [*self.keys, *self.reset]) * (cue.max() + 2) + cue

        def drawer(context: np.ndarray, window: int) -> Pay:
            """Draws among the nearest outcomes of the same option in the same context; NaN if there are none."""
            place = (context[seen] * n_options + self._option[seen]) * n + seen
            order = np.argsort(place)
            place, outcomes = place[order], np.append(self._reward[seen][order], np.nan)

            def draw(rows: np.ndarray, option: np.ndarray) -> np.ndarray:
                base = (context[rows] * n_options + option) * n
                first, here, stop = (
                    np.searchsorted(place, base + offset) for offset in (0, rows, n)
                )
                size = np.minimum(stop - first, window)
                start = np.clip(here - window // 2, first, stop - size)
                return outcomes[
                    np.where(size > 0, start + (rng.random(len(rows)) * size).astype(int), -1)
                ]

            return draw

        own, anyones = drawer(context, NEAREST), drawer(cue, n)

        def pay(rows: np.ndarray, option: np.ndarray) -> np.ndarray:
            found = own(rows, option)
            for fallback in (anyones(rows, option), rng.choice(self._reward[seen], len(rows))):
                found = np.where(np.isnan(found), fallback, found)
            return found

        return pay
