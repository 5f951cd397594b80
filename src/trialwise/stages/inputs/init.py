"""Write a first study file from what a dataset holds. Whatever is a guess is left as a comment."""

import json
import re
from importlib.resources import files
from pathlib import Path

import jinja2
import pandas as pd

from trialwise.errors import InputError, located, require
from trialwise.io.bids_files import list_files, participant_folders
from trialwise.io.cells import infer_numbers
from trialwise.io.tables import read_table
from trialwise.labels import label
from trialwise.study.sections import Data

# What the column of each key of [trials] is often called.
CATEGORY_NAMES = {
    "choice": "choice|chosen|key|resp|action",
    "reward": "reward|outcome|points|feedback|balance|win|won",
    "best": "best",
    "offered": "pair|offer",
}
TRIAL_ID_NAMES = "^trial(_?(n|id|index|number))?$"
MOST_EVENTS = 10  # more trial types than this are hardly one event each
MOST_LEVELS = 12  # a column with more values than this is hardly a category
LONGEST_DESCRIPTION = 90
SAMPLED_FILES = 12
SAMPLED_PARTICIPANTS = 5


def write_study_file(root: Path, output: Path, task: str | None, derivatives: Path | None) -> None:
    if output.exists():
        raise InputError(f"{output}: this file exists already. Give another --output.")
    derivatives = derivatives or root / "derivatives" / "fmriprep"
    folders = participant_folders(root)
    tables = _tables_by_task(root, folders)
    task = task or max(tables, key=lambda name: len(tables[name]))
    with located(root):
        require("task", [task], tables)
    rows = pd.concat([read_table(path) for path in tables[task][:SAMPLED_FILES]])
    text = _template().render(
        task=task,
        other_tasks=[name for name in tables if name != task],
        spaces=_spaces([derivatives / folder.name for folder in folders[:SAMPLED_PARTICIPANTS]]),
        columns=_describe_columns(rows),
        guesses=_guess_columns(rows),
        events=_name_events(rows),
        people=_describe_participants(root / "participants.tsv"),
    )
    output.write_text(text, "utf-8")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters["toml"] = _to_toml
    source = files("trialwise.stages.inputs").joinpath("init.jinja").read_text("utf-8")
    return environment.from_string(source)


def _to_toml(value: str | list[str]) -> str:
    """JSON's strings and lists are TOML's too, but for the delete character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "")


def _tables_by_task(root: Path, folders: list[Path]) -> dict[str, list[Path]]:
    found = [file for folder in folders for file in list_files(folder)] + list_files(root, ["*"])
    tables: dict[str, list[Path]] = {}
    for file in found:
        if "task" in file.entities and (file.is_table_of("events") or file.is_table_of("beh")):
            tables.setdefault(file.entities["task"], []).append(file.path)
    if not tables:
        raise InputError(
            f"{root}: there are no *_events.tsv or *_beh.tsv files here. Give the root of a BIDS "
            "dataset."
        )
    return tables


def _spaces(folders: list[Path]) -> list[str]:
    """The spaces of the preprocessed images: the default one first, and then those of the MNI."""
    spaces = {
        file.space
        for folder in folders
        for file in list_files(folder)
        if file.suffix in ("bold", "preproc") and file.extension.startswith(".nii")
    }
    default = Data.model_fields["space"].default
    return sorted(spaces, key=lambda name: (name != default, not name.startswith("MNI"), name))


def _describe_participants(path: Path) -> dict[str, str]:
    if not path.exists():
        return {}
    return _describe_columns(read_table(path).drop(columns="participant_id", errors="ignore"))


def _describe_columns(table: pd.DataFrame) -> dict[str, str]:
    return {name: _describe(column.dropna()) for name, column in table.items()}


def _describe(column: pd.Series) -> str:
    """The range of a column of many numbers, or else its first values."""
    numbers = infer_numbers(column)
    if numbers.dtype.kind == "f" and numbers.nunique() > MOST_LEVELS:
        return f"{label(numbers.min())} to {label(numbers.max())}"
    levels = sorted(column.unique())
    shown = ", ".join(map(json.dumps, levels[:MOST_LEVELS]))[:LONGEST_DESCRIPTION]
    return f"{shown}, ..." if len(levels) > MOST_LEVELS else shown


def _guess_columns(rows: pd.DataFrame) -> dict[str, str | None]:
    categories = [name for name, column in rows.items() if 1 < column.nunique() <= MOST_LEVELS]
    guesses = {key: _first_match(names, categories) for key, names in CATEGORY_NAMES.items()}
    return guesses | {"id": _first_match(TRIAL_ID_NAMES, list(rows.columns))}


def _first_match(pattern: str, names: list[str]) -> str | None:
    return next((name for name in names if re.search(pattern, name, re.IGNORECASE)), None)


def _name_events(rows: pd.DataFrame) -> dict[str, str]:
    """A name for each trial type: its own, if a study file allows that."""
    if "trial_type" not in rows or rows["trial_type"].nunique() > MOST_EVENTS:
        return {}
    events = {}
    for number, trial_type in enumerate(sorted(rows["trial_type"].dropna().unique()), 1):
        is_allowed = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,40}", trial_type)
        events[trial_type if is_allowed else f"event{number}"] = trial_type
    return events
