"""Describe a sample, split it, and correlate its columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from trialwise.errors import InputError, require


def median_split(
    scores: pd.Series, groups: pd.Series | None = None, within: str | None = None
) -> pd.Series:
    """Groups with one of them split into `<group> low` and `<group> high`, which is above its median.

    Without `within`, the one group that has scores is split; if several have, everyone is.
    """
    if scores.dtype.kind not in "fiu":
        raise InputError(
            f"{scores.name} holds text, so it has no median. Split by a column of numbers."
        )
    scored = [] if groups is None else list(groups[scores.notna()].dropna().unique())
    within = scored[0] if within is None and len(scored) == 1 else within
    if within is None:
        return (scores > scores.median()).map({True: "high", False: "low"}).where(scores.notna())
    within = {name.casefold(): name for name in scored}.get(within.casefold(), within)
    require(f"group with {scores.name} called", [within], scored)
    inside = groups == within
    return (f"{within} " + median_split(scores[inside])).reindex(scores.index).where(inside, groups)


def describe(people: pd.DataFrame, columns: Sequence[str], by: str | None) -> pd.DataFrame:
    """For each group, the mean and SD of numbers, and the counts of other values."""
    rows = []
    for name in columns:
        for group, values in people.groupby(by if by else lambda _: "all")[name]:
            base = {"variable": name, "groups": group}
            if values.dtype.kind == "f":
                rows.append(base | {"n": values.count(), "mean": values.mean(), "sd": values.std()})
            else:
                rows += [
                    base | {"level": level, "n": n}
                    for level, n in values.value_counts().sort_index().items()
                ]
    return pd.DataFrame(rows, columns=["variable", "level", "groups", "n", "mean", "sd"])


def chi_square(one: pd.Series, other: pd.Series) -> dict[str, Any]:
    """Pearson's test of independence, without the continuity correction."""
    counts = pd.crosstab(one, other)
    row = {
        "test": "chi_square",
        "groups": ", ".join(map(str, counts.columns)),
        "n": counts.to_numpy().sum(),
    }
    if min(counts.shape) < 2:
        return row | {"note": "only one value occurs"}
    result = stats.chi2_contingency(counts, correction=False)
    note = "some expected counts are under 5" if result.expected_freq.min() < 5 else None
    return row | {"statistic": result.statistic, "df": result.dof, "p": result.pvalue, "note": note}


def correlations(x: np.ndarray, y: np.ndarray, controls: np.ndarray) -> list[dict[str, Any]]:
    """Pearson's and Spearman's correlation, partial on the columns of `controls`, which include a constant."""
    rows, df = [], len(x) - controls.shape[1] - 1
    columns = np.c_[x, y, controls]
    # Ranks make Fisher's z a little more variable (Fieller et al., 1957).
    for test, values, inflation in [
        ("pearson", columns, 1),
        ("spearman", stats.rankdata(columns, axis=0), 1.06),
    ]:
        residuals = values[:, :2] - values[:, 2:] @ np.linalg.lstsq(values[:, 2:], values[:, :2])[0]
        r = np.clip(np.corrcoef(residuals.T)[0, 1], -1 + 1e-15, 1 - 1e-15)
        margin = stats.norm.ppf(0.975) * np.sqrt(inflation / (df - 1)) if df > 1 else np.inf
        t, (low, high) = (
            r * np.sqrt(df / (1 - r * r)),
            np.tanh(np.arctanh(r) + np.array([-margin, margin])),
        )
        found = {
            "estimate": r,
            "ci_low": low,
            "ci_high": high,
            "statistic": t,
            "df": df,
            "p": 2 * stats.t.sf(abs(t), df),
        }
        rows.append({"test": test, "effect_size": r} | found)
    return rows
