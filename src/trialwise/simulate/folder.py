"""Write a simulated study as a BIDS dataset with fMRIPrep's derivatives."""

import json
import shutil
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trialwise import __version__
from trialwise.compute import map_threads
from trialwise.errors import InputError
from trialwise.io.images import write_image
from trialwise.io.tsv import write_table
from trialwise.simulate.cohort import (
    DURATION,
    Effects,
    draw_gains,
    frame_times,
    regional_signals,
    simulate_motion,
    simulate_people,
)
from trialwise.simulate.head import Head

SPACE = "space-MNI152NLin2009cAsym"


def simulate_study(
    folder: Path | str,
    n_participants: int = 16,
    *,
    n_runs: int = 4,
    n_trials: int = 40,
    t_r: float = 2.0,
    voxel_size: float = 6.0,
    voxel_noise: float = 0.7,
    dtype: str = "int16",
    parameters: dict[str, float] | None = None,
    seed: int = 0,
    **effects: float,
) -> Path:
    """Simulate the three-deck task in two groups, write it to a new folder, and return its study file.

    Parameters
    ----------
    n_participants : in both groups together.
    n_runs, n_trials : runs, and trials in each.
    t_r, voxel_size, voxel_noise, dtype : of the images, in seconds, mm and percent.
    parameters : of `dynamic_rate`, to give to everyone in place of values drawn as in Hernaus et al. (2018).
    **effects : `delta`, `alpha`, `coupling`, `patients`, `spread`, `response` and `noise`; see `Effects`.
    """
    folder, planted = Path(folder).absolute(), Effects(**effects)
    if not (1 <= voxel_size <= 12 and 0.1 <= t_r <= 6):
        raise InputError("simulate voxels of 1 to 12 mm, at a TR of 0.1 to 6 s.")
    sizes = {
        "n_participants": n_participants,
        "n_runs": n_runs,
        "n_trials": n_trials,
        "t_r": t_r,
        "voxel_size": voxel_size,
    }
    recipe = (
        sizes
        | {"voxel_noise": voxel_noise, "dtype": dtype, "parameters": parameters, "seed": seed}
        | asdict(planted)
    )
    description = json.dumps(_description("raw", Simulation=recipe), indent=1)
    marker = folder / "dataset_description.json"
    if marker.is_file() and marker.read_text("utf-8") == description:
        return folder / "study.toml"
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder}: there is something here already. Give a new or empty folder.")
    rng = np.random.default_rng(seed)
    people, trials = simulate_people(n_participants, n_runs, n_trials, parameters or {}, rng)
    gains, head, times = (
        draw_gains(planted, people["group"], rng),
        Head(voxel_size),
        frame_times(n_trials, t_r),
    )
    draft = folder.with_name(f".{folder.name}.unfinished")
    shutil.rmtree(draft, ignore_errors=True)
    derivatives = draft / "derivatives" / "fmriprep"

    def write_run(task: tuple[Any, np.random.Generator]) -> None:
        ((name, number), run), rng = task
        raw, derived = (
            root / name / "func" / f"{name}_task-decks_run-{number}"
            for root in (draft, derivatives)
        )
        for stem in (raw, derived):
            stem.parent.mkdir(parents=True, exist_ok=True)
        write_table(_events(run), Path(f"{raw}_events.tsv"))
        write_table(
            simulate_motion(len(times), rng), Path(f"{derived}_desc-confounds_timeseries.tsv")
        )
        copies = regional_signals(run, times, gains[people["participant_id"] == name], planted, rng)
        signals = pd.DataFrame({region: series[:, 0] for region, series in copies.items()})
        head.write_run(
            Path(f"{derived}_{SPACE}_desc-preproc_bold.nii.gz"),
            signals,
            t_r,
            voxel_noise,
            dtype,
            rng,
        )
        Path(f"{derived}_{SPACE}_desc-preproc_bold.json").write_text(
            json.dumps({"RepetitionTime": t_r})
        )
        write_image(
            head.brain.astype(np.uint8),
            head.affine,
            Path(f"{derived}_{SPACE}_desc-brain_mask.nii.gz"),
            True,
        )

    runs = trials.groupby(["participant_id", "run"])
    map_threads(write_run, zip(runs, rng.spawn(len(runs)), strict=True), n_jobs=-1)
    write_table(people[["participant_id", "group", "age", "avolition"]], draft / "participants.tsv")
    write_table(people.join(gains.add_suffix("_effect")), draft / "truth.tsv")
    (draft / "study.toml").write_bytes(
        files("trialwise.simulate").joinpath("study.toml").read_bytes()
    )
    (draft / ".bidsignore").write_text("study.toml\ntruth.tsv\n")
    (draft / "task-decks_bold.json").write_text(
        json.dumps({"TaskName": "decks", "RepetitionTime": t_r})
    )
    (derivatives / marker.name).write_text(json.dumps(_description("derivative"), indent=1))
    (draft / marker.name).write_text(description, "utf-8")
    folder.mkdir(exist_ok=True)
    for path in sorted(draft.iterdir(), key=lambda path: path.name == marker.name):
        path.replace(folder / path.name)
    draft.rmdir()
    return folder / "study.toml"


def _description(kind: str, **extra: Any) -> dict[str, Any]:
    generator = {"Name": "trialwise simulate", "Version": __version__}
    return {
        "Name": "Simulated three-deck study",
        "BIDSVersion": "1.10.0",
        "DatasetType": kind,
        "GeneratedBy": [generator],
    } | extra


def _events(run: pd.DataFrame) -> pd.DataFrame:
    shared = {"trial": run["trial"], "deck": run["choice"], "best_deck": run["best"]}
    choices = pd.DataFrame(
        {"onset": run["choice_onset"], "duration": DURATION, "trial_type": "choice", **shared}
    )
    outcomes = choices.assign(
        onset=run["onset"], trial_type="outcome", points=run["reward"].map({1: 100, -1: -50})
    )
    return pd.concat([choices, outcomes]).sort_values("onset").round(2)
