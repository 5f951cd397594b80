"""Read an image's voxels quickly, a volume at a time, and notice a damaged file."""

import io
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.arrayproxy import ArrayProxy
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation, ornt_transform
from nibabel.spatialimages import SpatialImage

from trialwise.errors import InputError
from trialwise.spaces.volumes import describe

SAME_PLACE = 1e-3  # mm
MOST_INFLATION = 1032  # of the deflate format
CHUNK_BYTES = 2**22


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


def read_volume(image: SpatialImage) -> np.ndarray:
    """The voxels of an image that has one volume, indexed (x, y, z)."""
    with _damage_reported(image):
        data = image.dataobj
        if _is_compressed(image):
            content = igzip.decompress(Path(describe(image)).read_bytes())
            data = _read_through(image, io.BytesIO(content)).dataobj
        return np.asarray(data).reshape(image.shape[:3])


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


def reorientation(image: SpatialImage, reference: SpatialImage) -> np.ndarray | None:
    """The flips and swaps of axes that put an image on the reference's grid, if any do."""
    transform = ornt_transform(io_orientation(image.affine), io_orientation(reference.affine))
    source_axes = np.argsort(transform[:, 0])
    shape = tuple(image.shape[axis] for axis in source_axes)
    affine = image.affine @ inv_ornt_aff(transform, image.shape[:3])
    if shape == reference.shape[:3] and np.allclose(affine, reference.affine, atol=SAME_PLACE):
        return transform
    return None


def _stated_length(path: Path) -> int:
    """A gzip file ends with the length, modulo 2**32, of what its last part holds."""
    with path.open("rb") as file:
        file.seek(-4, os.SEEK_END)
        return int.from_bytes(file.read(), "little")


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
