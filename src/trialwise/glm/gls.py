"""Generalised least squares at each point of the ARMA(1,1) grid."""

import numpy as np

from trialwise.compute import kernel
from trialwise.glm.arma import Grid, decorrelate, log_determinants
from trialwise.glm.basis import Basis

CHUNK = 2**21  # numbers in a working array


class GridGLS:
    """For each pair, a matrix M with M'M = (B'R^-1 B)^-1, kept run by run so that it grows with the runs.

    For a series y, `w = M B'R^-1 y` holds its whitened coordinates: the fit explains |w|^2 of y'R^-1 y,
    and its coefficients are M'w.
    """

    def __init__(self, basis: Basis, gaps: np.ndarray, grid: Grid) -> None:
        self.basis, self.gaps, self.a, self.lag_one = basis, gaps, grid.a, grid.lag_one
        self.log_determinant = log_determinants(
            gaps, self.a, self.lag_one
        )  # ln det R + ln det B'R^-1 B
        self.roots = []
        shared = np.zeros((len(grid), basis.n_shared, basis.n_shared))
        for run, block in enumerate(basis.blocks):
            own = block.shape[1] - basis.n_shared
            chunks = np.array_split(
                np.arange(len(grid)), min(len(grid), 1 + len(grid) * block.size // CHUNK)
            )
            gram = np.concatenate(
                [self.decorrelated_block(run, points) @ block for points in chunks]
            )
            root = np.tile(np.eye(block.shape[1]), (len(grid), 1, 1))
            root[:, :own, :own] = self._inverse_root(gram[:, :own, :own])
            cross = gram[:, own:, :own] @ root[:, :own, :own].mT
            root[:, own:, :own] = -cross @ root[:, :own, :own]
            shared += gram[:, own:, own:] - cross @ cross.mT
            self.roots.append(root)
        shared_root = self._inverse_root(shared)
        for root in self.roots:
            own = root.shape[1] - basis.n_shared
            root[:, own:] = shared_root @ root[:, own:]

    def _inverse_root(self, gram: np.ndarray) -> np.ndarray:
        factor = np.linalg.cholesky(gram)
        self.log_determinant += 2 * np.log(factor.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return np.linalg.inv(factor)

    def decorrelated_block(self, run: int, points: np.ndarray) -> np.ndarray:
        """(R^-1 B)' for one run: shape (points, columns, rows)."""
        block, gaps = self.basis.blocks[run], self.gaps[self.basis.runs[run]]
        each = np.repeat(points, block.shape[1])
        result = decorrelate(np.tile(block, len(points)), gaps, self.a[each], self.lag_one[each])
        return result.T.reshape(len(points), block.shape[1], len(block))

    def whiten_contrasts(self, contrasts: np.ndarray) -> np.ndarray:
        """C M' for contrasts of the coordinates: shape (points, contrasts, rank)."""
        result = np.zeros((len(self.a), *contrasts.shape))
        remaining = contrasts.copy()
        for root, place in zip(self.roots, self.basis.places, strict=True):
            result[:, :, place] += remaining[:, place] @ root.mT
            remaining[:, place] = 0  # the shared coordinates count once
        return result

    def solve(self, y: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each column of y at its own point: y'R^-1 y, the part that the fit explains, and w (series, rank)."""
        a, lag_one = self.a[points].astype(y.dtype), self.lag_one[points].astype(y.dtype)
        w, total = np.zeros((y.shape[1], self.basis.rank)), np.zeros(y.shape[1])
        for rows, block, place, root in zip(
            self.basis.runs, self.basis.blocks, self.basis.places, self.roots, strict=True
        ):
            z = decorrelate(
                y[rows], self.gaps[rows], a, lag_one
            )  # a run at a time, which stays in the cache
            add_products(w, place, root, points, z.T @ block.astype(y.dtype))
            total += np.einsum("ij,ij->j", y[rows], z)
        return total, np.einsum("ij,ij->i", w, w), w


@kernel
def add_products(
    out: np.ndarray, place: np.ndarray, matrices: np.ndarray, which: np.ndarray, x: np.ndarray
) -> None:
    """out[i, place] += matrices[which[i]] @ x[i], for every i."""
    for i in range(len(x)):
        matrix, vector = matrices[which[i]], x[i]
        for row in range(len(matrix)):
            total = 0.0
            for column in range(len(vector)):
                total += matrix[row, column] * vector[column]
            out[i, place[row]] += total
