"""Psychophysiological interactions, deconvolved as in SPM's spm_peb_ppi (Gitelman et al., 2003)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import overload

import numpy as np
import pandas as pd
from scipy.fft import idct
from scipy.sparse.linalg import lsqr
from scipy.stats import gamma

from trialwise.errors import InputError, located, require
from trialwise.glm.basis import orthonormal, residualise
from trialwise.glm.coding import code_ppi
from trialwise.glm.convolution import convolve
from trialwise.glm.design import as_tables, nuisance_columns, per_run, pool_runs, split_runs
from trialwise.glm.events import check_events
from trialwise.glm.terms import Columns, Kind, Term

BINS = 16  # of microtime in a volume
LEAD = 128  # bins before the first volume
NOISE_VARIANCE = 0.25  # SPM's constant
HRF_LENGTH = 32  # s
FLAT = 1e-12  # a seed whose SD is below this share of its size holds only rounding noise
MAIN_EFFECT = {Kind.INTERACTION: Kind.PSYCH, Kind.COMMON_INTERACTION: Kind.COMMON_PSYCH}


@overload
def make_ppi(
    seed: np.ndarray,
    events: pd.DataFrame,
    frame_times: np.ndarray,
    by: str = ...,
    *,
    confounds: pd.DataFrame | None = ...,
    high_pass: float = ...,
    deconvolve: bool = ...,
    generalised: bool = ...,
    hrf_model: str = ...,
) -> pd.DataFrame: ...


@overload
def make_ppi(
    seed: Sequence[np.ndarray],
    events: Sequence[pd.DataFrame],
    frame_times: Sequence[np.ndarray],
    by: str = ...,
    *,
    confounds: Sequence[pd.DataFrame | None] | None = ...,
    high_pass: float = ...,
    deconvolve: bool = ...,
    generalised: bool = ...,
    hrf_model: str = ...,
) -> list[pd.DataFrame]: ...


def make_ppi(
    seed: np.ndarray | Sequence[np.ndarray],
    events: pd.DataFrame | Sequence[pd.DataFrame],
    frame_times: np.ndarray | Sequence[np.ndarray],
    by: str = "weight",
    *,
    confounds: pd.DataFrame | Sequence[pd.DataFrame | None] | None = None,
    high_pass: float = 1 / 128,
    deconvolve: bool = True,
    generalised: bool = False,
    hrf_model: str = "spm",
) -> pd.DataFrame | list[pd.DataFrame]:
    """Make the columns of a psychophysiological interaction, for one run or a list of runs.

    Join them to the task's design: without it, shared task responses pass for changes in coupling.

    Parameters
    ----------
    seed : ndarray of shape (n_volumes,), or a list of them
        The seed's series, in any units. NaN marks censored volumes. It is detrended and z-scored.
    events : DataFrame or list of DataFrame
        `onset` and `duration` in seconds, and the column `by`.
    frame_times : ndarray of shape (n_volumes,), or a list of them
        When each volume was sampled, in seconds.
    by : str, default "weight"
        The psychological variable. Labels of +1 and -1, with 0 for neither, are used as they are.
        Other numbers are centred, and that includes 0 with 1 alone or with -1 alone. Names get a
        term each. The choice is made from the events given, whereas a study file makes it once
        from everyone's.
    confounds : DataFrame or list of DataFrame, optional
        Nuisance columns to remove from the seed, with a row for each volume.
    high_pass : float, default 1 / 128
        The cutoff in Hz of the cosine drifts that are removed from the seed.
    deconvolve : bool, default True
        Form the interaction on the estimated neural signal, not on the BOLD signal.
    generalised : bool, default False
        Treat numbers as names of conditions.
    hrf_model : str, default "spm"
        For the psychological main effects, as in `make_design`.

    Returns
    -------
    DataFrame or list of DataFrame
        A row for each volume, indexed by its time, with the interaction `ppi`, the main effect
        `psych`, and `seed`. Centred numbers add `ppi_common` and `psych_common`, for what all the
        events share. Names give `ppi_<name>` and `psych_<name>` in place of the first two.

    References
    ----------
    Gitelman, Penny, Ashburner and Friston (2003). Modeling regional and psychophysiologic
    interactions in fMRI: the importance of hemodynamic deconvolution. NeuroImage, 19, 200-207.

    McLaren, Ries, Xu and Johnson (2012). A generalized form of context-dependent
    psychophysiological interactions (gPPI): a comparison to standard approaches. NeuroImage, 61,
    1277-1286.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from trialwise import make_ppi
    >>> seed = np.random.default_rng(0).normal(size=60)
    >>> events = pd.DataFrame({"onset": [10, 40, 70, 100], "duration": 8, "weight": [1, -1] * 2})
    >>> signed = make_ppi(seed, events, 2.0 * np.arange(60))
    >>> list(signed)
    ['ppi', 'psych', 'seed']
    >>> named = make_ppi(seed, events, 2.0 * np.arange(60), generalised=True)
    >>> np.allclose(named["ppi_1"] - named["ppi_minus1"], signed["ppi"])
    True
    """
    seeds = [np.asarray(series, float).ravel() for series in per_run(seed)]
    times = [np.asarray(run, float) for run in per_run(frame_times)]
    runs = per_run(events)
    confounds_by_run = [None] * len(runs) if confounds is None else per_run(confounds)
    if list(map(len, seeds)) != list(map(len, times)) or len(runs) != len(times):
        raise InputError(
            "give `events` for each run, and a value of `seed` for each of its `frame_times`."
        )
    for number, (table, run_times) in enumerate(zip(runs, times, strict=True), 1):
        with located(f"events of run {number}"):
            check_events(table.assign(trial_type="event"), run_times)
    nuisance = [
        nuisance_columns(run_times, run_confounds, high_pass).to_numpy()
        for run_times, run_confounds in zip(times, confounds_by_run, strict=True)
    ]
    pooled = pool_runs(runs)
    require("column", [by], pooled.columns)
    if pooled[by].isna().all():
        raise InputError(f"{by} is empty at every event. Choose a column that has values there.")
    weights = code_ppi(pooled[by], generalised).weights(pooled[by])
    columns = ppi_columns(Seed(seeds, nuisance, times), pooled, weights, deconvolve, hrf_model)
    tables = as_tables(split_runs(columns, times), times)
    return tables[0] if isinstance(events, pd.DataFrame) else tables


class Seed:
    """A seed's series without its nuisance signals, z-scored over all runs.

    `series` is NaN in censored volumes, and `bold` is zero there.
    """

    def __init__(
        self,
        series: Sequence[np.ndarray],
        nuisance: Sequence[np.ndarray],
        frame_times: Sequence[np.ndarray],
    ) -> None:
        self.frame_times = frame_times
        self._nuisance = nuisance
        self._kept = [np.isfinite(run) for run in series]
        cleaned = [_clean(run, columns) for run, columns in zip(series, nuisance, strict=True)]
        sd = np.concatenate(cleaned)[np.concatenate(self._kept)].std(ddof=1)
        if not sd > FLAT * np.nanmax(np.abs(np.concatenate(series))):
            raise InputError("the seed's signal does not vary. Choose a seed inside the data.")
        self.bold = [run / sd for run in cleaned]

    def neural(self, run: int) -> np.ndarray:
        """The estimated neural signal of one run, in microtime."""
        times = self.frame_times[run]
        if not self._kept[run].any():
            return np.zeros(BINS * len(times))
        bold = np.where(self._kept[run], self.bold[run], np.nan)
        return deconvolve_seed(bold, self._nuisance[run], times[1] - times[0])


def _clean(series: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
    kept = np.isfinite(series)
    cleaned = np.zeros(len(series))
    if kept.any():
        cleaned[kept] = residualise(series[kept] - series[kept].mean(), nuisance[kept])
    return cleaned


def ppi_columns(
    seed: Seed,
    events: pd.DataFrame,
    weights: Mapping[Term, np.ndarray],
    deconvolve: bool,
    hrf_model: str,
) -> Columns:
    """The interactions that `weights` define, their main effects and the seed, over all runs."""
    by_run = [
        _interactions(seed, run, events, weights, deconvolve)
        for run in range(len(seed.frame_times))
    ]
    columns = {term: np.concatenate([run[term] for run in by_run]) for term in weights}
    main_effects = {replace(term, kind=MAIN_EFFECT[term.kind]): x for term, x in weights.items()}
    has_weight = np.any(list(weights.values()), axis=0)
    columns |= convolve(events, main_effects, seed.frame_times, hrf_model, typical=has_weight)
    columns[Term(Kind.SEED)] = np.concatenate(seed.bold)
    return columns


def _interactions(
    seed: Seed, run: int, events: pd.DataFrame, weights: Mapping[Term, np.ndarray], deconvolve: bool
) -> Columns:
    """One run's part of each interaction."""
    times = seed.frame_times[run]
    t_r = times[1] - times[0]
    in_run = events.index.to_numpy() == run
    onset = events["onset"].to_numpy(float)[in_run] - times[0]
    duration = events["duration"].to_numpy(float)[in_run]
    psych = {
        term: microtime_series(onset, duration, weight[in_run], t_r, len(times))
        for term, weight in weights.items()
    }
    if deconvolve:
        neural = seed.neural(run)
        return {term: interaction(neural, series, t_r) for term, series in psych.items()}
    responses = {term: to_bold(series, t_r) for term, series in psych.items()}
    return {term: (bold - bold.mean()) * seed.bold[run] for term, bold in responses.items()}


def microtime_series(
    onset: np.ndarray, duration: np.ndarray, weight: np.ndarray, t_r: float, n_scans: int
) -> np.ndarray:
    """SPM's psychological variable: shape (16 n_scans,), with time 0 at the first volume."""
    dt = t_r / BINS
    first = np.floor(onset / dt + 0.5).astype(int)
    stop = first + np.floor(duration / dt + 0.5).astype(int) + 1
    height = weight if duration.any() else weight / dt
    steps = np.zeros(BINS * n_scans + 1)
    np.add.at(steps, first.clip(0, len(steps) - 1), height)
    np.add.at(steps, stop.clip(0, len(steps) - 1), -height)
    return np.cumsum(steps)[:-1]


def interaction(
    neural: np.ndarray, psych: np.ndarray, t_r: float, first_bin: int = 0
) -> np.ndarray:
    """The BOLD response to the product of two microtime series, centred: shape (scans,)."""
    response = to_bold((psych - psych.mean()) * neural, t_r, first_bin)
    return response - response.mean()


def to_bold(series: np.ndarray, t_r: float, first_bin: int = 0) -> np.ndarray:
    """The response to a microtime series, at one bin of each scan."""
    return np.convolve(series, _kernel(t_r))[first_bin : len(series) : BINS]


def deconvolve_seed(bold: np.ndarray, nuisance: np.ndarray, t_r: float) -> np.ndarray:
    """The neural signal behind a series, by ridge regression on cosines: shape (16 scans,).

    `bold` is NaN where it is censored.
    """
    kept = np.isfinite(bold)
    responses = _cosine_responses(len(bold), t_r)
    prior_variance = len(bold) / np.einsum("ij,ij", responses, responses)
    lengths = np.linalg.norm(nuisance[kept], axis=0).clip(1e-300)
    removed = orthonormal(nuisance[kept] / lengths)
    design = responses[kept]
    design -= removed @ (removed.T @ design)
    y = bold[kept] - removed @ (removed.T @ bold[kept])
    ridge = np.sqrt(NOISE_VARIANCE / prior_variance)
    weights, *_ = lsqr(design, y, damp=ridge, atol=1e-12, btol=1e-12)
    neural = idct(weights, n=BINS * len(bold) + LEAD, norm="ortho")[LEAD:]
    return neural - neural.mean()


@lru_cache(maxsize=8)
def _kernel(t_r: float) -> np.ndarray:
    """SPM's canonical response, in microtime."""
    time = np.arange(int(HRF_LENGTH * BINS / t_r + 1e-9) + 1) * t_r / BINS
    kernel = gamma.pdf(time, 6) - gamma.pdf(time, 16) / 6
    return kernel / kernel.sum()


@lru_cache(maxsize=1)
def _cosine_responses(n_scans: int, t_r: float) -> np.ndarray:
    """Each scan's response to each of the first `n_scans` microtime cosines, in closed form."""
    n_bins = BINS * n_scans + LEAD
    kernel = _kernel(t_r)
    frequency = np.pi * np.arange(n_scans) / n_bins
    phases = np.exp(-1j * np.outer(np.arange(len(kernel)), frequency))
    # Running sums of the kernel's transform, because early scans see only the start of the kernel.
    transfer = np.cumsum(kernel[:, None] * phases, axis=0)
    responses = np.empty((n_scans, n_scans))
    for scan, at in enumerate(range(LEAD, n_bins, BINS)):
        seen = transfer[min(at, len(kernel) - 1)]
        responses[scan] = (seen * np.exp(1j * (at + 0.5) * frequency)).real
    responses *= np.sqrt(np.where(frequency > 0, 2, 1) / n_bins)
    return responses
