"""Gather everyone's region betas, and test them."""

import numpy as np
import pandas as pd

from trialwise.errors import InputError, listing, located
from trialwise.io import names
from trialwise.io.fingerprints import digest
from trialwise.io.names import Unit
from trialwise.io.outputs import Draft
from trialwise.stages.behavior import fits, measures
from trialwise.stages.group.whole_brain import update_group_maps
from trialwise.stages.inputs.gathered import Inputs
from trialwise.stages.inputs.people import compare_effects, derive_columns, groupings
from trialwise.stages.job import Job
from trialwise.stages.participant.first_level import OVERLAP, FirstLevel

RECORD = "group"


def analysed_units(job: Job, inputs: Inputs) -> tuple[list[Unit], list[tuple[str, str, str]]]:
    """Those whose first level is there, and the exclusions of the rest. Outdated first levels are refused."""
    done = [
        unit
        for unit in inputs.units
        if job.outputs.key(unit.unit.name) and unit.unit.participant_id not in inputs.problems
    ]
    if outdated := [unit.unit.name for unit in done if not FirstLevel(job, unit).is_current()]:
        raise InputError(
            f"{job.outputs.root}: the results of {listing(outdated)} come from other settings, inputs or versions than "
            "today's, or files of theirs are gone. Run the participant level again."
        )
    waiting = {
        unit.unit.participant_id for unit in inputs.units if not job.outputs.key(unit.unit.name)
    }
    waiting -= set(inputs.problems)
    left_out = [
        (name, "not analysed", "the participant level has no results for them")
        for name in sorted(waiting)
    ]
    return [unit.unit for unit in done], left_out


def run_group(job: Job, inputs: Inputs) -> bool:
    """Returns whether anything had to be done."""
    outputs, study = job.outputs, job.study
    units, waiting = analysed_units(job, inputs)
    if not units and waiting:
        raise InputError(
            f"{outputs.root}: no participant has been analysed yet. Run the participant level first."
        )
    people, exclusions = inputs.dataset.participants, inputs.exclusion_table(more=waiting)
    with located(inputs.dataset.participants_path or study.path):
        people = people[people["participant_id"].isin([unit.participant_id for unit in units])]
        people = with_behavior(job, derive_columns(study, people)) if units else people
    records = [fits.RECORD, *(unit.name for unit in units)]
    key = digest(study.group, people, exclusions, [outputs.key(name) for name in records])
    with outputs.lock(RECORD):
        before = [
            outputs.key(name)
            for name in outputs.names("group*")
            if outputs.is_current(name, outputs.key(name))
        ]
        if not outputs.is_current(RECORD, key):
            sources = [
                *(outputs.root / unit.roi_betas for unit in units),
                *filter(None, [inputs.dataset.participants_path]),
            ]
            with outputs.writing(
                RECORD, key, study.model_dump(mode="json", exclude_none=True), sources, records
            ) as draft:
                draft.table(names.EXCLUSIONS, exclusions)
                has_images = any(unit.runs[0].bold for unit in inputs.units)
                draft.facts = {
                    "units": records[1:],
                    "ppis": list(study.seed_ppis),
                    "regions": study.regions if has_images else {},
                    "has_images": has_images,
                    "censors_motion": any(
                        np.isfinite(x.displacement + study.first_level.max_displacement).any()
                        for unit in inputs.units
                        for x in unit.scans
                    ),
                }
                if units:
                    _write_tables(draft, job, units, people)
        update_group_maps(job, units, people)
        return before != [outputs.key(name) for name in outputs.names("group*")]


def _write_tables(draft: Draft, job: Job, units: list[Unit], people: pd.DataFrame) -> None:
    outputs, study = job.outputs, job.study

    def gather(files: list[str]) -> pd.DataFrame:
        return pd.concat([outputs.table(file, ["seed"]) for file in files], ignore_index=True)

    def compare(effects: pd.DataFrame) -> pd.DataFrame:
        within = "session" if "session" in effects else None
        return compare_effects(
            study,
            effects.assign(in_family=effects["note"] != OVERLAP),
            people,
            within,
            study.group.zscore,
            fits.load_calibrations(job).get("alpha"),
        )

    draft.table(names.PARTICIPANTS, people[["participant_id", *groupings(study)]])
    draft.table(
        names.QUALITY,
        pd.DataFrame([outputs.record(unit.name)["Facts"]["quality"] for unit in units]),
    )
    draft.table(names.ROI_BETAS, betas := gather([unit.roi_betas for unit in units]))
    draft.table(names.ROI_TESTS, compare(betas))
    for name in study.beta_series:
        draft.table(names.single_trials(name), gather([unit.single_trials(name) for unit in units]))
    if study.beta_series or any(ppi.matrix for ppi in study.ppi.values()):
        draft.table(names.CONNECTIVITY, links := gather([unit.connectivity for unit in units]))
        draft.table(
            names.CONNECTIVITY_TESTS,
            compare(links.assign(roi=links["seed"] + " > " + links["roi"])),
        )


def with_behavior(job: Job, people: pd.DataFrame) -> pd.DataFrame:
    """Add the measures and parameters that `correlate` names, each as a person's mean."""
    if wanted := [name for name in job.study.group.correlate if name not in people]:
        for table in (job.outputs.table(names.MEASURES["people"]), measures.main_parameters(job)):
            if found := [name for name in wanted if name in table]:
                people = people.merge(
                    table.groupby("participant_id", as_index=False)[found].mean(), how="left"
                )
    return people
