"""An orthonormal basis of a design, which keeps apart the columns that live in one run only."""

from collections.abc import Sequence

import numpy as np

from trialwise.compute import run_slices
from trialwise.errors import InputError

TOLERANCE = 1e-7  # below this, a combination of unit-length columns counts as zero
ESTIMABLE_WITHIN = 1e-5  # the share of a contrast that rounding may put outside the design's span
FEWEST_DOF = 5  # with fewer, the noise cannot be estimated


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """A basis for what columns of at most unit length span."""
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > TOLERANCE]


def residualise(y: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """What is left of y once the columns are regressed out."""
    basis = orthonormal(columns / _lengths(columns))
    return y - basis @ (basis.T @ y)


def _lengths(columns: np.ndarray) -> np.ndarray:
    """The columns' lengths, with 1 for an empty one so that they can be divided by."""
    lengths = np.linalg.norm(columns, axis=0)
    return np.where(lengths > 0, lengths, 1)


def _own_and_shared(
    design: np.ndarray, runs: Sequence[slice]
) -> tuple[list[np.ndarray], np.ndarray]:
    """A basis of each run's own columns, and one of what the other columns add to them."""
    is_present = np.array([design[rows].any(axis=0) for rows in runs])
    n_runs_present = is_present.sum(axis=0)
    shared = design[:, n_runs_present > 1]
    own = []
    for rows, in_run in zip(runs, is_present, strict=True):
        vectors = orthonormal(design[rows][:, in_run & (n_runs_present == 1)])
        shared[rows] -= vectors @ (vectors.T @ shared[rows])
        own.append(vectors)
    return own, orthonormal(shared)


class Basis:
    """The basis B. Coordinates are ordered: each run's own, run by run, then the shared ones.

    Attributes
    ----------
    runs : each run's rows.
    blocks : for each run, its rows of its own basis vectors and then of the shared ones.
    places : for each run, which coordinates the columns of its block are.
    rank, n_shared : the number of all basis vectors, and of those that span several runs.
    dof : the residual degrees of freedom.
    """

    def __init__(self, design: np.ndarray, run_lengths: Sequence[int]) -> None:
        if not np.isfinite(design).all():
            raise InputError(
                "the design holds values that are no numbers. Fill them in, or drop those columns."
            )
        self.runs = run_slices(run_lengths)
        self._scale = _lengths(design)
        design = design / self._scale
        own, shared = _own_and_shared(design, self.runs)
        n_own = [vectors.shape[1] for vectors in own]
        self.n_shared = shared.shape[1]
        self.rank = sum(n_own) + self.n_shared
        self.dof = len(design) - self.rank
        if self.dof < FEWEST_DOF:
            raise InputError(
                f"{len(design)} retained volumes are too few for {self.rank} regressors. "
                "Use fewer confounds, or censor less."
            )
        self.blocks = [
            np.hstack([vectors, shared[rows]]) for rows, vectors in zip(self.runs, own, strict=True)
        ]
        shared_places = slice(sum(n_own), self.rank)
        self.places = [np.r_[own_places, shared_places] for own_places in run_slices(n_own)]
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

    def project(self, y: np.ndarray) -> np.ndarray:
        """The least-squares fit of series in columns: shape (rows, series)."""
        return self.expand(self.coordinates(y))

    def translate(self, contrasts: np.ndarray) -> np.ndarray:
        """Contrasts (rows) of the design's columns, as contrasts of the coordinates."""
        return contrasts / self._scale @ self._inverse

    def estimable(self, contrasts: np.ndarray) -> np.ndarray:
        """Which contrasts (rows) the data can determine."""
        scaled = contrasts / self._scale
        missed = np.linalg.norm(self.translate(contrasts) @ self._design - scaled, axis=1)
        return missed < ESTIMABLE_WITHIN * np.linalg.norm(scaled, axis=1)
