"""One participant's first level: designs, maps and region betas."""

from contextlib import closing
from functools import cached_property, partial

import pandas as pd

from trialwise.errors import located, require
from trialwise.glm.designer import Design, Designer
from trialwise.io import names
from trialwise.io.draft import Draft
from trialwise.io.fingerprints import digest
from trialwise.io.outputs import Origin
from trialwise.records.participant_facts import (
    DesignFacts,
    ParticipantFacts,
    maps_record,
    series_record,
)
from trialwise.spaces.space import RegionSeries
from trialwise.stages.behavior.fits import trial_meanings
from trialwise.stages.inputs.gathered import UnitInputs
from trialwise.stages.job import Job
from trialwise.stages.participant.effect_tables import EffectTables, event_table
from trialwise.stages.participant.planning import load_plan
from trialwise.stages.participant.quality import write_quality
from trialwise.stages.participant.saved_series import load_series, update_series
from trialwise.stages.participant.statmaps import update_maps
from trialwise.stages.participant.unit_data import UnitData


class FirstLevel:
    """A unit's designs under the saved trial table, and the key of all that follows from them."""

    def __init__(self, job: Job, inputs: UnitInputs) -> None:
        self.job = job
        self.inputs = inputs
        self.unit = inputs.unit
        self.data = UnitData(job, inputs)
        self.plan = load_plan(job.outputs)
        self._trials_file = names.own_trials(inputs.unit.participant_id)

    @cached_property
    def key(self) -> str:
        study = self.job.study
        settings = [study.trials, study.data.columns, study.first_level, study.needs_acf]
        analyses = [study.events, study.glms, study.ppi, study.beta_series, self.plan]
        files = [self.job.outputs.root / self._trials_file, *(x.events for x in self.inputs.runs)]
        return digest(settings, analyses, files, self.inputs.scans, self.data.regions_key)

    @cached_property
    def trials(self) -> pd.DataFrame:
        return self.job.outputs.table(self._trials_file)

    @cached_property
    def designer(self) -> Designer:
        study = self.job.study
        return Designer(study, self.plan, self.inputs.scans, self.inputs.events(study, self.trials))

    def is_current(self) -> bool:
        """Whether its result is current, and so are the series and maps that go with it."""
        outputs = self.job.outputs
        records = {self.unit.name: self.key} | outputs.upstream(self.unit.name)
        return all(outputs.is_current(record, key) for record, key in records.items())

    def origin(self) -> Origin:
        """Once the series and maps are there."""
        tables = [path for run in self.inputs.runs for path in (run.events, run.confounds) if path]
        maps = self.job.outputs.names(maps_record(self.unit.name, "*"))
        return Origin(
            self.key,
            self.job.settings(*self.job.FIRST_LEVEL),
            sources=[*self.data.sources, *tables],
            upstream=[series_record(self.unit.name), *maps],
        )


def run_participant(job: Job, inputs: UnitInputs) -> bool:
    """Returns whether anything had to be done."""
    level = FirstLevel(job, inputs)
    outputs = job.outputs
    unit = inputs.unit
    # The lock spans the series, the maps and the tables, which are results of their own.
    with outputs.lock(unit.name), closing(level.data.space):
        if level.is_current():
            return False
        outputs.remove(unit.name)
        update_series(level.data, level.designer.nuisance)
        regions = load_series(outputs, unit)
        with located(unit.name):
            seeds = [seed for _, seed in job.study.seed_ppis.values()]
            require("region to seed from called", seeds, regions.series.columns)
            designs = level.designer.all(regions)
        update_maps(level.data, designs, level.designer.nuisance)
        return outputs.update(unit.name, level.origin(), partial(_write, level, designs, regions))


def _write(
    level: FirstLevel, designs: list[Design], regions: RegionSeries, draft: Draft
) -> ParticipantFacts:
    unit = level.unit
    designer = level.designer
    EffectTables(level.data, designer, regions, level.trials).write(draft, designs)
    events = event_table(designer.events, level.inputs.runs)
    draft.table(unit.events, events, trial_meanings(level.job))
    saved = {}
    for design in designs:
        if design.columns:
            file = unit.design(design.name)
            description = "A regressor, over the retained volumes of all runs."
            draft.table(file, designer.matrix(design), description, NotEstimable=design.skipped)
            saved[design.name] = DesignFacts(file=file, terms=list(design.columns))
    return ParticipantFacts(
        designs=saved,
        quality=write_quality(draft, unit, designer, designs[0], regions),
        figure=unit.quality_figure,
        notes=[note for scan in level.inputs.scans for note in scan.notes],
    )
