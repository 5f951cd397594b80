"""Fit the models to the whole study, and write the trial table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from trialwise.behavior.comparison import compare_models
from trialwise.behavior.derived import downstream
from trialwise.behavior.fit import BehaviorFit
from trialwise.behavior.fitting.fitters import FITTERS
from trialwise.behavior.fitting.summary import GOODNESS
from trialwise.behavior.gains import GainSamples
from trialwise.behavior.model import LearningModel
from trialwise.behavior.signals import Signal
from trialwise.io import names
from trialwise.io.columns import known_columns
from trialwise.io.draft import Draft
from trialwise.io.fingerprints import digest
from trialwise.io.outputs import Origin
from trialwise.paradigms.registry import PARADIGM_COLUMNS, PARADIGM_LABELS
from trialwise.records.behavior_facts import FITS, FitFacts, ModelFacts
from trialwise.stages.inputs.learning import Behavior, load_behavior
from trialwise.stages.inputs.new_columns import later_formulas
from trialwise.stages.job import Job
from trialwise.study.models import model_files

SECTIONS = ("seed", "data", "trials", "learning", "exclude")


def run_behavior(job: Job, trials: pd.DataFrame, sources: list[str], simulated: bool) -> bool:
    """Returns whether anything had to be done."""
    study = job.study
    code = model_files(study)
    imported = filter(None, [study.learning.parameters, study.learning.values])
    files: list[Path | str] = [*sources, *code, *imported]
    key = digest(study.seed, study.trials, study.learning, study.data.columns, code, trials)

    def write(draft: Draft) -> FitFacts:
        return _write(draft, load_behavior(study, trials), simulated)

    return job.outputs.update(FITS, Origin(key, job.settings(*SECTIONS), files), write)


def main_parameters(job: Job) -> pd.DataFrame:
    """The main model's rows and free parameters in the saved table."""
    if not job.study.learning.model:
        return pd.DataFrame()
    name, model = next(iter(job.outputs.facts(FITS, FitFacts).models.items()))
    table = job.outputs.table(names.PARAMETERS, job.study.learning.fit_by)
    return table.loc[table["model"] == name, [*job.study.layout.keys, "model", *model.bounds]]


def trial_meanings(job: Job) -> dict[str, str]:
    """For the sidecar of any table that repeats columns of the trial table."""
    return job.outputs.facts(FITS, FitFacts).meanings


def load_calibrations(job: Job) -> dict[str, GainSamples]:
    """The calibration of each signal that has one, by its column in the trial table."""
    found = {}
    for signal, file in job.outputs.facts(FITS, FitFacts).calibrations.items():
        with np.load(job.outputs.root / file) as saved:
            arrays = {name: saved[name] for name in ("ids", "bins", "gains", "sd")}
        found[signal] = GainSamples(signal, **arrays)
    return found


def _write(draft: Draft, behavior: Behavior, simulated: bool) -> FitFacts:
    models = {model.name: _describe(model) for model in behavior.models}
    draft.provenance["Models"] = {
        name: model.model_dump(exclude={"source"}) for name, model in models.items()
    }
    main = behavior.fit_main() if behavior.models else None
    trials = behavior.complete(main)
    meanings = _trial_meanings(behavior, main)
    draft.table(names.TRIALS, trials, meanings)
    for participant, rows in trials.groupby("participant_id"):
        draft.table(names.own_trials(participant), rows)
    calibrations = {}
    if main:
        calibrations = _write_calibrations(draft, behavior, replace(main, trials=trials))
        others = [behavior.fit(model).parameters for model in behavior.models[1:]]
        _write_parameters(draft, behavior.models, [main.parameters, *others])
    return FitFacts(
        models=models,
        simulated=simulated,
        paradigm=behavior.paradigm.name,
        response=behavior.models[0].response_model.wording if behavior.models else None,
        method=FITTERS[behavior.study.learning.method].wording,
        own_reward=behavior.own_reward,
        calibrations=calibrations,
        meanings=meanings,
    )


def _describe(model: LearningModel) -> ModelFacts:
    return ModelFacts(
        bounds={name: (bounds.low, bounds.high) for name, bounds in model.free.items()},
        fixed=model.fixed,
        initial_value=model.initial_value,
        options=model.options,
        source=model.source,
    )


def _trial_meanings(behavior: Behavior, fit: BehaviorFit | None) -> dict[str, str]:
    """Of the trial table's columns that the paradigms, the formulas and the model add."""
    formulas = behavior.study.trials.derive
    ours = {*PARADIGM_LABELS, *behavior.study.trials.roles}
    meanings = {name: f"Derived as {formula}." for name, formula in formulas.items()}
    if fit:
        undeclared = [name for name in fit.series if name not in known_columns()]
        meanings |= dict.fromkeys(undeclared, Signal().description)
        meanings |= {name: x.description for name, x in behavior.models[0].signals.items()}
    return {name: text for name, text in PARADIGM_COLUMNS.items() if name in ours} | meanings


def _write_parameters(
    draft: Draft, models: Sequence[LearningModel], tables: list[pd.DataFrame]
) -> None:
    table = pd.concat(tables, ignore_index=True)
    last = [name for name in GOODNESS if name in table]
    parameters = [name for model in models for name in model.parameters]
    meanings = dict.fromkeys(parameters, "A parameter of the model.")
    draft.table(names.PARAMETERS, table[[*table.columns.drop(last), *last]], meanings=meanings)
    if models[0].response_model.has_likelihood:
        draft.table(names.COMPARISON, compare_models(table))


def _write_calibrations(draft: Draft, behavior: Behavior, fit: BehaviorFit) -> dict[str, str]:
    """Returns the file of each signal that needs a calibration and can have one."""
    formulas = downstream(later_formulas(behavior.study), fit.series)
    files: dict[str, str] = {}
    for name, signal in behavior.signals.items():
        is_fitted = name in fit.series or name in formulas
        samples = fit.calibration(name, formulas) if is_fitted and signal.calibrated else None
        if samples:
            files[name] = names.calibration(len(files))
            np.savez(draft.path(files[name]), **vars(samples))
    return files
