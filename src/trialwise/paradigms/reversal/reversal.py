"""Reversal learning: the options stay, and the best one changes (Hernaus et al., 2018)."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from trialwise.behavior.fit import BehaviorFit
from trialwise.behavior.layout import segments
from trialwise.behavior.model import LearningModel
from trialwise.behavior.replicas import Task
from trialwise.errors import InputError
from trialwise.labels import file_label
from trialwise.paradigms.anova import mixed_anovas
from trialwise.paradigms.generic import Figure, Measures, Paradigm, Saved, Tables, TestRow
from trialwise.paradigms.reversal import shift_measures
from trialwise.paradigms.reversal.constant_rate import fit_to_constant_rate, rate_varies
from trialwise.paradigms.reversal.reversal_task import ReversalTask
from trialwise.paradigms.reversal.shifts import OFFSETS, find_shifts, label_rates
from trialwise.paradigms.stays import Stays
from trialwise.study.definition import Study
lazy from trialwise.paradigms.reversal.shift_plots import plot_shift_curve

CURVES = "behavior/shift_curves.tsv"
CONSTANT_RATE_CURVES = "behavior/constant_rate_curves.tsv"
MOST_GROUPINGS = 3  # that get a figure each


class Reversal(Paradigm):
    name = "reversal"
    task = ReversalTask
    columns = shift_measures.COLUMNS
    labels = ("rate_label",)
    rules = {"min_shifts": "`choice` and `best` under [trials], without `offered` or `state`"}

    @classmethod
    def suits(cls, study: Study) -> bool:
        """With changing offers or cues, the best option changes without any shift."""
        keys = study.trials
        return bool(keys.choice and keys.best and not (keys.offered or keys.state))

    @classmethod
    def lends_labels(cls, study: Study) -> bool:
        return bool(study.trials.best)

    def check(self) -> None:
        if not (self.study.trials.choice and self.study.trials.best):
            raise InputError("a reversal task needs `choice` and `best` under [trials].")

    def label(self, trials: pd.DataFrame) -> dict[str, np.ndarray]:
        keys = self.study.trials
        answered = ~trials["missed"].to_numpy(bool)
        labels = np.zeros(len(trials), int)
        stretch = segments(trials, self.study.layout.keys)
        for rows in trials.groupby(stretch).indices.values():
            best = trials["best"].iloc[rows]
            labels[rows] = label_rates(best, answered[rows], keys.label_order, keys.label_overlap)
        return {"rate_label": labels}

    def reason_to_exclude(self, rows: pd.DataFrame) -> str | None:
        reason = super().reason_to_exclude(rows)
        fewest = self.study.exclude.min_shifts
        count = len(find_shifts(rows["best"]))
        if not reason and count < fewest:
            return f"reached {count} shifts; at least {fewest} are needed"
        return reason

    def describe_rules(self) -> Iterator[str]:
        yield from super().describe_rules()
        if fewest := self.study.exclude.min_shifts:
            yield f"Participants who reached fewer than {fewest} shift(s) were excluded."

    def measure(self, trials: pd.DataFrame) -> Measures:
        people = super().measure(trials).people
        curves = self._curves(trials)
        if "alpha" in curves:
            each_learners = curves["alpha"].to_numpy().reshape(-1, len(OFFSETS))
            people = people.join(pd.DataFrame(map(shift_measures.curve_measures, each_learners)))
        return Measures(people, {CURVES: curves})

    def choice_measures(self, rows: pd.DataFrame) -> dict[str, float]:
        choice = rows["choice"].to_numpy(object)
        return shift_measures.choice_measures(choice, rows["best"], self._counted_shifts(rows))

    def stay_measures(self, rows: pd.DataFrame, stays: Stays) -> dict[str, float]:
        after_shifts = shift_measures.stay_measures(stays, self._counted_shifts(rows))
        return super().stay_measures(rows, stays) | after_shifts

    def test(
        self, measures: Measures, people: pd.DataFrame, groupings: Sequence[str]
    ) -> Iterator[TestRow]:
        curves = measures.tables[CURVES]
        if "alpha" not in curves:
            return
        around = curves.pivot_table("alpha", "participant_id", "position", dropna=False)
        windows = {"alpha_before_shifts": around.loc[:, :0], "alpha_around_shifts": around}
        for name, scores in windows.items():
            for row in mixed_anovas(scores, "position", people, groupings):
                yield {"contrast": name} | row

    def check_model(
        self, task: Task, model: LearningModel, fit: BehaviorFit, rng: np.random.Generator
    ) -> Tables:
        if not (task.pays_choices and rate_varies(fit)):
            return {}
        trials = fit_to_constant_rate(self.study, task, model, rng)
        return {CONSTANT_RATE_CURVES: self._curves(trials).drop(columns="old_best")}

    @staticmethod
    def figures(saved: Saved) -> Iterator[Figure]:
        curves = saved.with_groups(CURVES)
        null = saved.table(CONSTANT_RATE_CURVES)
        groupings: Sequence[str | None] = saved.groupings[:MOST_GROUPINGS] or [None]
        drawable = curves.dropna(axis=1, how="all")
        if "old_best" in drawable:
            caption = (
                "Perseveration: choices of the option that was best before a shift. Bands are "
                "95 % intervals."
            )
            plot = partial(plot_shift_curve, curves, "old_best", groupings[0])
            yield Figure("perseveration", caption, plot)
        if "alpha" in drawable:
            caption = "The learning rate around shifts"
            if len(null):
                caption += ", beside what constant-rate learners would seem to show."
            for by in groupings:
                plot = partial(plot_shift_curve, curves, "alpha", by, null)
                yield Figure(f"alpha_by_{file_label(by or 'all')}", caption, plot)

    def _counted_shifts(self, rows: pd.DataFrame) -> np.ndarray:
        return find_shifts(rows["best"])[: self.study.measures.n_shifts or None]

    def _curves(self, trials: pd.DataFrame) -> pd.DataFrame:
        keys = self.study.layout.keys
        tables = []
        for key, rows in trials.groupby(keys):
            curves = shift_measures.curves(rows, self._counted_shifts(rows))
            tables.append(pd.DataFrame(dict(zip(keys, key, strict=True)) | curves))
        return pd.concat(tables, ignore_index=True)
