"""Apply a study's [learning] section to its trial table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import TrialArrays
from trialwise.behavior.derived import follow
from trialwise.behavior.fit import BehaviorFit, fit_model
from trialwise.behavior.model import LearningModel
from trialwise.behavior.replicas import Task
from trialwise.behavior.rewards import check_outcome_is_named, check_outcomes, credits_the_choice
from trialwise.behavior.signals import STANDARD, Signal
from trialwise.errors import InputError, listing, located, require
from trialwise.io.keyed_tables import read_joined
from trialwise.paradigms.generic import Paradigm
from trialwise.paradigms.registry import PARADIGM_LABELS, study_paradigm
from trialwise.stages.inputs.imported import join_values, match_parameters
from trialwise.stages.inputs.new_columns import add_columns, derive, later_formulas
from trialwise.stages.inputs.trial_table import TRIAL_KEYS
from trialwise.study.definition import Study
from trialwise.study.models import study_models
from trialwise.study.sections import LABEL_ROLES

STRUCTURE = ["onset", "duration", "missed", "scored", "no_feedback", "reward", *LABEL_ROLES]
REHEARSAL_SHARE = 0.4  # of each parameter's range; not the middle, which for many is zero


@dataclass(frozen=True)
class Behavior:
    """The trial table, its models, and parameters or trial-wise values made elsewhere."""

    study: Study
    trials: pd.DataFrame
    models: Sequence[LearningModel]
    parameters: pd.DataFrame | None = None
    values: pd.DataFrame | None = None

    @cached_property
    def signals(self) -> dict[str, Signal]:
        """What is declared about the trial table's columns, derived ones included."""
        declared = self.models[0].signals if self.models else {}
        return follow({**STANDARD, **declared}, later_formulas(self.study))

    @cached_property
    def own_reward(self) -> bool:
        """As the study file says, or else as its models take the rewards."""
        stated = self.study.trials.own_reward
        if stated is not None:
            return stated
        return not self.models or any(credits_the_choice(x, self._arrays) for x in self.models)

    @cached_property
    def paradigm(self) -> Paradigm:
        return study_paradigm(self.study, self.own_reward)

    @cached_property
    def task(self) -> Task:
        response = self.models[0].response_model
        return self.paradigm.task(self.trials, self.study.layout, response, self.own_reward)

    def fit(self, model: LearningModel, parameters: pd.DataFrame | None = None) -> BehaviorFit:
        """Fit a model, or replay these parameters."""
        study = self.study
        return fit_model(
            self.trials,
            model,
            study.layout,
            study.learning.method,
            study.learning.prior_by,
            parameters,
            study.seed,
        )

    def fit_main(self) -> BehaviorFit:
        main = self.models[0]
        if self.parameters is None:
            return self.fit(main)
        learning = self.study.learning
        with located(learning.parameters):
            given = match_parameters(self.parameters, main.name, self.trials, learning.fit_by)
            return self.fit(main, given)

    def rehearse(self) -> pd.DataFrame:
        """The complete trial table under arbitrary parameters, to find problems before any fit."""
        if not self.models:
            return self.complete(None)
        main, *others = self.models
        fit = self._rehearse(main) if self.parameters is None else self.fit_main()
        for model in others:
            self._rehearse(model)
        if self.study.trials.own_reward is not False:
            with located(self.study.path):
                for model in self.models:
                    check_outcome_is_named(model, self._arrays)
        trials = self.complete(fit)
        for name, signal in main.signals.items():
            with located(f"{self.study.path}: the signal {name} of {main.name}"):
                require("trial column", signal.columns, trials.columns)
        return trials

    def complete(self, fit: BehaviorFit | None) -> pd.DataFrame:
        """The trials with a fit's signals, the values from elsewhere, and the derived columns."""
        series = fit.series if fit else []
        trials = self.trials
        if fit:
            trials = add_columns(trials, {name: fit.trials[name] for name in series})
        if self.values is not None:
            with located(self.study.learning.values):
                trials = add_columns(trials, self._imported(self.values, trials, series))
        with located(self.study.path):
            trials = derive(trials, later_formulas(self.study))
        first = [name for name in self._leading_columns if name in trials]
        return trials[[*first, *trials.columns.drop(first)]]

    @property
    def _leading_columns(self) -> list[str]:
        responses = ["choice", "response"] if self.study.trials.response else ["choice"]
        signals = ["value", "delta", "alpha"]
        return [*TRIAL_KEYS, "onset", *responses, "reward", *signals, *PARADIGM_LABELS]

    @cached_property
    def _arrays(self) -> TrialArrays:
        return self.study.layout.encode(self.trials, self.models[0].response_model).arrays

    def _rehearse(self, model: LearningModel) -> BehaviorFit:
        learners = self.trials[self.study.layout.keys].drop_duplicates()
        arbitrary = {name: bounds.at(REHEARSAL_SHARE) for name, bounds in model.free.items()}
        with located(self.study.path):
            check_outcomes(model, self._arrays)
            model.response_model.check(model, self._arrays)
            return self.fit(model, learners.assign(**arbitrary))

    def _imported(
        self, values: pd.DataFrame, trials: pd.DataFrame, series: list[str]
    ) -> dict[str, np.ndarray]:
        both = sorted(set(series) & set(values))
        if both:
            raise InputError(
                f"the model gives {listing(both)} too. Rename these columns, or remove `model`."
            )
        timing = [x for event in self.study.events.values() for x in (event.onset, event.duration)]
        # An exported table often repeats these.
        ours = trials.columns.intersection([*STRUCTURE, *self.study.trials.roles, *timing])
        return join_values(trials, values.drop(columns=ours, errors="ignore"))


def load_behavior(study: Study, trials: pd.DataFrame) -> Behavior:
    models = study_models(study, trials)
    learning = study.learning
    ids = list(trials["participant_id"].unique())
    parameters = None
    if learning.parameters:
        parameters = read_joined(learning.parameters, study, list(models[0].parameters), ids)
    values = None
    if learning.values:
        values = read_joined(learning.values, study, [], ids, study.modulators)
    return Behavior(study, trials, models, parameters, values)
