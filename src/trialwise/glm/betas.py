"""Regions' mean series, and their effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage
from sklearn.utils.extmath import randomized_svd

from trialwise.errors import InputError
from trialwise.glm.basis import residualise
from trialwise.glm.estimator import ArmaFirstLevelModel
from trialwise.glm.regression import Model, fit_series
from trialwise.spaces.regions import Definition, region_shapes
from trialwise.spaces.shapes import LEAST_COVERAGE, Region, place_region
from trialwise.spaces.voxels import Voxels


@dataclass(frozen=True)
class RegionSeries:
    """`series` has a column for each region, NaN where too little is covered.

    `extent` has `n_voxels` and `coverage`.
    """

    series: pd.DataFrame
    extent: pd.DataFrame
    eigenvariates: pd.DataFrame = field(default_factory=pd.DataFrame)

    def seed(self, name: str, summary: str) -> np.ndarray:
        """A region's series as a seed. One given as a table has no voxels, so it is its own eigenvariate."""
        table = (
            self.eigenvariates
            if summary == "eigenvariate" and name in self.eigenvariates
            else self.series
        )
        return table[name].to_numpy()


def locate(region: Region, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A region's positions among the voxels `index`, and its weights there."""
    _, positions, inside = np.intersect1d(
        index, region.index, assume_unique=True, return_indices=True
    )
    return positions, region.weights[inside]


def restrict_mask(mask: SpatialImage, regions: Mapping[str, Region]) -> nib.Nifti1Image:
    """The part of a mask that regions touch; all of it if they touch none."""
    whole = np.asarray(mask.dataobj) > 0
    touched = np.zeros(whole.size, bool)
    for region in regions.values():
        touched[region.index] = True
    part = whole & touched.reshape(whole.shape, order="F")
    return nib.Nifti1Image((part if part.any() else whole).astype(np.uint8), mask.affine)


def average_regions(voxels: Voxels, regions: Mapping[str, Region]) -> RegionSeries:
    series, extent = {}, {}
    for name, region in regions.items():
        positions, weights = locate(region, voxels.index)
        mean, usable = voxels.average(positions, weights)
        coverage = round(weights[usable].sum() / region.size, 6)
        series[name] = mean if coverage >= LEAST_COVERAGE else mean * np.nan
        extent[name] = (int(usable.sum()), coverage)
    table = pd.DataFrame.from_dict(extent, orient="index", columns=["n_voxels", "coverage"])
    return RegionSeries(pd.DataFrame(series, index=range(voxels.runs[-1].stop)), table)


def eigenvariate(voxels: Voxels, region: Region, nuisance: np.ndarray) -> np.ndarray:
    """The first principal component of a region's voxels once the nuisance is removed, with the sign of their mean."""
    positions, weights = locate(region, voxels.index)
    y = residualise(voxels.at(positions)[0].astype(float), nuisance) * np.sqrt(weights)
    first = randomized_svd(y, 1, n_iter=30, random_state=0)[0][:, 0]
    return first * np.sign(first @ y @ np.sqrt(weights))


def fit_regions(
    model: Model | None, contrasts: Sequence[str], regions: RegionSeries, skipped: Mapping[str, str]
) -> pd.DataFrame:
    """A row for each contrast and region. Fitting the mean series allows for the voxels being correlated."""
    names, has_data = regions.series.columns, regions.series.notna().all().to_numpy()
    effects, variances, a, b = np.full((4, len(contrasts) + len(skipped), len(names)), np.nan)
    if model and has_data.any():
        fit = fit_series(model, regions.series.to_numpy()[:, has_data])
        effects[: len(contrasts), has_data] = fit.effects
        variances[: len(contrasts), has_data] = fit.variances
        a[:, has_data], b[:, has_data] = fit.noise[fit.labels].T
    listed = [*contrasts, *skipped]
    uncovered = f"under {LEAST_COVERAGE:.0%} of the region has a signal"
    return pd.DataFrame(
        {
            "contrast": np.repeat(listed, len(names)),
            "roi": np.tile(names, len(listed)),
            "effect": effects.ravel(),
            "variance": variances.ravel(),
            **{
                column: np.tile(values, len(listed))
                for column, values in regions.extent.loc[names].items()
            },
            "noise_a": a.ravel(),
            "noise_b": b.ravel(),
            "note": [
                skipped.get(name, None if covered else uncovered)
                for name in listed
                for covered in has_data
            ],
        }
    )


def extract_betas(
    model: ArmaFirstLevelModel,
    regions: Definition | Sequence[str] | Mapping[str, Definition] = ("vs", "dmpfc"),
    contrasts: str | Sequence[str] | Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Each region's effects and their variances, from fitting its mean series with a fitted model's design.

    Parameters
    ----------
    model : a fitted `ArmaFirstLevelModel`, under any noise model. Its runs are read again.
    regions : built-in names, or {name: definition}; see `load_region`, whose images serve as definitions too.
    contrasts : expressions, or {name: expression or weights}. By default, every task column.

    Returns
    -------
    A table of `contrast`, `roi`, `effect`, `variance`, `n_voxels`, `coverage`, the noise parameters and `note`, with
    `participant_id` if the model has a `subject_label`.
    """
    if not isinstance(model, ArmaFirstLevelModel) or not hasattr(model, "results_"):
        raise InputError(
            'give a fitted ArmaFirstLevelModel. For nilearn\'s own fit, use its noise_model="ar1".'
        )
    if isinstance(regions, SpatialImage | Path) or (
        isinstance(regions, Mapping) and set(regions) <= {"center", "radius", "image", "labels"}
    ):
        regions = {"region": regions}
    mask, weights, skipped = model.masker_.mask_img_, {}, {}
    placed = {name: _place(definition, mask) for name, definition in _by_name(regions).items()}
    for name, contrast in _by_name(model.task_columns_ if contrasts is None else contrasts).items():
        if not isinstance(name, str) or np.ndim(contrast) > 1:
            raise InputError("give contrasts as expressions, or as {name: one row of weights}.")
        try:
            (weights[name],) = model.contrast_weights(contrast)
        except InputError as error:
            skipped[name] = str(error)
    with model.read_voxels(restrict_mask(mask, placed)) as voxels:
        series = average_regions(voxels, placed)
    table = fit_regions(
        model.model_of(np.array(list(weights.values()))) if weights else None,
        list(weights),
        series,
        skipped,
    )
    if model.subject_label:
        table.insert(0, "participant_id", f"sub-{str(model.subject_label).removeprefix('sub-')}")
    return table


def _by_name(items: Any) -> Mapping[str, Any]:
    return (
        items
        if isinstance(items, Mapping)
        else {name: name for name in ([items] if isinstance(items, str) else items)}
    )


def _place(definition: Definition, grid: SpatialImage) -> Region:
    on_grid = isinstance(definition, SpatialImage) and definition.shape == grid.shape
    if on_grid and np.allclose(definition.affine, grid.affine):  # type: ignore[union-attr]
        shares = np.asarray(definition.dataobj, float).ravel(order="F")  # type: ignore[union-attr]
        if 0 < shares.max() <= 1 and shares.min() >= 0:
            return Region(
                np.flatnonzero(shares), shares[shares > 0], shares.sum(), grid.shape, grid.affine
            )
    return place_region(region_shapes(definition), grid)
