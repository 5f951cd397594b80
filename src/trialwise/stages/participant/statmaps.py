"""Fit a participant's designs to every voxel, and write the maps."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from nibabel.affines import voxel_sizes

from trialwise.compute import map_threads
from trialwise.glm.betas import locate
from trialwise.glm.designer import Design
from trialwise.glm.regression import Fit, fit_voxels
from trialwise.glm.residuals import sample_residuals
from trialwise.glm.zscores import t_to_z
from trialwise.group.smoothness import ACF, estimate_acf
from trialwise.io.fingerprints import digest
from trialwise.io.outputs import Draft
from trialwise.stages.participant.sources import Signals

ACF_VOLUMES = 100  # of residuals, which hold far more pairs of voxels than three parameters need


def maps_record(unit_name: str, analysis: str) -> str:
    return f"{unit_name}.maps.{analysis}"


def update_maps(signals: Signals, designs: Sequence[Design], nuisance: pd.DataFrame) -> None:
    """Bring the maps in line with the designs. Those that are outdated go, even if no new ones are asked for."""
    job, settings, outputs = signals.job, signals.settings, signals.job.outputs
    by_voxels = settings.roi_summary == "voxels" and (signals.key, settings.maps)
    shared = digest(
        signals.voxels_key,
        nuisance,
        settings.noise_model,
        by_voxels,
        job.study.needs_acf,
        signals.unit,
    )
    records = {
        maps_record(signals.unit.name, design.name): (
            design,
            digest(shared, design.task, design.contrasts, design.model.contrasts),
        )
        for design in designs
        if design.model
    }
    due = {
        name: record for name, record in records.items() if not outputs.is_current(name, record[1])
    }
    for name in outputs.names(maps_record(signals.unit.name, "*")):
        if name in due or name not in records:
            outputs.remove(name)
    if not (due and signals.fits_voxels):
        return
    fits, usable = fit_voxels(
        [design.model for design, _ in due.values() if design.model], signals.voxels, job.n_threads
    )
    for (name, (design, key)), fit in zip(due.items(), fits, strict=True):
        with outputs.writing(name, key, job.settings(*job.FIRST_LEVEL), signals.sources) as draft:
            draft.facts["contrasts"] = design.contrasts if settings.maps else []
            if settings.maps and job.study.needs_acf:
                draft.facts["acf"] = _smoothness(signals, design, usable)
            if settings.maps:
                _write_maps(draft, signals, design, fit, usable)
            if by_voxels:
                draft.facts["voxel_means"] = _voxel_means(signals, design, fit, usable)


def _write_maps(
    draft: Draft, signals: Signals, design: Design, fit: Fit, usable: np.ndarray
) -> None:
    unit, voxels, variances = signals.unit, signals.voxels, fit.variances

    def write(name: str, values: np.ndarray) -> None:
        draft.image(
            name, voxels.to_volume(values * usable), voxels.mask.affine, signals.job.study.is_in_mni
        )

    def write_group(number: int) -> None:
        if number == len(design.contrasts):
            for parameter, values in fit.noise_maps.items():
                write(unit.noise_map(design.name, parameter), values)
            return
        t = fit.effects[number] / np.sqrt(variances[number].clip(1e-300)) * (variances[number] > 0)
        for stat, values in {
            "effect": fit.effects[number],
            "variance": variances[number],
            "t": t,
            "z": t_to_z(t, fit.dof),
        }.items():
            write(unit.statmap(design.name, design.contrasts[number], stat), values)

    map_threads(write_group, range(len(design.contrasts) + 1), signals.job.n_threads)
    draft.sidecar(
        unit.map_sidecar(design.name, "statmap"),
        DegreesOfFreedom=fit.dof,
        NotEstimable=design.skipped,
        ACF=draft.facts.get("acf"),
    )
    draft.sidecar(
        unit.map_sidecar(design.name, "noisemap"),
        Description="e[t] = a e[t-1] + w[t] + b w[t-1]; sd is that of e.",
    )


def _smoothness(signals: Signals, design: Design, usable: np.ndarray) -> ACF:
    assert design.model
    voxels = signals.voxels
    residuals = sample_residuals(design.model, voxels, ACF_VOLUMES, signals.job.n_threads)
    return estimate_acf(
        residuals[:, usable], voxels.to_volume(usable).T > 0, voxel_sizes(voxels.mask.affine)[::-1]
    )


def _voxel_means(
    signals: Signals, design: Design, fit: Fit, usable: np.ndarray
) -> dict[str, dict[str, float]]:
    means = {}
    for name, region in signals.regions.items():
        positions, weights = locate(region, signals.voxels.index)
        weights = weights * usable[positions]
        means[name] = dict(
            zip(
                design.contrasts,
                fit.effects[:, positions] @ weights / (weights.sum() or np.nan),
                strict=True,
            )
        )
    return means
