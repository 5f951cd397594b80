"""A simulated study of the three-deck task: its people, their choices, and the events' timing."""

from collections.abc import Mapping
from importlib.resources import files

import numpy as np
import pandas as pd

from trialwise.behavior.fit import fit_behavior
from trialwise.errors import InputError
from trialwise.paradigms.reversal.decks import DECKS, draw_population, simulate_decks
from trialwise.paradigms.reversal.shifts import label_rates

TITLE = "Simulated three-deck study"
TASK = "decks"
STUDY_FILE = files("trialwise.paradigms.reversal") / "simulated_study.toml"
CONTROLS, PATIENTS = "control", "patient"
PARTICIPANT_COLUMNS = ["participant_id", "group", "age", "avolition"]
POINTS = {1: 100, -1: -50}  # shown for a win and for a loss

# Timing, in seconds.
DURATION = 2.0  # of a choice, and of an outcome
DELAYS = (4.0, 2.0, 6.0)  # from the end of a choice to its outcome, in equal shares
AFTER_OUTCOME = 2.0  # from the end of an outcome to the next choice
JITTER = 0.5  # the most by which a trial starts early or late
BEFORE_FIRST_TRIAL = 6.0
AFTER_LAST_TRIAL = 20.0
TRIAL_WITHOUT_DELAY = 2 * DURATION + AFTER_OUTCOME


def simulate_people(
    n_participants: int,
    n_runs: int,
    n_trials: int,
    parameters: Mapping[str, float],
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The people with their true parameters, and their trials with true signals and onsets.

    Everyone shares the values in `parameters`. Age and avolition have no effect on anything.
    """
    if not (1 <= n_participants <= 10_000 and 1 <= n_runs <= 100 and 10 <= n_trials <= 2000):
        raise InputError(
            "simulate 1 to 10,000 participants, with 1 to 100 runs of 10 to 2,000 trials."
        )
    people = draw_population(n_participants, rng)
    for name in parameters:
        if name not in people.columns.drop("participant_id"):
            raise InputError(f"dynamic_rate has no parameter {name}. Use alpha1, beta or gamma.")
    people = people.assign(**parameters, group=np.resize([CONTROLS, PATIENTS], n_participants))

    played = simulate_decks(people, n_runs=n_runs, n_trials=n_trials, seed=rng)
    trials = add_truth(played, people, rng)

    avolition = rng.integers(0, 13, n_participants) / 4  # a rating of 0 to 3, of patients only
    people["age"] = rng.integers(20, 60, n_participants)
    people["avolition"] = np.where(people["group"] == PATIENTS, avolition, np.nan)
    return people, trials


def add_truth(trials: pd.DataFrame, people: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Add the signals under the true parameters, `rate_label`, `choice_onset` and `onset`."""
    trials = fit_behavior(trials, parameters=people, options=list(DECKS)).trials
    labels = [
        label_rates(rows["best"], answered=rows["choice"].notna().to_numpy())
        for _, rows in trials.groupby("participant_id")
    ]
    n_trials = trials["trial"].max()
    choice_onsets, outcome_onsets = _draw_onsets(len(trials) // n_trials, n_trials, rng)
    return trials.assign(
        rate_label=np.concatenate(labels),
        choice_onset=choice_onsets.ravel(),
        onset=outcome_onsets.ravel(),
    )


def _draw_onsets(
    n_runs: int, n_trials: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The onsets of choices and of outcomes, each of shape (runs, trials)."""
    in_turn = np.tile(np.resize(DELAYS, n_trials), (n_runs, 1))
    delays = rng.permuted(in_turn, axis=1)
    lengths = TRIAL_WITHOUT_DELAY + delays
    starts = BEFORE_FIRST_TRIAL + np.cumsum(lengths, axis=1) - lengths
    choices = starts + rng.uniform(-JITTER, JITTER, starts.shape).round(2)
    return choices, choices + DURATION + delays


def frame_times(n_trials: int, t_r: float) -> np.ndarray:
    """When each volume of a run is acquired."""
    mean_trial = TRIAL_WITHOUT_DELAY + np.mean(DELAYS)
    seconds = BEFORE_FIRST_TRIAL + mean_trial * n_trials + AFTER_LAST_TRIAL
    return t_r * np.arange(np.ceil(seconds / t_r))


def events_table(run: pd.DataFrame) -> pd.DataFrame:
    """One run's trials as a BIDS events table, with a row for each choice and each outcome."""
    choices = pd.DataFrame(
        {
            "onset": run["choice_onset"],
            "duration": DURATION,
            "trial_type": "choice",
            "trial": run["trial"],
            "deck": run["choice"],
            "best_deck": run["best"],
        }
    )
    outcomes = choices.assign(
        onset=run["onset"], trial_type="outcome", points=run["reward"].map(POINTS)
    )
    return pd.concat([choices, outcomes]).sort_values("onset").round(2)
