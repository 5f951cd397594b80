"""Compare groups' slopes on a signal that is itself an estimate, such as a fitted learning rate.

The slope on the estimate is the slope on the true signal times a gain. Where the signal is fitted
better in one group, the gains differ, and so would the slopes of people whose brains are alike.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from trialwise.group.hypotheses import Attenuation, Hypothesis

LEAST_GAIN = 0.05  # effects are divided by their gains, which a flat signal brings near zero
# The share of the Gibbs samples' SD that counts. With all of it, the test is well under its level
# in simulated cohorts.
PRIOR_SPREAD = 0.75
LEAST_SD = 1e-12  # keeps the logarithm finite for a flat signal


class GainEstimates(Protocol):
    """What is known of each person's gain."""

    @property
    def mean(self) -> np.ndarray:
        """The expected gain: shape (people,)."""

    @property
    def variance(self) -> np.ndarray:
        """Its variance, given the prior of the person's group: shape (people,)."""

    @property
    def by_prior(self) -> np.ndarray:
        """The expected gain under each plausible prior: shape (priors, people)."""

    @property
    def sd(self) -> np.ndarray:
        """The SD of the fitted signal over trials: shape (people,)."""


class Calibration(Protocol):
    """How well one signal was fitted, for any division of the people into groups."""

    @property
    def signal(self) -> str:
        """The signal's column in the trial table."""

    def __call__(self, ids: Sequence[str], groups: np.ndarray) -> GainEstimates:
        """The gains of these people, when those with one number in `groups` share a prior."""


def calibrated(
    hypothesis: Hypothesis, ids: Sequence[str], calibration: Calibration | None
) -> Hypothesis:
    """A comparison of groups, with each group's own gains. Other hypotheses stay as they are.

    The brain may follow the signal in its own units, or in units of its spread. So the difference
    must hold both with and without the signal's log SD as a covariate.
    """
    n_groups = len(hypothesis.groups.names)
    if calibration is None or n_groups < 2 or not hypothesis.is_testable:
        return hypothesis
    groups = hypothesis.design[:, :n_groups].argmax(axis=1)
    gains = calibration([ids[row] for row in hypothesis.rows], groups)
    gain = gains.mean.clip(LEAST_GAIN)
    deviations = gains.by_prior - gains.by_prior.mean(axis=0)
    attenuation = Attenuation(
        gain,
        own_variance=gains.variance / gain**2,
        shared_error=PRIOR_SPREAD * deviations / gain / np.sqrt(len(deviations) - 1),
    )
    unadjusted = replace(hypothesis, attenuation=attenuation)
    adjusted = unadjusted.with_covariate(np.log(gains.sd + LEAST_SD))
    return replace(adjusted, rival=unadjusted)


def disattenuate(
    y: np.ndarray, variances: np.ndarray, attenuation: Attenuation | None
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes (people, columns) on the true signal, and their variances, with the gains' added."""
    if attenuation is None:
        return y, variances
    gain = attenuation.gain[:, None]
    y = y / gain
    variances = variances / gain**2
    mean_effect = np.average(y, axis=0, weights=1 / variances)
    return y, variances + attenuation.own_variance[:, None] * mean_effect**2
