"""Empirical Bayes: learn the population's prior from everyone's likelihood samples."""

from collections.abc import Callable

import numpy as np
from scipy.special import logit

from trialwise.behavior.fitting.search import Cloud, normalise, to_shares

N_BINS = 24
N_STEPS = 10
WIDE_SD = 2.0  # of a logit, about as wide as a flat prior
FLOOR = 0.001  # keeps every bin possible


def to_bins(shares: np.ndarray) -> np.ndarray:
    """Each sample's bin in each histogram: shape (parameters, people, samples)."""
    return np.minimum(np.moveaxis(shares, -1, 0) * N_BINS, N_BINS - 1).astype(np.intp, order="C")


def learn_histograms(
    bins: np.ndarray, flat: np.ndarray, n_steps: int = N_STEPS
) -> tuple[np.ndarray, np.ndarray]:
    """Learn a histogram for each parameter by EM. Returns the samples' weights under them, and the histograms."""
    weights, histograms = flat, np.full((len(bins), N_BINS), 1 / N_BINS)
    for _ in range(n_steps):
        histograms = np.array(
            [np.bincount(column.ravel(), weights.ravel(), N_BINS) / len(flat) for column in bins]
        )
        weights = flat.copy()
        for histogram, column in zip(histograms, bins, strict=True):
            weights *= (histogram + FLOOR)[column]
        weights /= weights.sum(axis=1, keepdims=True)
    return weights, histograms


def posterior_weights(cloud: Cloud, groups: np.ndarray) -> np.ndarray:
    """Each sample's posterior weight, under a prior that is learnt within each group of people."""
    bins, weights = to_bins(to_shares(cloud.z)), normalise(cloud.log_weight)
    for group in np.unique(groups):
        weights[groups == group] = learn_histograms(
            bins[:, groups == group], weights[groups == group]
        )[0]
    return weights


def resample(shares: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Equally weighted draws that stand for the weighted samples: shape (people, count, parameters)."""
    marks = (np.arange(count) + 0.5) / count
    picks = np.array([np.searchsorted(total, marks) for total in np.cumsum(weights, axis=1)])
    return np.take_along_axis(shares, picks[..., None], axis=1)


def gaussian_log_prior(cloud: Cloud) -> Callable[[np.ndarray], np.ndarray]:
    """The log density, as a function of z, of independent Gaussians on the parameters' logits, learnt by EM."""
    x = _logits(cloud.z.astype(float))
    flat = cloud.log_weight + (np.logaddexp(0, x) + np.logaddexp(0, -x)).sum(
        axis=-1
    )  # flat in the logits
    mean, sd = np.zeros(x.shape[-1]), np.full(x.shape[-1], WIDE_SD)
    for _ in range(2 * N_STEPS):
        weights = normalise(flat - 0.5 * ((x - mean) ** 2) @ sd**-2).ravel() / len(x)
        mean = weights @ x.reshape(len(weights), -1)
        # One imagined person from the wide prior keeps a small sample's variance from collapsing.
        sd = np.sqrt(
            (len(x) * weights @ (x.reshape(len(weights), -1) - mean) ** 2 + WIDE_SD**2)
            / (len(x) + 1)
        )
    return lambda z: -0.5 * ((_logits(z) - mean) ** 2) @ sd**-2


def _logits(z: np.ndarray) -> np.ndarray:
    return logit(to_shares(z).clip(1e-12, 1 - 1e-12))
