"""Read tables as people save them."""

import csv
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from trialwise.errors import InputError, listing, located
from trialwise.io.cells import ABSENT

DELIMITERS = "\t;,"  # a name may hold a comma, so that comes last
MOST_BYTES = 2**29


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
