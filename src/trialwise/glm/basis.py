"""An orthonormal basis of a design, which keeps apart the columns that live in one run only."""

from collections.abc import Sequence

import numpy as np

from trialwise.compute import run_slices
from trialwise.errors import InputError

TOLERANCE = 1e-7  # below this, a combination of unit-length columns counts as zero
FEWEST_DOF = 5


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """A basis for what columns of at most unit length span."""
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > TOLERANCE]


def residualise(y: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """What is left of y once the columns are regressed out."""
    basis = orthonormal(columns / _lengths(columns))
    return y - basis @ (basis.T @ y)


def _lengths(columns: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(columns, axis=0)
    return np.where(lengths > 0, lengths, 1)


class Basis:
    """Coordinates are ordered: each run's own, run by run, then the shared ones.

    Attributes
    ----------
    runs : each run's rows.
    blocks : for each run, its rows of its own basis vectors and then of the shared ones.
    places : for each run, which coordinates the columns of its block are.
    """

    def __init__(self, design: np.ndarray, run_lengths: Sequence[int]) -> None:
        if not np.isfinite(design).all():
            raise InputError(
                "the design holds values that are no numbers. Fill them in, or drop those columns."
            )
        self.runs, self._scale = run_slices(run_lengths), _lengths(design)
        design = design / self._scale
        present = np.array([design[rows].any(axis=0) for rows in self.runs])
        is_own = present & (present.sum(axis=0) == 1)
        own = [
            orthonormal(design[rows][:, mine]) for rows, mine in zip(self.runs, is_own, strict=True)
        ]
        shared = design[:, present.sum(axis=0) > 1]
        for rows, vectors in zip(self.runs, own, strict=True):
            shared[rows] -= vectors @ (vectors.T @ shared[rows])
        shared = orthonormal(shared)
        self.n_shared = shared.shape[1]
        self.rank = sum(vectors.shape[1] for vectors in own) + self.n_shared
        self.dof = len(design) - self.rank
        if self.dof < FEWEST_DOF:
            raise InputError(
                f"{len(design)} retained volumes are too few for {self.rank} regressors. "
                "Use fewer confounds, or censor less."
            )
        self.blocks = [
            np.hstack([vectors, shared[rows]]) for rows, vectors in zip(self.runs, own, strict=True)
        ]
        last = slice(self.rank - self.n_shared, self.rank)
        self.places = [
            np.r_[mine, last] for mine in run_slices([vectors.shape[1] for vectors in own])
        ]
        self._design = self.coordinates(design)
        self._inverse = np.linalg.pinv(self._design, rtol=TOLERANCE / 100)

    def coordinates(self, y: np.ndarray) -> np.ndarray:
        """B'y for series in columns: shape (rank, series)."""
        result = np.zeros((self.rank, y.shape[1]), y.dtype)
        for rows, block, place in zip(self.runs, self.blocks, self.places, strict=True):
            result[place] += block.T.astype(y.dtype) @ y[rows]
        return result

    def expand(self, coordinates: np.ndarray) -> np.ndarray:
        """The series with these coordinates: shape (rows, series)."""
        result = np.empty((self.runs[-1].stop, coordinates.shape[1]), coordinates.dtype)
        for rows, block, place in zip(self.runs, self.blocks, self.places, strict=True):
            np.matmul(block.astype(result.dtype), coordinates[place], out=result[rows])
        return result

    def translate(self, contrasts: np.ndarray) -> np.ndarray:
        """Contrasts (rows) of the design's columns, as contrasts of the coordinates."""
        return contrasts / self._scale @ self._inverse

    def estimable(self, contrasts: np.ndarray) -> np.ndarray:
        """Which contrasts (rows) the data can determine."""
        scaled = contrasts / self._scale
        missed = np.linalg.norm(self.translate(contrasts) @ self._design - scaled, axis=1)
        return missed < 1e-5 * np.linalg.norm(scaled, axis=1)
