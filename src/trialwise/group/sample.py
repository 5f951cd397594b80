"""Describe a sample's groups, and make groups by a median split."""

from collections.abc import Sequence

import pandas as pd
from scipy import stats

from trialwise.errors import InputError, require
from trialwise.group.hypotheses import EVERYONE
from trialwise.group.predictors import as_labels
from trialwise.group.rows import Row
from trialwise.labels import label, match_key

FEWEST_EXPECTED = 5  # Cochran's rule: in smaller cells the chi-square distribution is a poor guide


def median_split(
    scores: pd.Series, groups: pd.Series | None = None, within: str | None = None
) -> pd.Series:
    """Split the group `within` into `<group> low` and `<group> high`, which is above its median.

    Without `within`, the one group that has scores is split. If several have, everyone is.
    """
    if scores.dtype.kind not in "fiu":
        raise InputError(
            f"{scores.name} holds text, so it has no median. Split by a column of numbers."
        )
    labels = pd.Series(None, scores.index, object) if groups is None else as_labels(groups)
    scored = list(labels[scores.notna()].dropna().unique())
    if within is None and len(scored) != 1:
        return _halves(scores)
    name = scored[0] if within is None else _find_group(within, scored, scores)
    is_member = labels == name
    split = f"{name} " + _halves(scores[is_member])
    return split.reindex(scores.index).where(is_member, labels)


def _find_group(wanted: str, scored: list[str], scores: pd.Series) -> str:
    """The group's label as the participants spell it."""
    spellings = {match_key(name): name for name in scored}
    name = spellings.get(match_key(wanted), wanted)
    require(f"group with {scores.name} called", [name], scored)
    return name


def _halves(scores: pd.Series) -> pd.Series:
    is_high = scores > scores.median()
    return is_high.map({True: "high", False: "low"}).where(scores.notna())


def describe(people: pd.DataFrame, columns: Sequence[str], by: str | None) -> pd.DataFrame:
    """For each group, the mean and SD of numbers, and the counts of other values."""
    groups = as_labels(people[by]) if by else pd.Series(EVERYONE, people.index)
    rows = []
    for name in columns:
        for group, values in people[name].groupby(groups):
            about = {"variable": name, "groups": group}
            if values.dtype.kind == "f":
                rows.append(
                    about | {"n": values.count(), "mean": values.mean(), "sd": values.std()}
                )
            else:
                counts = as_labels(values).value_counts().sort_index()
                rows += [about | {"level": level, "n": n} for level, n in counts.items()]
    return pd.DataFrame(rows, columns=["variable", "level", "groups", "n", "mean", "sd"])


def chi_square(values: pd.Series, groups: pd.Series) -> Row:
    """Pearson's test of independence, without the continuity correction."""
    counts = pd.crosstab(values, groups)
    names = ", ".join(map(label, counts.columns))
    row = Row(test="chi_square", groups=names, n=counts.to_numpy().sum())
    if min(counts.shape) < 2:
        return row | Row(note="only one value occurs")
    result = stats.chi2_contingency(counts, correction=False)
    is_sparse = result.expected_freq.min() < FEWEST_EXPECTED
    return row | Row(
        statistic=result.statistic,
        df=result.dof,
        p=result.pvalue,
        note=f"some expected counts are under {FEWEST_EXPECTED}" if is_sparse else None,
    )
