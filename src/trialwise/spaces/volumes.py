"""Open images, and check their headers."""

import math
import zlib
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError, SpatialImage

from trialwise.errors import InputError

SMALLEST_VOXEL = 0.05  # mm
MOST_VOXELS = 2**26
MOST_VOLUMES = 20_000


def load_image(source: Any, ndim: int | None = None) -> SpatialImage:
    """Open an image without reading its voxels, and refuse one that no scanner makes."""
    image = _open(source) if isinstance(source, Path | str) else source
    if not isinstance(image, SpatialImage):
        raise InputError(
            f"a {type(image).__name__} is no volume image. Give a NIfTI or AFNI image, or its path."
        )
    _check_shape(image, ndim)
    has_size = np.isfinite(image.affine).all() and _voxel_volume(image) >= SMALLEST_VOXEL**3
    if not has_size:
        raise InputError(
            f"{describe(image)}: its affine gives voxels no size in mm. Repair the header."
        )
    return image


def describe(image: SpatialImage) -> str:
    return image.get_filename() or "an image in memory"


def _open(path: Path | str) -> Any:
    if Path(path).is_symlink() and not Path(path).exists():
        raise InputError(
            f"{path}: this link has no content. Fetch it, for example with `datalad get`."
        )
    try:
        return nib.load(path)
    except (OSError, EOFError, ValueError, zlib.error, ImageFileError, HeaderDataError) as error:
        raise InputError(
            f"{path}: not a readable NIfTI or AFNI image ({error}). Copy it again."
        ) from None


def _check_shape(image: SpatialImage, ndim: int | None) -> None:
    shape = [int(length) for length in image.shape]  # numpy's integers could overflow
    n_voxels = math.prod(shape[:3])
    n_volumes = math.prod(shape[3:])
    found_ndim = 4 if n_volumes > 1 else 3
    if len(shape) not in (3, 4) or ndim not in (None, found_ndim):
        raise InputError(
            f"{describe(image)}: its shape is {image.shape}. Give a {ndim or 3}D image here."
        )
    if min(shape) < 1 or n_voxels > MOST_VOXELS or n_volumes > MOST_VOLUMES:
        raise InputError(
            f"{describe(image)}: its header claims the shape {image.shape}, and the limits are "
            f"{MOST_VOXELS:,} voxels and {MOST_VOLUMES:,} volumes. Check that the file is whole."
        )


def _voxel_volume(image: SpatialImage) -> float:
    return abs(np.linalg.det(image.affine))
