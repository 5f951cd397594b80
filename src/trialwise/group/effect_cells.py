"""Split a table of effects into the cells that are tested: a contrast, in a region, at a level."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from trialwise.errors import InputError, as_list, listing
from trialwise.labels import Difference, label

KEYS = ["analysis", "contrast", "roi"]
OUTLIER_RULES = ("sd", "iqr")
OUTLIER_REACH = 2.5  # SDs from the mean, or interquartile ranges from the quartiles
FEWEST_FOR_OUTLIERS = 3  # of two values, neither stands out


@dataclass(frozen=True)
class Cell:
    """One effect for each of some people. Keys that the table of effects lacks are None."""

    analysis: Hashable
    contrast: Hashable
    roi: Hashable
    level: Hashable | Difference
    ids: tuple[str, ...]
    effects: np.ndarray  # (people, 1)
    variances: np.ndarray | None  # (people, 1)
    in_family: bool  # whether it is corrected for, and counts in the correction of other regions


def split_cells(effects: pd.DataFrame, within: str | None, outliers: str | None) -> Iterator[Cell]:
    """The cells of a table that has all of `KEYS`, then those of each difference between levels."""
    keys = [*KEYS, *as_list(within)]
    is_repeated = effects.duplicated(["participant_id", *keys])
    if is_repeated.any():
        names = listing(effects.loc[is_repeated, "participant_id"].unique())
        raise InputError(
            f"{names} have an effect twice. Keep one each, or name the repeated column as `within`."
        )
    effects = effects[np.isfinite(effects["effect"].astype(float))]
    effects = effects.sort_values("participant_id", kind="stable")
    for key, rows in effects.groupby(keys, sort=False, dropna=False):
        level = key[-1] if within else None
        yield _make_cell(rows, key[: len(KEYS)], level, outliers)
    if within:
        for difference, table in _differences(effects, within):
            for key, rows in table.groupby(KEYS, sort=False, dropna=False):
                yield _make_cell(rows, key, difference, outliers)


def _differences(effects: pd.DataFrame, within: str) -> Iterator[tuple[Difference, pd.DataFrame]]:
    """For each two levels, the effects of the first minus the second, in those who have both."""
    for (first, one), (second, other) in combinations(effects.groupby(within), 2):
        pair = one.merge(other, on=["participant_id", *KEYS], suffixes=("", "_second"))
        pair["effect"] = pair["effect"] - pair["effect_second"]
        if "variance" in pair:
            pair["variance"] = pair["variance"] + pair["variance_second"]
        yield Difference(label(first), label(second)), pair


def _make_cell(
    rows: pd.DataFrame, key: tuple[Hashable, ...], level: Hashable, outliers: str | None
) -> Cell:
    if outliers and len(rows) >= FEWEST_FOR_OUTLIERS:
        rows = rows[~_is_outlier(rows["effect"].to_numpy(float), outliers)]
    variances = rows[["variance"]].to_numpy(float) if "variance" in rows else None
    if variances is not None and not (variances > 0).all():
        raise InputError(
            "every effect needs a positive `variance`. Without that column the tests are "
            "unweighted."
        )
    analysis, contrast, roi = map(_none_if_missing, key)
    return Cell(
        analysis,
        contrast,
        roi,
        _none_if_missing(level),
        ids=tuple(rows["participant_id"]),
        effects=rows[["effect"]].to_numpy(float),
        variances=variances,
        in_family="in_family" not in rows or bool(rows["in_family"].all()),
    )


def _none_if_missing(value: Hashable) -> Hashable:
    """NaN equals nothing, not even itself, so it cannot serve as a key."""
    return None if pd.isna(value) else value


def _is_outlier(values: np.ndarray, rule: str) -> np.ndarray:
    if rule == "sd":
        low = high = values.mean()
        spread = values.std(ddof=1)
    else:
        low, high = np.percentile(values, [25, 75])
        spread = high - low
    reach = OUTLIER_REACH * spread
    return (values < low - reach) | (values > high + reach)
