"""Simulated participants of the three-deck task: their choices, timing and regional signals.

The signals are built from closed forms here, not by the design code, so that they can test it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import fftconvolve, lfilter
from scipy.special import gammainc

from trialwise.behavior.fit import fit_behavior
from trialwise.errors import InputError
from trialwise.io.confounds import HEAD_RADIUS, MOTION
from trialwise.paradigms.reversal.decks import draw_population, simulate_decks
from trialwise.paradigms.reversal.shifts import label_rates

GROUPS = ("control", "patient")
DURATION = 2.0  # s, of choices and of outcomes
LEAD, TRIAL, TAIL = (
    6.0,
    10.0,
    20.0,
)  # s before the first trial, of a trial on average, and after the last
STEP = 0.1  # s, of the neural signal
RESTING_COUPLING = 0.4


@dataclass(frozen=True)
class Effects:
    """What is planted, in percent signal change at the peak of one event.

    Attributes
    ----------
    delta : in the ventral striatum, per unit of prediction error.
    alpha : in the dmPFC, per unit of learning rate.
    coupling : rise in the share of dmPFC fluctuations that reaches the striatum during learning-rate outcomes.
    patients : factor on these three in the second group.
    spread : SD between people of each of the three, as a share of its size.
    response : to every choice and outcome, in both regions.
    noise : SD of the noise that a region's voxels share, and of the dmPFC's own fluctuations.
    """

    delta: float = 0.3
    alpha: float = 1.5
    coupling: float = 2.0
    patients: float = 0.4
    spread: float = 0.25
    response: float = 0.5
    noise: float = 0.3

    def __post_init__(self) -> None:
        if not (np.isfinite(list(vars(self).values())).all() and self.noise > 0):
            raise InputError("effects must be finite numbers, and the noise above 0.")


def simulate_people(
    n_participants: int,
    n_runs: int,
    n_trials: int,
    parameters: dict[str, float],
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The people with their true parameters, and their trials with true series and onsets.

    Age and avolition do nothing.
    """
    if not (1 <= n_participants <= 10_000 and 1 <= n_runs <= 100 and 10 <= n_trials <= 2000):
        raise InputError(
            "simulate 1 to 10,000 participants, with 1 to 100 runs of 10 to 2,000 trials."
        )
    people = draw_population(n_participants, rng)
    if unknown := set(parameters) - set(people.columns[1:]):
        raise InputError(
            f"dynamic_rate has no parameter {unknown.pop()}. Use alpha1, beta or gamma."
        )
    people = people.assign(**parameters, group=np.resize(GROUPS, n_participants))
    trials = add_truth(
        simulate_decks(people, n_runs=n_runs, n_trials=n_trials, seed=rng), people, rng
    )
    avolition = np.where(
        people["group"] == GROUPS[1], rng.integers(0, 13, n_participants) / 4, np.nan
    )
    return people.assign(age=rng.integers(20, 60, n_participants), avolition=avolition), trials


def add_truth(trials: pd.DataFrame, people: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    trials = fit_behavior(trials, parameters=people, options=["A", "B", "C"]).trials
    labels = [
        label_rates(rows["best"], rows["choice"].notna().to_numpy())
        for _, rows in trials.groupby("participant_id")
    ]
    n_trials = trials["trial"].max()
    delays = rng.permuted(
        np.tile(np.resize([4.0, 2.0, 6.0], n_trials), (len(trials) // n_trials, 1)), axis=1
    )
    length = TRIAL - 4 + delays
    choice = (
        LEAD + np.cumsum(length, axis=1) - length + rng.uniform(-0.5, 0.5, delays.shape).round(2)
    )
    return trials.assign(
        rate_label=np.concatenate(labels),
        choice_onset=choice.ravel(),
        onset=(choice + DURATION + delays).ravel(),
    )


def frame_times(n_trials: int, t_r: float) -> np.ndarray:
    return t_r * np.arange(np.ceil((LEAD + TRIAL * n_trials + TAIL) / t_r))


def draw_gains(effects: Effects, groups: pd.Series, rng: np.random.Generator) -> pd.DataFrame:
    """Each person's own delta, alpha and coupling effects."""
    factor = np.where(groups == GROUPS[1], effects.patients, 1)[
        :, None
    ] + effects.spread * rng.normal(size=(len(groups), 3))
    return pd.DataFrame(
        factor * [effects.delta, effects.alpha, effects.coupling],
        groups.index,
        ["delta", "alpha", "coupling"],
    )


def _step_response(time: np.ndarray) -> np.ndarray:
    """The integral of SPM's double-gamma HRF."""
    time = time.clip(0, 32)
    return (gammainc(6, time) - gammainc(16, time) / 6) / (5 / 6)


_FINE = np.arange(0, 34 + STEP, STEP / 10)
_EVENT = _step_response(_FINE) - _step_response(_FINE - DURATION)


def event_response(times: np.ndarray, onsets: np.ndarray) -> np.ndarray:
    """The response to each event, peaking at 1: shape (times, events)."""
    return np.interp(times[:, None] - onsets, _FINE, _EVENT / _EVENT.max())


def arma_noise(
    shape: tuple[int, ...], rng: np.random.Generator, a: float = 0.75, b: float = -0.35
) -> np.ndarray:
    """Noise of unit variance along the first axis."""
    noise = lfilter([1, b], [1, -a], rng.normal(size=(shape[0] + 50, *shape[1:])), axis=0)[50:]
    return noise * np.sqrt((1 - a * a) / (1 + 2 * a * b + b * b))


def regional_signals(
    run: pd.DataFrame,
    times: np.ndarray,
    gains: pd.DataFrame,
    effects: Effects,
    rng: np.random.Generator,
    one_seed: bool = False,
) -> dict[str, np.ndarray]:
    """One run's percent signal change in `vs`, `dmpfc` and a `control` region that only has noise.

    Each has shape (times, rows of `gains`). With `one_seed`, these copies share the dmPFC's fluctuations.
    """
    answered = run[run["choice"].notna()]
    onset, delta, alpha, label = (
        answered[name].to_numpy() for name in ("onset", "delta", "alpha", "rate_label")
    )
    outcomes = event_response(times, onset)
    common = effects.response * (
        event_response(times, run["choice_onset"].to_numpy()).sum(1) + outcomes.sum(1)
    )
    fine = np.arange(-32, times[-1] + 2 * STEP, STEP)
    neural = arma_noise((len(fine), 1 if one_seed else len(gains)), rng, a=np.exp(-STEP / 2), b=0).T
    starts = onset[label == 1]
    raised = np.searchsorted(starts, fine, "right") - np.searchsorted(
        starts + DURATION, fine, "right"
    )
    kernel = np.diff(_step_response(np.arange(-STEP / 2, 32, STEP)))
    own, gated = (
        np.transpose(
            [
                np.interp(times, fine, x[: len(fine)])
                for x in fftconvolve(neural * gate, kernel[None], axes=1)
            ]
        )
        for gate in (1, raised)
    )
    size, noise = (
        effects.noise / own.std(axis=0),
        effects.noise * arma_noise((len(times), 3, len(gains)), rng),
    )
    vs = (
        np.outer(outcomes @ delta, gains["delta"])
        + size * gated * gains["coupling"].to_numpy()
        + noise[:, 0]
    )
    dmpfc = np.outer(outcomes @ alpha, gains["alpha"]) + noise[:, 1] / 2
    return {
        "vs": vs + common[:, None] + RESTING_COUPLING * size * own,
        "dmpfc": dmpfc + common[:, None] + size * own,
        "control": noise[:, 2],
    }


def simulate_motion(n_volumes: int, rng: np.random.Generator) -> pd.DataFrame:
    """A slow wander, with a jerk in about one volume of fifty."""
    steps = rng.normal(0, 0.02, (n_volumes, 6)) * np.where(rng.random((n_volumes, 1)) < 0.02, 10, 1)
    motion = pd.DataFrame(steps.cumsum(axis=0) / np.repeat([1, HEAD_RADIUS], 3), columns=MOTION)
    return motion.assign(framewise_displacement=np.r_[np.nan, np.abs(steps[1:]).sum(axis=1)]).round(
        7
    )
