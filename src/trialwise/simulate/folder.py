"""Simulate a whole study, images included."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from trialwise.compute import map_threads
from trialwise.errors import InputError
from trialwise.io.tsv import write_table
from trialwise.paradigms.reversal import cohort
from trialwise.paradigms.reversal.planted import CENTERS, Effects, draw_gains, plant_activity
from trialwise.simulate.bids_writer import BidsWriter, describe_dataset, holds_dataset, new_dataset
from trialwise.simulate.bold import regional_signals
from trialwise.simulate.head import Head
from trialwise.simulate.noise import simulate_motion

STUDY_FILE = "study.toml"
TRUTH = "truth.tsv"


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
    """Simulate the three-deck task in two groups, and write it as a preprocessed BIDS dataset.

    The ventral striatum follows the prediction error, the dmPFC follows the learning rate, and
    their coupling rises during the outcomes of learning-rate trials. `truth.tsv` holds each
    person's parameters and effects.

    Parameters
    ----------
    folder : str or pathlib.Path
        A new or empty folder. One that holds this very simulation is left as it is.
    n_participants : int, default=16
        In both groups together.
    n_runs : int, default=4
        Runs of each participant.
    n_trials : int, default=40
        Trials in each run.
    t_r : float, default=2.0
        Repetition time in seconds.
    voxel_size : float, default=6.0
        In mm.
    voxel_noise : float, default=0.7
        SD of each voxel's own ARMA(1,1) noise, in percent.
    dtype : str, default="int16"
        Data type of the images.
    parameters : dict of str to float, optional
        Values of `alpha1`, `beta` or `gamma` that everyone shares. The others are drawn with the
        means and SDs of the controls in [1]_.
    seed : int, default=0
        The same seed gives the same files.
    **effects : float
        What is planted. Responses are in percent signal change at the peak of one event.

        - `delta` (0.3): the striatum's response per unit of prediction error.
        - `alpha` (1.5): the dmPFC's response per unit of learning rate.
        - `coupling` (2.0): the rise in the share of dmPFC fluctuations that reaches the striatum.
        - `patients` (0.4): the factor on these three in the second group.
        - `spread` (0.25): their SD between people, as a share of their size.
        - `response` (0.5): both regions' response to every choice and outcome.
        - `noise` (0.3): SD of the noise that a region's voxels share, and of the dmPFC's
          fluctuations.

    Returns
    -------
    pathlib.Path
        The dataset's study file, for `run_study`.

    References
    ----------
    .. [1] Hernaus, D., et al. (2018). Motivational deficits in schizophrenia relate to
       abnormalities in cortical learning rate signals. Cognitive, Affective, & Behavioral
       Neuroscience, 18, 1338-1351.

    Examples
    --------
    >>> from trialwise import simulate_study
    >>> config = simulate_study("study", 2, n_runs=1, n_trials=10, voxel_size=12)
    >>> sorted(path.name for path in config.parent.glob("sub-*/func/*"))
    ['sub-01_task-decks_run-1_events.tsv', 'sub-02_task-decks_run-1_events.tsv']
    """
    folder = Path(folder).absolute()
    planted = Effects(**effects)
    if not (1 <= voxel_size <= 12 and 0.1 <= t_r <= 6):
        raise InputError("simulate voxels of 1 to 12 mm, at a TR of 0.1 to 6 s.")
    recipe = {
        "n_participants": n_participants,
        "n_runs": n_runs,
        "n_trials": n_trials,
        "t_r": t_r,
        "voxel_size": voxel_size,
        "voxel_noise": voxel_noise,
        "dtype": dtype,
        "parameters": parameters,
        "seed": seed,
        **asdict(planted),
    }
    description = describe_dataset(cohort.TITLE, "raw", Simulation=recipe)
    if holds_dataset(folder, description):
        return folder / STUDY_FILE

    with new_dataset(folder, description) as draft:
        rng = np.random.default_rng(seed)
        people, trials = cohort.simulate_people(
            n_participants, n_runs, n_trials, parameters or {}, rng
        )
        gains = draw_gains(planted, people["group"], rng)
        writer = BidsWriter(draft, cohort.TASK, Head(voxel_size, CENTERS), t_r, voxel_noise, dtype)
        times = cohort.frame_times(n_trials, t_r)
        _write_runs(writer, trials, times, gains.set_axis(people["participant_id"]), planted, rng)
        writer.write_metadata(cohort.TITLE)
        write_table(people[cohort.PARTICIPANT_COLUMNS], draft / "participants.tsv")
        write_table(people.join(gains.add_suffix("_effect")), draft / TRUTH)
        (draft / STUDY_FILE).write_bytes(cohort.STUDY_FILE.read_bytes())
        (draft / ".bidsignore").write_text(f"{STUDY_FILE}\n{TRUTH}\n")
    return folder / STUDY_FILE


def _write_runs(
    writer: BidsWriter,
    trials: pd.DataFrame,
    times: np.ndarray,
    gains: pd.DataFrame,
    effects: Effects,
    rng: np.random.Generator,
) -> None:
    """Write runs side by side, each from a random stream of its own. `gains` is indexed by id."""

    def write(job: tuple[pd.DataFrame, np.random.Generator]) -> None:
        run, stream = job
        participant = run["participant_id"].iloc[0]
        motion = simulate_motion(len(times), stream)
        activity = plant_activity(run, gains.loc[[participant]], effects)
        copies = regional_signals(activity, times, stream)
        signals = pd.DataFrame({region: series[:, 0] for region, series in copies.items()})
        events = cohort.events_table(run)
        writer.write_run(participant, run["run"].iloc[0], events, motion, signals, stream)

    runs = [run for _, run in trials.groupby(["participant_id", "run"])]
    map_threads(write, zip(runs, rng.spawn(len(runs)), strict=True), n_jobs=-1)
