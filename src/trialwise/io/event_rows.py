"""A participant's rows, from their events files or from one table of everyone's trials."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from trialwise.errors import InputError, located, require
from trialwise.io.cells import FILE_AND_LINE, row_name
from trialwise.io.keyed_tables import read_keyed, with_run_keys
from trialwise.io.runs import RUN_KEYS, Run
from trialwise.io.tables import read_table
from trialwise.labels import id_key
from trialwise.study.definition import Study


@dataclass(frozen=True)
class Rows:
    """One participant's rows.

    Attributes
    ----------
    table : the cells as text, with the run's keys as columns, indexed by file and line.
    run : the place of each row's run in the order played.
    columns : each file's own columns.
    runs : in the order played; empty for one table of trials.
    """

    table: pd.DataFrame
    run: np.ndarray
    columns: dict[str, list[str]]
    runs: list[Run]

    def require(self, names: Iterable[str | None]) -> None:
        """Check that every file has these columns."""
        wanted = [name for name in names if name and name not in RUN_KEYS]
        for file, columns in self.columns.items():
            with located(file):
                require("column", wanted, columns)


def read_events(runs: list[Run], study: Study) -> Rows:
    """The events files of one participant's runs."""
    tables = [_read_events_file(run.events, study) for run in runs]
    files = [str(run.events) for run in runs]
    blank = [file for file, table in zip(files, tables, strict=True) if table.empty]
    # Someone with no events at all is excluded later, which is no error.
    if 0 < len(blank) < len(runs):
        raise InputError(
            f"{blank[0]}: the file has a header but no events. Fill it in, or remove the run."
        )
    events = pd.concat(tables, keys=files, names=FILE_AND_LINE)
    run_of_row = np.repeat(range(len(runs)), [len(table) for table in tables])
    run_keys = np.array([[getattr(run, key) for key in RUN_KEYS] for run in runs], object)
    keys = pd.DataFrame(run_keys[run_of_row], index=events.index, columns=RUN_KEYS, dtype=object)
    columns = {file: list(table.columns) for file, table in zip(files, tables, strict=True)}
    return Rows(pd.concat([keys, events], axis=1), run_of_row, columns, runs)


def _read_events_file(path: Path, study: Study) -> pd.DataFrame:
    """The file's name says which run it is, so columns with a run key's name are set aside."""
    used = study.trial_columns
    table = read_table(
        path, ["onset", "duration", "trial_type", "trial", *used], study.data.columns
    )
    for key in RUN_KEYS:
        if key in used and key in table and table[key].nunique() > 1:
            raise InputError(
                f"{path}: its own column {key} changes within the file, but in the study file "
                f"{key} means that of the file as a whole. Write original_{key} there."
            )
    return table.rename(columns={key: f"original_{key}" for key in RUN_KEYS})


def read_trial_table(path: Path, study: Study) -> dict[str, Rows]:
    """Each participant's part of one table of trials."""
    spellings = ["trial", "onset", *study.trial_columns, *study.participant_columns]
    table = pd.concat([read_keyed(path, study, spellings)], keys=[str(path)], names=FILE_AND_LINE)
    _refuse_gaps_in_keys(table)
    table = with_run_keys(table, study)
    columns = {str(path): list(table.columns)}
    return {
        name: Rows(rows, _rank_runs(rows, study), columns, runs=[])
        for name, rows in table.groupby("participant_id")
    }


def _refuse_gaps_in_keys(table: pd.DataFrame) -> None:
    """A participant gives each key in all of their rows, or in none."""
    for key in table.columns.intersection(RUN_KEYS):
        is_given = table[key].notna()
        is_gap = ~is_given & is_given.groupby(table["participant_id"]).transform("any")
        if is_gap.any():
            raise InputError(
                f"{row_name(table.index[is_gap])} has no {key}, so its place is unknown. "
                "Fill it in."
            )


def _rank_runs(rows: pd.DataFrame, study: Study) -> np.ndarray:
    """Each row's run, counted from 0 by session, then task, then run."""
    rank = np.zeros(len(rows), int)
    for key, listed in (("session", study.data.sessions), ("task", study.data.task), ("run", ())):
        order = _order_within(rank, rows[key], listed, by_number=key != "task")
        combined = rank * (order.max() + 1) + order
        _, rank = np.unique(combined, return_inverse=True)
    return rank


def _order_within(
    rank: np.ndarray, column: pd.Series, listed: Sequence[str], by_number: bool
) -> np.ndarray:
    """Order rows of equal `rank` as the study lists the labels, by number, or as they appear."""
    appearance, labels = pd.factorize(column.to_numpy(), use_na_sentinel=False)
    if listed and pd.notna(labels).all():
        keys = [id_key(name) for name in listed]
        places = np.array([keys.index(id_key(name)) for name in labels])
        return places[appearance]
    if by_number and all(str(name).isdecimal() for name in labels):
        return labels.astype(int)[appearance]
    # Labels that take turns describe trials, and say nothing about their order.
    if _takes_turns(rank * len(labels) + appearance):
        return np.zeros_like(appearance)
    return appearance


def _takes_turns(codes: np.ndarray) -> bool:
    """Whether any code comes back after another."""
    n_blocks = 1 + len(np.flatnonzero(np.diff(codes)))
    return n_blocks > len(np.unique(codes))
