"""Write our own tables so that their text stays text, and read them back."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

FORMULA = r"^(?=[=+\-@\t\r'])(?![+-]?\d*\.?\d+$)"  # text that a spreadsheet would run, or that starts with the guard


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
