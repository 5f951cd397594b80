"""Choose each series' ARMA(1,1) pair by restricted maximum likelihood (REML).

The criterion is dof ln S + ln det R + ln det X'R^-1 X, where S is the generalised residual sum of squares.
S varies smoothly over the grid, so its values at a few pairs predict the rest closely. That prediction only
draws up a shortlist: the winner and all its near rivals are evaluated exactly.
"""

import numpy as np
from scipy.linalg import qr, solve_triangular

from trialwise.glm.arma import Grid, energies
from trialwise.glm.basis import Basis
from trialwise.glm.gls import CHUNK, GridGLS, add_products

N_PROBES = (
    160  # series from which the prediction is learnt; fewer than this are simply searched in full
)
TOTAL_ERROR, EXPLAINED_ERROR = (
    0.05,
    0.1,
)  # of the two predicted parts of S, in units of the criterion
SLACK = 0.5  # growth of those errors for each unit that a pair is behind
SAFETY = 5  # root mean square errors between the winner and the pairs that go unchecked
TINY = 1e-30


class ArmaRegression:
    """Regression with ARMA(1,1) noise of each series' own, as AFNI's 3dREMLfit defines it.

    Parameters
    ----------
    basis : of the design.
    contrasts : (contrasts, design columns) to estimate.
    gaps : see `trialwise.glm.arma`.
    grid : "default" searches all pairs with a <= 0.9; "afni" has a <= 0.8 and a coarse, then a fine stage.
    probes : (rows, N_PROBES) typical series, to speed up fitting many more.

    Attributes
    ----------
    noise : (pairs, 2) a and b.
    covariances : (pairs, contrasts, contrasts) of the estimates, per unit of noise variance.
    """

    def __init__(
        self,
        basis: Basis,
        contrasts: np.ndarray,
        gaps: np.ndarray,
        grid: str,
        probes: np.ndarray | None,
    ) -> None:
        self.basis, self.grid, self._in_stages = basis, Grid.named(grid), grid == "afni"
        self.gls = GridGLS(basis, gaps, self.grid)
        self._contrasts = basis.translate(contrasts)
        self._readout = self.gls.whiten_contrasts(self._contrasts)
        self.noise, self.covariances = self.grid.tenths / 10, self._readout @ self._readout.mT
        # The criterion as a factor on S, which spares a logarithm for each series and pair.
        self._penalty = np.exp(self.gls.log_determinant / basis.dof)
        self._predict = (
            None
            if probes is None
            else _Predictor(self.gls, self._residuals(probes)[1], self._penalty)
        )

    def fit(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For y (rows, series): the effects (contrasts, series), the noise variance, and the pair's number."""
        coordinates, residuals = self._residuals(y)
        if self._predict is None:
            total, explained = _solve_everywhere(self.gls, residuals)
            scores = (total - explained) * self._penalty[:, None]
        else:
            scores = self._predict(residuals)
        if self._in_stages:
            tenths = self.grid.tenths
            coarse = self._search(
                residuals, np.where((tenths % 2).any(axis=1)[:, None], np.inf, scores)
            )[0]
            scores = np.where(
                np.abs(tenths[:, None] - tenths[coarse]).max(axis=2) > 2, np.inf, scores
            )
        points, best, w = self._search(residuals, scores)
        effects = coordinates.T @ self._contrasts.T
        add_products(effects, np.arange(effects.shape[1]), self._readout, points, w)
        return effects.T, best / self._penalty[points] / self.basis.dof, points

    def _residuals(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Ordinary least squares first: what is left is small, so single precision loses nothing."""
        coordinates = self.basis.coordinates(y)
        fitted = self.basis.expand(coordinates)
        return coordinates, np.subtract(y, fitted, out=fitted)

    def _score(self, residuals: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total, explained, w = self.gls.solve(residuals, points)
        return (total - explained).clip(0) * self._penalty[points], w

    def _search(
        self, residuals: np.ndarray, predicted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The best pair, its exact score and its whitened coordinates."""
        series, points = np.arange(residuals.shape[1]), predicted.argmin(axis=0)
        best, w = self._score(residuals, points)
        # A series that was predicted badly gets a longer shortlist.
        limit = best + 2 * np.abs(best - predicted[points, series])
        margin = (
            self._predict.margin[:, None] * best.astype(predicted.dtype) if self._predict else 0
        )
        close = predicted - margin < limit.astype(predicted.dtype)
        close[points, series] = False
        all_rivals, all_owners = np.divmod(np.flatnonzero(close), len(series))
        for first in range(0, len(all_owners), len(series)):
            rivals, owners = (
                all_rivals[first : first + len(series)],
                all_owners[first : first + len(series)],
            )
            scores, rival_w = self._score(residuals.take(owners, axis=1), rivals)
            np.minimum.at(best, owners, scores)
            won = scores == best[owners]
            points[owners[won]], w[owners[won]] = rivals[won], rival_w[won]
        return points, best, w


def _solve_everywhere(gls: GridGLS, y: np.ndarray) -> np.ndarray:
    """y'R^-1 y and its explained part at every pair: shape (2, pairs, series)."""
    n_pairs, parts = len(gls.a), []
    for points in np.array_split(np.arange(n_pairs), min(n_pairs, 1 + n_pairs * y.size // CHUNK)):
        both = gls.solve(np.tile(y, len(points)), np.repeat(points, y.shape[1]))[:2]
        parts.append(np.reshape(both, (2, len(points), -1)))
    return np.concatenate(parts, axis=1)


class _Predictor:
    """S at every pair, from y'R^-1 y at a dozen or so pairs and its small explained part at fewer still.

    Pairs that are far from winning for any probe may be predicted roughly. `margin` is, for each pair, how far
    behind the winner it must be predicted to go unchecked, as a share of S.
    """

    def __init__(self, gls: GridGLS, probes: np.ndarray, penalty: np.ndarray) -> None:
        self.gls = gls
        total, explained = _solve_everywhere(gls, probes)
        scores = (total - explained) * penalty[:, None] + TINY
        per_unit = gls.basis.dof * penalty[:, None] / scores.min(axis=0)
        behind = gls.basis.dof * (scores / scores.min(axis=0) - 1)
        slack = 1 + np.quantile(behind, 0.03, axis=1) * SLACK
        # Both parts are predicted before the penalty, which differs between pairs but not between series.
        scale, per_unit = penalty / slack, per_unit / penalty[:, None]
        self.total_points, from_total = _skeleton(total * per_unit, scale, TOTAL_ERROR)
        self.explained_points, from_explained = _skeleton(
            explained * per_unit, scale, EXPLAINED_ERROR
        )
        self.weights = (np.hstack([from_total, -from_explained]) * penalty[:, None]).astype(
            probes.dtype
        )
        errors = (
            self.weights @ np.vstack([total[self.total_points], explained[self.explained_points]])
            - scores
        ) / scores.min(axis=0)
        self.margin = (SAFETY * np.sqrt((errors**2).mean(axis=1)) + 0.05 / gls.basis.dof).astype(
            probes.dtype
        )
        self.projections = [
            (
                root[self.explained_points] @ gls.decorrelated_block(run, self.explained_points)
            ).astype(probes.dtype)
            for run, root in enumerate(gls.roots)
        ]

    def __call__(self, y: np.ndarray) -> np.ndarray:
        gls, n_points = self.gls, len(self.explained_points)
        total = energies(y, gls.gaps, gls.a[self.total_points], gls.lag_one[self.total_points])
        explained = np.zeros((n_points, y.shape[1]), y.dtype)
        shared = np.zeros((n_points, gls.basis.n_shared, y.shape[1]), y.dtype)
        for rows, projection in zip(gls.basis.runs, self.projections, strict=True):
            w = (projection.reshape(-1, projection.shape[2]) @ y[rows]).reshape(
                n_points, -1, y.shape[1]
            )
            own = w.shape[1] - gls.basis.n_shared
            explained += np.einsum("pkv,pkv->pv", w[:, :own], w[:, :own])
            shared += w[:, own:]
        explained += np.einsum("pkv,pkv->pv", shared, shared)
        return self.weights @ np.vstack([total, explained])


def _skeleton(values: np.ndarray, scale: np.ndarray, error: float) -> tuple[np.ndarray, np.ndarray]:
    """A few rows of `values` (pairs, probes), and the weights that give each row from them within `error / scale`."""
    triangle, order = qr(values.T * scale / np.sqrt(values.shape[1]), mode="r", pivoting=True)
    rank = max(1, int(np.count_nonzero(np.abs(triangle.diagonal()) > error)))
    weights = np.empty((len(values), rank))
    weights[order] = solve_triangular(
        triangle[:rank, :rank] + TINY * np.eye(rank), triangle[:rank]
    ).T
    return order[:rank], weights * scale[order[:rank]] / scale[:, None]
