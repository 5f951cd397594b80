"""Turn a table's cells into numbers, and select rows by them."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from trialwise.errors import InputError, listing, require
from trialwise.labels import match_key

ABSENT = {"", "n/a", "na", "nan", "null", "#n/a", "<na>"}
STOPS = ".,;:"


def to_numbers(column: pd.Series) -> pd.Series:
    """A column as floats, NaN where empty. An error names the first row that is no number by the column's index."""
    try:
        return column.astype(float)
    except (ValueError, TypeError):
        text = column.astype("str")
    commas = text[text.str.contains(",", na=False)]
    might_be_thousands = commas.str.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}").all()
    numbers = pd.to_numeric(
        text if might_be_thousands else text.str.replace(",", "."), errors="coerce"
    ).astype(float)
    if (bad := numbers.isna() & column.notna()).any():
        raise InputError(
            f"{row_name(column.index[bad])}: {column.name} is {column[bad].iloc[0]!r}. Write plain numbers with a "
            "decimal point, and n/a where there is none."
        )
    return numbers


def row_name(index: pd.Index) -> str:
    """Where the first of these rows stands."""
    if index.names == ["file", "line"]:
        file = index[0][0]
        return f"{file}: line {listing((line for name, line in index if name == file), 4)}"
    return f"{index.name or 'row'} {index[0]}"


def infer_numbers(column: pd.Series) -> pd.Series:
    """The column as floats if all of it is numbers, and as it is otherwise."""
    try:
        return to_numbers(column)
    except InputError:
        return column


def is_among(column: pd.Series, values: Iterable[str]) -> np.ndarray:
    """Which cells equal one of the values; "n/a" stands for the empty ones."""
    wanted = {match_key(value) for value in values}
    codes, seen = pd.factorize(column.to_numpy())
    return np.array([*(match_key(value) in wanted for value in seen), bool(wanted & ABSENT)])[codes]


def select(
    table: pd.DataFrame, where: Mapping[str, Sequence[str]], default: bool = True
) -> np.ndarray:
    """Which rows meet all the conditions; `default` if there are none."""
    require("column", where, table.columns)
    if not where:
        return np.full(len(table), default)
    for name, values in where.items():
        refuse_slips(table[name], values)
    return np.all([is_among(table[name], values) for name, values in where.items()], axis=0)


def refuse_slips(column: pd.Series, values: Sequence[str]) -> None:
    """A row that misses one of the values by a stray full stop would count as something else in silence."""
    wanted = set(map(match_key, values))
    for value in pd.unique(column.to_numpy()):
        if (
            isinstance(value, str)
            and match_key(value) not in wanted
            and match_key(value.rstrip(STOPS)) in wanted
        ):
            raise InputError(
                f"{row_name(column.index[column == value])}: {column.name} is {value!r}, which is nearly "
                f"{value.rstrip(STOPS)}. Correct it, or give it a clearly different name."
            )
