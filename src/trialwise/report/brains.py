"""Regions and maps on the brain."""

import base64
import zlib
from collections.abc import Mapping
from typing import Any

import nibabel as nib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from nibabel.spatialimages import SpatialImage
from nilearn.datasets import load_mni152_template
from nilearn.plotting import plot_glass_brain

from trialwise.report.plots import plain, prepare, styles
from trialwise.spaces.regions import Definition, region_shapes
from trialwise.spaces.shapes import place_region
from trialwise.spaces.volumes import on_grid

LONGEST_SIDE = 64  # voxels, in the viewer


def plot_regions(regions: Mapping[str, Definition], ax: Axes | None = None) -> Axes:
    """Regions in MNI space, outlined on a glass brain."""
    ax, handles = prepare(ax), []
    grid = nib.Nifti1Image(
        np.zeros((61, 73, 61), np.uint8), nib.affines.from_matvec(3 * np.eye(3), (-90, -126, -72))
    )
    display = plot_glass_brain(None, axes=ax, figure=ax.figure, colorbar=False)
    for (name, definition), style in zip(regions.items(), styles(), strict=False):
        if (
            peak := (image := place_region(region_shapes(definition), grid).to_image())
            .get_fdata()
            .max()
        ) > 0:
            display.add_contours(
                image,
                levels=[peak / 3],
                colors=[style["color"]],
                linestyles=[style["linestyle"]],
                linewidths=2,
            )
            handles.append(
                Line2D(
                    [], [], color=style["color"], linestyle=style["linestyle"], label=plain(name)
                )
            )
    ax.figure.legend(handles=handles, frameon=False, loc="lower center", ncols=6)
    return ax


def plot_map(image: SpatialImage, ax: Axes | None = None) -> Axes:
    """A thresholded map in MNI space, on a glass brain."""
    ax = prepare(ax)
    plot_glass_brain(
        image,
        axes=ax,
        figure=ax.figure,
        plot_abs=False,
        cmap="PuOr_r",
        symmetric_cbar=True,
        threshold=1e-6,
    )
    return ax


def viewer_grid(image: SpatialImage) -> nib.Nifti1Image:
    """The image's grid with its axes towards right, front and top, thinned to what a page can hold."""
    canonical = nib.as_closest_canonical(image)
    step = -(-max(canonical.shape) // LONGEST_SIDE)
    return canonical.slicer[::step, ::step, ::step]


def pack_background(grid: nib.Nifti1Image, is_mni: bool) -> dict[str, Any]:
    data = (
        on_grid(load_mni152_template(resolution=2), grid)
        if is_mni
        else 1.0 * (np.asarray(grid.dataobj) != 0)
    )
    return {
        "shape": grid.shape,
        "affine": grid.affine.tolist(),
        "data": _pack(127 * data / (data.max() or 1)),
    }


def pack_map(
    statistic: SpatialImage, thresholded: SpatialImage, grid: nib.Nifti1Image
) -> dict[str, Any]:
    """A byte a voxel: the statistic in 63 steps each way, doubled, plus one where it is significant."""
    values, significant = on_grid(statistic, grid), on_grid(thresholded, grid) != 0
    top = float(np.abs(values).max()) or 1.0
    return {"top": top, "data": _pack(2 * np.rint(63 * values / top) + significant)}


def _pack(values: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(values.astype(np.int8).tobytes("F"))).decode()
