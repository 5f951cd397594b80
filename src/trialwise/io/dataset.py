"""Who is in a study and where their data are: in BIDS, in a table of runs, or in one table of trials."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd

from trialwise.errors import InputError, listing, located, require
from trialwise.io.bids import Layout, order_runs, participant_folders
from trialwise.io.cells import STOPS, infer_numbers, is_among, refuse_slips, row_name, to_numbers
from trialwise.io.runs import Run, spell_ids
from trialwise.io.tables import read_table
from trialwise.labels import id_key, one_spelling
from trialwise.study.definition import Study
from trialwise.study.sections import find_file

RUN_KEYS = ["participant_id", "session", "task", "run"]
RUN_FILES = ["events", "bold", "timeseries", "confounds", "mask"]
MOST_PARTICIPANTS = 20_000
DESCRIPTION = "dataset_description.json"
SIMULATOR = "trialwise simulate"


@dataclass(frozen=True)
class Rows:
    """One participant's rows as text, with the run's keys as columns, indexed by file and line.

    `run` is each row's place in the order of `runs`, and `columns` has each file's own.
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


@dataclass
class Dataset:
    """A study's inputs.

    Attributes
    ----------
    runs : each participant's, in the order played. Empty for one table of trials.
    events : each participant's rows.
    participants : `participant_id` and whatever else is known about them.
    problems : why a participant's files cannot be used.
    """

    runs: dict[str, list[Run]] = field(default_factory=dict)
    events: dict[str, Rows] = field(default_factory=dict)
    participants: pd.DataFrame = field(default_factory=pd.DataFrame)
    participants_path: Path | None = None
    problems: dict[str, str] = field(default_factory=dict)
    is_simulated: bool = False

    @property
    def ids(self) -> list[str]:
        return sorted({*self.events, *self.problems})


def read_dataset(study: Study, root: Path, derivatives: Path) -> Dataset:
    description = root / "dataset_description.json"
    dataset = Dataset(
        is_simulated=description.is_file() and b'"trialwise simulate"' in description.read_bytes()
    )
    if study.data.table:
        dataset.events = _read_trial_table(study.data.table, study)
    elif study.data.runs:
        dataset.runs = _read_runs_table(study.data.runs, study, root)
    else:
        layout = Layout(root, derivatives, study.data)
        for folder in participant_folders(root):
            try:
                dataset.runs[folder.name] = layout.find_runs(
                    folder.name, with_images=bool(study.events)
                )
            except InputError as error:
                dataset.problems[folder.name] = str(error)
        with located(root):
            layout.require_labels()
    dataset.runs = {name: runs for name, runs in dataset.runs.items() if runs}
    if not 0 < (count := len(dataset.runs) + len(dataset.ids)) <= MOST_PARTICIPANTS:
        raise InputError(
            f"{study.data.table or study.data.runs or root}: {count} participants have events, and a study needs 1 to "
            f"{MOST_PARTICIPANTS:,}. Check [data] in {study.path.name}."
        )
    for name, runs in dataset.runs.items():
        try:
            dataset.events[name] = _read_events(runs, study)
        except InputError as error:
            dataset.problems[name] = str(error)
    default = root / "participants.tsv"
    dataset.participants_path = study.data.participants or (default if default.exists() else None)
    dataset.participants = _read_participants(dataset, study)
    return dataset


def _read_events(runs: list[Run], study: Study) -> Rows:
    tables, spellings = [], ["onset", "duration", "trial_type", "trial", *study.trial_columns]
    for run in runs:
        table = read_table(run.events, spellings, study.data.columns)
        for key in {*RUN_KEYS} & {*study.trial_columns} & {*table}:
            if table[key].nunique() > 1:
                raise InputError(
                    f"{run.events}: its own column {key} changes within the file, but in the study file {key} means "
                    f"that of the file as a whole. Write original_{key} there."
                )
        tables.append(table.rename(columns={key: f"original_{key}" for key in RUN_KEYS}))
    blank = [run.events for run, table in zip(runs, tables, strict=True) if table.empty]
    if (
        0 < len(blank) < len(runs)
    ):  # someone with no events at all is excluded later, which is no error
        raise InputError(
            f"{blank[0]}: the file has a header but no events. Fill it in, or remove the run."
        )
    events = pd.concat(tables, keys=[str(run.events) for run in runs], names=["file", "line"])
    keys = pd.DataFrame(
        [[getattr(run, key) for key in RUN_KEYS] for run in runs], columns=RUN_KEYS, dtype=object
    )
    keys = keys.loc[keys.index.repeat([len(table) for table in tables])].set_axis(events.index)
    events = pd.concat([keys, events], axis=1)
    return Rows(
        events,
        np.repeat(range(len(runs)), [len(x) for x in tables]),
        {str(run.events): list(x.columns) for run, x in zip(runs, tables, strict=True)},
        runs,
    )


def _read_keyed(
    path: Path, study: Study, spellings: list[str], known: list[str] | None = None
) -> pd.DataFrame:
    """A table with a column of participant ids."""
    table = read_table(path, [*RUN_KEYS, *spellings], study.data.columns)
    with located(path):
        if "participant_id" not in table:
            raise InputError(
                f"there is no column participant_id among {listing(table.columns)}. Name it under [data], as in "
                'columns = { participant_id = "subject" }.'
            )
        return table.assign(participant_id=spell_ids(table["participant_id"], known or ()))


def _with_run_keys(table: pd.DataFrame, study: Study) -> pd.DataFrame:
    for key in ("session", "task", "run"):
        labels = (
            table[key].str.replace(r"(?i)^(ses|run)-", "", regex=True) if key in table else None
        )
        table[key] = one_spelling(labels) if labels is not None else "1" if key == "run" else None
    table["run"] = table["run"].str.replace(r"^0+(?=\d)", "", regex=True)
    for key, chosen in (("session", study.data.sessions), ("task", study.data.task)):
        if chosen and table[key].notna().any():
            with located(f"{study.path}: [data]"):
                require(
                    key,
                    [name for name in chosen if not is_among(table[key], [id_key(name)]).any()],
                    table[key].dropna().unique(),
                )
            table = table[is_among(table[key], [id_key(name) for name in chosen])]
    return table


def _read_trial_table(path: Path, study: Study) -> dict[str, Rows]:
    table = _read_keyed(
        path, study, ["trial", "onset", *study.trial_columns, *study.participant_columns]
    )
    table = pd.concat([table], keys=[str(path)], names=["file", "line"])
    for key in table.columns.intersection(RUN_KEYS):
        if (
            gaps := table[key].isna()
            & table[key].notna().groupby(table["participant_id"]).transform("any")
        ).any():
            raise InputError(
                f"{row_name(table.index[gaps])} has no {key}, so its place is unknown. Fill it in."
            )
    table = _with_run_keys(table, study)
    columns = {str(path): list(table.columns)}
    return {
        name: Rows(rows, _rank_runs(rows, study), columns, [])
        for name, rows in table.groupby("participant_id")
    }


def _rank_runs(rows: pd.DataFrame, study: Study) -> np.ndarray:
    """Order a table's sessions, tasks and runs: as the study lists them, or by number, or as they appear."""
    rank = np.zeros(len(rows), int)
    for key, listed in (("session", study.data.sessions), ("task", study.data.task), ("run", [])):
        codes, labels = pd.factorize(rows[key].to_numpy(), use_na_sentinel=False)
        if listed and pd.notna(labels).all():
            codes = np.array([list(map(id_key, listed)).index(id_key(label)) for label in labels])[
                codes
            ]
        elif all(str(label).isdecimal() for label in labels) and key != "task":
            codes = labels.astype(int)[codes]
        elif np.count_nonzero(np.diff(both := rank * len(labels) + codes)) >= len(np.unique(both)):
            codes = (
                0 * codes
            )  # values that take turns describe trials, and say nothing about their order
        rank = np.unique(rank * (codes.max() + 1) + codes, return_inverse=True)[1]
    return rank


def _read_runs_table(path: Path, study: Study, root: Path) -> dict[str, list[Run]]:
    known = [*RUN_KEYS, *RUN_FILES, "t_r", "start_time"]
    table = _read_keyed(path, study, known)
    runs: dict[str, list[Run]] = {}
    with located(path):
        for name in table.columns.difference(
            known
        ):  # other columns may stay, but a misspelt one must not be ignored
            require("column", [name] if get_close_matches(name, known, cutoff=0.75) else [], known)
        require("column", ["events"], table.columns)
        if "run" not in table:
            table["run"] = (table.groupby("participant_id").cumcount() + 1).astype(str)
        table = _with_run_keys(table, study)
        table = table.assign(
            **{name: to_numbers(table[name]) for name in ("t_r", "start_time") if name in table}
        )
        for line, row in table.iterrows():
            given = row.dropna().to_dict()
            labels = [given["participant_id"][4:], given.get("session", "1"), given.get("run", "")]
            if "events" not in given or not all(
                re.fullmatch(r"[A-Za-z0-9][\w-]{0,59}", x, re.ASCII) for x in labels
            ):
                raise InputError(
                    f"line {line} needs `events`, and ids, sessions and runs of letters and digits. Correct it."
                )
            given |= {
                name: find_file(Path(given[name]), [path.parent, root])
                for name in RUN_FILES
                if name in given
            }
            run = Run(**{name: given[name] for name in known if name in given})
            runs.setdefault(run.participant_id, []).append(run)
        return {name: order_runs(rows, study.data) for name, rows in runs.items()}


def _read_participants(dataset: Dataset, study: Study) -> pd.DataFrame:
    """One row a person. Groups are text, and other columns are numbers where they can be."""
    needed, path = study.participant_columns, dataset.participants_path
    if path:
        table = _read_keyed(path, study, [*needed, *study.group.correlate], dataset.ids)
    elif study.data.table:  # a table of trials often repeats each person's group in every row
        path, everyone = (
            study.data.table,
            pd.concat([rows.table for rows in dataset.events.values()]),
        )
        table = everyone.filter(["participant_id", *needed, *study.group.correlate]).droplevel(
            "file"
        )
    else:
        table = pd.DataFrame({"participant_id": dataset.ids})
    with located(path or f"{study.path}: [group] needs a participants.tsv"):
        require("column", needed, table.columns)
        table = table[~table.apply(one_spelling).duplicated()]
        if (twice := table["participant_id"].duplicated()).any():
            raise InputError(
                f"{listing(table['participant_id'][twice])} has rows that disagree. Keep one for each person."
            )
        if needed and (absent := sorted(set(dataset.ids) - set(table["participant_id"]))):
            raise InputError(
                f"there is no row for {listing(absent)}. Add one, with n/a for what is unknown."
            )
        # Groups are compared on age unasked, so it counts as used, unless it is given in bands such as 20-25.
        unasked = (
            table.filter(regex="(?i)^age$")
            if study.group.by and not study.group.demographics
            else {}
        )
        ages = [
            name
            for name, x in unasked.items()
            if pd.to_numeric(x, errors="coerce").count() > x.count() / 2
        ]
        for name in table.columns.drop("participant_id"):
            table[name] = _type_column(
                table[name],
                is_group=name in (*study.group.by, study.group.strata),
                is_used=name in (*needed, *study.group.correlate, *ages),
            )
    return table.sort_values("participant_id", ignore_index=True)


def _type_column(column: pd.Series, is_group: bool, is_used: bool) -> pd.Series:
    if is_group:
        refuse_slips(column, [name for name in column.dropna() if name[-1] not in STOPS])
        return one_spelling(column)
    if is_used and column.dropna().str.match(r"[+-]?\.?\d").mean() > 0.5:
        return to_numbers(column)  # one stray entry must not turn ages into categories
    numbers = infer_numbers(column)
    return numbers if numbers.dtype.kind == "f" else one_spelling(column)


def read_joined(
    path: Path, study: Study, numeric: list[str], ids: list[str], spellings: Iterable[str] = ()
) -> pd.DataFrame:
    """A table of parameters or trial-wise values made elsewhere, with numbers as numbers."""
    table = _read_keyed(path, study, ["trial", *numeric, *spellings, *study.learning.fit_by], ids)
    with located(path):
        keys = {*RUN_KEYS, "trial", *study.learning.fit_by}
        numbers = {
            name: (to_numbers if name in numeric else infer_numbers)(table[name])
            for name in table
            if name not in keys
        }
    return table.assign(**numbers)
