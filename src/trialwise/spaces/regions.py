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
    """A region as an image on the grid of `reference`: each voxel holds the share of it that lies inside.

    `region` is "vs", "vs_left", "vs_right" or "dmpfc" (all in MNI space), `{"center": [x, y, z], "radius": r}`
    in mm, `{"image": atlas, "labels": [...]}`, or a mask image.
    """
    placed = place_region(region_shapes(region), load_image(reference))
    if not len(placed.index):
        raise InputError(
            "the region lies wholly outside the image. Check that they are in one space."
        )
    return placed.to_image()


def region_shapes(region: Definition) -> list[Shape]:
    if isinstance(region, SpatialImage | Path) or (isinstance(region, str) and "." in region):
        region = {"image": region}
    if isinstance(region, str):
        require("built-in region", [region], built_in_regions())
        region = built_in_regions()[region]
    if "union" in region:
        return [shape for name in region["union"] for shape in region_shapes(name)]
    if "image" in region:
        image = load_image(region["image"], ndim=3)
        with located(image.get_filename() or "the region's image"):
            return [
                Labels(
                    image,
                    np.ravel(region["labels"]).tolist()
                    if region.get("labels") is not None
                    else None,
                )
            ]
    if "covariance" in region:
        return [Ellipsoid(region["center"], np.array(region["covariance"]) * region["limit"])]
    if len(region.get("center", ())) != 3 or not region.get("radius", 0) > 0:
        raise InputError(
            "a region needs `center` = [x, y, z] and a positive `radius`, or an `image`."
        )
    return [Ellipsoid(region["center"], np.eye(3) * region["radius"] ** 2)]
