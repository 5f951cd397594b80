"""Open images, put them on one grid, and read a 4D image one volume at a time."""

import io
import math
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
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

SAME_PLACE = 1e-3  # mm
SMALLEST_VOXEL = 0.05  # mm
MOST_VOXELS = 2**26
MOST_INFLATION = 1032  # of the deflate format
MOST_VOLUMES = 20_000


def load_image(source: Any, ndim: int | None = None) -> SpatialImage:
    """Open an image without reading its voxels, and refuse one that no scanner makes."""
    if isinstance(source, Path | str):
        if Path(source).is_symlink() and not Path(source).exists():
            raise InputError(
                f"{source}: this link has no content. Fetch it, for example with `datalad get`."
            )
        try:
            source = nib.load(source)
        except (
            OSError,
            EOFError,
            ValueError,
            zlib.error,
            ImageFileError,
            HeaderDataError,
        ) as error:
            raise InputError(
                f"{source}: not a readable NIfTI or AFNI image ({error}). Copy it again."
            ) from None
    if not isinstance(source, SpatialImage):
        raise InputError(
            f"a {type(source).__name__} is no volume image. Give a NIfTI or AFNI image, or its path."
        )
    shape = (*source.shape, 1, 1, 1)
    n_voxels, n_volumes = math.prod(map(int, shape[:3])), math.prod(map(int, shape[3:]))
    if (ndim and (n_volumes > 1) != (ndim == 4)) or len(source.shape) not in (3, 4):
        raise InputError(
            f"{describe(source)}: its shape is {source.shape}. Give a {ndim or 3}D image here."
        )
    if min(shape) < 1 or n_voxels > MOST_VOXELS or n_volumes > MOST_VOLUMES:
        raise InputError(
            f"{describe(source)}: its header claims the shape {source.shape}, and the limits are {MOST_VOXELS:,} "
            f"voxels and {MOST_VOLUMES:,} volumes. Check that the file is whole."
        )
    if (
        not np.isfinite(source.affine).all()
        or abs(np.linalg.det(source.affine)) < SMALLEST_VOXEL**3
    ):
        raise InputError(
            f"{describe(source)}: its affine gives voxels no size in mm. Repair the header."
        )
    return source


def check_whole(image: SpatialImage) -> None:
    """Refuse a NIfTI file that is shorter than its header says, reading it only if its size leaves a doubt."""
    path = Path(describe(image))
    if not isinstance(image.dataobj, ArrayProxy) or not path.name.endswith((".nii", ".nii.gz")):
        return
    expected, size = (
        image.dataobj.offset + math.prod(map(int, image.shape)) * image.get_data_dtype().itemsize,
        path.stat().st_size,
    )
    if expected > size * (MOST_INFLATION if path.suffix == ".gz" else 1):
        raise InputError(
            f"{path}: the image is cut short, or its header's shape {image.shape} is wrong. Copy it again."
        )
    if path.suffix == ".gz":
        with path.open("rb") as file:
            file.seek(
                -4, os.SEEK_END
            )  # gzip ends with the length of what it holds, unless it has several parts
            if int.from_bytes(file.read(), "little") != expected % 2**32:
                list(stream_volumes(image, [image.shape[3] - 1], image))


def describe(image: SpatialImage) -> str:
    return image.get_filename() or "an image in memory"


def turn_towards(image: SpatialImage, reference: SpatialImage) -> np.ndarray | None:
    """The flips and swaps of axes that put an image on the reference's grid, or None if none do."""
    turn = ornt_transform(io_orientation(image.affine), io_orientation(reference.affine))
    shape = tuple(np.array(image.shape[:3])[np.argsort(turn[:, 0])])
    affine = image.affine @ inv_ornt_aff(turn, image.shape[:3])
    return (
        turn
        if shape == reference.shape[:3] and np.allclose(affine, reference.affine, atol=SAME_PLACE)
        else None
    )


def stream_volumes(
    image: SpatialImage, numbers: Sequence[int] | np.ndarray, reference: SpatialImage
) -> Iterator[np.ndarray]:
    """These volumes, in rising order, on the reference's grid: float32, indexed (z, y, x)."""
    turn = turn_towards(image, reference)
    if turn is None:
        raise InputError(
            f"{describe(image)}: its grid differs from that of {describe(reference)}. "
            "Resample all of a participant's runs to one grid."
        )
    with _damage_reported(image), ExitStack() as stack:
        data, stream = image.dataobj, None
        if _is_compressed(image):
            stream = stack.enter_context(igzip.open(describe(image)))
            data = _reading(image, stream).dataobj
        elif image.in_memory and nib.is_proxy(data):
            data = image.get_fdata(dtype=np.float32)
        for number in numbers:
            yield np.ascontiguousarray(
                apply_orientation(data[..., int(number)], turn).T, np.float32
            )
        while stream and stream.read(2**22):  # the checksum is tested at the end
            pass


def _is_compressed(image: SpatialImage) -> bool:
    return nib.is_proxy(image.dataobj) and not image.in_memory and describe(image).endswith(".gz")


def _reading(image: SpatialImage, stream: Any) -> SpatialImage:
    """The same image, with its voxels read through a faster gzip than nibabel's."""
    return type(image).from_file_map(
        {**image.file_map, "image": nib.FileHolder(describe(image), stream)}, mmap=False
    )


def _inflated(image: SpatialImage) -> SpatialImage:
    return (
        _reading(image, io.BytesIO(igzip.decompress(Path(describe(image)).read_bytes())))
        if _is_compressed(image)
        else image
    )


@contextmanager
def _damage_reported(image: SpatialImage) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, isal_zlib.error) as error:  # type: ignore[misc]
        raise InputError(
            f"{describe(image)}: the image is cut short or damaged ({error}). Copy or download it again."
        ) from None


def common_mask(
    images: Sequence[SpatialImage], masks: Sequence[SpatialImage | None]
) -> nib.Nifti1Image:
    """The voxels of the first image's grid that lie in every run's mask. A missing mask is estimated."""
    reference, inside = images[0], np.ones(images[0].shape[:3], bool)
    for image, mask in zip(images, masks, strict=True):
        if mask is None:
            from nilearn.masking import (
                compute_epi_mask,
            )  # nilearn takes a second to import, and checks do without it

            first = np.mean(
                list(stream_volumes(image, range(min(10, image.shape[3])), reference)), axis=0
            )
            opening = (
                2 if min(first.shape) > 16 else False
            )  # erosion would erase a thin or coarse image
            mask = compute_epi_mask(
                nib.Nifti1Image(np.nan_to_num(first.T), reference.affine), opening=opening
            )
        inside &= on_grid(mask, reference) > 0
    if not inside.any():
        raise InputError(
            f"{describe(reference)}: no voxel lies in every run's mask. Check that they are in one space."
        )
    return nib.Nifti1Image(inside.astype(np.uint8), reference.affine)


def on_grid(image: SpatialImage, reference: SpatialImage) -> np.ndarray:
    """A 3D image's values on the reference's grid, by nearest neighbour."""
    with _damage_reported(image):
        data = np.nan_to_num(np.asarray(_inflated(image).dataobj), posinf=0, neginf=0).reshape(
            image.shape[:3]
        )
    turn = turn_towards(image, reference)
    if turn is not None:
        return apply_orientation(data, turn)
    from nilearn.image import resample_img

    source = nib.Nifti1Image(data.astype(np.float32), image.affine)
    return np.asarray(
        resample_img(source, reference.affine, reference.shape[:3], interpolation="nearest").dataobj
    )
