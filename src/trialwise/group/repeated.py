"""Tests of repeated measures: mixed ANOVA, and mixed models with a random intercept for each person."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.linalg import helmert


def mixed_anova(scores: np.ndarray, groups: np.ndarray) -> dict[str, dict[str, float]]:
    """Groups by repeated levels, for complete scores (people, levels), with the Greenhouse-Geisser correction.

    Returns the effects "within" and, for several groups, "between" and "interaction". Groups weigh equally in "within".
    """
    codes, counts = np.unique(groups, return_inverse=True, return_counts=True)[1:]
    n_groups, n_free = len(counts), len(scores) - len(counts)

    def split(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The groups' means, the pooled covariance, and the sum of squares between groups."""
        means = np.array([values[codes == group].mean(axis=0) for group in range(n_groups)])
        residuals = values - means[codes]
        return (
            means,
            residuals.T @ residuals / n_free,
            counts @ ((means - values.mean(axis=0)) ** 2).sum(axis=1),
        )

    def effect(squares: float, df: int, covariance: np.ndarray) -> dict[str, float]:
        k, spread = len(covariance), np.trace(covariance)
        f, epsilon = squares / df / spread, spread**2 / (k * np.trace(covariance @ covariance))
        first, second = epsilon * k * df, epsilon * k * n_free
        found = {
            "statistic": f,
            "df_numerator": first,
            "df": second,
            "epsilon": epsilon,
            "p": stats.f.sf(f, first, second),
        }
        return found | {"effect_size": f * df / (f * df + n_free), "n": len(scores)}

    if n_free < 2 or np.ptp(np.diff(scores), axis=0).max() < 1e-12:
        return {}
    means, covariance, interaction = split(scores @ helmert(scores.shape[1]).T)
    found = {"within": effect((means.sum(axis=0) ** 2).sum() / (1 / counts).sum(), 1, covariance)}
    if n_groups > 1:
        _, variance, between = split(scores.mean(axis=1, keepdims=True))
        found |= {
            "between": effect(between, n_groups - 1, variance),
            "interaction": effect(interaction, n_groups - 1, covariance),
        }
    return found


def mixed_model(table: pd.DataFrame, outcome: str, first: str, second: str) -> list[dict[str, Any]]:
    """Wald tests of two predictors and their interaction, by REML. Numbers are centred, and text is sum-coded."""
    from statsmodels.regression.mixed_linear_model import (
        MixedLM,
    )  # slow to import, and seldom needed

    table = table.dropna(subset=[outcome, first, second])
    if min(table[first].nunique(), table[second].nunique(), table[outcome].nunique()) < 2:
        return []
    one, other = _code(table[first]), _code(table[second])
    terms = {
        first: one,
        second: other,
        f"{first} x {second}": (one[:, :, None] * other[:, None]).reshape(len(one), -1),
    }
    design = np.hstack([np.ones((len(table), 1)), *terms.values()])
    base = {"test": "mixed_model", "n": table["participant_id"].nunique()}
    if np.linalg.matrix_rank(design) < design.shape[1] or not 3 < base["n"] < len(table):
        return [
            base
            | {"groups": f"{first} x {second}", "note": "too few people, or some cells are empty"}
        ]
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore"
        )  # a variance of zero between people is a result, not a fault
        fit = MixedLM(
            table[outcome].to_numpy(float), design, table["participant_id"].to_numpy()
        ).fit(method="powell")
    rows, stops = [], 1 + np.cumsum([term.shape[1] for term in terms.values()])
    for (name, term), stop in zip(terms.items(), stops, strict=True):
        at = slice(stop - term.shape[1], stop)
        estimate, covariance = fit.fe_params[at], fit.cov_params()[at, at]
        rows.append(
            base
            | {"groups": name, "note": None if fit.converged else "did not converge"}
            | wald(estimate, covariance)
        )
    return rows


def wald(estimate: np.ndarray, covariance: np.ndarray) -> dict[str, float]:
    """The chi-square test of coefficients, and the interval of a single one."""
    statistic = estimate @ np.linalg.pinv(covariance) @ estimate
    row = {
        "statistic": statistic,
        "df": len(estimate),
        "p": stats.chi2.sf(statistic, len(estimate)),
    }
    if len(estimate) == 1:
        margin = stats.norm.ppf(0.975) * covariance[0, 0] ** 0.5
        row |= {
            "estimate": estimate[0],
            "ci_low": estimate[0] - margin,
            "ci_high": estimate[0] + margin,
        }
    return row


def _code(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "fiu":
        return (column - column.mean()).to_numpy(float)[:, None]
    indicators = pd.get_dummies(column).to_numpy(float)
    return (
        indicators[:, :-1] - indicators[:, -1:]
    ) / 2  # for two levels, the coefficient is first minus second
