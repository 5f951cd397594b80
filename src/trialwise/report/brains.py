"""Regions and maps on the brain."""

from collections.abc import Mapping

import nibabel as nib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from nibabel.affines import from_matvec
from nibabel.spatialimages import SpatialImage
from nilearn.plotting import plot_glass_brain

from trialwise.drawing import plain, prepare, styles
from trialwise.spaces.regions import Definition, region_shapes
from trialwise.spaces.shapes import place_region

# MNI space in voxels of 3 mm, on which regions are outlined.
GRID_SHAPE = (61, 73, 61)
GRID_AFFINE = from_matvec(3 * np.eye(3), (-90, -126, -72))
NEARLY_ZERO = 1e-6


def plot_regions(regions: Mapping[str, Definition], ax: Axes | None = None) -> Axes:
    """Outline regions on a glass brain, with a legend.

    Parameters
    ----------
    regions : dict of str to definition
        Each region's name and its definition in MNI space, as for `load_region`. One that lies
        outside the brain's box is left out.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
        `ax`. The three views are further axes of its figure, which also holds the legend.

    Examples
    --------
    >>> from trialwise import plot_regions
    >>> ax = plot_regions({"striatum": "vs", "vmPFC": {"center": [0, 46, -8], "radius": 8}})
    >>> [text.get_text() for text in ax.figure.legends[0].get_texts()]
    ['striatum', 'vmPFC']
    """
    ax = prepare(ax)
    grid = nib.Nifti1Image(np.zeros(GRID_SHAPE, np.uint8), GRID_AFFINE)
    display = plot_glass_brain(None, axes=ax, figure=ax.figure, colorbar=False)
    handles = []
    for (name, definition), style in zip(regions.items(), styles(), strict=False):
        shares = place_region(region_shapes(definition), grid).to_image()
        largest_share = shares.get_fdata().max()
        if not largest_share:
            continue
        color = style["color"]
        linestyle = style["linestyle"]
        display.add_contours(
            shares, levels=[largest_share / 3], colors=[color], linestyles=[linestyle], linewidths=2
        )
        handles.append(Line2D([], [], color=color, linestyle=linestyle, label=plain(name)))
    ax.figure.legend(handles=handles, frameon=False, loc="lower center", ncols=6)
    return ax


def plot_map(image: SpatialImage, ax: Axes | None = None) -> Axes:
    """Show a thresholded map on a glass brain: positive values in orange, and negative in purple.

    Parameters
    ----------
    image : 3D image
        In MNI space, and zero wherever nothing is to be shown, such as the "thresholded" image of
        a test from `compare_maps`.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
        `ax`. The three views and the colour bar are further axes of its figure.

    Examples
    --------
    >>> import nibabel as nib
    >>> import numpy as np
    >>> from trialwise import plot_map
    >>> t = np.zeros((8, 8, 8))
    >>> t[2:4, 2:4, 2:4] = 5
    >>> ax = plot_map(nib.Nifti1Image(t, np.diag([4, 4, 4, 1])))
    >>> colour_bar = ax.figure.axes[-1]
    >>> print(*colour_bar.get_ylim())
    -5.0 5.0
    """
    ax = prepare(ax)
    plot_glass_brain(
        image,
        axes=ax,
        figure=ax.figure,
        plot_abs=False,
        cmap="PuOr_r",
        symmetric_cbar=True,
        threshold=NEARLY_ZERO,
    )
    return ax
