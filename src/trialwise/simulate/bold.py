"""Turn planted activity into regional BOLD series.

They are built from closed forms here, not by the design code, so that they can test it.
"""

from functools import cache

import numpy as np
from scipy.signal import fftconvolve
from scipy.special import gammainc

from trialwise.paradigms.reversal.planted import Activity
from trialwise.simulate.noise import arma_noise

# In seconds.
HRF_LENGTH = 32
NEURAL_STEP = 0.1  # between samples of the neural fluctuations
NEURAL_TIME_CONSTANT = 2  # of their autocorrelation
RESPONSE_STEP = 0.01  # between samples of the response to an event


def event_response(times: np.ndarray, onsets: np.ndarray, duration: float = 2.0) -> np.ndarray:
    """The response to each event, peaking at 1: shape (times, events)."""
    lags, response = _boxcar_response(duration)
    return np.interp(times[:, None] - onsets, lags, response)


def regional_signals(
    activity: Activity, times: np.ndarray, rng: np.random.Generator, one_seed: bool = False
) -> dict[str, np.ndarray]:
    """Each region's percent signal change in one run, of shape (times, copies).

    With `one_seed`, the copies share the seed's fluctuations.
    """
    responses = event_response(times, activity.onsets, activity.duration)
    n_seeds = 1 if one_seed else activity.n_copies
    seed, coupled_seed = _seed_fluctuations(activity, times, n_seeds, rng)
    noise = arma_noise((len(times), len(activity.regions), activity.n_copies), rng)
    signals = {}
    for number, (name, region) in enumerate(activity.regions.items()):
        evoked = responses @ region.amplitudes
        from_seed = region.coupling * seed + region.extra_coupling * coupled_seed
        signals[name] = evoked + from_seed + region.noise_sd * noise[:, number]
    return signals


def _seed_fluctuations(
    activity: Activity, times: np.ndarray, n_seeds: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The BOLD response to neural fluctuations, and to their part within the coupled events."""
    neural_times = np.arange(-HRF_LENGTH, times[-1] + 2 * NEURAL_STEP, NEURAL_STEP)
    autocorrelation = np.exp(-NEURAL_STEP / NEURAL_TIME_CONSTANT)
    neural = arma_noise((len(neural_times), n_seeds), rng, a=autocorrelation, b=0).T

    n_started = np.searchsorted(activity.coupled_onsets, neural_times, "right")
    n_ended = np.searchsorted(activity.coupled_onsets + activity.duration, neural_times, "right")
    is_coupled = n_started > n_ended

    whole = _convolve_with_hrf(neural, neural_times, times)
    coupled = _convolve_with_hrf(neural * is_coupled, neural_times, times)
    scale = activity.seed_sd / whole.std(axis=0)
    return scale * whole, scale * coupled


def _convolve_with_hrf(
    neural: np.ndarray, neural_times: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Series of shape (series, neural times) as BOLD, of shape (times, series)."""
    hrf = np.diff(_step_response(np.arange(-NEURAL_STEP / 2, HRF_LENGTH, NEURAL_STEP)))
    convolved = fftconvolve(neural, hrf[None], axes=1)[:, : len(neural_times)]
    return np.transpose([np.interp(times, neural_times, series) for series in convolved])


@cache
def _boxcar_response(duration: float) -> tuple[np.ndarray, np.ndarray]:
    """Times since an event's onset, and the response at them."""
    lags = np.arange(0, HRF_LENGTH + duration + NEURAL_STEP, RESPONSE_STEP)
    response = _step_response(lags) - _step_response(lags - duration)
    return lags, response / response.max()


def _step_response(time: np.ndarray) -> np.ndarray:
    """The integral of SPM's double-gamma HRF, which ends at 1."""
    time = time.clip(0, HRF_LENGTH)
    peak = gammainc(6, time)
    undershoot = gammainc(16, time) / 6
    return (peak - undershoot) / (5 / 6)
