"""Probabilistic selection: pairs are trained, perhaps with an instruction, and then tested."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import number_options
from trialwise.behavior.layout import split_offer
from trialwise.errors import InputError, located
from trialwise.group.repeated import mixed_model
from trialwise.labels import match_key
from trialwise.paradigms.generic import Exclusion, Figure, Measures, Paradigm, Saved, TestRow
from trialwise.paradigms.selection import pairs
from trialwise.study.definition import Study
lazy from trialwise.paradigms.selection.value_plots import plot_final_values

ITERATIONS = "behavior/iterations.tsv"
BLOCKS = "behavior/blocks.tsv"
FINAL_VALUES = "behavior/final_values.tsv"
TRIAL_TYPES = (["choose_a", "avoid_b"], ["choose_i", "avoid_i"])


class Repeated(NamedTuple):
    """A table with a `score` for each participant at each level of the column `factor`."""

    name: str
    table: pd.DataFrame
    factor: str


class Selection(Paradigm):
    """Its own measures need the options' chances of a reward: as given, or those of A to F."""

    name = "selection"
    columns = pairs.COLUMNS
    rules = {"min_test_accuracy": "`offered` and `no_feedback` under [trials]"}

    @classmethod
    def suits(cls, study: Study) -> bool:
        return bool(study.trials.choice and study.trials.offered)

    def check(self) -> None:
        if not self.suits(self.study):
            raise InputError("a selection task needs `choice` and `offered` under [trials].")
        if self.study.exclude.min_test_accuracy is not None and not self.study.trials.no_feedback:
            needs = self.rules["min_test_accuracy"]
            raise InputError(f"[exclude] min_test_accuracy needs {needs}.")

    def check_trials(self, trials: pd.DataFrame) -> None:
        keys = self.study.trials
        if keys.instructed and self.study.learning.model:
            options = keys.options or _options_in(trials)
            with located(self.study.path):
                number_options(trials.loc[~trials["missed"], "instructed"], options)
        is_relied_on = keys.paradigm or self.study.exclude.min_test_accuracy is not None
        if is_relied_on and not self._probabilities(trials):
            raise InputError(
                f"{self.study.path}: the measures of a selection task, and min_test_accuracy, "
                "need each option's `probabilities` under [measures]."
            )

    def exclude_trials(self, trials: pd.DataFrame) -> tuple[np.ndarray | None, list[Exclusion]]:
        """The iterations whose accuracy on the easiest test pair is at or under the limit."""
        limit = self.study.exclude.min_test_accuracy
        if limit is None:
            return None, []
        probabilities = self._probabilities(trials)
        numbered = self._with_iterations(trials).reset_index(drop=True)
        excluded = np.zeros(len(trials), bool)
        reasons = []
        for (name, *_, number), rows in numbered.groupby(self._iteration_keys):
            described = pairs.describe_pairs(rows, probabilities)
            accuracy = pairs.easiest_test_accuracy(described, probabilities)
            if accuracy <= limit:
                excluded[rows.index] = True
                cause = f"{accuracy:.0%} accuracy on the easiest test pair"
                reason = f"iteration {number} only, for {cause}"
                reasons.append(Exclusion(name, "iteration", reason))
        return excluded, reasons

    def reason_to_exclude(self, rows: pd.DataFrame) -> str | None:
        reason = super().reason_to_exclude(rows)
        has_criterion = self.study.exclude.min_test_accuracy is not None
        if not reason and has_criterion and not rows["scored"].any():
            return "no iteration met the test-phase criterion"
        return reason

    def describe_rules(self) -> Iterator[str]:
        yield from super().describe_rules()
        limit = self.study.exclude.min_test_accuracy
        if limit is not None:
            yield (
                f"Iterations with at most {100 * limit:g} % test accuracy on the easiest "
                "uninstructed pair were excluded."
            )

    def measure(self, trials: pd.DataFrame) -> Measures:
        if self.study.exclude.min_test_accuracy is not None:
            trials = trials[~trials["excluded"]]
        people = super().measure(trials).people
        probabilities = self._probabilities(trials)
        if not probabilities:
            return Measures(people)

        settings = self.study.measures
        keys = self._iteration_keys
        rows = pairs.describe_pairs(self._with_iterations(trials), probabilities)
        scores = pairs.selection_measures(rows, keys, probabilities, settings.novel_pairs_only)
        tables = {}
        if self.study.trials.instructed:
            scores = scores.merge(pairs.instruction_following(rows, keys), how="left")
            if settings.block:
                in_blocks = rows.assign(block=rows[settings.block])
                tables[BLOCKS] = pairs.instruction_following(in_blocks, [*keys, "block"])
            if "updated_value" in rows:
                tables[FINAL_VALUES] = pairs.final_values(rows, keys, probabilities)
        by_learner = scores.drop(columns="iteration").groupby(self.study.layout.keys)
        people = people.merge(by_learner.mean().reset_index(), how="left")
        return Measures(people, {ITERATIONS: scores} | tables)

    def test(
        self, measures: Measures, people: pd.DataFrame, groupings: Sequence[str]
    ) -> Iterator[TestRow]:
        """Mixed models of each grouping and dose, crossed with block, iteration or trial type."""
        values = measures.tables.get(FINAL_VALUES)
        if values is not None and len(values):
            for row in mixed_model(values, "value", "instruction", "probability"):
                yield {"contrast": "final_value"} | row
        doses = [f"{gene}_dose" for gene in self.study.group.genotypes]
        for by in [*groupings, *doses]:
            for name, table, factor in self._repeated_scores(measures):
                scores = table[["participant_id", "score", factor]]
                joined = scores.merge(people[["participant_id", by]])
                for row in mixed_model(joined, "score", by, factor):
                    yield {"contrast": name, "by": by} | row

    @staticmethod
    def figures(saved: Saved) -> Iterator[Figure]:
        values = saved.table(FINAL_VALUES)
        if len(values):
            caption = "Learnt values with and without instruction."
            yield Figure("learnt_values", caption, partial(plot_final_values, values))

    def _repeated_scores(self, measures: Measures) -> Iterator[Repeated]:
        blocks = measures.tables.get(BLOCKS)
        if blocks is not None and len(blocks):
            name = "instruction_following"
            yield Repeated(name, blocks.rename(columns={name: "score"}), "block")
        scores = measures.tables.get(ITERATIONS)
        if scores is None:
            return
        for both in TRIAL_TYPES:
            stacked = scores.melt("participant_id", both, "trial_type", "score")
            yield Repeated(" and ".join(both), stacked, "trial_type")
        for name in scores.columns.difference(self._iteration_keys):
            yield Repeated(name, scores.rename(columns={name: "score"}), "iteration")

    def _probabilities(self, trials: pd.DataFrame) -> dict[str, float]:
        """By the options' spelling in the trials. Empty unless every option has one."""
        given = self.study.measures.probabilities or pairs.PROBABILITIES
        known = {match_key(name): value for name, value in given.items()}
        options = _options_in(trials)
        if set(map(match_key, options)) != set(known):
            return {}
        return {name: known[match_key(name)] for name in options}

    @property
    def _iteration_keys(self) -> list[str]:
        return [*self.study.layout.keys, "iteration"]

    def _with_iterations(self, trials: pd.DataFrame) -> pd.DataFrame:
        """Number each learner's stretches between resets, from 1."""
        layout = self.study.layout
        learner = [trials[key].to_numpy() for key in layout.keys]
        numbers = pd.Series(layout.stretches(trials)).groupby(learner).rank("dense")
        return trials.assign(iteration=numbers.to_numpy(int))


def _options_in(trials: pd.DataFrame) -> list[str]:
    chosen = list(trials["choice"].dropna().unique())
    offers = [split_offer(offer, chosen) for offer in trials["offered"].dropna().unique()]
    return sorted(set().union(*offers))
