"""Open images, put them on one grid, and read a 4D image one volume at a time."""

import io
import math
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import ImageFileError
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation, ornt_transform
from nibabel.spatialimages import HeaderDataError, SpatialImage

from trialwise.errors import InputError

SMALLEST_VOXEL = 0.05  # mm
MOST_VOXELS = 2**26
MOST_VOLUMES = 20_000
SAME_PLACE = 1e-3  # mm
MOST_INFLATION = 1032  # of the deflate format
CHUNK_BYTES = 2**22
MASK_VOLUMES = 10  # a missing mask is estimated from the mean of this many
MASK_OPENING = 2  # erosions that part the brain from the scalp, as in nilearn
THIN_IMAGE = 16  # voxels; erosion would erase an image that is no larger along some axis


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


def check_whole(image: SpatialImage) -> None:
    """Refuse a NIfTI file that is shorter than its header says. It is read only in doubt."""
    path = Path(describe(image))
    if not isinstance(image.dataobj, ArrayProxy) or not path.name.endswith((".nii", ".nii.gz")):
        return
    n_values = math.prod(map(int, image.shape))
    expected = image.dataobj.offset + n_values * image.get_data_dtype().itemsize
    is_gzip = path.suffix == ".gz"
    most_possible = path.stat().st_size * (MOST_INFLATION if is_gzip else 1)
    if expected > most_possible:
        raise InputError(
            f"{path}: the image is cut short, or its header's shape {image.shape} is wrong. "
            "Copy it again."
        )
    if is_gzip and _stated_length(path) != expected % 2**32:
        last_volume = image.shape[3] - 1
        list(stream_volumes(image, [last_volume], image))


def _stated_length(path: Path) -> int:
    """A gzip file ends with the length, modulo 2**32, of what its last part holds."""
    with path.open("rb") as file:
        file.seek(-4, os.SEEK_END)
        return int.from_bytes(file.read(), "little")


def reorientation(image: SpatialImage, reference: SpatialImage) -> np.ndarray | None:
    """The flips and swaps of axes that put an image on the reference's grid, if any do."""
    transform = ornt_transform(io_orientation(image.affine), io_orientation(reference.affine))
    source_axes = np.argsort(transform[:, 0])
    shape = tuple(image.shape[axis] for axis in source_axes)
    affine = image.affine @ inv_ornt_aff(transform, image.shape[:3])
    if shape == reference.shape[:3] and np.allclose(affine, reference.affine, atol=SAME_PLACE):
        return transform
    return None


def stream_volumes(
    image: SpatialImage, numbers: Sequence[int] | np.ndarray, reference: SpatialImage
) -> Iterator[np.ndarray]:
    """These volumes, in rising order, on the reference's grid: float32, indexed (z, y, x)."""
    transform = reorientation(image, reference)
    if transform is None:
        raise InputError(
            f"{describe(image)}: its grid differs from that of {describe(reference)}. "
            "Resample all of a participant's runs to one grid."
        )
    with _damage_reported(image), _opened_data(image) as data:
        for number in numbers:
            volume = apply_orientation(data[..., int(number)], transform)
            yield np.ascontiguousarray(volume.T, np.float32)


@contextmanager
def _opened_data(image: SpatialImage) -> Iterator[Any]:
    """An image's voxels, as something to slice volumes from in rising order."""
    if _is_compressed(image):
        with igzip.open(describe(image)) as stream:
            yield _read_through(image, stream).dataobj
            while stream.read(CHUNK_BYTES):  # the checksum is tested at the end
                pass
    elif image.in_memory and nib.is_proxy(image.dataobj):
        yield image.get_fdata(dtype=np.float32)
    else:
        yield image.dataobj


def _read_whole(image: SpatialImage) -> np.ndarray:
    if not _is_compressed(image):
        return np.asarray(image.dataobj)
    content = igzip.decompress(Path(describe(image)).read_bytes())
    return np.asarray(_read_through(image, io.BytesIO(content)).dataobj)


def _is_compressed(image: SpatialImage) -> bool:
    return nib.is_proxy(image.dataobj) and not image.in_memory and describe(image).endswith(".gz")


def _read_through(image: SpatialImage, stream: Any) -> SpatialImage:
    """The same image, with its voxels read through a faster gzip than nibabel's."""
    file_map = {**image.file_map, "image": nib.FileHolder(describe(image), stream)}
    return type(image).from_file_map(file_map, mmap=False)


@contextmanager
def _damage_reported(image: SpatialImage) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, isal_zlib.error) as error:  # type: ignore[misc]
        raise InputError(
            f"{describe(image)}: the image is cut short or damaged ({error}). Copy or download "
            "it again."
        ) from None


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
    from nilearn.masking import compute_epi_mask  # slow to import, and seldom needed

    numbers = range(min(MASK_VOLUMES, image.shape[3]))
    mean = np.mean(list(stream_volumes(image, numbers, reference)), axis=0).T
    opening = MASK_OPENING if min(mean.shape) > THIN_IMAGE else False
    return compute_epi_mask(nib.Nifti1Image(np.nan_to_num(mean), reference.affine), opening=opening)


def on_grid(image: SpatialImage, reference: SpatialImage) -> np.ndarray:
    """A 3D image's values on the reference's grid, by nearest neighbour."""
    with _damage_reported(image):
        data = _read_whole(image).reshape(image.shape[:3])
    data = np.nan_to_num(data, posinf=0, neginf=0)
    transform = reorientation(image, reference)
    if transform is not None:
        return apply_orientation(data, transform)

    from nilearn.image import resample_img  # slow to import, and seldom needed

    source = nib.Nifti1Image(data.astype(np.float32), image.affine)
    resampled = resample_img(source, reference.affine, reference.shape[:3], interpolation="nearest")
    return np.asarray(resampled.dataobj)
