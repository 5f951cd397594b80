"""Fit a participant's designs to every voxel, and write the maps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from nibabel.affines import voxel_sizes

from trialwise.compute import map_threads
from trialwise.glm.designer import Design
from trialwise.glm.regression import Fit, fit_voxels
from trialwise.glm.residuals import sample_residuals
from trialwise.glm.zscores import t_to_z
from trialwise.group.smoothness import ACF, estimate_acf
from trialwise.io.draft import Draft
from trialwise.io.fingerprints import digest
from trialwise.io.outputs import Origin
from trialwise.records.participant_facts import MapFacts, maps_record
from trialwise.spaces.volume_space import VolumeSpace, locate
from trialwise.stages.participant.unit_data import UnitData

ACF_VOLUMES = 100  # of residuals, which hold far more pairs of voxels than three parameters need


def update_maps(data: UnitData, designs: Sequence[Design], nuisance: np.ndarray) -> None:
    """Bring the maps in line with the designs. Outdated ones go, even if none are asked for now."""
    job = data.job
    outputs = job.outputs
    shared_key = _shared_key(data, nuisance)
    wanted = {maps_record(data.unit.name, x.name): x for x in designs if x.model}
    keys = {record: digest(shared_key, _design_key(design)) for record, design in wanted.items()}
    due = [record for record in wanted if not outputs.is_current(record, keys[record])]
    for record in outputs.names(maps_record(data.unit.name, "*")):
        if record in due or record not in wanted:
            outputs.remove(record)
    if not (due and data.fits_voxels):
        return
    assert isinstance(data.space, VolumeSpace)
    models = [model for record in due if (model := wanted[record].model)]
    fits, usable = fit_voxels(models, data.space.voxels, job.n_threads)
    for record, fit in zip(due, fits, strict=True):
        origin = Origin(keys[record], job.settings(*job.FIRST_LEVEL), data.sources)
        voxel_fit = _VoxelFit(data, data.space, wanted[record], fit, usable)
        outputs.update(record, origin, voxel_fit.write)


def _shared_key(data: UnitData, nuisance: np.ndarray) -> str:
    """Stands for what all of a participant's maps depend on."""
    settings = data.settings
    voxel_means = [data.regions_key, settings.maps] if data.averages_voxel_effects else None
    needs_acf = data.job.study.needs_acf
    return digest(
        data.columns_key, nuisance, settings.noise_model, voxel_means, needs_acf, data.unit
    )


def _design_key(design: Design) -> str:
    assert design.model
    return digest(list(design.columns.values()), design.estimated, design.model.contrasts)


@dataclass(frozen=True)
class _VoxelFit:
    """One design's fit. `usable` flags the voxels that have a signal."""

    data: UnitData
    space: VolumeSpace
    design: Design
    fit: Fit
    usable: np.ndarray

    def write(self, draft: Draft) -> MapFacts:
        voxel_means = self._voxel_means() if self.data.averages_voxel_effects else {}
        if not self.data.settings.maps:
            return MapFacts(contrasts=[], acf=None, voxel_means=voxel_means)
        acf = self._smoothness() if self.data.job.study.needs_acf else None
        self._write_maps(draft)
        unit = self.data.unit
        draft.sidecar(
            unit.map_sidecar(self.design.name, "statmap"),
            DegreesOfFreedom=self.fit.dof,
            NotEstimable=self.design.skipped,
            ACF=acf,
        )
        draft.sidecar(
            unit.map_sidecar(self.design.name, "noisemap"),
            Description="e[t] = a e[t-1] + w[t] + b w[t-1]; sd is that of e.",
        )
        return MapFacts(contrasts=self.design.estimated, acf=acf, voxel_means=voxel_means)

    def _write_maps(self, draft: Draft) -> None:
        job = self.data.job
        voxels = self.space.voxels

        def write(file: str, values: np.ndarray) -> None:
            volume = voxels.to_volume(values * self.usable)
            draft.image(file, volume, voxels.mask.affine, job.study.is_in_mni)

        def write_contrast(contrast: str, effect: np.ndarray, variance: np.ndarray) -> None:
            t = np.where(variance > 0, effect / np.sqrt(variance.clip(1e-300)), 0)
            maps = {"effect": effect, "variance": variance, "t": t, "z": t_to_z(t, self.fit.dof)}
            for stat, values in maps.items():
                write(self.data.unit.statmap(self.design.name, contrast, stat), values)

        def write_noise() -> None:
            for parameter, values in self.fit.noise_maps.items():
                write(self.data.unit.noise_map(self.design.name, parameter), values)

        estimates = zip(self.design.estimated, self.fit.effects, self.fit.variances, strict=True)
        tasks: list[Callable[[], None]] = [partial(write_contrast, *x) for x in estimates]
        tasks.append(write_noise)
        map_threads(lambda task: task(), tasks, job.n_threads)

    def _smoothness(self) -> ACF:
        assert self.design.model
        voxels = self.space.voxels
        n_threads = self.data.job.n_threads
        residuals = sample_residuals(self.design.model, voxels, ACF_VOLUMES, n_threads)
        # The voxels come in the order of the files, so the axes are (z, y, x).
        inside = voxels.to_volume(self.usable).T > 0
        sizes = voxel_sizes(voxels.mask.affine)[::-1]
        return estimate_acf(residuals[:, self.usable], inside, sizes)

    def _voxel_means(self) -> dict[str, dict[str, float]]:
        means = {}
        for name, region in self.space.regions.items():
            positions, shares = locate(region, self.space.voxels.index)
            weights = shares * self.usable[positions]
            effects = self.fit.effects[:, positions] @ weights / (weights.sum() or np.nan)
            means[name] = dict(zip(self.design.estimated, effects.tolist(), strict=True))
        return means
