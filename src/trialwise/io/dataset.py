"""Who is in a study, and where their data are: in BIDS, a table of runs, or a table of trials."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from trialwise.errors import InputError, located
from trialwise.io.bids import Layout
from trialwise.io.bids_files import participant_folders
from trialwise.io.event_rows import Rows, read_events, read_trial_table
from trialwise.io.participants_table import read_participants
from trialwise.io.runs import Run
from trialwise.io.runs_table import read_runs_table
from trialwise.study.definition import Study

MOST_PARTICIPANTS = 20_000
DESCRIPTION = "dataset_description.json"
SIMULATOR = "trialwise simulate"  # how a simulated dataset's description names what made it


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
        return sorted({*self.runs, *self.events, *self.problems})

    @contextmanager
    def noting_problem_of(self, participant: str) -> Iterator[None]:
        """Note one participant's bad input, so that it does not stop the others."""
        try:
            yield
        except InputError as error:
            self.problems[participant] = str(error)


def read_dataset(study: Study, root: Path, derivatives: Path) -> Dataset:
    """Find everyone's runs, and read their events and the table of participants."""
    dataset = Dataset(is_simulated=_is_simulated(root))
    if study.data.table:
        dataset.events = read_trial_table(study.data.table, study)
    elif study.data.runs:
        dataset.runs = read_runs_table(study.data.runs, study, root)
    else:
        _add_bids_runs(dataset, study, root, derivatives)

    count = len(dataset.ids)
    if not 0 < count <= MOST_PARTICIPANTS:
        raise InputError(
            f"{study.data.table or study.data.runs or root}: {count} participants have events, "
            f"and a study needs 1 to {MOST_PARTICIPANTS:,}. Check [data] in {study.path.name}."
        )
    for name, runs in dataset.runs.items():
        with dataset.noting_problem_of(name):
            dataset.events[name] = read_events(runs, study)

    dataset.participants_path = _participants_path(study, root)
    dataset.participants = read_participants(
        dataset.participants_path, study, dataset.ids, dataset.events.values()
    )
    return dataset


def _is_simulated(root: Path) -> bool:
    description = root / DESCRIPTION
    return description.is_file() and f'"{SIMULATOR}"'.encode() in description.read_bytes()


def _add_bids_runs(dataset: Dataset, study: Study, root: Path, derivatives: Path) -> None:
    layout = Layout(root, derivatives, study.data)
    for folder in participant_folders(root):
        with dataset.noting_problem_of(folder.name):
            runs = layout.find_runs(folder.name, with_images=bool(study.events))
            if runs:
                dataset.runs[folder.name] = runs
    with located(root):
        layout.require_labels()


def _participants_path(study: Study, root: Path) -> Path | None:
    if study.data.participants:
        return study.data.participants
    default = root / "participants.tsv"
    return default if default.exists() else None
