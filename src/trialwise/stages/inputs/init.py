"""Write a first study file from what a dataset holds. Whatever is a guess is left as a comment."""

import json
import re
from collections import Counter
from importlib.resources import files
from pathlib import Path

import jinja2
import pandas as pd

from trialwise.errors import InputError, located, require
from trialwise.io.bids import list_files, participant_folders
from trialwise.io.cells import infer_numbers
from trialwise.io.tables import read_table
from trialwise.study.sections import Data

GUESSES = {
    "choice": "choice|chosen|deck|key|resp|action",
    "reward": "reward|outcome|points|feedback|balance|win|won",
    "best": "best",
    "offered": "pair|offer",
    "id": "^trial(_?(n|id|index|number))?$",
}
MOST_EVENTS, MOST_LEVELS = 10, 12


def write_study_file(root: Path, output: Path, task: str | None, derivatives: Path | None) -> None:
    if output.exists():
        raise InputError(f"{output}: this file exists already. Give another --output.")
    derivatives, folders = (
        derivatives or root / "derivatives" / "fmriprep",
        participant_folders(root),
    )
    found = [file for folder in folders for file in list_files(folder)] + list_files(root, ["*"])
    tables = [
        file for file in found if file.suffix in ("events", "beh") and file.extension == ".tsv"
    ]
    if not (tasks := Counter(file.entities.get("task") for file in tables)):
        raise InputError(
            f"{root}: there are no *_events.tsv or *_beh.tsv files here. Give the root of a BIDS dataset."
        )
    task = task or tasks.most_common(1)[0][0]
    with located(root):
        require("task", [task], tasks)
    rows = pd.concat(
        [read_table(file.path) for file in tables if file.entities.get("task") == task][:12]
    )
    images = [
        file
        for folder in folders[:5]
        for file in list_files(derivatives / folder.name)
        if file.suffix in ("bold", "preproc")
    ]
    spaces = sorted(
        {
            file.entities.get("space", "native")
            for file in images
            if file.extension.startswith(".nii")
        }
    )
    people = (
        read_table(root / "participants.tsv")
        if (root / "participants.tsv").exists()
        else pd.DataFrame()
    )
    kinds = sorted(rows["trial_type"].dropna().unique()) if "trial_type" in rows else []
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False).replace(
        "\x7f", ""
    )
    text = environment.from_string(
        files("trialwise.stages.inputs").joinpath("init.jinja").read_text("utf-8")
    ).render(
        task=task,
        other_tasks=[name for name in tasks if name != task],
        spaces=sorted(
            spaces,
            key=lambda name: (
                name != Data.model_fields["space"].default,
                not name.startswith("MNI"),
            ),
        ),
        columns={name: _describe(column) for name, column in rows.items()},
        guesses={role: _guess(rows, pattern, role) for role, pattern in GUESSES.items()},
        events={_event_name(kind, number): kind for number, kind in enumerate(kinds)}
        if len(kinds) <= MOST_EVENTS
        else {},
        people={
            name: _describe(column) for name, column in people.items() if name != "participant_id"
        },
    )
    output.write_text(text, "utf-8")


def _describe(column: pd.Series) -> str:
    values = infer_numbers(column.dropna())
    if values.dtype.kind == "f" and values.nunique() > MOST_LEVELS:
        return f"{values.min():g} to {values.max():g}"
    levels = sorted(column.dropna().unique())
    return json.dumps(levels[:MOST_LEVELS])[1:-1][:90] + ", ..." * (len(levels) > MOST_LEVELS)


def _guess(rows: pd.DataFrame, pattern: str, role: str) -> str | None:
    names = [name for name in rows if re.search(pattern, name, re.IGNORECASE)]
    return next(
        (name for name in names if role == "id" or 1 < rows[name].nunique() <= MOST_LEVELS), None
    )


def _event_name(kind: str, number: int) -> str:
    is_usable = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,40}", kind)
    return kind if is_usable else f"event{number + 1}"
