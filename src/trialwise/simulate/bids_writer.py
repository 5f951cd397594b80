"""Write simulated data as a BIDS dataset with fMRIPrep's derivatives."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trialwise import __version__
from trialwise.errors import InputError
from trialwise.io.dataset import DESCRIPTION, SIMULATOR
from trialwise.io.images import write_image
from trialwise.io.tsv import write_table
from trialwise.simulate.head import SPACE, Head


@dataclass(frozen=True)
class BidsWriter:
    """Writes one task's files below `root`. `voxel_noise` is in percent."""

    root: Path
    task: str
    head: Head
    t_r: float
    voxel_noise: float
    dtype: str

    @property
    def derivatives(self) -> Path:
        return self.root / "derivatives" / "fmriprep"

    def write_run(
        self,
        participant: str,
        run: int,
        events: pd.DataFrame,
        confounds: pd.DataFrame,
        signals: pd.DataFrame,
        rng: np.random.Generator,
    ) -> None:
        """`signals` has a column for each of the head's regions, and a row for each volume."""
        stem = f"{participant}_task-{self.task}_run-{run}"
        raw = self.root / participant / "func"
        raw.mkdir(parents=True, exist_ok=True)
        write_table(events, raw / f"{stem}_events.tsv")

        derived = self.derivatives / participant / "func"
        derived.mkdir(parents=True, exist_ok=True)
        write_table(confounds, derived / f"{stem}_desc-confounds_timeseries.tsv")
        bold = derived / f"{stem}_space-{SPACE}_desc-preproc_bold.nii.gz"
        self.head.write_run(bold, signals, self.t_r, self.voxel_noise, self.dtype, rng)
        sidecar = derived / f"{stem}_space-{SPACE}_desc-preproc_bold.json"
        sidecar.write_text(json.dumps({"RepetitionTime": self.t_r}))
        mask = derived / f"{stem}_space-{SPACE}_desc-brain_mask.nii.gz"
        write_image(self.head.brain.astype(np.uint8), self.head.affine, mask, is_mni=True)

    def write_metadata(self, title: str) -> None:
        """Write the task's sidecar and the description of the derivatives."""
        sidecar = {"TaskName": self.task, "RepetitionTime": self.t_r}
        (self.root / f"task-{self.task}_bold.json").write_text(json.dumps(sidecar))
        (self.derivatives / DESCRIPTION).write_text(describe_dataset(title, "derivative"))


def describe_dataset(title: str, kind: str, **extra: Any) -> str:
    """The text of a dataset_description.json that marks the data as simulated."""
    content = {
        "Name": title,
        "BIDSVersion": "1.10.0",
        "DatasetType": kind,
        "GeneratedBy": [{"Name": SIMULATOR, "Version": __version__}],
    }
    return json.dumps(content | extra, indent=1)


def holds_dataset(folder: Path, description: str) -> bool:
    path = folder / DESCRIPTION
    return path.is_file() and path.read_text("utf-8") == description


@contextmanager
def new_dataset(folder: Path, description: str) -> Iterator[Path]:
    """A folder to write in, whose content then moves to `folder`.

    The description comes last, so a dataset that has one is whole.
    """
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder}: there is something here already. Give a new or empty folder.")
    draft = folder.with_name(f".{folder.name}.unfinished")
    shutil.rmtree(draft, ignore_errors=True)
    yield draft
    (draft / DESCRIPTION).write_text(description, "utf-8")
    folder.mkdir(exist_ok=True)
    for path in sorted(draft.iterdir(), key=lambda path: path.name == DESCRIPTION):
        path.replace(folder / path.name)
    draft.rmdir()
