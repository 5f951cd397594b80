"""A participant's tables of effects: region betas, single trials and connectivity."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from trialwise.glm import connectivity
from trialwise.glm.betas import fit_regions
from trialwise.glm.designer import Design, Designer
from trialwise.glm.events import Events
from trialwise.glm.terms import beta_column, modulator_column
from trialwise.io.draft import Draft
from trialwise.io.runs import Run
from trialwise.records.participant_facts import MapFacts, maps_record
from trialwise.spaces.space import RegionSeries
from trialwise.stages.behavior.fits import trial_meanings
from trialwise.stages.inputs.new_columns import add_columns
from trialwise.stages.job import Job
from trialwise.stages.participant.saved_series import series_facts
from trialwise.stages.participant.unit_data import UnitData

OVERLAP_NOTE = "overlaps the seed"


class EffectTables:
    def __init__(
        self, data: UnitData, designer: Designer, regions: RegionSeries, trials: pd.DataFrame
    ) -> None:
        self.data = data
        self.unit = data.unit
        self.study = data.job.study
        self.designer = designer
        self.regions = regions
        self.trials = trials
        self.series_facts = series_facts(data.job.outputs, data.unit)

    def write(self, draft: Draft, designs: Sequence[Design]) -> None:
        betas = pd.concat([self._region_betas(design) for design in designs], ignore_index=True)
        draft.table(self.unit.roi_betas, betas)
        links = [
            connectivity.ppi_matrix(self.designer, name, self.regions)
            for name, ppi in self.study.ppi.items()
            if ppi.matrix
        ]
        for name, settings in self.study.beta_series.items():
            single = connectivity.single_trial_betas(self.designer, settings.event, self.regions)
            meanings = single_trial_meanings(self.data.job, single.betas.columns)
            draft.table(self.unit.single_trials(name), self._beside_trials(single), meanings)
            links.append(connectivity.beta_series_connectivity(self.designer, name, single))
        if links:
            draft.table(self.unit.connectivity, self._note_overlaps(links))

    def _region_betas(self, design: Design) -> pd.DataFrame:
        betas = fit_regions(design.model, design.estimated, self.regions, design.skipped)
        if design.name in self.study.seed_ppis:
            _, seed = self.study.seed_ppis[design.name]
            betas = self._mark_seed(betas, seed)
        if self.data.averages_voxel_effects and design.model:
            betas["effect"] = self._voxel_means(betas, design)
        spread = betas["contrast"].map(self.designer.modulator_sd(design.name))
        betas.insert(betas.columns.get_loc("note"), "modulator_sd", spread)
        betas = betas.join(self.designer.diagnostics(design), on="contrast")
        return _labelled(betas, **self.unit.keys, analysis=design.name)

    def _mark_seed(self, betas: pd.DataFrame, seed: str) -> pd.DataFrame:
        overlaps = np.array([self.series_facts.overlap(seed, roi) for roi in betas["roi"]], bool)
        notes = betas["note"].astype(object)
        notes = notes.mask(overlaps & notes.isna(), OVERLAP_NOTE)
        # The seed's own series is a column of the design, so nothing of it is left to explain.
        is_seed = betas["roi"] == seed
        return betas.assign(
            effect=betas["effect"].mask(is_seed),
            variance=betas["variance"].mask(is_seed),
            note=notes.mask(is_seed, "is the seed"),
        )

    def _voxel_means(self, betas: pd.DataFrame, design: Design) -> pd.Series:
        """The mean of the voxels' effects, for the rows that have an effect."""
        record = maps_record(self.unit.name, design.name)
        means = self.data.job.outputs.facts(record, MapFacts).voxel_means
        rows = betas.dropna(subset="effect")
        return pd.Series([means[x.roi][x.contrast] for x in rows.itertuples()], rows.index, float)

    def _beside_trials(self, single: connectivity.SingleTrials) -> pd.DataFrame:
        events = single.events.table
        trials = self.trials.reindex(events["trial"]).reset_index(drop=True)
        columns = {"event_onset": events["onset"].to_numpy()}
        columns |= {beta_column(region): betas for region, betas in single.betas.items()}
        return add_columns(trials.assign(**self.unit.keys), columns)

    def _note_overlaps(self, links: Sequence[pd.DataFrame]) -> pd.DataFrame:
        table = pd.concat(links, ignore_index=True)
        overlaps = list(map(self.series_facts.overlap, table["seed"], table["roi"], strict=True))
        notes = table["note"].astype(object).mask(overlaps, OVERLAP_NOTE)
        return _labelled(table.assign(note=notes), **self.unit.keys)


def single_trial_meanings(job: Job, regions: Iterable[str]) -> dict[str, str]:
    betas = {beta_column(name): f"The response of {name} on this trial." for name in regions}
    return trial_meanings(job) | betas


def event_table(events: Events, runs: Sequence[Run]) -> pd.DataFrame:
    """The events as they were modelled, for use in other programs."""
    timing = events.table[["onset", "duration", "trial_type", "missed"]]
    by_run = pd.DataFrame(
        [(run.session, run.task, run.run, run.start_time) for run in runs],
        columns=["session", "task", "run", "start_time"],
    )
    taken = [*timing.columns, *by_run.columns]
    values = events.values.rename(columns=lambda name: modulator_column(name, taken))
    parts = [timing, values, by_run.iloc[timing.index]]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)


def _labelled(table: pd.DataFrame, **labels: str) -> pd.DataFrame:
    return pd.concat([pd.DataFrame(labels, table.index), table], axis=1)
