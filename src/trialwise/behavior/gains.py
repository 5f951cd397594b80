"""How much of a fitted alpha(t) is real, in each group.

A fitted series x is only a guess at the true one. If BOLD follows the truth, the slope on x is the true slope times
the gain <truth, x> / <x, x>. Where groups behave differently their gains differ, and so would their slopes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import Choices
from trialwise.behavior.engine import project_series
from trialwise.behavior.fitting.priors import FLOOR, N_BINS, learn_histograms, resample, to_bins
from trialwise.behavior.fitting.search import Cloud, normalise, to_sets, to_shares
from trialwise.behavior.model import LearningModel
from trialwise.errors import InputError, listing

N_SAMPLES = 384
GROUP_STEPS = 5  # of EM; more would fit a small group's noise
BURN_IN, N_PRIORS = 8, 48  # Gibbs steps
POOLED_WEIGHT = 1  # people's worth of everyone's prior in the draws of each group's


class Gains(NamedTuple):
    """For each person: the expected gain, its variance, its value under each plausible prior, and the SD of x."""

    mean: np.ndarray
    variance: np.ndarray
    by_prior: np.ndarray  # (priors, people)
    sd: np.ndarray


@dataclass(frozen=True)
class GainSamples:
    """Each person's gain under parameters that are drawn from their likelihood. Call it with ids and their groups."""

    ids: np.ndarray
    bins: np.ndarray  # (parameters, people, samples)
    gains: np.ndarray  # (people, samples)
    sd: np.ndarray
    signal: ClassVar[str] = "alpha"  # the column of the series that is calibrated

    def __call__(self, ids: Sequence[str], groups: np.ndarray) -> Gains:
        people = (
            pd.Index(self.ids)
            .str.removeprefix("sub-")
            .get_indexer([str(name).removeprefix("sub-") for name in ids])
        )
        if (people < 0).any():
            raise InputError(
                f"{listing(np.array(ids)[people < 0])} were not in the fit that calibrates alpha. Use the same ids."
            )
        bins, gains = self.bins[:, people].astype(np.intp), self.gains[people]
        flat, rng = np.full(gains.shape, 1 / gains.shape[1]), np.random.default_rng(0)
        pooled = learn_histograms(bins, flat)[1]
        weights, by_prior = np.empty(gains.shape), np.empty((N_PRIORS, len(ids)))
        for group in pd.unique(groups):
            own = groups == group
            weights[own] = learn_histograms(bins[:, own], flat[own], GROUP_STEPS)[0]
            by_prior[:, own] = _gains_by_prior(bins[:, own], gains[own], pooled, rng)
        mean = (weights * gains).sum(axis=1)
        return Gains(
            mean, (weights * (gains - mean[:, None]) ** 2).sum(axis=1), by_prior, self.sd[people]
        )


def _gains_by_prior(
    bins: np.ndarray, gains: np.ndarray, pooled: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Gibbs sampling of one group's histograms, which a few people leave uncertain."""
    weights, people, found = np.full(gains.shape, 1 / gains.shape[1]), np.arange(len(gains)), []
    for _ in range(BURN_IN + N_PRIORS):
        picks = (weights.cumsum(axis=1)[:, :-1] < rng.random((len(gains), 1))).sum(axis=1)
        weights = np.ones(gains.shape)
        for column, base in zip(bins, pooled, strict=True):
            counts = np.bincount(column[people, picks], minlength=N_BINS)
            weights *= (rng.gamma(counts + POOLED_WEIGHT * (base + FLOOR)) + 1e-9)[column]
        weights /= weights.sum(axis=1, keepdims=True)
        found.append((weights * gains).sum(axis=1))
    return np.array(found[BURN_IN:])


def sample_gains(
    model: LearningModel, choices: Choices, cloud: Cloud, alpha: np.ndarray, ids: np.ndarray
) -> GainSamples | None:
    """From the fitted `alpha` of every row of the trial table. None if nobody's varies."""
    x = np.ma.masked_array(alpha[choices.row], ~(choices.real & choices.feedback))
    centred, sd = (x - x.mean(axis=0)).filled(0), x.std(axis=0, ddof=1).filled(0)
    if sd.max() < 1e-9:
        return None
    shares = resample(to_shares(cloud.z), normalise(cloud.log_weight), N_SAMPLES)
    by_row = np.zeros(len(alpha))
    by_row[choices.row[choices.real]] = (centred / ((centred**2).sum(axis=0) + 1e-300))[
        choices.real
    ]
    gains = project_series(model, choices, to_sets(model, shares), "alpha", by_row)
    return GainSamples(
        ids.astype(str), to_bins(shares).astype(np.uint8), gains.astype(np.float32), sd
    )
