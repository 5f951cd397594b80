"""Behavioural measures and their group tests. None of them bears on the regressors."""

import pandas as pd

from trialwise.errors import located
from trialwise.group.sample import describe
from trialwise.io import names
from trialwise.io.draft import Draft
from trialwise.io.fingerprints import digest
from trialwise.io.outputs import Origin
from trialwise.paradigms.generic import Paradigm
from trialwise.paradigms.registry import study_paradigm
from trialwise.records.behavior_facts import FITS, MEASURES, FitFacts, MeasureFacts
from trialwise.stages.behavior.fits import SECTIONS, main_parameters
from trialwise.stages.behavior.group_tests import behavior_tests, demographic_columns
from trialwise.stages.inputs.gathered import Inputs
from trialwise.stages.inputs.people import derive_columns, groupings
from trialwise.stages.job import Job
from trialwise.study.definition import Study


def run_measures(job: Job, inputs: Inputs) -> bool:
    """Returns whether anything had to be done."""
    study = job.study
    outputs = job.outputs
    dataset = inputs.dataset
    exclusions = inputs.exclusion_table(behavior_only=True)
    settings = [study.exclude, study.measures, study.group]
    origin = Origin(
        key=digest(outputs.key(FITS), settings, dataset.participants, exclusions),
        settings=job.settings(*SECTIONS, "measures", "group"),
        sources=[outputs.root / names.TRIALS, *filter(None, [dataset.participants_path])],
        upstream=[FITS],
    )

    def write(draft: Draft) -> MeasureFacts:
        paradigm = study_paradigm(study, outputs.facts(FITS, FitFacts).own_reward)
        trials = outputs.table(names.TRIALS, study.learning.fit_by)
        is_analysed = dataset.participants["participant_id"].isin(trials["participant_id"])
        draft.table(names.BEHAVIOR_EXCLUSIONS, exclusions)
        with located(dataset.participants_path or study.path):
            people = derive_columns(study, dataset.participants[is_analysed])
            _write_sample(draft, study, people)
            if study.trials.has_response:
                _write_measures(draft, job, paradigm, trials, people)
        return MeasureFacts(groupings=groupings(study), rules=list(paradigm.describe_rules()))

    return outputs.update(MEASURES, origin, write)


def write_groups(draft: Draft, name: str, study: Study, people: pd.DataFrame) -> None:
    columns = groupings(study)
    meanings = dict.fromkeys(columns, "The participant's group.")
    draft.table(name, people[["participant_id", *columns]], meanings)


def _write_sample(draft: Draft, study: Study, people: pd.DataFrame) -> None:
    write_groups(draft, names.BEHAVIOR_SAMPLE, study, people)
    described = demographic_columns(study, people)
    if described:
        by = next(iter(groupings(study)), None)
        draft.table(names.DEMOGRAPHICS, describe(people, described, by))


def _write_measures(
    draft: Draft, job: Job, paradigm: Paradigm, trials: pd.DataFrame, people: pd.DataFrame
) -> None:
    measures = paradigm.measure(trials)
    measures.people = measures.people.dropna(axis=1, how="all")
    for name, table in ({names.MEASURES: measures.people} | measures.tables).items():
        if len(table):
            draft.table(name, table, meanings=paradigm.columns)
    tests = behavior_tests(paradigm, measures, main_parameters(job), people)
    draft.table(names.BEHAVIOR_TESTS, tests)
