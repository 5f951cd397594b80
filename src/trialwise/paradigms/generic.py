"""The paradigm of any task. Others inherit from it, and add what is particular to theirs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pandas as pd

from trialwise.behavior.fit import BehaviorFit
from trialwise.behavior.model import LearningModel
from trialwise.behavior.replicas import Task
from trialwise.paradigms.stays import Stays, find_stays, find_wins, share_of
from trialwise.study.definition import Study

Tables = dict[str, pd.DataFrame]  # by file name, from the output folder
TestRow = dict[str, Any]  # of group/behavior_tests.tsv


class Exclusion(NamedTuple):
    participant_id: str
    stage: str
    reason: str


@dataclass
class Measures:
    """`people` has a row for each learner. A paradigm's own `tables` may repeat within people."""

    people: pd.DataFrame
    tables: Tables = field(default_factory=dict)


class Figure(NamedTuple):
    """`plot` draws on its argument `ax`."""

    name: str
    caption: str
    plot: Callable[..., Any]


class Saved(Protocol):
    """The saved tables, from which figures are drawn. One that a study lacks is empty."""

    @property
    def groupings(self) -> list[str]: ...

    def table(self, name: str) -> pd.DataFrame: ...

    def with_groups(self, name: str) -> pd.DataFrame: ...


@dataclass(frozen=True)
class Paradigm:
    """One study's task. `own_reward` says whether a reward is the outcome of the choice."""

    study: Study
    own_reward: bool = True

    name: ClassVar[str] = "generic"
    task: ClassVar[type[Task]] = Task  # plays it in simulations
    columns: ClassVar[Mapping[str, str]] = {}  # the meanings of those that it adds to any table
    labels: ClassVar[Sequence[str]] = ()  # the columns that `label` may add to the trials
    rules: ClassVar[Mapping[str, str]] = {}  # its keys of [exclude], and what each needs

    @classmethod
    def suits(cls, study: Study) -> bool:
        """Whether the keys of a study that names no paradigm imply this one."""
        return False

    @classmethod
    def lends_labels(cls, study: Study) -> bool:
        """Whether a study of another paradigm gets this one's labels too."""
        return False

    def check(self) -> None:
        """Refuse a study file that lacks what this paradigm needs."""

    def check_trials(self, trials: pd.DataFrame) -> None:
        """Refuse trials that cannot be this task's."""

    def label(self, trials: pd.DataFrame) -> dict[str, np.ndarray]:
        """Further columns for everyone's trials."""
        return {}

    def exclude_trials(self, trials: pd.DataFrame) -> tuple[np.ndarray | None, list[Exclusion]]:
        """The rows that are neither scored nor measured, if it has a rule for that, and why."""
        return None, []

    def reason_to_exclude(self, rows: pd.DataFrame) -> str | None:
        """Why the participant with these trials is left out, if they are."""
        limit = self.study.exclude.max_missed
        missed = self._share_missed(rows)
        if limit is not None and missed > limit:
            return f"missed {missed:.1%} of trials; the limit is {limit:.1%}"
        return None

    def describe_rules(self) -> Iterator[str]:
        """The exclusion rules that are in force, for the methods."""
        limit = self.study.exclude.max_missed
        if limit is not None:
            yield f"Participants who missed more than {100 * limit:g} % of trials were excluded."

    def measure(self, trials: pd.DataFrame) -> Measures:
        keys = self.study.layout.keys
        trials = trials.reset_index(drop=True)
        wins = pd.Series(np.nan, trials.index)
        if self._earns:
            wins = find_wins(trials, self.study.layout)
        rows = [
            dict(zip(keys, key, strict=True)) | self._measure_learner(own, wins[own.index])
            for key, own in trials.groupby(keys)
        ]
        return Measures(pd.DataFrame(rows))

    def choice_measures(self, rows: pd.DataFrame) -> dict[str, float]:
        """Of one learner's choices, whatever their outcomes."""
        return {}

    def stay_measures(self, rows: pd.DataFrame, stays: Stays) -> dict[str, float]:
        """Of one learner's pairs of adjacent choices."""
        return {
            "switching": share_of(~stays.stayed),
            "win_stay": share_of(stays.stayed[stays.after_win]),
            "lose_shift": share_of(~stays.stayed[stays.after_loss]),
        }

    def test(
        self, measures: Measures, people: pd.DataFrame, groupings: Sequence[str]
    ) -> Iterator[TestRow]:
        """Group tests of its own tables. Every column of `measures.people` is tested anyway."""
        yield from ()

    def check_model(
        self, task: Task, model: LearningModel, fit: BehaviorFit, rng: np.random.Generator
    ) -> Tables:
        """Simulations that bear on the main model, besides the learning curve."""
        return {}

    @staticmethod
    def figures(saved: Saved) -> Iterator[Figure]:
        yield from ()

    @property
    def _earns(self) -> bool:
        return bool(self.own_reward and self.study.trials.choice and self.study.trials.reward)

    def _measure_learner(self, rows: pd.DataFrame, wins: pd.Series) -> dict[str, float]:
        keys = self.study.trials
        found = {"share_missed": self._share_missed(rows)} | self.choice_measures(rows)
        if keys.response:
            found["mean_response"] = rows["response"].mean()
        if self._earns:
            found["earnings"] = self._earnings(rows)
        # To stay means nothing where the next trial has another offer or cue.
        if keys.choice and keys.reward and not (keys.offered or keys.state):
            found |= self.stay_measures(rows, find_stays(rows, wins))
        return found

    def _share_missed(self, rows: pd.DataFrame) -> float:
        """A number is missed wherever one was to be scored, even if the outcome was seen."""
        if not self.study.trials.response or self.study.trials.choice:
            return rows["missed"].mean()
        asked = rows[rows["scored"]] if "scored" in rows else rows
        return asked["response"].isna().mean()

    def _earnings(self, rows: pd.DataFrame) -> float:
        """In the study's own points, if they are numbers."""
        source = self.study.trials.reward
        points = rows["original_reward" if source == "reward" else source]
        if points.dtype.kind not in "fi":
            points = rows["reward"]
        return points[rows["reward"].notna()].sum()
