"""The fitters. Each turns a model's likelihood of the trials into a posterior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trialwise.behavior.fitting.coordinates import Objective, to_shares
from trialwise.behavior.fitting.importance import resample
from trialwise.behavior.fitting.likelihood import Likelihood
from trialwise.behavior.fitting.priors import gaussian_log_prior, posterior_weights
from trialwise.behavior.fitting.search import Points, maximise

N_DRAWS = 256  # over which a signal is averaged


class Posterior(NamedTuple):
    """The free parameters, as shares of the way between their bounds."""

    estimate: np.ndarray  # (people, parameters)
    draws: np.ndarray  # (people, draws, parameters); a point estimate is its own one draw


class Fitter(NamedTuple):
    """`fit` also gets the number of each person's group, which matters only if it `uses_groups`."""

    fit: Callable[[Likelihood, np.ndarray], Posterior]
    wording: str  # for the report's methods, without a full stop
    uses_groups: bool = False


def posterior_mean(likelihood: Likelihood, groups: np.ndarray) -> Posterior:
    """Under histograms learnt from everyone. Groups' own priors apply to the draws alone."""
    shares = to_shares(likelihood.samples.z).astype(float)
    weights = posterior_weights(likelihood.samples, np.zeros_like(groups))
    estimate = (weights[:, None] @ shares)[:, 0]
    if groups.any():
        weights = posterior_weights(likelihood.samples, groups)
    return Posterior(estimate, resample(shares, weights, N_DRAWS))


def posterior_mode(likelihood: Likelihood, groups: np.ndarray) -> Posterior:
    """Under Gaussians on the logits, learnt from everyone."""
    samples = likelihood.samples
    log_prior = gaussian_log_prior(samples)

    def with_prior(objective: Objective) -> Objective:
        return lambda people, z: objective(people, z) + log_prior(z)

    sampled = Points(samples.z, samples.log_likelihood + log_prior(samples.z))
    exact = with_prior(likelihood.exact)
    rough = with_prior(likelihood.rough)
    return _point_mass(maximise(exact, rough, sampled, likelihood.rng))


def maximum_likelihood(likelihood: Likelihood, groups: np.ndarray) -> Posterior:
    return _point_mass(likelihood.maximum)


def _point_mass(best: Points) -> Posterior:
    shares = to_shares(best.z)
    return Posterior(shares[:, 0], shares)


FITTERS = {
    "posterior": Fitter(
        posterior_mean,
        "Parameters and trial-wise series were posterior means, under an empirical prior learnt "
        "from the whole sample",
        uses_groups=True,
    ),
    "map": Fitter(
        posterior_mode,
        "Parameters were maximum a posteriori estimates, under empirical Gaussian priors on their "
        "logits",
    ),
    "mle": Fitter(maximum_likelihood, "Parameters were maximum likelihood estimates"),
}
