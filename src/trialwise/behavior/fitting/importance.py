"""Adaptive importance sampling of everyone's likelihood at once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from trialwise.behavior.fitting.coordinates import Objective

WIDENING = 1.3  # of a proposal's SDs, so that it covers the posterior's tails
LEAST_VARIANCE = 1e-6  # of a proposal, in each coordinate
LEAST_PEAK_VARIANCE = 1e-14
LEAST_CURVATURE = 16  # at a peak; a flat direction gets an SD of a quarter of its range
PEAK_WIDENINGS = (WIDENING, 2 * WIDENING)
PEAK_ROUNDS = 2


@dataclass(frozen=True)
class ImportanceSamples:
    """Of each person's posterior under a flat prior. The first `sweep_size` are evenly spread."""

    z: np.ndarray  # (people, samples, parameters)
    log_likelihood: np.ndarray  # (people, samples)
    log_weight: np.ndarray  # (people, samples)


class Proposal(NamedTuple):
    """A Gaussian for each person."""

    mean: np.ndarray
    inverse_root: np.ndarray  # of the covariance's square root

    def density(self, z: np.ndarray) -> np.ndarray:
        white = self.inverse_root.astype(z.dtype) @ (z - self.mean).mT
        height = np.abs(np.linalg.det(self.inverse_root)) / (2 * np.pi) ** (z.shape[-1] / 2)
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


class Sampler:
    """An even sweep of k parameters, then Gaussians that close in on each person's posterior.

    Everyone gets the same quasi-random numbers, so nobody's samples depend on who else is fitted.
    """

    def __init__(
        self, objective: Objective, n_people: int, k: int, rng: np.random.Generator
    ) -> None:
        self._objective = objective
        self._people = np.arange(n_people)
        self._k = k
        self._rng = rng
        self._least_variance = LEAST_VARIANCE
        self._proposals: list[Proposal] = []
        sweep = qmc.Sobol(k, rng=rng).random(sweep_size(k)).astype(np.float32)
        self._z: np.ndarray = np.tile(sweep, (n_people, 1, 1))
        self._values = objective(self._people, self._z)
        self._log_prior = _log_flat_prior(self._z)
        # Of all proposals together, each times its count.
        self._density: np.ndarray = np.full(self._values.shape, sweep_size(k), np.float32)

    @property
    def samples(self) -> ImportanceSamples:
        log_weight = self._values + self._log_prior - np.log(self._density)
        return ImportanceSamples(self._z, self._values, log_weight)

    def adapt(self, n_rounds: int) -> None:
        """Draw from a Gaussian that is fitted to the samples so far, round after round."""
        for _ in range(n_rounds):
            self._draw(*_fit_gaussian(self._z, self.samples.log_weight, self._least_variance))

    def resolve_peak(self, exact: Objective, peak: np.ndarray, hessian: np.ndarray) -> None:
        """Go on in double precision from Laplace's approximation at each person's maximum.

        Adapting alone does not reach a posterior that is a thousand times narrower than its range.
        """
        self._objective = exact
        self._z = self._z.astype(float)
        self._density = self._density.astype(float)
        self._least_variance = LEAST_PEAK_VARIANCE
        curvature, axes = np.linalg.eigh(-hessian)
        sd = 1 / np.sqrt(np.abs(curvature).clip(LEAST_CURVATURE))
        for widening in PEAK_WIDENINGS:
            self._draw(peak, widening * axes * sd[:, None])
        self.adapt(PEAK_ROUNDS)

    def _draw(self, mean: np.ndarray, root: np.ndarray) -> None:
        """Add a round of samples from a Gaussian, whose covariance is root @ root.T."""
        count = 2 ** min(5 + self._k, 10)
        normal = ndtri(qmc.Sobol(self._k, rng=self._rng).random(count).clip(1e-9, 1 - 1e-9))
        new = (mean + normal @ root.mT).astype(self._z.dtype)
        self._proposals.append(Proposal(mean, np.linalg.inv(root)))
        self._density += count * self._proposals[-1].density(self._z)
        new_density = sweep_size(self._k) + count * sum(x.density(new) for x in self._proposals)
        self._z = np.hstack([self._z, new])
        self._density = np.hstack([self._density, new_density])
        self._values = np.hstack([self._values, self._objective(self._people, new)])
        self._log_prior = np.hstack([self._log_prior, _log_flat_prior(new)])


@np.errstate(divide="ignore")
def _log_flat_prior(z: np.ndarray) -> np.ndarray:
    """Flat in the shares, and zero outside the unit cube."""
    is_inside = np.abs(z - 0.5) < 0.5
    return np.log(np.sin(np.pi * z).clip(0) * is_inside) @ np.ones(z.shape[-1], z.dtype)


def _fit_gaussian(
    z: np.ndarray, log_weight: np.ndarray, least_variance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Mean and Cholesky factor. The top weights are capped, so that a few cannot collapse it."""
    k = z.shape[-1]
    cap = np.partition(log_weight, -4 * k, axis=1)[:, -4 * k, None]
    weight = normalise(np.minimum(log_weight, cap)).astype(z.dtype)[:, None]
    mean = weight @ z
    centred = z - mean
    covariance = (centred.mT * weight) @ centred + least_variance * np.eye(k)
    return mean, WIDENING * np.linalg.cholesky(covariance)
