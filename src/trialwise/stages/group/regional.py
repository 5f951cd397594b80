"""Gather everyone's region betas, and test them."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from trialwise.behavior.signals import Kind
from trialwise.errors import InputError, listing, located
from trialwise.io import names
from trialwise.io.draft import Draft
from trialwise.io.fingerprints import digest, versions
from trialwise.io.names import Unit
from trialwise.io.outputs import Origin, Outputs
from trialwise.records.behavior_facts import FITS
from trialwise.records.group_facts import GROUP, GroupFacts
from trialwise.records.participant_facts import ParticipantFacts
from trialwise.stages.behavior.fits import main_parameters
from trialwise.stages.behavior.measures import write_groups
from trialwise.stages.group.calibrations import calibrated_contrasts
from trialwise.stages.group.whole_brain import update_group_maps
from trialwise.stages.inputs.gathered import Inputs
from trialwise.stages.inputs.learning import load_behavior
from trialwise.stages.inputs.people import compare_effects, derive_columns
from trialwise.stages.job import Job
from trialwise.stages.participant.effect_tables import single_trial_meanings
from trialwise.stages.participant.first_level import FirstLevel
from trialwise.stages.participant.planning import load_plan
from trialwise.stages.participant.saved_series import series_facts

COMPARISONS_OF_GROUPS = ["two_sample", "anova"]  # the tests that a calibration changes


def run_group(job: Job, inputs: Inputs) -> bool:
    """Returns whether anything had to be done."""
    outputs = job.outputs
    study = job.study
    units = _analysed_units(job, inputs)
    waiting = _not_yet_analysed(job, inputs)
    if waiting and not units:
        raise InputError(
            f"{outputs.root}: no participant has been analysed yet. "
            "Run the participant level first."
        )
    reason = "the participant level has no results for them"
    exclusions = inputs.exclusion_table(more=[(name, "not analysed", reason) for name in waiting])
    people = _analysed_people(job, inputs, units)

    upstream = [FITS, *(unit.name for unit in units)]
    sources = [outputs.root / unit.roi_betas for unit in units]
    if inputs.dataset.participants_path:
        sources.append(inputs.dataset.participants_path)
    origin = Origin(
        digest(study.group, people, exclusions, [outputs.key(record) for record in upstream]),
        study.model_dump(mode="json", exclude_none=True),
        sources,
        upstream,
    )
    # The lock spans the tables and the maps, which are results of their own.
    with outputs.lock(GROUP):
        write = partial(_write, job, inputs, units, people, exclusions)
        made_tables = outputs.update(GROUP, origin, write)
        made_maps = update_group_maps(job, units, people)
    return made_tables or made_maps


def refuse_other_versions(outputs: Outputs, inputs: Inputs) -> None:
    """After an upgrade the group level cannot succeed, so it must not start by removing results."""
    analysed = [own.unit.name for own in inputs.units if outputs.key(own.unit.name)]
    older = [name for name in analysed if outputs.versions(name) != versions()]
    if older:
        raise InputError(
            f"{outputs.root}: the results of {listing(older)} come from other versions than "
            "today's. Run the participant level again, or the level `all`."
        )


def _analysed_units(job: Job, inputs: Inputs) -> list[Unit]:
    """Those whose first level is there. Outdated first levels are refused."""
    done = [
        own
        for own in inputs.units
        if job.outputs.key(own.unit.name) and own.unit.participant_id not in inputs.problems
    ]
    outdated = [own.unit.name for own in done if not FirstLevel(job, own).is_current()]
    if outdated:
        raise InputError(
            f"{job.outputs.root}: the results of {listing(outdated)} come from other settings, "
            "inputs or versions than today's, or files of theirs are gone. "
            "Run the participant level again."
        )
    return [own.unit for own in done]


def _not_yet_analysed(job: Job, inputs: Inputs) -> list[str]:
    lacking = [own.unit for own in inputs.units if not job.outputs.key(own.unit.name)]
    return sorted({unit.participant_id for unit in lacking} - set(inputs.problems))


def _analysed_people(job: Job, inputs: Inputs, units: Sequence[Unit]) -> pd.DataFrame:
    everyone = inputs.dataset.participants
    people = everyone[everyone["participant_id"].isin([unit.participant_id for unit in units])]
    if not units:
        return people
    with located(inputs.dataset.participants_path or job.study.path):
        return with_behavior(job, derive_columns(job.study, people))


def with_behavior(job: Job, people: pd.DataFrame) -> pd.DataFrame:
    """Add the measures and parameters that `correlate` names, each as a person's mean."""
    wanted = [name for name in job.study.group.correlate if name not in people]
    if not wanted:
        return people
    for table in (job.outputs.table(names.MEASURES), main_parameters(job)):
        found = [name for name in wanted if name in table]
        if found:
            means = table.groupby("participant_id", as_index=False)[found].mean()
            people = people.merge(means, how="left")
    return people


def _write(
    job: Job,
    inputs: Inputs,
    units: Sequence[Unit],
    people: pd.DataFrame,
    exclusions: pd.DataFrame,
    draft: Draft,
) -> GroupFacts:
    study = job.study
    tables = _GroupTables(job, units, people)
    draft.table(names.EXCLUSIONS, exclusions)
    calibrated: dict[str, Kind] = {}
    if units:
        tables.write_sample(draft)
        columns = tables.calibrated_signals(tables.write_regions(draft))
        tables.write_connectivity(draft)
        signals = load_behavior(study, inputs.trials).signals if columns else {}
        calibrated = {column: signals[column].kind for column in columns}
    has_images = any(own.runs[0].bold for own in inputs.units)
    scans = [scan for own in inputs.units for scan in own.scans]
    knows_motion = any(np.isfinite(scan.displacement).any() for scan in scans)
    limits_motion = bool(np.isfinite(study.first_level.max_displacement))
    return GroupFacts(
        units=[unit.name for unit in units],
        terms=tables.terms,
        schemes=tables.schemes,
        ppis=list(study.seed_ppis),
        regions=study.regions if has_images else {},
        has_images=has_images,
        censors_motion=knows_motion and limits_motion,
        calibrated=calibrated,
    )


class _GroupTables:
    """Everyone's tables joined, and their tests."""

    def __init__(self, job: Job, units: Sequence[Unit], people: pd.DataFrame) -> None:
        self.job = job
        self.outputs = job.outputs
        self.study = job.study
        self.units = units
        self.people = people
        plan = load_plan(job.outputs)
        self.calibrations = calibrated_contrasts(job, plan)
        self.schemes = {name: x.coding.scheme for name, x in plan.items() if x.coding}
        self.terms = {
            name: {contrast: term for term, contrast in analysis.names.items()}
            for name, analysis in plan.items()
        }

    def write_sample(self, draft: Draft) -> None:
        write_groups(draft, names.PARTICIPANTS, self.study, self.people)
        facts = [self.outputs.facts(unit.name, ParticipantFacts) for unit in self.units]
        rows = [own.quality.model_dump(exclude_none=True) for own in facts]
        draft.table(names.QUALITY, pd.DataFrame(rows))

    def write_regions(self, draft: Draft) -> pd.DataFrame:
        """Returns the tests."""
        tables = self._read(lambda unit: unit.roi_betas)
        draft.table(names.ROI_BETAS, pd.concat(tables, ignore_index=True))
        seed_of = {name: seed for name, (_, seed) in self.study.seed_ppis.items()}
        tables = [table.assign(seed=table["analysis"].map(seed_of)) for table in tables]
        tests = self._compare(self._with_family(tables))
        draft.table(names.ROI_TESTS, tests)
        return tests

    def write_connectivity(self, draft: Draft) -> None:
        for name in self.study.beta_series:
            trials = self._read(partial(Unit.single_trials, analysis=name))
            extents = [series_facts(self.outputs, unit).extents for unit in self.units]
            meanings = single_trial_meanings(self.job, set().union(*extents))
            draft.table(names.single_trials(name), pd.concat(trials, ignore_index=True), meanings)
        if self.study.beta_series or any(ppi.matrix for ppi in self.study.ppi.values()):
            tables = self._read(lambda unit: unit.connectivity)
            draft.table(names.CONNECTIVITY, pd.concat(tables, ignore_index=True))
            links = self._with_family(tables)
            links["roi"] = links["seed"] + " > " + links["roi"]
            draft.table(names.CONNECTIVITY_TESTS, self._compare(links))

    def calibrated_signals(self, tests: pd.DataFrame) -> list[str]:
        """The columns on whose slopes these tests compare groups with a calibration."""
        made = tests[tests["test"].isin(COMPARISONS_OF_GROUPS)].dropna(subset="p")
        cells = set(zip(made["analysis"], made["contrast"], strict=True)) & set(self.calibrations)
        return sorted({str(self.terms[analysis][name].modulator) for analysis, name in cells})

    def _read(self, file_of: Callable[[Unit], str]) -> list[pd.DataFrame]:
        return [self.outputs.table(file_of(unit), ["seed"]) for unit in self.units]

    def _with_family(self, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
        """The units' tables joined. A region that overlaps its seed is not corrected for."""
        marked = []
        for unit, table in zip(self.units, tables, strict=True):
            overlap = series_facts(self.outputs, unit).overlap
            overlaps = np.array(list(map(overlap, table["seed"], table["roi"], strict=True)), bool)
            marked.append(table.assign(in_family=~overlaps))
        return pd.concat(marked, ignore_index=True)

    def _compare(self, effects: pd.DataFrame) -> pd.DataFrame:
        within = "session" if "session" in effects else None
        zscore = self.study.group.zscore
        return compare_effects(self.study, effects, self.people, within, zscore, self.calibrations)
