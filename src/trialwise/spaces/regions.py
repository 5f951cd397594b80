"""Built-in regions, spheres and atlas labels."""

import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage

from trialwise.errors import InputError, located, require
from trialwise.spaces.shapes import Ellipsoid, Labels, Shape, place_region
from trialwise.spaces.volumes import load_image

Definition = str | Path | Mapping[str, Any] | SpatialImage


@cache
def built_in_regions() -> dict[str, dict[str, Any]]:
    return tomllib.loads(files("trialwise.rois").joinpath("regions.toml").read_text("utf-8"))


def load_region(region: Definition, reference: SpatialImage | Path | str) -> nib.Nifti1Image:
    """Place a region on an image's grid, keeping its volume whatever the size of the voxels.

    Parameters
    ----------
    region : str, pathlib.Path, dict or nibabel.spatialimages.SpatialImage
        One of these:

        - "vs", "vs_left", "vs_right" or "dmpfc", in MNI space. They have the volumes of the
          regions in [1]_, and the striatum has the shape of the nucleus accumbens in [2]_.
        - `{"center": [x, y, z], "radius": r}`, a sphere in mm.
        - `{"image": atlas, "labels": [...]}`, the parts of an atlas.
        - A mask image, or its path.
    reference : str, pathlib.Path or nibabel.spatialimages.SpatialImage
        A 3D or 4D image in the same space. Only its grid is used.

    Returns
    -------
    nibabel.Nifti1Image
        The share of each voxel, from 0 to 1, that lies inside the region.

    Raises
    ------
    InputError
        If the region is ill-defined, or lies wholly outside the grid.

    References
    ----------
    .. [1] Hernaus, D., et al. (2018). Motivational deficits in schizophrenia relate to
       abnormalities in cortical learning rate signals. Cognitive, Affective, & Behavioral
       Neuroscience, 18, 1338-1351.
    .. [2] Pauli, W. M., Nili, A. N., & Tyszka, J. M. (2018). A high-resolution probabilistic in
       vivo atlas of human subcortical brain nuclei. Scientific Data, 5, 180063.

    Examples
    --------
    A sphere of radius 6 mm holds 905 cubic mm, which is 113 voxels of 2 mm.

    >>> import nibabel as nib
    >>> import numpy as np
    >>> from trialwise import load_region
    >>> grid = nib.Nifti1Image(np.zeros((20, 20, 20)), np.diag([2, 2, 2, 1]))
    >>> sphere = load_region({"center": [20, 20, 20], "radius": 6}, grid)
    >>> round(sphere.get_fdata().sum())
    113
    """
    placed = place_region(region_shapes(region), load_image(reference))
    if len(placed.index) == 0:
        raise InputError(
            "the region lies wholly outside the image. Check that they are in one space."
        )
    return placed.to_image()


def region_shapes(region: Definition) -> list[Shape]:
    """The shapes that together make a region."""
    fields = _as_fields(region)
    if "union" in fields:
        return [shape for part in fields["union"] for shape in region_shapes(part)]
    if "image" in fields:
        return [_atlas_part(fields["image"], fields.get("labels"))]
    if "covariance" in fields:
        return [Ellipsoid(fields["center"], np.array(fields["covariance"]) * fields["limit"])]
    is_sphere = len(fields.get("center", ())) == 3 and fields.get("radius", 0) > 0
    if not is_sphere:
        raise InputError(
            "a region needs `center` = [x, y, z] and a positive `radius`, or an `image`."
        )
    return [Ellipsoid(fields["center"], np.eye(3) * fields["radius"] ** 2)]


def _as_fields(region: Definition) -> Mapping[str, Any]:
    if isinstance(region, Mapping):
        return region
    if isinstance(region, str) and "." not in region:  # a file's name has an extension
        require("built-in region", [region], built_in_regions())
        return built_in_regions()[region]
    return {"image": region}


def _atlas_part(source: SpatialImage | Path | str, labels: Any) -> Labels:
    image = load_image(source, ndim=3)
    with located(image.get_filename() or "the region's image"):
        return Labels(image, None if labels is None else np.ravel(labels).tolist())
