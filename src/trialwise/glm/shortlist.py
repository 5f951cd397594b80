"""Predict a series' REML score at every ARMA(1,1) pair from its sums of squares at a few.

The residual sum of squares S varies smoothly over the grid, so an interpolative decomposition of
some typical series, the probes, holds for all the others. Errors and distances are in units of
the REML criterion (see `reml`).
"""

import numpy as np
from scipy.linalg import qr, solve_triangular

from trialwise.glm.arma import sums_of_squares
from trialwise.glm.gls import GridGLS

TOTAL_ERROR = 0.05  # allowed in the predicted total sum of squares
EXPLAINED_ERROR = 0.1  # allowed in its explained part, which costs more to compute
SLACK = 0.5  # growth of those errors for each unit that a pair is behind the winner
CLOSEST_PROBES = 0.03  # how far a pair is behind is this quantile over the probes
SAFETY = 5  # root mean square errors between the winner and the pairs that go unchecked
LEAST_MARGIN = 0.05  # closer rivals are checked, however well the probes were predicted
TINY = 1e-30  # keeps series that are all zero from being divided by zero


class ScorePredictor:
    """Scores at every pair, from y'R^-1 y at a dozen or so and its explained part at fewer still.

    A score is S times the pair's `penalty`. Pairs that are far from winning for any probe may be
    predicted roughly.

    Attributes
    ----------
    margin : for each pair, how far behind the winner it must be predicted to go unchecked, as a
        share of the winner's score.
    """

    def __init__(self, gls: GridGLS, probes: np.ndarray, penalty: np.ndarray) -> None:
        self._gls = gls
        dof = gls.basis.dof
        total, explained = gls.solve_everywhere(probes)
        scores = (total - explained) * penalty[:, None] + TINY
        best = scores.min(axis=0)
        behind = dof * (scores / best - 1)
        slack = 1 + np.quantile(behind, CLOSEST_PROBES, axis=1) * SLACK

        # Both parts are predicted without the penalty, which is the same for all series.
        per_unit = dof / best
        scale = penalty / slack
        self._total_pairs, from_total = _interpolate(total * per_unit, scale, TOTAL_ERROR)
        self._explained_pairs, from_explained = _interpolate(
            explained * per_unit, scale, EXPLAINED_ERROR
        )
        weights = np.hstack([from_total, -from_explained]) * penalty[:, None]
        self._weights = weights.astype(probes.dtype)

        measured = np.vstack([total[self._total_pairs], explained[self._explained_pairs]])
        errors = (self._weights @ measured - scores) / best
        margin = SAFETY * np.sqrt((errors**2).mean(axis=1)) + LEAST_MARGIN / dof
        self.margin = margin.astype(probes.dtype)
        self._whiteners = [
            self._whitener(run).astype(probes.dtype) for run in range(len(gls.roots))
        ]

    def _whitener(self, run: int) -> np.ndarray:
        """M B'R^-1 for one run, at the pairs of the explained part: (pairs * columns, rows)."""
        pairs = self._explained_pairs
        whitener = self._gls.roots[run][pairs] @ self._gls.decorrelated_block(run, pairs)
        return whitener.reshape(-1, whitener.shape[2])

    def __call__(self, y: np.ndarray) -> np.ndarray:
        """The predicted scores of y (rows, series): shape (pairs, series)."""
        gls = self._gls
        pairs = self._total_pairs
        total = sums_of_squares(y, gls.gaps, gls.a[pairs], gls.lag_one[pairs])
        return self._weights @ np.vstack([total, self._explained(y)])

    def _explained(self, y: np.ndarray) -> np.ndarray:
        basis = self._gls.basis
        n_pairs = len(self._explained_pairs)
        n_series = y.shape[1]
        explained = np.zeros((n_pairs, n_series), y.dtype)
        shared = np.zeros((n_pairs, basis.n_shared, n_series), y.dtype)
        for rows, whitener in zip(basis.runs, self._whiteners, strict=True):
            whitened = (whitener @ y[rows]).reshape(n_pairs, -1, n_series)
            own = whitened.shape[1] - basis.n_shared
            explained += np.einsum("pkv,pkv->pv", whitened[:, :own], whitened[:, :own])
            shared += whitened[:, own:]
        return explained + np.einsum("pkv,pkv->pv", shared, shared)


def _interpolate(
    values: np.ndarray, scale: np.ndarray, error: float
) -> tuple[np.ndarray, np.ndarray]:
    """An interpolative decomposition of `values` (pairs, probes), by pivoted QR.

    Returns a few pairs, and the weights that give every row from theirs within `error / scale`.
    """
    triangle, order = qr(values.T * scale / np.sqrt(values.shape[1]), mode="r", pivoting=True)
    rank = max(1, int(np.count_nonzero(np.abs(triangle.diagonal()) > error)))
    chosen = order[:rank]
    leading = triangle[:rank, :rank] + TINY * np.eye(rank)
    weights = np.empty((len(values), rank))
    weights[order] = solve_triangular(leading, triangle[:rank]).T
    return chosen, weights * scale[chosen] / scale[:, None]
