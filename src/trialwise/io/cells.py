"""Turn a table's cells into numbers, and select rows by them."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from trialwise.errors import InputError, listing, require
from trialwise.labels import match_key

ABSENT = {"", "n/a", "na", "nan", "null", "#n/a", "<na>"}
STOPS = ".,;:"
FILE_AND_LINE = ["file", "line"]  # the index of rows that come from several files
LONG_CODE = r"[+-]?\d{13,}(\.0*)?"  # our tables keep 12 digits of a float
THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"


def to_numbers(column: pd.Series) -> pd.Series:
    """A column as floats, NaN where empty. An error names the first row that is no number."""
    try:
        return column.astype(float)
    except ValueError, TypeError:
        text = column.astype("str")
    if _has_decimal_commas(text):
        text = text.str.replace(",", ".")
    numbers = pd.to_numeric(text, errors="coerce").astype(float)
    is_bad = numbers.isna() & column.notna()
    if is_bad.any():
        raise InputError(
            f"{row_name(column.index[is_bad])}: {column.name} is {column[is_bad].iloc[0]!r}. "
            "Write plain numbers with a decimal point, and n/a where there is none."
        )
    return numbers


def _has_decimal_commas(text: pd.Series) -> bool:
    """Whether some comma cannot be a separator of thousands, as the one in 1,234 can."""
    with_comma = text[text.str.contains(",", na=False)]
    return not with_comma.str.fullmatch(THOUSANDS).all()


def row_name(index: pd.Index) -> str:
    """Where the first of these rows stands."""
    if index.names != FILE_AND_LINE:
        return f"{index.name or 'row'} {index[0]}"
    first_file, _ = index[0]
    lines = [line for file, line in index if file == first_file]
    return f"{first_file}: line {listing(lines, most=4)}"


def infer_numbers(column: pd.Series) -> pd.Series:
    """The column as floats if all of it is numbers, and as it is otherwise."""
    try:
        return to_numbers(column)
    except InputError:
        return column


def numbers_or_codes(column: pd.Series) -> pd.Series:
    """As `infer_numbers` for a column that sorts rows, but long codes stay as they are."""
    if any(re.fullmatch(LONG_CODE, str(value)) for value in column.unique()):
        return column.astype(object)
    return infer_numbers(column)


def is_among(column: pd.Series, values: Iterable[str]) -> np.ndarray:
    """Which cells equal one of the values; "n/a" stands for the empty ones."""
    wanted = {match_key(value) for value in values}
    codes, distinct = pd.factorize(column.to_numpy())
    is_wanted = [match_key(value) in wanted for value in distinct]
    is_wanted.append(not wanted.isdisjoint(ABSENT))  # last, since an empty cell's code is -1
    return np.array(is_wanted)[codes]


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
    """Refuse a cell that misses a value by a stray full stop, and would count as something else."""
    wanted = {match_key(value) for value in values}
    for cell in pd.unique(column.to_numpy()):
        if not isinstance(cell, str) or match_key(cell) in wanted:
            continue
        meant = cell.rstrip(STOPS)
        if match_key(meant) in wanted:
            raise InputError(
                f"{row_name(column.index[column == cell])}: {column.name} is {cell!r}, which is "
                f"nearly {meant}. Correct it, or give it a clearly different name."
            )
