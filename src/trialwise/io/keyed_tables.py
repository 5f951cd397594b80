"""Tables whose rows belong to a participant, and perhaps to a session, task and run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from trialwise.errors import InputError, listing, located, unknown
from trialwise.io.cells import infer_numbers, is_among, row_name, to_numbers
from trialwise.io.runs import RUN_KEYS, without_leading_zeros
from trialwise.io.tables import read_table
from trialwise.labels import id_key, label, one_spelling
from trialwise.study.definition import Study


def read_keyed(
    path: Path, study: Study, spellings: Iterable[str], known_ids: Iterable[str] = ()
) -> pd.DataFrame:
    """As `read_table`, for a table that must have participant ids."""
    table = read_table(path, [*RUN_KEYS, *spellings], study.data.columns)
    with located(path):
        if "participant_id" not in table:
            raise InputError(
                f"there is no column participant_id among {listing(table.columns)}. Name it "
                'under [data], as in columns = { participant_id = "subject" }.'
            )
        return table.assign(participant_id=spell_ids(table["participant_id"], known_ids))


def read_joined(
    path: Path, study: Study, numeric: list[str], ids: list[str], spellings: Iterable[str] = ()
) -> pd.DataFrame:
    """A table of parameters or trial-wise values made elsewhere, with numbers as numbers."""
    fit_by = study.learning.fit_by
    table = read_keyed(path, study, ["trial", *numeric, *spellings, *fit_by], ids)
    if table.empty:
        raise InputError(f"{path}: the file has a header but no rows. Fill it in.")
    keys = {*RUN_KEYS, "trial", *fit_by}
    with located(path):
        values = {
            name: to_numbers(column) if name in numeric else infer_numbers(column)
            for name, column in table.items()
            if name not in keys
        }
    return table.assign(**values)


def spell_ids(column: pd.Series, known: Iterable[str] = ()) -> pd.Series:
    """Participant ids as `sub-<label>`, spelt as in `known` where they match one."""
    if column.isna().any():
        raise InputError(
            f"{row_name(column.index[column.isna()])} has no participant_id. Fill it in, or "
            "remove the row."
        )
    known = set(known)
    prefixed = {name: "sub-" + label(re.sub("(?i)^sub-", "", name)) for name in column.unique()}
    spellings = defaultdict(set)
    for name in known or prefixed.values():
        spellings[id_key(name)].add(name)

    def spell(name: str) -> str:
        if name in known:
            return name
        matches = sorted(spellings.get(id_key(name), [name]))
        if len(matches) > 1:
            raise InputError(
                f"the ids {listing(matches)} may be one person or several. Spell each in one way."
            )
        return matches[0]

    return column.map({typed: spell(name) for typed, name in prefixed.items()}).astype("str")


def with_run_keys(table: pd.DataFrame, study: Study) -> pd.DataFrame:
    """The rows of the study's sessions and tasks, each with a session, task and run."""
    table = table.copy()
    for key, default in {"session": None, "task": None, "run": "1"}.items():
        if key in table:
            table[key] = one_spelling(table[key].str.replace("(?i)^(ses|run)-", "", regex=True))
        else:
            table[key] = default
    runs = table["run"].dropna().unique()
    table["run"] = table["run"].replace({run: without_leading_zeros(run) for run in runs})
    with located(f"{study.path}: [data]"):
        table = _keep_chosen(table, "session", study.data.sessions)
        return _keep_chosen(table, "task", study.data.task)


def _keep_chosen(table: pd.DataFrame, key: str, chosen: Sequence[str]) -> pd.DataFrame:
    column = table[key]
    if not chosen or column.isna().all():
        return table
    for name in chosen:
        if not is_among(column, [id_key(name)]).any():
            raise unknown(key, name, column.dropna().unique())
    return table[is_among(column, map(id_key, chosen))]
