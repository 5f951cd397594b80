"""Checks of the models by simulation. None of them bears on the regressors."""

import numpy as np
import pandas as pd

from trialwise.behavior.recovery import Recovery, predict_curves, recover, recover_assumed
from trialwise.errors import InputError
from trialwise.io import names
from trialwise.io.draft import Draft
from trialwise.io.fingerprints import digest
from trialwise.io.outputs import Origin
from trialwise.records.behavior_facts import CHECKS, FITS, RECOVERY
from trialwise.stages.behavior.fits import SECTIONS, main_parameters
from trialwise.stages.inputs.learning import Behavior, load_behavior
from trialwise.stages.inputs.new_columns import later_formulas
from trialwise.stages.job import Job


def run_checks(job: Job, trials: pd.DataFrame) -> bool:
    """Simulate from the saved parameters. Returns whether anything had to be done."""
    outputs = job.outputs
    origin = Origin(
        key=digest(outputs.key(FITS), job.study.measures),
        settings=job.settings(*SECTIONS, "measures"),
        sources=[outputs.root / names.PARAMETERS],
        upstream=[FITS],
    )

    def write(draft: Draft) -> None:
        behavior = load_behavior(job.study, trials)
        model = behavior.models[0]
        fit = behavior.fit(model, main_parameters(job))
        rng = np.random.default_rng(job.study.seed)
        tables = {names.PREDICTIONS: predict_curves(behavior.task, model, fit, rng)}
        tables |= behavior.paradigm.check_model(behavior.task, model, fit, rng)
        for name, table in tables.items():
            if len(table):
                draft.table(name, table, meanings=behavior.paradigm.columns)

    return outputs.update(CHECKS, origin, write)


def run_recovery(job: Job, trials: pd.DataFrame, n_cohorts: int) -> bool:
    """Returns whether anything had to be done."""
    outputs = job.outputs
    origin = Origin(
        key=digest(outputs.key(FITS), n_cohorts),
        settings=job.settings(*SECTIONS, "measures") | {"n_cohorts": n_cohorts},
        sources=[outputs.root / names.TRIALS],
        upstream=[FITS],
    )

    def write(draft: Draft) -> None:
        found = _recover(load_behavior(job.study, trials), n_cohorts)
        draft.table(names.RECOVERY, found.summary)
        if len(found.parameters):
            draft.table(names.RECOVERED_PARAMETERS, found.parameters)
        if len(found.confusion):
            draft.table(names.CONFUSION, found.confusion)

    return outputs.update(RECOVERY, origin, write)


def _recover(behavior: Behavior, n_cohorts: int) -> Recovery:
    study = behavior.study
    if not behavior.models:
        raise InputError(f"{study.path}: there is nothing to recover. Name a [learning] model.")
    task = behavior.task
    formulas = later_formulas(study)
    if task.response.has_likelihood:
        method = study.learning.method
        return recover(task, behavior.models, method, n_cohorts, study.seed, formulas)
    assumed = behavior.fit_main()
    return recover_assumed(task, behavior.models[0], assumed, n_cohorts, study.seed, formulas)
