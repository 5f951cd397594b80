"""Fit the learning models to the whole study, and write the trial table."""

import numpy as np
import pandas as pd

from trialwise.behavior.comparison import compare_models
from trialwise.behavior.gains import GainSamples
from trialwise.io import names
from trialwise.io.fingerprints import digest
from trialwise.stages.inputs.learning import load_behavior
from trialwise.stages.job import Job
from trialwise.study.models import model_files

RECORD = "behavior"


def behavior_key(job: Job, trials: pd.DataFrame) -> str:
    study = job.study
    return digest(
        study.seed, study.trials, study.learning, study.data.columns, model_files(study), trials
    )


def run_behavior(job: Job, trials: pd.DataFrame, sources: list[str], simulated: bool) -> bool:
    """Returns whether anything had to be done."""
    key, learning = behavior_key(job, trials), job.study.learning
    with job.outputs.lock(RECORD):
        if job.outputs.is_current(RECORD, key):
            return False
        behavior = load_behavior(job.study, trials)
        fits = (
            [behavior.fit_main(), *map(behavior.fit, behavior.models[1:])]
            if behavior.models
            else []
        )
        table = behavior.complete(fits[0] if fits else None)
        files: list = [
            *sources,
            *model_files(job.study),
            *filter(None, [learning.parameters, learning.values]),
        ]
        with job.outputs.writing(
            RECORD, key, job.settings("seed", "data", "trials", "learning", "exclude"), files
        ) as draft:
            draft.facts["models"] = {
                model.name: {
                    "bounds": {
                        name: [bounds.low, bounds.high] for name, bounds in model.free.items()
                    },
                    "fixed": model.fixed,
                    "initial_value": model.initial_value,
                    "options": model.options,
                }
                for model in behavior.models
            }
            draft.facts["simulated"] = simulated
            draft.provenance["Models"] = draft.facts["models"]
            draft.table(names.TRIALS, table)
            for participant, rows in table.groupby("participant_id"):
                draft.table(names.own_trials(participant), rows)
            if fits and (samples := fits[0].alpha_calibration):
                np.savez(draft.path(names.CALIBRATION), **vars(samples))
            if fits:
                parameters = pd.concat([fit.parameters for fit in fits], ignore_index=True)
                last = list(
                    parameters.columns[parameters.columns.get_loc("log_likelihood") :].intersection(
                        fits[0].parameters.columns
                    )
                )
                draft.table(
                    names.PARAMETERS,
                    parameters[[*parameters.columns.drop(last), *last]],
                    "A parameter of the model.",
                )
                draft.table(names.COMPARISON, compare_models(parameters))
    return True


def load_calibrations(job: Job) -> dict[str, GainSamples]:
    """The calibration of each signal that has one, by its column in the trial table."""
    if not (path := job.outputs.root / names.CALIBRATION).exists():
        return {}
    with np.load(path) as arrays:
        return {"alpha": GainSamples(**arrays)}
