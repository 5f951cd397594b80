"""Regions' effects, from fitting their mean series."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage

from trialwise.errors import InputError
from trialwise.glm.estimator import ArmaFirstLevelModel
from trialwise.glm.regression import Model, fit_series
from trialwise.spaces.regions import Definition, region_shapes
from trialwise.spaces.shapes import LEAST_COVERAGE, Region, place_region
from trialwise.spaces.space import RegionSeries
from trialwise.spaces.volume_space import average_regions, restrict_mask

DEFINITION_KEYS = {"center", "radius", "image", "labels"}


def fit_regions(
    model: Model | None, contrasts: Sequence[str], regions: RegionSeries, skipped: Mapping[str, str]
) -> pd.DataFrame:
    """A row for each contrast and region.

    Fitting the mean series gives a variance that allows for the voxels being correlated.
    """
    names = regions.series.columns
    listed = [*contrasts, *skipped]
    has_data = regions.series.notna().all().to_numpy()
    effects, variances, noise_a, noise_b = np.full((4, len(listed), len(names)), np.nan)
    if model and has_data.any():
        fit = fit_series(model, regions.series.to_numpy()[:, has_data])
        effects[: len(contrasts), has_data] = fit.effects
        variances[: len(contrasts), has_data] = fit.variances
        noise_a[:, has_data] = fit.noise_maps["a"]
        noise_b[:, has_data] = fit.noise_maps["b"]
    uncovered = f"under {LEAST_COVERAGE:.0%} of the region has a signal"
    region_notes = [None if covered else uncovered for covered in has_data]
    extent = regions.extent.loc[names]
    return pd.DataFrame(
        {
            "contrast": np.repeat(listed, len(names)),
            "roi": np.tile(names, len(listed)),
            "effect": effects.ravel(),
            "variance": variances.ravel(),
            **{column: np.tile(values, len(listed)) for column, values in extent.items()},
            "noise_a": noise_a.ravel(),
            "noise_b": noise_b.ravel(),
            "note": [skipped.get(contrast, note) for contrast in listed for note in region_notes],
        }
    )


def extract_betas(
    model: ArmaFirstLevelModel,
    regions: Definition | Sequence[str] | Mapping[str, Definition] = ("vs", "dmpfc"),
    contrasts: str | Sequence[str] | Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Estimate regions' effects by fitting their mean series with a fitted model's design.

    Unlike the mean of a region's voxel betas, this has a variance, which allows for the voxels
    being correlated.

    Parameters
    ----------
    model : ArmaFirstLevelModel
        A fitted model, under any noise model. Its runs are read again.
    regions : list of str, dict or one definition, default ("vs", "dmpfc")
        Names of built-in regions, or {name: definition}. Definitions are as for `load_region`,
        whose images serve as definitions too.
    contrasts : str, list of str or dict, optional
        Expressions, or {name: expression or weights}. By default, every task column.

    Returns
    -------
    DataFrame
        A row for each contrast and region, with `contrast`, `roi`, `effect`, `variance`,
        `n_voxels`, `coverage` (the share of the region that has a signal), the noise parameters
        `noise_a` and `noise_b`, and a `note` on why an effect is missing. `participant_id` comes
        first if the model has a `subject_label`.

    Examples
    --------
    A simulated run, in which every voxel rises by 2 % at each event:

    >>> import nibabel as nib
    >>> import numpy as np
    >>> import pandas as pd
    >>> from trialwise import ArmaFirstLevelModel, extract_betas, make_design
    >>> events = pd.DataFrame({"onset": range(10, 190, 20), "duration": 2, "trial_type": "go"})
    >>> design = make_design(events, 2.0 * np.arange(100))
    >>> noise = np.random.default_rng(0).normal(0, 0.2, (5, 5, 5, 100))
    >>> image = nib.Nifti1Image(100 + 2 * design["go"].to_numpy() + noise, np.eye(4))
    >>> model = ArmaFirstLevelModel(mask_img=False).fit(image, design_matrices=design)
    >>> betas = extract_betas(model, {"ball": {"center": [2, 2, 2], "radius": 2}})
    >>> betas[["contrast", "roi", "effect", "coverage"]].round(1)
      contrast   roi  effect  coverage
    0       go  ball     2.0       1.0
    """
    if not isinstance(model, ArmaFirstLevelModel) or not hasattr(model, "results_"):
        raise InputError(
            'give a fitted ArmaFirstLevelModel. For nilearn\'s own fit, use its noise_model="ar1".'
        )
    mask = model.masker_.mask_img_
    definitions = _by_name({"region": regions} if _is_one_definition(regions) else regions)
    placed = {name: _place(definition, mask) for name, definition in definitions.items()}
    weights, skipped = _weigh(model, model.task_columns_ if contrasts is None else contrasts)
    with model.read_voxels(restrict_mask(mask, placed)) as voxels:
        series = average_regions(voxels, placed)
    regression = model.model_of(np.array(list(weights.values()))) if weights else None
    table = fit_regions(regression, list(weights), series, skipped)
    if model.subject_label:
        table.insert(0, "participant_id", f"sub-{str(model.subject_label).removeprefix('sub-')}")
    return table


def _is_one_definition(regions: Any) -> bool:
    if isinstance(regions, Mapping):
        return set(regions) <= DEFINITION_KEYS
    return isinstance(regions, SpatialImage | Path)


def _by_name(items: Any) -> Mapping[str, Any]:
    """Items that come without names are their own."""
    if isinstance(items, Mapping):
        return items
    if isinstance(items, str):
        return {items: items}
    return {item: item for item in items}


def _weigh(
    model: ArmaFirstLevelModel, contrasts: Any
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The weights of the contrasts that can be estimated, and why the others cannot."""
    weights = {}
    skipped = {}
    for name, contrast in _by_name(contrasts).items():
        if not isinstance(name, str) or np.ndim(contrast) > 1:
            raise InputError("give contrasts as expressions, or as {name: one row of weights}.")
        try:
            (weights[name],) = model.contrast_weights(contrast)
        except InputError as error:
            skipped[name] = str(error)
    return weights, skipped


def _place(definition: Definition, grid: SpatialImage) -> Region:
    """An image of shares on the grid itself, such as `load_region` gives, is taken as it is."""
    if (
        isinstance(definition, SpatialImage)
        and definition.shape == grid.shape
        and np.allclose(definition.affine, grid.affine)
    ):
        shares = np.asarray(definition.dataobj, float).ravel(order="F")
        if 0 < shares.max() <= 1 and shares.min() >= 0:
            index = np.flatnonzero(shares)
            return Region(index, shares[index], shares.sum(), grid.shape, grid.affine)
    return place_region(region_shapes(definition), grid)
