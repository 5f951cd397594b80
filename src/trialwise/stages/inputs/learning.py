"""Apply a study's [learning] section to its trial table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from trialwise.behavior.fit import BehaviorFit, check_rewards, fit_behavior
from trialwise.behavior.model import LearningModel
from trialwise.behavior.replicas import Task
from trialwise.behavior.signals import STANDARD, Signal
from trialwise.errors import InputError, listing, located, require
from trialwise.io.keyed_tables import read_joined
from trialwise.labels import id_key
from trialwise.stages.inputs.trial_table import (
    LABEL_ROLES,
    TRIAL_KEYS,
    add_columns,
    derive,
    later_formulas,
    reset_columns,
)
from trialwise.study.definition import Study
from trialwise.study.models import study_models

STRUCTURE = ["onset", "duration", "missed", "scored", "no_feedback", "reward", *LABEL_ROLES]
FIRST = [*TRIAL_KEYS, "onset", "choice", "reward", "value", "delta", "alpha", "rate_label"]


@dataclass(frozen=True)
class Behavior:
    """The trial table and what goes with it: models, and parameters or trial-wise values made elsewhere."""

    study: Study
    trials: pd.DataFrame
    models: Sequence[LearningModel]
    parameters: pd.DataFrame | None = None
    values: pd.DataFrame | None = None

    @cached_property
    def _reading(self) -> dict[str, Any]:
        study = self.study
        return {
            "options": study.trials.options or None,
            "reset": reset_columns(study),
            "fit_by": study.learning.fit_by,
        }

    @cached_property
    def signals(self) -> dict[str, Signal]:
        """What is declared about the trial table's columns, derived ones included."""
        return dict(STANDARD)

    @cached_property
    def task(self) -> Task:
        return Task(self.trials, **self._reading)

    def fit(
        self,
        model: LearningModel,
        parameters: pd.DataFrame | None = None,
        method: str | None = None,
    ) -> BehaviorFit:
        """Fit a model, or replay these parameters."""
        method = method or self.study.learning.method
        return fit_behavior(
            self.trials,
            model,
            method,
            prior_by=self.study.learning.prior_by,
            parameters=parameters,
            seed=self.study.seed,
            **self._reading,
        )

    def fit_main(self) -> BehaviorFit:
        if self.parameters is None:
            return self.fit(self.models[0])
        with located(self.study.learning.parameters):
            return self.fit(self.models[0], self._given_parameters(self.parameters))

    def rehearse(self) -> pd.DataFrame:
        """The complete trial table under arbitrary parameters, to find problems before any fit."""
        if not self.models or self.parameters is not None:
            return self.complete(self.fit_main() if self.models else None)
        people = self.trials[["participant_id", *self.study.learning.fit_by]].drop_duplicates()
        with located(self.study.path):
            for model in self.models[::-1]:
                check_rewards(model, self.trials["reward"].to_numpy())
                fit = self.fit(
                    model,
                    people.assign(
                        **{name: bounds.at(np.array(0.4)) for name, bounds in model.free.items()}
                    ),
                )
        return self.complete(fit)

    def complete(self, fit: BehaviorFit | None) -> pd.DataFrame:
        """The trials with a fit's series, the values from elsewhere, and the derived columns."""
        trials = (
            self.trials
            if fit is None
            else add_columns(self.trials, {name: fit.trials[name] for name in fit.series})
        )
        if self.values is not None:
            with located(self.study.learning.values):
                if fit and (both := set(fit.series) & set(self.values)):
                    raise InputError(
                        f"the model gives {listing(sorted(both))} too. Rename these columns, or remove `model`."
                    )
                timing = [
                    x for event in self.study.events.values() for x in (event.onset, event.duration)
                ]
                ours = trials.columns.intersection(
                    [*STRUCTURE, *timing]
                )  # an exported table often repeats these
                trials = add_columns(
                    trials, join_values(trials, self.values.drop(columns=ours, errors="ignore"))
                )
        with located(self.study.path):
            trials = derive(trials, later_formulas(self.study))
        return trials[
            [
                *(name for name in FIRST if name in trials),
                *(name for name in trials if name not in FIRST),
            ]
        ]

    def _given_parameters(self, table: pd.DataFrame) -> pd.DataFrame:
        """The main model's rows, with the levels of `fit_by` spelt as in the trials."""
        if "model" in table and (table["model"] == self.models[0].name).any():
            table = table[table["model"] == self.models[0].name]
        require("column", self.study.learning.fit_by, table.columns)
        spelling = {
            key: {id_key(x): x for x in self.trials[key].unique()}
            for key in self.study.learning.fit_by
        }
        return table.assign(
            **{key: table[key].map(id_key).map(known) for key, known in spelling.items()}
        )


def load_behavior(study: Study, trials: pd.DataFrame) -> Behavior:
    models, learning, ids = (
        study_models(study),
        study.learning,
        list(trials["participant_id"].unique()),
    )
    parameters = values = None
    if learning.parameters:
        parameters = read_joined(learning.parameters, study, list(models[0].parameters), ids)
    if learning.values:
        values = read_joined(learning.values, study, [], ids, study.modulators)
    return Behavior(study, trials, models, parameters, values)


def join_values(trials: pd.DataFrame, values: pd.DataFrame) -> dict[str, np.ndarray]:
    """The columns of `values` in the order of `trials`, joined by key. Only missed trials may be absent."""
    require("column", ["participant_id", "trial"], values.columns)
    keys = [key for key in TRIAL_KEYS if key in values and values[key].notna().any()]
    values = values[values["participant_id"].isin(trials["participant_id"])]
    ours, theirs = (
        pd.MultiIndex.from_frame(table[keys].apply(_key_labels)) for table in (trials, values)
    )

    def first(table: pd.DataFrame, bad: np.ndarray) -> str:
        return f"{bad.sum()} trial(s), first " + ", ".join(
            f"{key} {x}" for key, x in table[keys][bad].iloc[0].items()
        )

    if ours.has_duplicates:
        raise InputError(
            f"{listing(keys)} do not tell the trials apart. Add the columns run, session or task."
        )
    if theirs.has_duplicates:
        raise InputError(
            f"several rows are for {first(values, theirs.duplicated())}. Keep one each."
        )
    if (unmatched := ~theirs.isin(ours)).any():
        raise InputError(
            f"the study does not have {first(values, unmatched)}. Number trials as in behavior/trials.tsv."
        )
    position = theirs.get_indexer(ours)
    if (absent := (position < 0) & ~trials["missed"].to_numpy(bool)).any():
        raise InputError(
            f"there is no row for {first(trials, absent)}. Add a row for every answered trial."
        )
    joined = (
        values.drop(columns=TRIAL_KEYS, errors="ignore").reset_index(drop=True).reindex(position)
    )
    return {
        name: column.mask(trials["missed"].to_numpy(bool)).to_numpy()
        for name, column in joined.items()
    }


def _key_labels(column: pd.Series) -> pd.Series:
    return column.map({label: id_key(label) for label in column.dropna().unique()})
