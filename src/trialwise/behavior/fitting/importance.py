"""Adaptive importance sampling of everyone's likelihood at once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from trialwise.behavior.fitting.coordinates import Objective

WIDENING = 1.3  # of a proposal's SDs, so that it covers the posterior's tails
LEAST_VARIANCE = 1e-6  # of a proposal, in each coordinate


@dataclass(frozen=True)
class ImportanceSamples:
    """Of each person's posterior under a flat prior. The first `sweep_size` are evenly spread."""

    z: np.ndarray  # (people, samples, parameters)
    log_likelihood: np.ndarray  # (people, samples)
    log_weight: np.ndarray  # (people, samples)


class Proposal(NamedTuple):
    """A Gaussian for each person."""

    mean: np.ndarray
    inverse_root: np.ndarray  # of the covariance's Cholesky factor

    def density(self, z: np.ndarray) -> np.ndarray:
        white = self.inverse_root.astype(z.dtype) @ (z - self.mean).mT
        height = np.linalg.det(self.inverse_root) / (2 * np.pi) ** (z.shape[-1] / 2)
        return height[:, None].astype(z.dtype) * np.exp(-0.5 * (white * white).sum(axis=1))


def sweep_size(k: int) -> int:
    """The number of points in an even sweep of k parameters."""
    return 2 ** min(7 + k, 13)


def normalise(log_weight: np.ndarray) -> np.ndarray:
    weight = np.exp(log_weight - log_weight.max(axis=1, keepdims=True))
    return weight / weight.sum(axis=1, keepdims=True)


def resample(shares: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Equally weighted draws that stand for the samples: shape (people, count, parameters)."""
    marks = (np.arange(count) + 0.5) / count
    picks = np.array([np.searchsorted(total, marks) for total in np.cumsum(weights, axis=1)])
    return np.take_along_axis(shares, picks[..., None], axis=1)


def sample_likelihood(
    objective: Objective, n_people: int, k: int, n_rounds: int, rng: np.random.Generator
) -> ImportanceSamples:
    """An even sweep of k parameters, then Gaussians that close in on each person's posterior.

    Everyone gets the same quasi-random numbers, so nobody's samples depend on who else is fitted.
    """
    people = np.arange(n_people)
    n_sweep = sweep_size(k)
    n_round = 2 ** min(5 + k, 10)
    z = np.tile(qmc.Sobol(k, rng=rng).random(n_sweep).astype(np.float32), (n_people, 1, 1))
    values = objective(people, z)
    log_prior = _log_flat_prior(z)
    density = np.full(values.shape, n_sweep, np.float32)  # of all proposals, times their counts
    if not np.isfinite(values).any(axis=1).all():
        n_rounds = 0  # for someone, there is nothing to close in on
    proposals: list[Proposal] = []
    for _ in range(n_rounds):
        mean, root = _fit_gaussian(z, values + log_prior - np.log(density))
        proposals.append(Proposal(mean, np.linalg.inv(root)))
        normal = ndtri(qmc.Sobol(k, rng=rng).random(n_round).clip(1e-9, 1 - 1e-9))
        new = (mean + normal @ root.mT).astype(np.float32)
        density += n_round * proposals[-1].density(z)
        new_density = n_sweep + n_round * sum(proposal.density(new) for proposal in proposals)
        z = np.hstack([z, new])
        density = np.hstack([density, new_density])
        values = np.hstack([values, objective(people, new)])
        log_prior = np.hstack([log_prior, _log_flat_prior(new)])
    return ImportanceSamples(z, values, values + log_prior - np.log(density))


@np.errstate(divide="ignore")
def _log_flat_prior(z: np.ndarray) -> np.ndarray:
    """Flat in the shares, and zero outside the unit cube."""
    is_inside = np.abs(z - 0.5) < 0.5
    return np.log(np.sin(np.pi * z).clip(0) * is_inside) @ np.ones(z.shape[-1], z.dtype)


def _fit_gaussian(z: np.ndarray, log_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and Cholesky factor. The top weights are capped, so that a few cannot collapse it."""
    k = z.shape[-1]
    cap = np.partition(log_weight, -4 * k, axis=1)[:, -4 * k, None]
    weight = normalise(np.minimum(log_weight, cap)).astype(z.dtype)[:, None]
    mean = weight @ z
    centred = z - mean
    covariance = (centred.mT * weight) @ centred + LEAST_VARIANCE * np.eye(k)
    return mean, WIDENING * np.linalg.cholesky(covariance)
