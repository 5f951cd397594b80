"""Write our own tables so that their text stays text, and read them back."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from trialwise.study.paradigm_keys import OPTION_ROLES

FLOAT_FORMAT = "%.12g"
GUARD = "'"
# The start of text that a spreadsheet would run, or that begins with the guard itself.
NEEDS_GUARD = re.compile(r"^(?=[=+\-@\t\r'])(?![+-]?\d*\.?\d+$)")
# Columns that hold labels in every table, even where those look like numbers.
KEYS = ("participant_id", "session", "task", "run", "roi", "groups")
OPTIONS = ("choice", "offered", "best", *OPTION_ROLES)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a TSV. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    if all(dtype.kind == "f" for dtype in table.dtypes) and table.notna().all(axis=None):
        _write_floats(table, path)
        return
    guarded = {
        name: column.astype(object).map(_guard)
        for name, column in table.items()
        if column.dtype.kind == "O"
    }
    table = table.assign(**guarded).rename(columns=_guard)
    table.to_csv(path, sep="\t", na_rep="n/a", index=False, float_format=FLOAT_FORMAT)


def _write_floats(table: pd.DataFrame, path: Path) -> None:
    """Ten times as fast as pandas, for designs and series."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(map(_guard, table.columns))
        np.savetxt(file, table.to_numpy(), fmt=FLOAT_FORMAT, delimiter="\t")


def _guard(cell: object) -> object:
    return NEEDS_GUARD.sub(GUARD, cell) if isinstance(cell, str) else cell


def read_output(path: Path, text: Iterable[str] = ()) -> pd.DataFrame:
    """Read what `write_table` wrote. The columns in `text` stay text even if they look numeric."""
    table = pd.read_csv(
        path,
        sep="\t",
        na_values=["n/a"],
        keep_default_na=False,
        dtype=dict.fromkeys([*KEYS, *OPTIONS, *text], "str"),
        low_memory=False,
    )
    unguarded = {
        name: column.str.removeprefix(GUARD)
        for name, column in table.items()
        if column.dtype == "str"
    }
    return table.assign(**unguarded).rename(columns=lambda name: name.removeprefix(GUARD))
