"""Generalised least squares at each pair of the ARMA(1,1) grid. Pairs are given by their number."""

from typing import NamedTuple

import numpy as np

from trialwise.compute import kernel
from trialwise.glm.arma import Grid, decorrelate, lag_one, log_determinants
from trialwise.glm.basis import Basis

CHUNK = 2**21  # numbers in a working array


class Solution(NamedTuple):
    """For each series y. The residual sum of squares is `total - explained`."""

    total: np.ndarray  # y'R^-1 y
    explained: np.ndarray  # |w|^2
    whitened: np.ndarray  # w: shape (series, rank)


class GridGLS:
    """For each pair, a matrix M with M'M = (B'R^-1 B)^-1, where B is the design's basis.

    For a series y, `w = M B'R^-1 y` holds its whitened coordinates: the fit explains |w|^2 of
    y'R^-1 y, and its coefficients are M'w.

    Attributes
    ----------
    roots : M, kept run by run so that it grows no faster than the runs. Each has shape (pairs,
        columns, columns), for the columns of the run's block of the basis.
    log_determinant : ln det R + ln det B'R^-1 B, for each pair.
    """

    def __init__(self, basis: Basis, gaps: np.ndarray, grid: Grid) -> None:
        self.basis = basis
        self.gaps = gaps
        self.a = grid.a
        self.lag_one = lag_one(grid.a, grid.b)
        self.log_determinant = log_determinants(gaps, self.a, self.lag_one)
        self.roots = []
        # A block Cholesky factorisation: each run's own columns first, then the shared ones.
        schur_complement = np.zeros((len(grid), basis.n_shared, basis.n_shared))
        for run, block in enumerate(basis.blocks):
            own = block.shape[1] - basis.n_shared
            gram = self._gram(run)
            root = np.tile(np.eye(block.shape[1]), (len(grid), 1, 1))
            root[:, :own, :own] = self._factorise(gram[:, :own, :own])
            cross = gram[:, own:, :own] @ root[:, :own, :own].mT
            root[:, own:, :own] = -cross @ root[:, :own, :own]
            schur_complement += gram[:, own:, own:] - cross @ cross.mT
            self.roots.append(root)
        shared_root = self._factorise(schur_complement)
        for root in self.roots:
            own = root.shape[1] - basis.n_shared
            root[:, own:] = shared_root @ root[:, own:]

    def _gram(self, run: int) -> np.ndarray:
        """B'R^-1 B for one run: shape (pairs, columns, columns)."""
        block = self.basis.blocks[run]
        chunks = self._chunks(block.size)
        return np.concatenate([self.decorrelated_block(run, pairs) @ block for pairs in chunks])

    def _factorise(self, gram: np.ndarray) -> np.ndarray:
        """Add ln det gram to `log_determinant`, and return the inverse of its Cholesky factor."""
        factor = np.linalg.cholesky(gram)
        self.log_determinant += 2 * np.log(factor.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return np.linalg.inv(factor)

    def _chunks(self, size_per_pair: int) -> list[np.ndarray]:
        """All pairs, in as few lots as fit a working array."""
        n_pairs = len(self.a)
        n_chunks = min(n_pairs, 1 + n_pairs * size_per_pair // CHUNK)
        return np.array_split(np.arange(n_pairs), n_chunks)

    def decorrelated_block(self, run: int, pairs: np.ndarray) -> np.ndarray:
        """(R^-1 B)' for one run: shape (pairs, columns, rows)."""
        block = self.basis.blocks[run]
        n_rows, n_columns = block.shape
        gaps = self.gaps[self.basis.runs[run]]
        each = np.repeat(pairs, n_columns)
        result = decorrelate(np.tile(block, len(pairs)), gaps, self.a[each], self.lag_one[each])
        return result.T.reshape(len(pairs), n_columns, n_rows)

    def whiten_contrasts(self, contrasts: np.ndarray) -> np.ndarray:
        """C M' for contrasts C of the coordinates: shape (pairs, contrasts, rank)."""
        result = np.zeros((len(self.a), *contrasts.shape))
        remaining = contrasts.copy()
        for root, place in zip(self.roots, self.basis.places, strict=True):
            result[:, :, place] += remaining[:, place] @ root.mT
            remaining[:, place] = 0  # the shared coordinates count once
        return result

    def solve(self, y: np.ndarray, pairs: np.ndarray) -> Solution:
        """Fit each column of y (rows, series) at a pair of its own."""
        basis = self.basis
        a = self.a[pairs].astype(y.dtype)
        correlation = self.lag_one[pairs].astype(y.dtype)
        whitened = np.zeros((y.shape[1], basis.rank))
        total = np.zeros(y.shape[1])
        # A run at a time, which stays in the cache.
        for run, rows in enumerate(basis.runs):
            decorrelated = decorrelate(y[rows], self.gaps[rows], a, correlation)
            coordinates = decorrelated.T @ basis.blocks[run].astype(y.dtype)
            add_products(whitened, basis.places[run], self.roots[run], pairs, coordinates)
            total += np.einsum("ij,ij->j", y[rows], decorrelated)
        return Solution(total, np.einsum("ij,ij->i", whitened, whitened), whitened)

    def solve_everywhere(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The total and the explained sums of squares at every pair, each (pairs, series)."""
        total = []
        explained = []
        for pairs in self._chunks(y.size):
            solution = self.solve(np.tile(y, len(pairs)), np.repeat(pairs, y.shape[1]))
            total.append(solution.total.reshape(len(pairs), -1))
            explained.append(solution.explained.reshape(len(pairs), -1))
        return np.concatenate(total), np.concatenate(explained)


@kernel
def add_products(
    out: np.ndarray, place: np.ndarray, matrices: np.ndarray, which: np.ndarray, x: np.ndarray
) -> None:
    """out[i, place] += matrices[which[i]] @ x[i], for every i."""
    for i in range(len(x)):
        matrix = matrices[which[i]]
        vector = x[i]
        for row in range(len(matrix)):
            total = 0.0
            for column in range(len(vector)):
                total += matrix[row, column] * vector[column]
            out[i, place[row]] += total
