"""One participant's first level: designs, maps and region betas."""

from functools import cached_property

import numpy as np
import pandas as pd

from trialwise.errors import located, require
from trialwise.glm.betas import RegionSeries, fit_regions
from trialwise.glm.connectivity import (
    COLUMNS,
    beta_series_connectivity,
    ppi_matrix,
    single_trial_betas,
)
from trialwise.glm.designer import Design, Designer
from trialwise.glm.residuals import residual_autocorrelation
from trialwise.io import names
from trialwise.io.fingerprints import digest
from trialwise.io.outputs import Draft
from trialwise.report.motion import motion_svg
from trialwise.stages.inputs.exclusions import censored_share
from trialwise.stages.inputs.gathered import UnitInputs
from trialwise.stages.inputs.modelled_events import PREFIX
from trialwise.stages.job import Job
from trialwise.stages.participant.sources import Signals
from trialwise.stages.participant.statmaps import maps_record, update_maps

OVERLAP = "overlaps the seed"


class FirstLevel:
    """A participant's modelled events under the saved trial table, and the key of everything that follows from them."""

    def __init__(self, job: Job, inputs: UnitInputs) -> None:
        self.job, self.inputs, self.name = job, inputs, inputs.unit.name
        self.signals, self._trials = (
            Signals(job, inputs),
            names.own_trials(inputs.unit.participant_id),
        )

    @cached_property
    def key(self) -> str:
        study, files = (
            self.job.study,
            [self.job.outputs.root / self._trials, *(run.events for run in self.inputs.runs)],
        )
        settings = [
            study.trials,
            study.events,
            study.first_level,
            study.glms,
            study.ppi,
            study.beta_series,
        ]
        return digest(
            settings,
            study.data.columns,
            study.needs_acf,
            files,
            self.inputs.scans,
            self.signals.key,
        )

    @cached_property
    def trials(self) -> pd.DataFrame:
        return self.job.outputs.table(self._trials)

    @cached_property
    def events(self) -> pd.DataFrame:
        return self.inputs.events(self.job.study, self.trials)

    @cached_property
    def designer(self) -> Designer:
        return Designer(self.job.study, self.inputs.scans, self.events)

    def is_current(self) -> bool:
        outputs = self.job.outputs
        parts = outputs.record(self.name).get("Upstream", {})
        return outputs.is_current(self.name, self.key) and all(
            outputs.is_current(*part) for part in parts.items()
        )


def run_participant(job: Job, inputs: UnitInputs) -> bool:
    """Returns whether anything had to be done."""
    level, outputs, study, unit = FirstLevel(job, inputs), job.outputs, job.study, inputs.unit
    with outputs.lock(unit.name), level.signals as signals:
        if level.is_current():
            return False
        outputs.remove(unit.name)
        signals.save_series(level.designer.nuisance.to_numpy()[level.designer.kept])
        regions, overlaps = signals.load_series()
        with located(unit.name):
            require(
                "region to seed from called",
                [seed for _, seed in study.seed_ppis.values()],
                regions.series.columns,
            )
            designs = level.designer.all(regions)
        update_maps(signals, designs, level.designer.nuisance)
        betas = _region_betas(level, designs, regions, overlaps)
        sources = [
            *signals.sources,
            *(path for run in inputs.runs for path in (run.events, run.confounds) if path),
        ]
        parts = [signals.record, *outputs.names(maps_record(unit.name, "*"))]
        with outputs.writing(
            unit.name, level.key, job.settings(*job.FIRST_LEVEL), sources, parts
        ) as draft:
            draft.table(unit.roi_betas, betas)
            for design in designs:
                if len(design.task.columns):
                    description = "A regressor, over the retained volumes of all runs."
                    draft.table(
                        unit.design(design.name),
                        level.designer.matrix(design),
                        description,
                        NotEstimable=design.skipped,
                    )
            draft.table(unit.events, _event_table(level))
            _write_connectivity(draft, level, regions, overlaps)
            _write_quality(draft, level, designs, regions)
    return True


def _region_betas(
    level: FirstLevel, designs: list[Design], regions: RegionSeries, overlaps: dict[str, list[str]]
) -> pd.DataFrame:
    study, unit, tables = level.job.study, level.inputs.unit, []
    for design in designs:
        betas = fit_regions(design.model, design.contrasts, regions, design.skipped)
        if design.name in study.seed_ppis:
            seed = study.seed_ppis[design.name][1]
            betas.loc[betas["roi"].isin(overlaps.get(seed, [])) & betas["note"].isna(), "note"] = (
                OVERLAP
            )
            # The seed's own series is a column of the design, so nothing of it is left to explain.
            betas.loc[betas["roi"] == seed, ["effect", "variance", "note"]] = [
                np.nan,
                np.nan,
                "is the seed",
            ]
        if (
            study.first_level.roi_summary == "voxels"
            and not level.signals.is_table
            and len(rows := betas.dropna(subset="effect"))
        ):
            means = level.job.outputs.record(maps_record(unit.name, design.name))["Facts"][
                "voxel_means"
            ]
            betas.loc[rows.index, "effect"] = [
                means[roi][x] for roi, x in zip(rows["roi"], rows["contrast"], strict=True)
            ]
        betas.insert(
            len(betas.columns) - 1,
            "modulator_sd",
            betas["contrast"].map(level.designer.modulator_sd(design.name)),
        )
        betas = betas.join(level.designer.diagnostics(design), on="contrast")
        tables.append(_labelled(betas, **unit.keys, analysis=design.name))
    return pd.concat(tables, ignore_index=True)


def _event_table(level: FirstLevel) -> pd.DataFrame:
    """The events as they were modelled, for use in other programs."""
    runs = pd.DataFrame([vars(run) for run in level.inputs.runs])[
        ["session", "task", "run", "start_time"]
    ]
    events = level.events.join(runs).drop(columns=["trial", "event"])
    first = ["onset", "duration", "trial_type"]
    events = events[[*first, *events.columns.drop(first)]]
    return events.rename(
        columns=lambda name: (
            name if name.removeprefix(PREFIX) in events else name.removeprefix(PREFIX)
        )
    )


def _labelled(table: pd.DataFrame, **labels: str) -> pd.DataFrame:
    return pd.concat([pd.DataFrame(labels, table.index), table], axis=1)


def _write_connectivity(
    draft: Draft, level: FirstLevel, regions: RegionSeries, overlaps: dict[str, list[str]]
) -> None:
    study, unit = level.job.study, level.inputs.unit
    tables = [
        ppi_matrix(level.designer, name, regions) for name, ppi in study.ppi.items() if ppi.matrix
    ]
    for name, settings in study.beta_series.items():
        betas = single_trial_betas(level.designer, settings.event, regions)
        trials = level.trials.reindex(betas["trial"]).reset_index(drop=True).assign(**unit.keys)
        joined = pd.concat(
            [trials, betas["onset"].rename("event_onset"), betas.filter(regex="^beta_")], axis=1
        )
        draft.table(unit.single_trials(name), joined)
        modulators = list(
            dict.fromkeys(
                x for glm in study.glms.values() for x in glm.modulators.get(settings.event, ())
            )
        )
        tables.append(
            beta_series_connectivity(betas, list(regions.series), settings.by, modulators).assign(
                analysis=name
            )
        )
    if tables:
        table = pd.concat(tables, ignore_index=True).reindex(columns=COLUMNS)
        shared = [
            roi in overlaps.get(seed, [])
            for seed, roi in zip(table["seed"], table["roi"], strict=True)
        ]
        draft.table(
            unit.connectivity,
            _labelled(
                table.assign(note=table["note"].astype(object).mask(shared, OVERLAP)), **unit.keys
            ),
        )


def _write_quality(
    draft: Draft, level: FirstLevel, designs: list[Design], regions: RegionSeries
) -> None:
    scans, unit = level.inputs.scans, level.inputs.unit
    displacement = np.concatenate([scan.displacement for scan in scans])
    motion = pd.DataFrame(
        {
            "run": np.repeat(
                np.arange(1, len(scans) + 1), [len(scan.frame_times) for scan in scans]
            ),
            "frame_time": np.concatenate([scan.frame_times for scan in scans]),
            "displacement": displacement,
            "censored": ~np.isin(np.arange(len(displacement)), level.designer.kept),
        }
    )
    draft.table(unit.motion, motion)
    draft.text(
        unit.quality_figure, motion_svg(motion, level.job.study.first_level.max_displacement)
    )
    draft.facts["notes"] = [note for scan in scans for note in scan.notes]
    draft.facts["designs"] = {
        design.name: unit.design(design.name) for design in designs if len(design.task.columns)
    }
    draft.facts["figure"] = unit.quality_figure
    draft.facts["quality"] = unit.keys | {
        "n_runs": len(level.designer.volumes),
        "n_volumes": len(level.designer.kept),
        "share_moved": censored_share(scans),
        "mean_displacement": motion["displacement"].mean(),
        "coverage": regions.extent["coverage"].min(),
    }
    if designs[0].model and len((series := regions.series.dropna(axis=1)).columns):
        before, after = np.median(
            residual_autocorrelation(designs[0].model, series.to_numpy()[:, :8]), axis=1
        )
        draft.facts["quality"] |= {"autocorrelation": before, "whitened_autocorrelation": after}
