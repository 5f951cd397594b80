"""Refit one participant's regions with other modulators, in microseconds each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from trialwise.compute import run_slices
from trialwise.glm.arma import decorrelate, find_gaps, lag_one
from trialwise.glm.convolution import trial_responses
from trialwise.glm.designer import Designer
from trialwise.glm.events import centre
from trialwise.glm.terms import Term

RANK_TOLERANCE = 1e-11  # of cross-products, which square the design's condition number
ESTIMABLE_TOLERANCE = 1e-4  # how far from 1 the diagonal of pinv(X'X) X'X may be


@dataclass(frozen=True, eq=False)
class Candidate:
    """A possible modulator of one condition, with a value for every modelled event."""

    condition: str
    values: np.ndarray


class SavedFit(NamedTuple):
    """What refits keep of the main fit.

    `design` starts with the columns of `terms`, and its nuisance follows. `series` has a column
    for each region, and `noise` a row with its parameters (a, b).
    """

    design: pd.DataFrame
    terms: Sequence[Term]
    series: pd.DataFrame
    noise: np.ndarray


class Estimate(NamedTuple):
    """Each has shape (regions,)."""

    effect: np.ndarray
    variance: np.ndarray


class Refitter:
    """Holds the cross-products of all candidates, run by run, under each region's fitted noise.

    The saved design's unmodulated and nuisance columns are in every model.
    """

    def __init__(
        self, designer: Designer, saved: SavedFit, candidates: Sequence[Candidate]
    ) -> None:
        task, nuisance = np.hsplit(saved.design.to_numpy(), [len(saved.terms)])
        unmodulated = task[:, [term.modulator is None for term in saved.terms]]
        regressors = _regressors(designer, candidates)
        columns = np.column_stack([*regressors, unmodulated])
        self._position = {
            candidate: position
            for position, candidate in enumerate(candidates)
            if regressors[position].any()
        }
        self._always = list(range(len(candidates), columns.shape[1]))
        self._n_free = len(columns) - np.count_nonzero(nuisance.any(axis=0))
        runs = run_slices([len(volumes) for volumes in designer.volumes])

        def by_run(y: np.ndarray, a: float, b: float) -> list[np.ndarray]:
            with_series = np.column_stack([columns, y])
            return [
                _cross_products(with_series[rows], nuisance[rows], volumes, a, b)
                for rows, volumes in zip(runs, designer.volumes, strict=True)
            ]

        regions = zip(saved.series.to_numpy().T, saved.noise, strict=True)
        # Shape (regions, runs, columns + 1, columns + 1); the series is last.
        self._grams = np.array([by_run(y, a, b) for y, (a, b) in regions])

    def fit(self, modulators: Sequence[Candidate]) -> dict[Candidate, Estimate]:
        """The effects of those that can be estimated, when all are in the model."""
        varying = self._varying(modulators)
        gram = self._select(varying).sum(axis=1)
        inverse, coefficients = _solve(gram)
        dispersion = _residual_squares(gram, coefficients) / (self._n_free - inverse.shape[-1])
        resolution = np.einsum("ij,ji->i", inverse[0], gram[0, :-1, :-1])
        return {
            modulator: Estimate(coefficients[:, i], inverse[:, i, i] * dispersion)
            for i, modulator in enumerate(varying)
            if abs(resolution[i] - 1) < ESTIMABLE_TOLERANCE
        }

    def held_out_fit(self, modulators: Sequence[Candidate]) -> np.ndarray:
        """Each region's log-likelihood, up to a constant, with each run predicted from the rest."""
        grams = self._select(self._varying(modulators))
        n_regions, n_runs = grams.shape[:2]
        if n_runs < 2:
            return np.full(n_regions, np.nan)
        of_other_runs = grams.sum(axis=1, keepdims=True) - grams
        _, coefficients = _solve(of_other_runs)
        return -self._n_free / 2 * np.log(_residual_squares(grams, coefficients).sum(axis=1))

    def _varying(self, modulators: Sequence[Candidate]) -> list[Candidate]:
        return [modulator for modulator in dict.fromkeys(modulators) if modulator in self._position]

    def _select(self, varying: Sequence[Candidate]) -> np.ndarray:
        series = -1
        positions = [*(self._position[modulator] for modulator in varying), *self._always, series]
        return self._grams[..., positions, :][..., positions]


def _regressors(designer: Designer, candidates: Sequence[Candidate]) -> list[np.ndarray]:
    """Each candidate, centred and convolved, over the retained volumes."""
    events = designer.events
    regressors = {}
    for condition in dict.fromkeys(candidate.condition for candidate in candidates):
        rows = events.is_answered() & (events.table["trial_type"] == condition).to_numpy()
        responses = trial_responses(events.table[rows], designer.frame_times, designer.hrf_model)
        retained = responses[designer.kept]
        for candidate in candidates:
            if candidate.condition == condition:
                values = candidate.values[rows]
                regressors[candidate] = retained @ centre(values, np.isfinite(values))
    return [regressors[candidate] for candidate in candidates]


def _cross_products(
    columns: np.ndarray, nuisance: np.ndarray, volumes: np.ndarray, a: float, b: float
) -> np.ndarray:
    """One run's X'R^-1 X, with its nuisance columns regressed out."""
    own_nuisance = nuisance[:, nuisance.any(axis=0)]
    both = np.ascontiguousarray(np.hstack([columns, own_nuisance]))
    width = both.shape[1]
    decorrelated = decorrelate(
        both, find_gaps([volumes]), np.full(width, a), np.full(width, lag_one(a, b))
    )
    gram = both.T @ decorrelated
    n = columns.shape[1]
    return gram[:n, :n] - gram[:n, n:] @ _inverse(gram[n:, n:]) @ gram[n:, :n]


def _inverse(gram: np.ndarray) -> np.ndarray:
    squares = gram.diagonal(axis1=-2, axis2=-1)
    # A column that these runs lack drops out. A tiny length would magnify its rounding errors.
    lengths = np.sqrt(np.where(squares > 0, squares, np.inf))
    scale = lengths[..., None] * lengths[..., None, :]
    return np.linalg.pinv(gram / scale, rtol=RANK_TOLERANCE, hermitian=True) / scale


def _solve(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From cross-products whose last column is the series: inv(X'X) and the coefficients."""
    inverse = _inverse(gram[..., :-1, :-1])
    return inverse, (inverse @ gram[..., :-1, -1:])[..., 0]


def _residual_squares(gram: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    of_series = np.ones((*coefficients.shape[:-1], 1))
    weights = np.concatenate([-coefficients, of_series], axis=-1)
    return np.einsum("...i,...ij,...j->...", weights, gram, weights)
