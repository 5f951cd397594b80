"""Simulated BOLD images: noise throughout the head, and regional signals in wide blobs."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from isal import igzip
from nibabel.affines import apply_affine
from nilearn.datasets import load_mni152_brain_mask
from scipy.ndimage import distance_transform_edt

from trialwise.spaces.volumes import on_grid

ORIGIN, EXTENT = (-96.5, -132.5, -78.5), (192, 228, 192)  # mm, of fMRIPrep's MNI152NLin2009cAsym
BLOBS = {"vs": [(-10, 8, -10), (10, 9, -10)], "dmpfc": [(3, 8, 51)], "control": [(-40, -66, 8)]}
BLOB_RADIUS = 18  # mm; wide enough that smoothing does not dilute the regions inside
SCALP = 12  # mm around the brain
BASELINE = 1000


class Head:
    """The grid and the brain mask that every simulated participant shares."""

    def __init__(self, voxel_size: float) -> None:
        self.shape = tuple(int(extent // voxel_size) + 1 for extent in EXTENT)
        self.affine = nib.affines.from_matvec(np.eye(3) * voxel_size, ORIGIN)
        grid = nib.Nifti1Image(np.zeros(self.shape, np.uint8), self.affine)
        self.brain = on_grid(load_mni152_brain_mask(resolution=2), grid) > 0
        self._index = np.flatnonzero(
            distance_transform_edt(~self.brain.T, sampling=voxel_size) <= SCALP
        )
        points = apply_affine(
            self.affine, np.transpose(np.unravel_index(self._index, self.shape, order="F"))
        )
        distances = {
            name: np.linalg.norm(points[:, None] - centers, axis=2).min(axis=1)
            for name, centers in BLOBS.items()
        }
        self._blobs = {
            name: np.flatnonzero(distance <= BLOB_RADIUS) for name, distance in distances.items()
        }
        # The noise's memory differs from place to place, as it does between tissues.
        self._a = (0.6 + 0.25 * np.sin(points / [17, 23, 13]).prod(axis=1)).astype(np.float32)

    def write_run(
        self,
        path: Path,
        signals: pd.DataFrame,
        t_r: float,
        noise: float,
        dtype: str,
        rng: np.random.Generator,
    ) -> None:
        """Write a volume for each row of `signals`, with ARMA(1,1) noise of `noise` percent in every voxel."""
        header = nib.Nifti1Image(np.zeros((1, 1, 1, 1), dtype), self.affine).header
        header.set_data_shape((*self.shape, len(signals)))
        header.set_zooms((*header.get_zooms()[:3], t_r))
        header.set_xyzt_units("mm", "sec")
        a, b = self._a, np.float32(-0.25)
        scale = noise * np.sqrt((1 - a * a) / (1 + 2 * a * b + b * b))
        carried = (a + b) / np.sqrt(1 - a * a) * rng.standard_normal(len(a), np.float32)
        volume = np.zeros(np.prod(self.shape), dtype)
        with path.open("wb") as raw, igzip.IGzipFile("", "wb", 1, raw, mtime=0) as file:
            header.write_to(file)
            file.write(bytes(header.get_data_offset() - file.tell()))
            for row in signals.to_dict("records"):
                fresh = rng.standard_normal(len(a), np.float32)
                percent = scale * (carried + fresh)
                carried = a * (carried + fresh) + b * fresh
                for name, value in row.items():
                    percent[self._blobs[name]] += value
                volume[self._index] = (
                    BASELINE + BASELINE / 100 * percent + 0.5 * (volume.dtype.kind == "i")
                )
                file.write(volume.tobytes())
