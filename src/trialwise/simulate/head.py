"""Simulated BOLD images: noise throughout the head, and regional signals in wide blobs."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from isal import igzip
from nibabel.affines import apply_affine, from_matvec
from nilearn.datasets import load_mni152_brain_mask
from scipy.ndimage import distance_transform_edt

from trialwise.simulate.noise import innovation_sd
from trialwise.spaces.masks import on_grid

SPACE = "MNI152NLin2009cAsym"
ORIGIN = (-96.5, -132.5, -78.5)  # mm, of fMRIPrep's grid in that space
EXTENT = (192, 228, 192)  # mm
BLOB_RADIUS = 18  # mm; wide enough that smoothing does not dilute the regions inside
SCALP = 12  # mm around the brain
BASELINE = 1000
# The voxels' ARMA(1,1) noise. Its AR coefficient varies over the head, as it does between tissues.
MEAN_AR = 0.6
AR_AMPLITUDE = 0.25
AR_SCALES = (17, 23, 13)  # mm per radian of that variation along x, y and z
MA = np.float32(-0.25)


class Head:
    """The grid and the brain mask that every simulated participant shares.

    `centers` has, for each region, the points in mm around which its signal lies.
    """

    def __init__(self, voxel_size: float, centers: Mapping[str, Sequence[Sequence[float]]]) -> None:
        self.shape = tuple(int(extent // voxel_size) + 1 for extent in EXTENT)
        self.affine = from_matvec(np.eye(3) * voxel_size, ORIGIN)
        grid = nib.Nifti1Image(np.zeros(self.shape, np.uint8), self.affine)
        self.brain = on_grid(load_mni152_brain_mask(resolution=2), grid) > 0

        distance_to_brain = distance_transform_edt(~self.brain.T, sampling=voxel_size)
        self._index = np.flatnonzero(distance_to_brain <= SCALP)  # in the order of a NIfTI file
        voxels = np.unravel_index(self._index, self.shape, order="F")
        points = apply_affine(self.affine, np.transpose(voxels))
        self._blobs = {name: _within_blobs(points, own) for name, own in centers.items()}
        variation = np.sin(points / AR_SCALES).prod(axis=1)
        self._ar = (MEAN_AR + AR_AMPLITUDE * variation).astype(np.float32)

    def write_run(
        self,
        path: Path,
        signals: pd.DataFrame,
        t_r: float,
        noise_sd: float,
        dtype: str,
        rng: np.random.Generator,
    ) -> None:
        """Write a volume for each row of `signals`. They and `noise_sd` are in percent."""
        header = nib.Nifti1Image(np.zeros((1, 1, 1, 1), dtype), self.affine).header
        header.set_data_shape((*self.shape, len(signals)))
        header.set_zooms((*header.get_zooms()[:3], t_r))
        header.set_xyzt_units("mm", "sec")
        volume = np.zeros(np.prod(self.shape), dtype)
        rounding = 0.5 if volume.dtype.kind == "i" else 0.0  # casting to integers truncates
        noise = self._noise(len(signals), noise_sd, rng)
        with path.open("wb") as raw, igzip.IGzipFile("", "wb", 1, raw, mtime=0) as file:
            header.write_to(file)
            file.write(bytes(header.get_data_offset() - file.tell()))
            for row, percent in zip(signals.to_dict("records"), noise, strict=True):
                for region, value in row.items():
                    percent[self._blobs[region]] += value
                volume[self._index] = BASELINE + BASELINE / 100 * percent + rounding
                file.write(volume.tobytes())

    def _noise(self, n_volumes: int, sd: float, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Stationary ARMA(1,1) noise in the head's voxels, one volume at a time."""
        ar = self._ar
        scale = sd * innovation_sd(ar, MA)
        predicted = (ar + MA) / np.sqrt(1 - ar * ar) * rng.standard_normal(len(ar), np.float32)
        for _ in range(n_volumes):
            innovation = rng.standard_normal(len(ar), np.float32)
            noise = predicted + innovation
            yield scale * noise
            predicted = ar * noise + MA * innovation


def _within_blobs(points: np.ndarray, centers: Sequence[Sequence[float]]) -> np.ndarray:
    distances = np.linalg.norm(points[:, None] - np.array(centers), axis=2)
    return np.flatnonzero(distances.min(axis=1) <= BLOB_RADIUS)
