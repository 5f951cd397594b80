"""Weighted linear models for many columns at once, whether regions or voxels. Data have shape (people, columns)."""

from dataclasses import astuple, dataclass

import numpy as np
from scipy import stats

from trialwise.group.hypotheses import Hypothesis

MOST_STEPS = 100


@dataclass(frozen=True)
class Result:
    """For each column. `statistic` is t for one contrast; for several it is F, and the estimate is NaN."""

    estimate: np.ndarray
    error: np.ndarray
    statistic: np.ndarray
    df: np.ndarray
    p: np.ndarray


def weighted_fit(
    y: np.ndarray, weights: np.ndarray, design: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The residuals and leverages (people, columns), and inv(X'WX) (columns, p, p)."""
    n, p = design.shape
    products = (design[:, :, None] * design[:, None]).reshape(n, p * p)
    inverse = invert((weights.T @ products).reshape(y.shape[1], p, p))
    coefficients = np.einsum("vij,jv->iv", inverse, design.T @ (weights * y))
    return (
        y - design @ coefficients,
        weights * (products @ inverse.reshape(y.shape[1], p * p).T),
        inverse,
    )


def invert(matrices: np.ndarray) -> np.ndarray:
    """Inverses of a stack of matrices. LAPACK's overhead would dominate the common case of one number."""
    return 1 / matrices if matrices.shape[-1] == 1 else np.linalg.inv(matrices)


def precision_weights(
    y: np.ndarray, variances: np.ndarray, design: np.ndarray, tolerance: float = 1e-8
) -> np.ndarray:
    """1 / (each person's own variance + the variance between people), the latter by REML.

    One such variance serves all groups. Were each to have its own, equal groups would be weighted differently, and
    would seem to differ wherever effects vary with their precision.
    """
    between, last, damping = np.zeros(y.shape[1]), np.zeros(y.shape[1]), np.ones(y.shape[1])
    typical, active = 1 / (1 / variances).mean(axis=0), np.arange(y.shape[1])
    for _ in range(MOST_STEPS):  # Fisher scoring, slowed wherever it overshoots
        weights = 1 / (variances[:, active] + between[active])
        residuals, leverage, _ = weighted_fit(y[:, active], weights, design)
        free = weights * (1 - leverage)
        step = ((weights * residuals) ** 2 - free).sum(axis=0) / (
            (free * weights).sum(axis=0) + 1e-300
        )
        damping[active] *= np.where(step * last[active] < 0, 0.7, 1)
        last[active] = np.maximum(step * damping[active], -between[active])
        between[active] += last[active]
        active = np.flatnonzero(np.abs(last) > tolerance * (between + typical))
        if not len(active):
            break
    return 1 / (variances + between)


def evaluate(y: np.ndarray, weights: np.ndarray, hypothesis: Hypothesis) -> Result:
    """Test a hypothesis, with each variance group's scale taken from its own residuals.

    With precision weights that is the test of Knapp and Hartung (2003). With equal weights it is Student's
    test for one variance group, and Welch's t test or ANOVA for several (in the form of Johansen, 1980).
    """
    result = _test(y, weights, hypothesis)
    return _weaker(result, _test(y, weights, hypothesis.rival)) if hypothesis.rival else result


def _test(y: np.ndarray, weights: np.ndarray, hypothesis: Hypothesis) -> Result:
    design, members, q = hypothesis.design, hypothesis.members, len(hypothesis.contrast)
    residuals, leverage, inverse = weighted_fit(y, weights, design)
    dof = members @ (1 - leverage)
    scale = members @ (weights * residuals**2) / dof
    influence = (
        hypothesis.contrast @ inverse @ design.T
    )  # (columns, q, people), but for the weights
    estimate = influence @ (weights * y).T[..., None]
    parts = np.array(
        [(influence * (weights.T * inside)[:, None]) @ influence.mT for inside in members]
    )
    parts *= scale.clip(1e-300)[..., None, None]
    shares = parts @ (precision := invert(parts.sum(axis=0)))
    spread = (np.einsum("gvij,gvji->gv", shares, shares) / dof).sum(axis=0)
    if hypothesis.shared_error is not None:
        shared = (
            influence * (weights * np.average(y, axis=0, weights=weights)).T[:, None]
        ) @ hypothesis.shared_error.T
        precision = invert(parts.sum(axis=0) + shared @ shared.mT)
    if q == 1:
        return _t_test(estimate[:, 0, 0], precision[:, 0, 0] ** -0.5, 1 / spread)
    df = q * (q + 2) / (3 * spread) if len(members) > 1 else dof[0]
    f = (estimate.mT @ precision @ estimate)[:, 0, 0] / q / welch_factor(hypothesis, df)
    return Result(f * np.nan, f * np.nan, f, df, stats.f.sf(f, q, df))


def _t_test(estimate: np.ndarray, error: np.ndarray, df: np.ndarray) -> Result:
    return Result(
        estimate, error, estimate / error, df, 2 * stats.t.sf(np.abs(estimate / error), df)
    )


def _weaker(one: Result, other: Result) -> Result:
    """The less significant of two results. Where their signs differ, its error spans the distance between them."""
    found = np.where(one.p >= other.p, astuple(one), astuple(other))
    estimate, error, _, df, _ = found
    spanning = _t_test(estimate, np.maximum(error, np.abs(one.estimate - other.estimate)), df)
    return Result(*np.where(one.estimate * other.estimate < 0, astuple(spanning), found))


def welch_factor(hypothesis: Hypothesis, df: np.ndarray) -> np.ndarray:
    """What Welch's ANOVA divides the Wald F by."""
    return 1 + 2 * (len(hypothesis.contrast) - 1) * (len(hypothesis.members) > 1) / (3 * df)
