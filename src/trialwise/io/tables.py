"""Read tables as people save them, and write them so that their text stays text."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from trialwise.errors import InputError, listing, located, require
from trialwise.labels import match_key

ABSENT = {"", "n/a", "na", "nan", "null", "#n/a", "<na>"}
DELIMITERS = "\t;,"  # a name may hold a comma, so that comes last
STOPS = ".,;:"
MOST_BYTES = 2**29
FORMULA = r"^(?=[=+\-@\t\r'])(?![+-]?\d*\.?\d+$)"  # text that a spreadsheet would run, or that starts with the guard


def read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(
                f"the file is larger than the limit of {MOST_BYTES >> 20} MB. Keep only what is needed."
            )
        with path.open(encoding="utf-8-sig", newline="") as file:
            return file.readlines()
    except OSError as error:
        remedy = (
            "Fetch its content, for example with `datalad get`."
            if path.is_symlink()
            else "Check the path."
        )
        raise InputError(f"cannot be read ({error.strerror}). {remedy}") from None
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text. Save it as CSV or TSV in UTF-8.") from None


def read_table(
    path: Path,
    spellings: Iterable[str] = (),
    rename: Mapping[str, str] | None = None,
    keep: Callable[[str], bool] | None = None,
) -> pd.DataFrame:
    """A table's cells as stripped text or None, indexed by line number.

    A column that matches one of `spellings` but for its letter case takes that spelling. `rename` maps our names
    to the file's, and `keep` picks the columns to load.
    """
    with located(path):
        header, rows = _parse(read_lines(path))
        rename = rename or {}
        header = _respell(header, [*rename.values(), *spellings])
        taken = {ours: f"original_{ours}" for ours, theirs in rename.items() if theirs in header}
        header = [
            (taken | {theirs: ours for ours, theirs in rename.items()}).get(name, name)
            for name in header
        ]
        places = [i for i, name in enumerate(header) if name and (keep is None or keep(name))]
    cells = [
        [None if (cell := row[i].strip()).lower() in ABSENT else cell for i in places]
        for row in rows.values()
    ]
    values, lines = (
        np.array(cells, object).reshape(len(rows), len(places)),
        np.fromiter(rows, int, len(rows)),
    )
    return pd.DataFrame(
        values, pd.Index(lines, name="line"), [header[i] for i in places], dtype=object
    )


def _parse(lines: list[str]) -> tuple[list[str], dict[int, list[str]]]:
    top = list(islice((line for line in lines if line.strip(' \t,;"\r\n')), 2))
    if not top:
        raise InputError("the file is empty. It needs a header line and rows.")
    reader = csv.reader(lines, delimiter=_delimiter(top), skipinitialspace=True)
    try:
        rows = {reader.line_num: row for row in reader if any(map(str.strip, row))}
    except csv.Error as error:
        raise InputError(
            f"line {reader.line_num} cannot be read ({error}). Check its quotation marks."
        ) from None
    if sum(line.count('"') for line in lines) % 2 and "\n" in rows[max(rows)][-1]:
        raise InputError(
            "a quotation mark is never closed, so the rest of the file would be one cell. Close it."
        )
    header = [name.strip() for name in rows.pop(min(rows))]
    width = max(i for i, name in enumerate(header, 1) if name)
    if twice := sorted({name for name in header if name and header.count(name) > 1}):
        raise InputError(f"the column {listing(twice)} appears twice. Rename or remove one.")
    for line, row in rows.items():
        if len(row) < width or any(map(str.strip, row[width:])):
            raise InputError(
                f"line {line} has {len(row)} cells, and the header ({listing(header, 3)}) has {width}. Put the header "
                "on the first line, give every row a cell for each column, and separate them by tabs, commas or "
                "semicolons."
            )
    return header[:width], rows


def _delimiter(top: list[str]) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    for line in top:
        with suppress(csv.Error):  # a title, or a table of one column, has none
            return sniffer.sniff(line.strip().replace('"', ""), DELIMITERS).delimiter
    return "\t"


def _respell(header: list[str], spellings: Sequence[str]) -> list[str]:
    wanted = {name.casefold(): name for name in reversed(spellings) if name not in header}
    result = [name if name in spellings else wanted.get(name.casefold(), name) for name in header]
    if twice := sorted({name for name in result if name and result.count(name) > 1}):
        raise InputError(
            f"several columns spell {listing(twice)} in different letter cases. Rename all but one."
        )
    return result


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


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a TSV. Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def guard(cell: object) -> object:
        return re.sub(FORMULA, "'", cell) if isinstance(cell, str) else cell

    if all(dtype.kind == "f" for dtype in table.dtypes) and not table.isna().any(axis=None):
        with path.open(
            "w", encoding="utf-8", newline=""
        ) as file:  # ten times as fast, for designs and series
            csv.writer(file, delimiter="\t", lineterminator="\n").writerow(
                map(guard, table.columns)
            )
            np.savetxt(file, table.to_numpy(), "%.12g", "\t")
        return
    text = {
        name: column.astype(object).map(guard)
        for name, column in table.items()
        if column.dtype.kind == "O"
    }
    table.assign(**text).rename(columns=guard).to_csv(
        path, sep="\t", na_rep="n/a", index=False, float_format="%.12g"
    )


def read_output(path: Path, text: Iterable[str] = ()) -> pd.DataFrame:
    """Read back a table that `write_table` wrote. The columns in `text` stay text even if they look like numbers."""
    labels = [
        "participant_id",
        "session",
        "task",
        "run",
        "roi",
        "groups",
        "choice",
        "best",
        "offered",
        "instructed",
        *text,
    ]
    table = pd.read_csv(
        path,
        sep="\t",
        na_values=["n/a"],
        keep_default_na=False,
        dtype=dict.fromkeys(labels, "str"),
        low_memory=False,
    )
    guarded = {
        name: column.str.removeprefix("'")
        for name, column in table.items()
        if column.dtype == "str"
    }
    return table.assign(**guarded).rename(columns=lambda name: name.removeprefix("'"))
