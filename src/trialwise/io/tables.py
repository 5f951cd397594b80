"""Read tables as people save them."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from trialwise.errors import InputError, listing, located
from trialwise.io.cells import ABSENT

DELIMITERS = "\t;,"  # a name may hold a comma, so that comes last
IN_BLANK_LINES = ' \t,;"\r\n'
MOST_MEGABYTES = 512


def read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MOST_MEGABYTES * 2**20:
            raise InputError(
                f"the file is larger than the limit of {MOST_MEGABYTES} MB. Keep only what is "
                "needed."
            )
        with path.open(encoding="utf-8-sig", newline="") as file:
            return file.readlines()
    except OSError as error:
        if path.is_symlink():
            remedy = "Fetch its content, for example with `datalad get`."
        else:
            remedy = "Check the path."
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

    A column that matches one of `spellings` but for its letter case takes that spelling. `rename`
    maps our names to the file's, and `keep` picks the columns to load.
    """
    rename = rename or {}
    with located(path):
        rows = _split_lines(read_lines(path))
        header = _take_header(rows)
        header = _respell(header, [*rename.values(), *spellings])
        header = _rename(header, rename)
    places = [place for place, name in enumerate(header) if name and (keep is None or keep(name))]
    texts = [row[place].strip() for row in rows.values() for place in places]
    cells = [None if text.lower() in ABSENT else text for text in texts]
    return pd.DataFrame(
        np.array(cells, object).reshape(len(rows), len(places)),
        index=pd.Index(np.fromiter(rows, int), name="line"),
        columns=[header[place] for place in places],
        dtype=object,
    )


def _split_lines(lines: list[str]) -> dict[int, list[str]]:
    """The cells of each line that is not blank, by line number."""
    reader = csv.reader(lines, delimiter=_find_delimiter(lines), skipinitialspace=True)
    rows = {}
    try:
        for row in reader:
            if any(map(str.strip, row)):
                rows[reader.line_num] = row
    except csv.Error as error:
        raise InputError(
            f"line {reader.line_num} cannot be read ({error}). Check its quotation marks."
        ) from None
    has_odd_quote = sum(line.count('"') for line in lines) % 2 == 1
    if has_odd_quote and "\n" in rows[max(rows)][-1]:
        raise InputError(
            "a quotation mark is never closed, so the rest of the file would be one cell. Close it."
        )
    return rows


def _find_delimiter(lines: list[str]) -> str:
    first_two = list(islice((line for line in lines if line.strip(IN_BLANK_LINES)), 2))
    if not first_two:
        raise InputError("the file is empty. It needs a header line and rows.")
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    for line in first_two:
        with suppress(csv.Error):  # a title, or a table of one column, has none
            return sniffer.sniff(line.strip().replace('"', ""), DELIMITERS).delimiter
    return "\t"


def _take_header(rows: dict[int, list[str]]) -> list[str]:
    """Remove the first row and return its names, checking that the other rows fit them."""
    header = [name.strip() for name in rows.pop(min(rows))]
    width = max(count for count, name in enumerate(header, 1) if name)
    if twice := _repeated(header):
        raise InputError(f"the column {listing(twice)} appears twice. Rename or remove one.")
    for line, row in rows.items():
        if len(row) < width or any(map(str.strip, row[width:])):
            raise InputError(
                f"line {line} has {len(row)} cells, and the header ({listing(header, 3)}) has "
                f"{width}. Put the header on the first line, give every row a cell for each "
                "column, and separate them by tabs, commas or semicolons."
            )
    return header[:width]


def _respell(header: list[str], spellings: Sequence[str]) -> list[str]:
    """Of spellings that differ only in letter case, the first counts."""
    lacking = {name.casefold(): name for name in reversed(spellings) if name not in header}
    respelt = [name if name in spellings else lacking.get(name.casefold(), name) for name in header]
    if twice := _repeated(respelt):
        raise InputError(
            f"several columns spell {listing(twice)} in different letter cases. Rename all but one."
        )
    return respelt


def _rename(header: list[str], rename: Mapping[str, str]) -> list[str]:
    """A column whose name is given to another is kept as `original_<name>`."""
    displaced = {ours: f"original_{ours}" for ours, theirs in rename.items() if theirs in header}
    new_names = displaced | {theirs: ours for ours, theirs in rename.items()}
    return [new_names.get(name, name) for name in header]


def _repeated(names: list[str]) -> list[str]:
    return sorted(name for name, count in Counter(names).items() if name and count > 1)
