"""Put masks and other 3D images on one grid."""

from collections.abc import Sequence

import nibabel as nib
import numpy as np
from nibabel.orientations import apply_orientation
from nibabel.spatialimages import SpatialImage
lazy from nilearn.image import resample_img
lazy from nilearn.masking import compute_epi_mask

from trialwise.errors import InputError
from trialwise.spaces.streaming import read_volume, reorientation, stream_volumes
from trialwise.spaces.volumes import describe

MASK_VOLUMES = 10  # a missing mask is estimated from the mean of this many
MASK_OPENING = 2  # erosions that part the brain from the scalp, as in nilearn
THIN_IMAGE = 16  # voxels; erosion would erase an image that is no larger along some axis


def common_mask(
    images: Sequence[SpatialImage], masks: Sequence[SpatialImage | None]
) -> nib.Nifti1Image:
    """The first image's voxels that lie in every run's mask. A missing mask is estimated."""
    reference = images[0]
    inside = np.ones(reference.shape[:3], bool)
    for image, mask in zip(images, masks, strict=True):
        if mask is None:
            mask = _estimate_mask(image, reference)
        inside &= on_grid(mask, reference) > 0
    if not inside.any():
        raise InputError(
            f"{describe(reference)}: no voxel lies in every run's mask. Check that they are in "
            "one space."
        )
    return nib.Nifti1Image(inside.astype(np.uint8), reference.affine)


def _estimate_mask(image: SpatialImage, reference: SpatialImage) -> nib.Nifti1Image:
    numbers = range(min(MASK_VOLUMES, image.shape[3]))
    mean = np.mean(list(stream_volumes(image, numbers, reference)), axis=0).T
    opening = MASK_OPENING if min(mean.shape) > THIN_IMAGE else False
    return compute_epi_mask(nib.Nifti1Image(np.nan_to_num(mean), reference.affine), opening=opening)


def on_grid(image: SpatialImage, reference: SpatialImage) -> np.ndarray:
    """A 3D image's values on the reference's grid, by nearest neighbour."""
    data = np.nan_to_num(read_volume(image), posinf=0, neginf=0)
    transform = reorientation(image, reference)
    if transform is not None:
        return apply_orientation(data, transform)

    source = nib.Nifti1Image(data.astype(np.float32), image.affine)
    resampled = resample_img(source, reference.affine, reference.shape[:3], interpolation="nearest")
    return np.asarray(resampled.dataobj)
