"""Behavioural measures, checks of the model, and their group tests. None of them bears on the regressors."""

import numpy as np
import pandas as pd

from trialwise.behavior.fit import BehaviorFit
from trialwise.behavior.models.delta_rules import RescorlaWagner
from trialwise.behavior.recovery import predict_curves, recover
from trialwise.errors import located
from trialwise.group.sample import describe
from trialwise.io import names
from trialwise.io.fingerprints import digest
from trialwise.paradigms.generic import measure, shift_curves
from trialwise.stages.behavior import fits as fitting
from trialwise.stages.behavior.group_tests import behavior_tests, demographic_columns, stack_effects
from trialwise.stages.inputs.gathered import Inputs
from trialwise.stages.inputs.learning import Behavior, load_behavior
from trialwise.stages.inputs.people import derive_columns, groupings
from trialwise.stages.job import Job

MEASURES, CHECKS, RECOVERY = "behavior.measures", "behavior.checks", "behavior.recovery"
SECTIONS = ("seed", "data", "trials", "learning", "exclude", "measures")


def main_parameters(job: Job) -> pd.DataFrame:
    """The main model's rows and free parameters in the saved table."""
    if not job.study.learning.model:
        return pd.DataFrame()
    name, model = next(iter(job.outputs.record(fitting.RECORD)["Facts"]["models"].items()))
    table = job.outputs.table(names.PARAMETERS, job.study.learning.fit_by)
    return table.loc[table["model"] == name, [*job.study.learner_keys, "model", *model["bounds"]]]


def run_measures(job: Job, inputs: Inputs) -> bool:
    """Returns whether anything had to be done."""
    study, outputs = job.study, job.outputs
    exclusions = inputs.exclusion_table(behavior_only=True)
    key = digest(
        outputs.key(fitting.RECORD),
        study.measures,
        study.group,
        inputs.dataset.participants,
        exclusions,
    )
    with outputs.lock(MEASURES):
        if outputs.is_current(MEASURES, key):
            return False
        sources = [outputs.root / names.TRIALS, *filter(None, [inputs.dataset.participants_path])]
        with outputs.writing(
            MEASURES, key, job.settings(*SECTIONS, "group"), sources, [fitting.RECORD]
        ) as draft:
            trials, people = (
                outputs.table(names.TRIALS, study.learning.fit_by),
                inputs.dataset.participants,
            )
            with located(inputs.dataset.participants_path or study.path):
                people = derive_columns(
                    study, people[people["participant_id"].isin(trials["participant_id"])]
                )
                draft.facts["groupings"] = groupings(study)
                draft.table(names.BEHAVIOR_SAMPLE, people[["participant_id", *groupings(study)]])
                draft.table(names.BEHAVIOR_EXCLUSIONS, exclusions)
                if columns := demographic_columns(study, people):
                    draft.table(
                        names.DEMOGRAPHICS,
                        describe(people, columns, next(iter(groupings(study)), None)),
                    )
                if study.trials.choice:
                    measures = measure(study, trials)
                    for kind, name in names.MEASURES.items():
                        if len(table := getattr(measures, kind)):
                            draft.table(name, table)
                    effects = stack_effects(study, measures, main_parameters(job))
                    draft.table(
                        names.BEHAVIOR_TESTS, behavior_tests(study, measures, effects, people)
                    )
    return True


def run_checks(job: Job, trials: pd.DataFrame) -> bool:
    """Simulate from the saved parameters: the learning curve, and the alpha curve of constant-rate learners."""
    outputs, key = job.outputs, digest(job.outputs.key(fitting.RECORD), job.study.measures)
    with outputs.lock(CHECKS):
        if outputs.is_current(CHECKS, key):
            return False
        behavior, rng = load_behavior(job.study, trials), np.random.default_rng(job.study.seed)
        model, task = behavior.models[0], behavior.task
        fit = behavior.fit(model, main_parameters(job))
        with outputs.writing(
            CHECKS,
            key,
            job.settings(*SECTIONS),
            [outputs.root / names.PARAMETERS],
            [fitting.RECORD],
        ) as draft:
            draft.table(names.PREDICTIONS, predict_curves(task, model, fit, rng))
            if job.study.has_shifts and _rate_varies(fit):
                draft.table(names.NULL_CURVES, _constant_rate_curves(behavior, rng))
    return True


def _rate_varies(fit: BehaviorFit) -> bool:
    return (
        "alpha" in fit.series and fit.trials.groupby("participant_id")["alpha"].std().max() > 1e-9
    )


def _constant_rate_curves(behavior: Behavior, rng: np.random.Generator) -> pd.DataFrame:
    """The main model's alpha curve for simulated people who are like the study's, but whose rate never changes."""
    main, task, study = behavior.models[0], behavior.task, behavior.study
    bounds = {name: value for name, value in main.bounds.items() if name == "gamma"}
    constant = RescorlaWagner(bounds=bounds, initial_value=main.initial_value)
    simulated = task.simulate(constant, behavior.fit(constant, method="posterior").draw(rng), rng)
    fitted = task.fit(simulated, main, study.learning.method, seed=study.seed)
    return shift_curves(study, fitted.trials).drop(columns="old_best")


def run_recovery(job: Job, trials: pd.DataFrame, n_cohorts: int) -> bool:
    """Returns whether anything had to be done."""
    outputs, study = job.outputs, job.study
    key = digest(outputs.key(fitting.RECORD), n_cohorts)
    with outputs.lock(RECOVERY):
        if outputs.is_current(RECOVERY, key):
            return False
        behavior = load_behavior(study, trials)
        found = recover(
            behavior.task, behavior.models, study.learning.method, n_cohorts, study.seed
        )
        settings = job.settings(*SECTIONS) | {"n_cohorts": n_cohorts}
        with outputs.writing(
            RECOVERY, key, settings, [outputs.root / names.TRIALS], [fitting.RECORD]
        ) as draft:
            draft.table(names.RECOVERY, found.summary)
            draft.table(names.RECOVERED_PARAMETERS, found.parameters)
            draft.table(names.CONFUSION, found.confusion)
    return True
