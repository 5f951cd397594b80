"""Refit one participant's regions with other modulators, in microseconds each."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from trialwise.compute import run_slices
from trialwise.glm.arma import decorrelate, find_gaps, lag_one
from trialwise.glm.design import is_task_column, trial_responses
from trialwise.glm.designer import Designer
from trialwise.glm.events import centre


class Term(NamedTuple):
    """A modulator of one condition. `source` names its values."""

    condition: str
    source: str


class Refitter:
    """Holds the cross-products of every candidate column, run by run, under each region's fitted noise.

    `design` is the saved one, whose unmodulated and nuisance columns are always fitted. `noise` has each region's
    (a, b), and `values` each source's value for every modelled event.
    """

    def __init__(
        self,
        designer: Designer,
        design: pd.DataFrame,
        series: pd.DataFrame,
        noise: np.ndarray,
        values: Mapping[Term, np.ndarray],
    ) -> None:
        events, hrf_model = designer.events, designer.study.first_level.hrf_model
        task = list(filter(is_task_column, design))
        fixed, nuisance = (
            design[[name for name in task if "_x_" not in name]].to_numpy(),
            design.drop(columns=task).to_numpy(),
        )
        columns = {}
        for condition in {term.condition for term in values}:
            own = ((events["trial_type"] == condition) & ~events["missed"]).to_numpy()
            responses = trial_responses(events[own], designer.frame_times, hrf_model)[designer.kept]
            for term in (term for term in values if term.condition == condition):
                x = values[term][own]
                columns[term] = responses @ centre(x, np.isfinite(x))
        self._place = {term: place for place, term in enumerate(columns) if columns[term].any()}
        self._fixed = list(range(len(columns), len(columns) + fixed.shape[1]))
        candidates = np.c_[np.transpose(list(columns.values())), fixed]
        self._n_free = len(candidates) - np.count_nonzero(nuisance.any(axis=0))
        grams = [
            [
                _cross_products(np.c_[candidates[rows], y[rows]], nuisance[rows], volumes, *pair)
                for rows, volumes in zip(
                    run_slices([len(run) for run in designer.volumes]),
                    designer.volumes,
                    strict=True,
                )
            ]
            for y, pair in zip(series.to_numpy().T, noise, strict=True)
        ]
        self._grams = np.array(grams)  # (regions, runs, columns + 1, columns + 1)

    def _select(self, terms: Sequence[Term]) -> tuple[list[Term], np.ndarray]:
        varying = [term for term in dict.fromkeys(terms) if term in self._place]
        places = [*(self._place[term] for term in varying), *self._fixed, -1]
        return varying, self._grams[..., places, :][..., places]

    def fit(self, terms: Sequence[Term]) -> dict[Term, tuple[np.ndarray, np.ndarray]]:
        """Each estimable term's effect and variance in every region."""
        varying, grams = self._select(terms)
        gram = grams.sum(axis=1)
        inverse, coefficients = _solve(gram)
        dispersion = _squares(gram, coefficients) / (self._n_free - inverse.shape[-1])
        estimable = np.abs(np.einsum("ij,ji->i", inverse[0], gram[0, :-1, :-1]) - 1) < 1e-4
        return {
            term: (coefficients[:, i], inverse[:, i, i] * dispersion)
            for i, term in enumerate(varying)
            if estimable[i]
        }

    def held_out_fit(self, terms: Sequence[Term]) -> np.ndarray:
        """Each region's log-likelihood, up to a constant, when each run is predicted from the others."""
        grams = self._select(terms)[1]
        if grams.shape[1] < 2:
            return np.full(len(grams), np.nan)
        coefficients = _solve(grams.sum(axis=1, keepdims=True) - grams)[1]
        return -self._n_free / 2 * np.log(_squares(grams, coefficients).sum(axis=1))


def _cross_products(
    columns: np.ndarray, nuisance: np.ndarray, volumes: np.ndarray, a: float, b: float
) -> np.ndarray:
    """One run's X'R^-1 X, with its nuisance columns regressed out."""
    both, n = (
        np.ascontiguousarray(np.c_[columns, nuisance[:, nuisance.any(axis=0)]]),
        columns.shape[1],
    )
    gram = both.T @ decorrelate(
        both, find_gaps([volumes]), *(np.full(both.shape[1], x) for x in (a, lag_one(a, b)))
    )
    return gram[:n, :n] - gram[:n, n:] @ _inverse(gram[n:, n:]) @ gram[n:, :n]


def _inverse(gram: np.ndarray) -> np.ndarray:
    size = np.sqrt(gram.diagonal(axis1=-2, axis2=-1).clip(1e-100))
    scale = size[..., None] * size[..., None, :]
    return np.linalg.pinv(gram / scale, rtol=1e-11, hermitian=True) / scale


def _solve(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From cross-products whose last column is the series: inv(X'X) and the coefficients."""
    inverse = _inverse(gram[..., :-1, :-1])
    return inverse, (inverse @ gram[..., :-1, -1:])[..., 0]


def _squares(gram: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    weights = np.concatenate([-coefficients, np.ones((*coefficients.shape[:-1], 1))], axis=-1)
    return np.einsum("...i,...ij,...j->...", weights, gram, weights)
