"""Weighted linear models for many columns at once, whether regions or voxels.

Data and weights have shape (people, columns).
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from trialwise.group.hypotheses import Hypothesis

MOST_STEPS = 100  # of Fisher scoring
DAMPING = 0.7  # later steps shrink by this factor whenever one reverses the last
TINY = 1e-300  # keeps a perfect fit from being divided by zero


class WeightedFit(NamedTuple):
    """The weighted least-squares fit of each column."""

    residuals: np.ndarray  # (people, columns)
    leverage: np.ndarray  # (people, columns)
    inverse_gram: np.ndarray  # (columns, p, p), the inverse of X'WX


class Result(NamedTuple):
    """For each column: t for one contrast, or F for several, which have no estimate or error."""

    estimate: np.ndarray
    error: np.ndarray
    statistic: np.ndarray
    df: np.ndarray
    p: np.ndarray


def weighted_fit(y: np.ndarray, weights: np.ndarray, design: np.ndarray) -> WeightedFit:
    """Fit one design (people, p) to every column, each with its own weights."""
    n, p = design.shape
    n_columns = y.shape[1]
    products = (design[:, :, None] * design[:, None]).reshape(n, p * p)
    inverse = _invert((weights.T @ products).reshape(n_columns, p, p))
    coefficients = np.einsum("vij,jv->iv", inverse, design.T @ (weights * y))
    leverage = weights * (products @ inverse.reshape(n_columns, p * p).T)
    return WeightedFit(y - design @ coefficients, leverage, inverse)


def _invert(matrices: np.ndarray) -> np.ndarray:
    """Invert a stack of matrices. LAPACK's overhead would dominate the common case of 1 x 1."""
    return 1 / matrices if matrices.shape[-1] == 1 else np.linalg.inv(matrices)


def precision_weights(
    y: np.ndarray, variances: np.ndarray, design: np.ndarray, tolerance: float = 1e-8
) -> np.ndarray:
    """1 / (each person's own variance + the variance between people), the latter by REML.

    One such variance serves all groups. Were each to have its own, equal groups would be weighted
    differently, and would seem to differ wherever effects vary with their precision.
    """
    n_columns = y.shape[1]
    between = np.zeros(n_columns)
    last_step = np.zeros(n_columns)
    damping = np.ones(n_columns)
    typical_own = 1 / (1 / variances).mean(axis=0)
    active = np.arange(n_columns)
    for _ in range(MOST_STEPS):
        step = _scoring_step(y[:, active], 1 / (variances[:, active] + between[active]), design)
        damping[active] *= np.where(step * last_step[active] < 0, DAMPING, 1)
        last_step[active] = np.maximum(step * damping[active], -between[active])
        between[active] += last_step[active]
        active = np.flatnonzero(np.abs(last_step) > tolerance * (between + typical_own))
        if not len(active):
            break
    return 1 / (variances + between)


def _scoring_step(y: np.ndarray, weights: np.ndarray, design: np.ndarray) -> np.ndarray:
    """The step of Fisher scoring for the variance between people."""
    fit = weighted_fit(y, weights, design)
    expected = weights * (1 - fit.leverage)
    score = ((weights * fit.residuals) ** 2 - expected).sum(axis=0)
    information = (expected * weights).sum(axis=0)
    return score / (information + TINY)


def evaluate(y: np.ndarray, weights: np.ndarray, hypothesis: Hypothesis) -> Result:
    """Test a hypothesis, with each variance group's scale taken from its own residuals.

    With precision weights that is the test of Knapp and Hartung (2003). With equal weights it is
    Student's test for one variance group, and Welch's t test or ANOVA for several (in the form of
    Johansen, 1980).
    """
    result = _test(y, weights, hypothesis)
    if hypothesis.rival is None:
        return result
    return _less_significant(result, _test(y, weights, hypothesis.rival))


def _test(y: np.ndarray, weights: np.ndarray, hypothesis: Hypothesis) -> Result:
    members = hypothesis.members
    q = len(hypothesis.contrast)
    fit = weighted_fit(y, weights, hypothesis.design)
    group_df = members @ (1 - fit.leverage)
    group_scale = members @ (weights * fit.residuals**2) / group_df
    # What each person's weighted value adds to the estimate: shape (columns, q, people).
    influence = hypothesis.contrast @ fit.inverse_gram @ hypothesis.design.T
    estimate = influence @ (weights * y).T[..., None]

    # Each variance group's part of the estimate's covariance: shape (groups, columns, q, q).
    parts = np.array([(influence * (weights.T * own)[:, None]) @ influence.mT for own in members])
    parts *= group_scale.clip(TINY)[..., None, None]
    covariance = parts.sum(axis=0)
    precision = _invert(covariance)
    shares = parts @ precision
    inverse_df = (np.einsum("gvij,gvji->gv", shares, shares) / group_df).sum(axis=0)

    if hypothesis.attenuation is not None:
        mean_effect = np.average(y, axis=0, weights=weights)
        per_gain = influence * (weights * mean_effect).T[:, None]
        shared = per_gain @ hypothesis.attenuation.shared_error.T
        precision = _invert(covariance + shared @ shared.mT)

    if q == 1:
        return _t_test(estimate[:, 0, 0], precision[:, 0, 0] ** -0.5, 1 / inverse_df)
    df = q * (q + 2) / (3 * inverse_df) if len(members) > 1 else group_df[0]
    wald_f = (estimate.mT @ precision @ estimate)[:, 0, 0] / q
    f = wald_f / welch_factor(hypothesis, df)
    undefined = np.full_like(f, np.nan)
    return Result(undefined, undefined, f, df, stats.f.sf(f, q, df))


def _t_test(estimate: np.ndarray, error: np.ndarray, df: np.ndarray) -> Result:
    t = estimate / error
    return Result(estimate, error, t, df, 2 * stats.t.sf(np.abs(t), df))


def _less_significant(one: Result, other: Result) -> Result:
    """The result with the larger p. Where the signs differ, its error spans both estimates."""
    weaker = Result(*np.where(one.p >= other.p, one, other))
    distance = np.abs(one.estimate - other.estimate)
    spanning = _t_test(weaker.estimate, np.maximum(weaker.error, distance), weaker.df)
    return Result(*np.where(one.estimate * other.estimate < 0, spanning, weaker))


def welch_factor(hypothesis: Hypothesis, df: np.ndarray) -> np.ndarray:
    """What Welch's ANOVA divides the Wald F by. It is 1 for a t test, and for one variance."""
    if len(hypothesis.members) == 1:
        return np.ones_like(df)
    return 1 + 2 * (len(hypothesis.contrast) - 1) / (3 * df)
