"""How much of a fitted signal, such as alpha(t), is real in each group.

A fitted series x is only a guess at the true one. If BOLD follows the truth, the slope on x is the
true slope times the gain <truth, x> / <x, x>. Where groups behave differently their gains differ,
and so would their slopes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import TrialArrays
from trialwise.behavior.derived import Formulas, calculate_all, downstream, table_inputs
from trialwise.behavior.engine import project
from trialwise.behavior.fitting.coordinates import to_sets, to_shares
from trialwise.behavior.fitting.importance import ImportanceSamples, normalise, resample
from trialwise.behavior.fitting.priors import FLOOR, N_BINS, learn_histograms, to_bins
from trialwise.behavior.model import LearningModel, Series
from trialwise.errors import InputError, listing

N_SAMPLES = 384
GROUP_STEPS = 5  # of EM; more would fit a small group's noise
BURN_IN = 8  # Gibbs steps
N_PRIORS = 48  # Gibbs steps that are kept
POOLED_WEIGHT = 1  # people's worth of everyone's prior in the draws of each group's
LEAST_SD = 1e-9  # below which a signal is constant


class Gains(NamedTuple):
    """Each person's gain, and the SD of their fitted signal."""

    mean: np.ndarray
    variance: np.ndarray
    by_prior: np.ndarray  # (priors, people): the mean under each plausible prior
    sd: np.ndarray


@dataclass(frozen=True)
class GainSamples:
    """Each person's gain under parameters drawn from their likelihood."""

    signal: str
    ids: np.ndarray
    bins: np.ndarray  # (parameters, people, samples)
    gains: np.ndarray  # (people, samples)
    sd: np.ndarray

    def __call__(self, ids: Sequence[str], groups: np.ndarray) -> Gains:
        """These people's gains, under a prior that is learnt within each of their groups."""
        people = self._find(ids)
        bins = self.bins[:, people].astype(np.intp)
        gains = self.gains[people]
        flat = np.full(gains.shape, 1 / gains.shape[1])
        pooled = learn_histograms(bins, flat).histograms
        rng = np.random.default_rng(0)
        weights = np.empty(gains.shape)
        by_prior = np.empty((N_PRIORS, len(ids)))
        for group in pd.unique(groups):
            own = groups == group
            weights[own] = learn_histograms(bins[:, own], flat[own], GROUP_STEPS).weights
            by_prior[:, own] = _gains_by_prior(bins[:, own], gains[own], pooled, rng)
        mean = (weights * gains).sum(axis=1)
        variance = (weights * (gains - mean[:, None]) ** 2).sum(axis=1)
        return Gains(mean, variance, by_prior, self.sd[people])

    def _find(self, ids: Sequence[str]) -> np.ndarray:
        fitted = pd.Index(self.ids).str.removeprefix("sub-")
        people = fitted.get_indexer([str(name).removeprefix("sub-") for name in ids])
        if (people < 0).any():
            raise InputError(
                f"{listing(np.array(ids)[people < 0])} were not in the fit that calibrates "
                f"{self.signal}. Use the same ids."
            )
        return people


def _gains_by_prior(
    bins: np.ndarray, gains: np.ndarray, pooled: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Gibbs sampling of one group's histograms, which a few people leave uncertain."""
    weights = np.full(gains.shape, 1 / gains.shape[1])
    people = np.arange(len(gains))
    found = []
    for _ in range(BURN_IN + N_PRIORS):
        picks = (weights.cumsum(axis=1)[:, :-1] < rng.random((len(gains), 1))).sum(axis=1)
        weights = np.ones(gains.shape)
        for column, base in zip(bins, pooled, strict=True):
            counts = np.bincount(column[people, picks], minlength=N_BINS)
            histogram = rng.gamma(counts + POOLED_WEIGHT * (base + FLOOR)) + 1e-9
            weights *= histogram[column]
        weights /= weights.sum(axis=1, keepdims=True)
        found.append((weights * gains).sum(axis=1))
    return np.array(found[BURN_IN:])


@dataclass(frozen=True)
class GainSampler:
    """What a fit keeps, so that any of its signals can be calibrated later."""

    model: LearningModel
    arrays: TrialArrays
    samples: ImportanceSamples
    ids: np.ndarray
    at_choice: list[str]  # the signals that exist before the outcome

    def sample(
        self, signal: str, trials: pd.DataFrame, series: Sequence[str], formulas: Formulas
    ) -> GainSamples | None:
        """`trials` has the fitted `series`. None if nobody's signal varies."""
        formulas = {} if signal in series else formulas
        fitted = calculate_all(formulas, table_inputs(formulas, trials))
        fitted |= {name: trials[name].to_numpy() for name in series}
        weights, sd = self._slope_weights(fitted[signal])
        if sd.max() < LEAST_SD:
            return None
        varying = downstream(formulas, series)

        def true_signal(true: Series, rows: np.ndarray) -> np.ndarray:
            if not varying:
                return true.get(signal, np.zeros(1))
            columns = {name: values[rows, None] for name, values in fitted.items()}
            return calculate_all(varying, columns | true)[signal]

        shares = resample(to_shares(self.samples.z), normalise(self.samples.log_weight), N_SAMPLES)
        sets = to_sets(self.model, self.arrays, shares)
        reads_choice = signal in [*self.at_choice, *downstream(formulas, self.at_choice)]
        gains = project(self.model, self.arrays, sets, true_signal, weights, reads_choice)
        bins = to_bins(shares).astype(np.uint8)
        return GainSamples(signal, self.ids, bins, gains.astype(np.float32), sd)

    def _slope_weights(self, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's weight in its person's slope on the fitted signal, and each person's SD."""
        rows = self.arrays.row
        real = self.arrays.real
        x = np.ma.masked_array(fitted[rows], ~real | np.isnan(fitted[rows]))
        centred = (x - x.mean(axis=0)).filled(0)
        weights = np.zeros(len(fitted))
        weights[rows[real]] = (centred / ((centred**2).sum(axis=0) + 1e-300))[real]
        return weights, x.std(axis=0, ddof=1).filled(0)
