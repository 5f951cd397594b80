"""The participants' columns as predictors: joined by id, then coded as groups or as covariates."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from trialwise.errors import InputError, listing, require
from trialwise.labels import label

MOST_GROUPS = 12  # a column with more values is likely a measure, and its pairs would be too many


def index_people(
    participants: pd.DataFrame | None, ids: Sequence[Hashable], columns: Sequence[str]
) -> pd.DataFrame:
    """These columns for these people, joined by id and never by position."""
    if participants is None or not columns:
        require("column of participants called", columns, [])
        return pd.DataFrame(index=list(ids))
    require("column of participants called", ["participant_id", *columns], participants.columns)
    table = participants.set_index("participant_id")[list(dict.fromkeys(columns))]
    if table.index.has_duplicates:
        repeated = table.index[table.index.duplicated()]
        raise InputError(f"participants lists {listing(repeated)} twice. Keep one row each.")
    if absent := sorted(set(ids) - set(table.index), key=str):
        raise InputError(
            f"participants has no row for {listing(absent)}. Add them, or leave their data out."
        )
    return table.loc[list(ids)]


def as_labels(column: pd.Series) -> pd.Series:
    """A column of groups or levels as their labels. Missing values stay missing."""
    labels = [None if pd.isna(value) else label(value) for value in column.array]
    return pd.Series(labels, column.index, dtype=object, name=column.name)


def find_groups(column: pd.Series, is_eligible: np.ndarray) -> dict[str, np.ndarray]:
    """Who is in each group that has an eligible member, in the order of the labels."""
    labels = as_labels(column).to_numpy()
    names = sorted(set(labels[is_eligible & pd.notna(labels)]))
    if len(names) > MOST_GROUPS:
        raise InputError(
            f"{column.name} has {len(names)} different values, too many for groups. "
            "Use `correlate` or `split`."
        )
    return {name: labels == name for name in names}


def code_covariates(covariates: pd.DataFrame) -> np.ndarray:
    """Standardised columns, with text as indicators. What does not vary here is dropped."""
    if covariates.empty:
        return np.empty((len(covariates), 0))
    covariates = covariates.astype(object).infer_objects()
    for name, column in covariates.items():
        if not is_numeric_dtype(column):
            _refuse_numbers_as_text(column)
            covariates[name] = as_labels(column)
    values = pd.get_dummies(covariates, drop_first=True).to_numpy(float)
    values = values[:, np.ptp(values, axis=0) > 0]
    return (values - values.mean(axis=0)) / values.std(axis=0)


def _refuse_numbers_as_text(column: pd.Series) -> None:
    """One stray entry must not turn a measure into a factor with a level for each person."""
    is_number = pd.to_numeric(column, errors="coerce").notna()
    if is_number.sum() > len(column) / 2:
        others = listing(column[~is_number], 3)
        raise InputError(
            f"the covariate {column.name} holds numbers as text ({others} besides). Convert it."
        )
