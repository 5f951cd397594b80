"""Read a table that lists each run's files, for data that are not in BIDS."""

import re
from collections import defaultdict
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from trialwise.errors import InputError, located, require, unknown
from trialwise.io.cells import to_numbers
from trialwise.io.keyed_tables import read_keyed, with_run_keys
from trialwise.io.runs import RUN_KEYS, Run, order_runs
from trialwise.study.definition import Study
from trialwise.study.fields import find_file

FILES = ["events", "bold", "timeseries", "confounds", "mask"]
TIMES = ["t_r", "start_time"]
COLUMNS = [*RUN_KEYS, *FILES, *TIMES]
MISSPELT = 0.75  # difflib's similarity, from which another column is taken for a slip
FITS_FILE_NAME = re.compile(r"[A-Za-z0-9][\w-]{0,59}", re.ASCII)


def read_runs_table(path: Path, study: Study, root: Path) -> dict[str, list[Run]]:
    """Each participant's runs in the order played. Paths start at the table or at `root`."""
    table = read_keyed(path, study, COLUMNS)
    with located(path):
        _refuse_misspelt_columns(table)
        require("column", ["events"], table.columns)
        if "run" not in table:
            table["run"] = (table.groupby("participant_id").cumcount() + 1).astype(str)
        table = with_run_keys(table, study)
        table = table.assign(**{name: to_numbers(table[name]) for name in TIMES if name in table})
        runs = defaultdict(list)
        for line, row in table.filter(COLUMNS).iterrows():
            runs[row["participant_id"]].append(_make_run(row, line, [path.parent, root]))
        return {name: order_runs(own, study.data) for name, own in runs.items()}


def _refuse_misspelt_columns(table: pd.DataFrame) -> None:
    """Other columns may stay, but a misspelt one must not be ignored."""
    for name in table.columns.difference(COLUMNS):
        if get_close_matches(name, COLUMNS, cutoff=MISSPELT):
            raise unknown("column", name, COLUMNS)


def _make_run(row: pd.Series, line: int, folders: list[Path]) -> Run:
    given = row.dropna().to_dict()
    labels = [given["participant_id"].removeprefix("sub-"), given.get("run", "")]
    if "session" in given:
        labels.append(given["session"])
    if "events" not in given or not all(map(FITS_FILE_NAME.fullmatch, labels)):
        raise InputError(
            f"line {line} needs `events`, and ids, sessions and runs of letters and digits. "
            "Correct it."
        )
    files = {name: find_file(Path(given[name]), folders) for name in FILES if name in given}
    return Run(**given | files)
