"""Read what is known about each participant: their group, age, scores and so on."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from trialwise.errors import InputError, listing, located, require
from trialwise.io.cells import STOPS, numbers_or_codes, refuse_slips, to_numbers
from trialwise.io.event_rows import Rows
from trialwise.io.keyed_tables import read_keyed
from trialwise.labels import one_spelling
from trialwise.study.definition import Study


def read_participants(
    path: Path | None, study: Study, ids: list[str], events: Iterable[Rows]
) -> pd.DataFrame:
    """One row a person. Groups are text, and other columns are numbers where they can be."""
    used = [*study.participant_columns, *study.group.correlate]
    if path:
        table = read_keyed(path, study, used, ids)
    elif study.data.table:  # a table of trials often repeats each person's group in every row
        path = study.data.table
        trials = pd.concat([rows.table for rows in events])
        table = trials.filter(["participant_id", *used]).droplevel("file")
    else:
        table = pd.DataFrame({"participant_id": ids})

    with located(path or f"{study.path}: [group] needs a participants.tsv"):
        require("column", study.participant_columns, table.columns)
        table = _one_row_each(table)
        if study.participant_columns:
            _require_everyone(table, ids)
        used += _unasked_ages(table, study)
        for name in table.columns.drop("participant_id"):
            if name in (*study.group.by, study.group.strata):
                table[name] = _as_groups(table[name])
            else:
                table[name] = _as_numbers_or_categories(table[name], is_used=name in used)
    return table.sort_values("participant_id", ignore_index=True)


def _one_row_each(table: pd.DataFrame) -> pd.DataFrame:
    is_repeat = table.apply(one_spelling).duplicated()
    table = table[~is_repeat]
    ids = table["participant_id"]
    if ids.duplicated().any():
        raise InputError(
            f"{listing(ids[ids.duplicated()])} has rows that disagree. Keep one for each person."
        )
    return table


def _require_everyone(table: pd.DataFrame, ids: list[str]) -> None:
    absent = sorted(set(ids) - set(table["participant_id"]))
    if absent:
        raise InputError(
            f"there is no row for {listing(absent)}. Add one, with n/a for what is unknown."
        )


def _unasked_ages(table: pd.DataFrame, study: Study) -> list[str]:
    """The column of ages that groups are compared on by default, unless it has bands like 20-25."""
    if not study.group.by or study.group.demographics:
        return []
    return [
        name
        for name, ages in table.filter(regex="(?i)^age$").items()
        if pd.to_numeric(ages, errors="coerce").count() > ages.count() / 2
    ]


def _as_groups(column: pd.Series) -> pd.Series:
    refuse_slips(column, [name for name in column.dropna() if name[-1] not in STOPS])
    return one_spelling(column)


def _as_numbers_or_categories(column: pd.Series, is_used: bool) -> pd.Series:
    starts_as_number = column.dropna().str.match(r"[+-]?\.?\d")
    if is_used and starts_as_number.mean() > 0.5:
        return to_numbers(column)  # one stray entry must not turn ages into categories
    numbers = numbers_or_codes(column)
    return numbers if numbers.dtype.kind == "f" else one_spelling(column)
