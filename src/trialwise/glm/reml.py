"""Choose each series' ARMA(1,1) pair by restricted maximum likelihood (REML).

The criterion is dof ln S + ln det R + ln det X'R^-1 X, where S is the generalised residual sum of
squares. S varies smoothly over the grid, so its values at a few pairs predict the rest closely.
That prediction only draws up a shortlist: the winner and all its near rivals are evaluated exactly.
"""

from typing import NamedTuple

import numpy as np

from trialwise.glm.arma import Grid
from trialwise.glm.basis import Basis
from trialwise.glm.gls import GridGLS, add_products
from trialwise.glm.shortlist import ScorePredictor

N_PROBES = 160  # series from which the prediction is learnt; fewer are simply searched in full
COARSE_STEP = 2  # in tenths: the spacing of a search's first stage, and the reach of its second


class Estimates(NamedTuple):
    """What a regression finds for each series."""

    effects: np.ndarray  # (contrasts, series)
    dispersion: np.ndarray  # the noise variance
    labels: np.ndarray  # the row of the regression's `noise` and `covariances`


class _Candidates(NamedTuple):
    """A pair for each series, with its exact score and the whitened coordinates there."""

    pairs: np.ndarray
    scores: np.ndarray
    whitened: np.ndarray


class ArmaRegression:
    """Regression with ARMA(1,1) noise of each series' own, as AFNI's 3dREMLfit defines it.

    Parameters
    ----------
    basis : of the design.
    contrasts : (contrasts, design columns) to estimate.
    gaps : see `trialwise.glm.arma`.
    grid : the pairs to search.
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
        grid: Grid,
        probes: np.ndarray | None,
    ) -> None:
        self._basis = basis
        self._grid = grid
        self._gls = GridGLS(basis, gaps, grid)
        self._contrasts = basis.translate(contrasts)
        self._whitened_contrasts = self._gls.whiten_contrasts(self._contrasts)
        self.noise = np.c_[grid.a, grid.b]
        self.covariances = self._whitened_contrasts @ self._whitened_contrasts.mT
        # A score is exp(criterion / dof), or S times this factor, which spares many logarithms.
        self._penalty = np.exp(self._gls.log_determinant / basis.dof)
        self._predict: ScorePredictor | None = None
        if probes is not None:
            _, residuals = self._least_squares(probes)
            self._predict = ScorePredictor(self._gls, residuals, self._penalty)

    def fit(self, y: np.ndarray) -> Estimates:
        """Fit y (rows, series)."""
        coordinates, residuals = self._least_squares(y)
        scores = self._score_everywhere(residuals)
        if self._grid.in_stages:
            scores = self._keep_near_coarse_winner(residuals, scores)
        best = self._search(residuals, scores)
        # The generalised fit of the residuals corrects the ordinary estimates.
        effects = coordinates.T @ self._contrasts.T
        every_contrast = np.arange(effects.shape[1])
        add_products(effects, every_contrast, self._whitened_contrasts, best.pairs, best.whitened)
        dispersion = best.scores / self._penalty[best.pairs] / self._basis.dof
        return Estimates(effects.T, dispersion, best.pairs)

    def _least_squares(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ordinary fit's coordinates, and its residuals, small enough for single precision."""
        coordinates = self._basis.coordinates(y)
        fitted = self._basis.expand(coordinates)
        return coordinates, np.subtract(y, fitted, out=fitted)

    def _score_everywhere(self, residuals: np.ndarray) -> np.ndarray:
        """Scores (pairs, series): predicted if there were probes, and otherwise exact."""
        if self._predict is not None:
            return self._predict(residuals)
        total, explained = self._gls.solve_everywhere(residuals)
        return (total - explained) * self._penalty[:, None]

    def _score_at(self, residuals: np.ndarray, pairs: np.ndarray) -> _Candidates:
        total, explained, whitened = self._gls.solve(residuals, pairs)
        scores = (total - explained).clip(0) * self._penalty[pairs]
        return _Candidates(pairs, scores, whitened)

    def _keep_near_coarse_winner(self, residuals: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Search the coarse grid, and rule out the pairs that are far from each series' winner."""
        tenths = self._grid.tenths
        is_fine = (tenths % COARSE_STEP).any(axis=1)
        winners = self._search(residuals, np.where(is_fine[:, None], np.inf, scores)).pairs
        distance = np.abs(tenths[:, None] - tenths[winners]).max(axis=2)
        return np.where(distance > COARSE_STEP, np.inf, scores)

    def _search(self, residuals: np.ndarray, predicted: np.ndarray) -> _Candidates:
        """Score each series' predicted winner exactly, then its near rivals, and keep the best."""
        n_series = residuals.shape[1]
        best = self._score_at(residuals, predicted.argmin(axis=0))
        is_rival = self._shortlist(predicted, best)
        rival_pairs, rival_series = np.divmod(np.flatnonzero(is_rival), n_series)
        for first in range(0, len(rival_pairs), n_series):
            batch = slice(first, first + n_series)
            series = rival_series[batch]
            rivals = self._score_at(residuals.take(series, axis=1), rival_pairs[batch])
            np.minimum.at(best.scores, series, rivals.scores)
            won = rivals.scores == best.scores[series]
            best.pairs[series[won]] = rivals.pairs[won]
            best.whitened[series[won]] = rivals.whitened[won]
        return best

    def _shortlist(self, predicted: np.ndarray, leaders: _Candidates) -> np.ndarray:
        """Which other pairs may yet beat each series' leader: shape (pairs, series)."""
        series = np.arange(predicted.shape[1])
        # A series that was predicted badly gets a longer shortlist.
        error = np.abs(leaders.scores - predicted[leaders.pairs, series])
        limit = leaders.scores + 2 * error
        lowest = predicted
        if self._predict is not None:
            margin = self._predict.margin[:, None] * leaders.scores.astype(predicted.dtype)
            lowest = predicted - margin
        is_rival = lowest < limit.astype(predicted.dtype)
        is_rival[leaders.pairs, series] = False
        return is_rival
