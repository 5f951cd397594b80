"""Events convolved with the haemodynamic response, scaled so that a typical one peaks at 1."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd
from nilearn.glm.first_level import compute_regressor, glover_hrf, spm_hrf

from trialwise.compute import run_slices
from trialwise.errors import require
from trialwise.glm.terms import Columns, Term

# The basis functions of each of nilearn's models. None is the canonical response.
BASES: dict[str, list[str | None]] = {
    "spm": [None],
    "spm + derivative": [None, "derivative"],
    "spm + derivative + dispersion": [None, "derivative", "dispersion"],
    "glover": [None],
    "glover + derivative": [None, "derivative"],
    "glover + derivative + dispersion": [None, "derivative", "dispersion"],
}
OVERSAMPLING = 50  # steps of the fine grid in one TR, as in nilearn
MIN_ONSET = -24  # s; nilearn's fine grid starts here, unless an event is earlier


def convolve(
    events: pd.DataFrame,
    weights: Mapping[Term, np.ndarray],
    frame_times: Sequence[np.ndarray],
    hrf_model: str,
    typical: np.ndarray,
) -> Columns:
    """A regressor over all runs for each term's weights and each basis function.

    `events` is indexed by run. An event with the median duration of the `typical` ones peaks at 1.
    """
    require("hrf_model", [hrf_model], BASES)
    onset = events["onset"].to_numpy(float)
    duration = events["duration"].to_numpy(float)
    run_of_event = events.index.to_numpy()
    median = np.median(duration[typical] if typical.any() else duration)
    columns = {}
    for term, weight in weights.items():
        by_run = []
        for run, times in enumerate(frame_times):
            used = (run_of_event == run) & (weight != 0)
            timing = np.array([onset[used], duration[used], weight[used]])
            response = _respond(timing.tobytes(), np.asarray(times, float).tobytes(), hrf_model)
            by_run.append(response / _peak(hrf_model, times[1] - times[0], median))
        for basis, column in zip(BASES[hrf_model], np.vstack(by_run).T, strict=True):
            columns[replace(term, basis=basis)] = column
    return columns


def trial_responses(
    events: pd.DataFrame, frame_times: Sequence[np.ndarray], hrf_model: str
) -> np.ndarray:
    """Each event's own regressor over all runs, scaled as in `convolve`: shape (volumes, events).

    They are read off the integral of nilearn's HRF, which is far quicker than a convolution each.
    """
    onset = events["onset"].to_numpy(float)
    duration = events["duration"].to_numpy(float)
    runs = run_slices([len(times) for times in frame_times])
    responses = np.zeros((runs[-1].stop, len(events)))
    if events.empty:
        return responses
    for run, (rows, times) in enumerate(zip(runs, frame_times, strict=True)):
        in_run = events.index.to_numpy() == run
        t_r = times[1] - times[0]
        step = t_r / OVERSAMPLING
        since_onset = (times[:, None] - onset[in_run]) / step
        response = _boxcar_response(hrf_model, t_r, since_onset, duration[in_run] / step)
        responses[rows, in_run] = response / _peak(hrf_model, t_r, np.median(duration))
    return responses


@lru_cache(maxsize=256)  # a study's designs share most of their columns
def _respond(timing: bytes, frame_times: bytes, hrf_model: str) -> np.ndarray:
    """nilearn's regressors for onsets, durations and weights, which come as bytes to be hashed."""
    events = np.frombuffer(timing).reshape(3, -1)
    times = np.frombuffer(frame_times)
    if not events.size:
        return np.zeros((len(times), len(BASES[hrf_model])))
    onset = events[0]
    earliest = min(MIN_ONSET, np.floor(onset.min() - times[0]))
    regressors, _ = compute_regressor(
        events, hrf_model, times, oversampling=OVERSAMPLING, min_onset=earliest
    )
    return regressors


@lru_cache(maxsize=32)
def _hrf_integral(hrf_model: str, t_r: float) -> np.ndarray:
    hrf = spm_hrf if hrf_model.startswith("spm") else glover_hrf
    return np.cumsum(hrf(t_r, OVERSAMPLING))


def _boxcar_response(
    hrf_model: str, t_r: float, since_onset: np.ndarray, duration: np.ndarray | float
) -> np.ndarray:
    """Times are in steps of the fine grid. nilearn gives the shortest events one step."""
    integral = _hrf_integral(hrf_model, t_r)
    steps = np.arange(len(integral))
    rise = np.interp(since_onset, steps, integral, left=0)
    fall = np.interp(since_onset - np.maximum(duration, 1), steps, integral, left=0)
    return rise - fall


@lru_cache(maxsize=256)
def _peak(hrf_model: str, t_r: float, duration: float) -> float:
    """The height of the response to one event."""
    steps = np.arange(len(_hrf_integral(hrf_model, t_r)))
    return _boxcar_response(hrf_model, t_r, steps, duration / t_r * OVERSAMPLING).max()
