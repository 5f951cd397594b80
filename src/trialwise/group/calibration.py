"""Compare groups' slopes on a regressor that is itself an uncertain estimate, such as a fitted alpha(t)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trialwise.group.hypotheses import Hypothesis, with_covariate

Calibration = Callable[[Sequence[str], np.ndarray], Any]  # such as `BehaviorFit.alpha_calibration`
LEAST_GAIN = 0.05
PRIOR_SPREAD = 0.75  # of the Gibbs samples' SD; with all of it, simulated cohorts put the test well under its level


def calibrated(
    hypothesis: Hypothesis, ids: Sequence[str], calibration: Calibration | None
) -> Hypothesis:
    """A comparison of groups, with each group's own gains. Other hypotheses stay as they are.

    The brain may follow the series in its own units, or in units of its spread. So the difference must hold both
    with and without the regressor's log SD as a covariate.
    """
    if (
        calibration is None
        or hypothesis.test not in ("two_sample", "anova")
        or not hypothesis.is_testable
    ):
        return hypothesis
    groups = hypothesis.design[:, : len(hypothesis.contrast) + 1].argmax(axis=1)
    gains = calibration([ids[row] for row in hypothesis.rows], groups)
    gain = gains.mean.clip(LEAST_GAIN)
    shared = (
        PRIOR_SPREAD
        * (gains.by_prior - gains.by_prior.mean(axis=0))
        / gain
        / np.sqrt(len(gains.by_prior) - 1)
    )
    unadjusted = replace(
        hypothesis, gain=gain, own_error=gains.variance / gain**2, shared_error=shared
    )
    return replace(with_covariate(unadjusted, np.log(gains.sd + 1e-12)), rival=unadjusted)


def rescale(
    y: np.ndarray, variances: np.ndarray, hypothesis: Hypothesis
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes (people, columns) on the true series, and their variances, which grow with what is unknown about it."""
    if hypothesis.gain is None or hypothesis.own_error is None:
        return y, variances
    y, variances = y / hypothesis.gain[:, None], variances / hypothesis.gain[:, None] ** 2
    return y, variances + hypothesis.own_error[:, None] * np.average(
        y, axis=0, weights=1 / variances
    ) ** 2
