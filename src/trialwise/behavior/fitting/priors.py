"""Empirical Bayes: learn the population's prior from everyone's importance samples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from trialwise.behavior.fitting.coordinates import to_shares
from trialwise.behavior.fitting.importance import ImportanceSamples, normalise

N_BINS = 24
N_STEPS = 10  # of EM; stopping early keeps the histograms smooth
WIDE_SD = 2.0  # of a logit, about as wide as a flat prior
FLOOR = 0.001  # keeps every bin possible


class HistogramPrior(NamedTuple):
    """A histogram for each parameter, and the samples' posterior weights under them."""

    histograms: np.ndarray  # (parameters, bins)
    weights: np.ndarray  # (people, samples)


def to_bins(shares: np.ndarray) -> np.ndarray:
    """Each sample's bin in each histogram: shape (parameters, people, samples)."""
    return np.minimum(np.moveaxis(shares, -1, 0) * N_BINS, N_BINS - 1).astype(np.intp, order="C")


def learn_histograms(bins: np.ndarray, flat: np.ndarray, n_steps: int = N_STEPS) -> HistogramPrior:
    """EM, from the samples' weights under a flat prior."""
    weights = flat
    histograms = np.full((len(bins), N_BINS), 1 / N_BINS)
    for _ in range(n_steps):
        counts = [np.bincount(column.ravel(), weights.ravel(), N_BINS) for column in bins]
        histograms = np.array(counts) / len(flat)
        weights = flat.copy()
        for histogram, column in zip(histograms, bins, strict=True):
            weights *= (histogram + FLOOR)[column]
        weights /= weights.sum(axis=1, keepdims=True)
    return HistogramPrior(histograms, weights)


def posterior_weights(samples: ImportanceSamples, groups: np.ndarray) -> np.ndarray:
    """Each sample's posterior weight, under a prior that is learnt within each group of people."""
    bins = to_bins(to_shares(samples.z))
    weights = normalise(samples.log_weight)
    for group in np.unique(groups):
        members = groups == group
        weights[members] = learn_histograms(bins[:, members], weights[members]).weights
    return weights


def gaussian_log_prior(samples: ImportanceSamples) -> Callable[[np.ndarray], np.ndarray]:
    """The log density at z of independent Gaussians on the parameters' logits, learnt by EM."""
    logits = _logits(samples.z.astype(float))
    n_people, _, k = logits.shape
    everyones = logits.reshape(-1, k)
    jacobian = (np.logaddexp(0, logits) + np.logaddexp(0, -logits)).sum(axis=-1)
    flat_in_logits = samples.log_weight + jacobian
    mean = np.zeros(k)
    sd = np.full(k, WIDE_SD)
    for _ in range(2 * N_STEPS):
        log_weight = flat_in_logits - 0.5 * ((logits - mean) ** 2) @ sd**-2
        weights = normalise(log_weight).ravel() / n_people
        mean = weights @ everyones
        squares = n_people * weights @ (everyones - mean) ** 2
        # One imagined person from the wide prior keeps a small sample's variance from collapsing.
        sd = np.sqrt((squares + WIDE_SD**2) / (n_people + 1))
    return lambda z: -0.5 * ((_logits(z) - mean) ** 2) @ sd**-2


def _logits(z: np.ndarray) -> np.ndarray:
    return logit(to_shares(z).clip(1e-12, 1 - 1e-12))
