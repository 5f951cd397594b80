"""Psychophysiological interactions, with the deconvolution of SPM's spm_peb_ppi (Gitelman et al., 2003)."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.fft import idct
from scipy.sparse.linalg import lsqr
from scipy.stats import gamma

from trialwise.compute import run_slices
from trialwise.errors import InputError, located, require
from trialwise.glm.basis import orthonormal, residualise
from trialwise.glm.design import Columns, convolve, nuisance_columns, per_run, pool_runs
from trialwise.glm.events import check_events, psych_weights

BINS = 16  # per volume
LEAD = 128  # bins before the first volume
NOISE_VARIANCE = 0.25  # SPM's constant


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
) -> Any:
    """Make the columns `ppi`, `psych` and `seed` for one run, or a list of tables for a list of runs.

    Join them to the task's design: without it, shared task responses pass for changes in coupling.

    Parameters
    ----------
    seed : the seed's series, in any units; NaN marks censored volumes. It is detrended and z-scored.
    events : `onset`, `duration` and the column `by`.
    by : labels +1, -1 and 0; other numbers, which are centred; or names, which get `ppi_<name>` each.
    confounds, high_pass : what is removed from the seed, as for `make_design`.
    deconvolve : form the interaction on the estimated neural signal, not on the BOLD signal.
    generalised : treat numbers as names of conditions.
    """
    seeds, times = per_run(seed), [np.asarray(frames, float) for frames in per_run(frame_times)]
    runs = per_run(events)
    confounds = [None] * len(runs) if confounds is None else per_run(confounds)
    if [len(series) for series in seeds] != [len(frames) for frames in times] or len(runs) != len(
        times
    ):
        raise InputError(
            "give `events` for each run, and a value of `seed` for each of its `frame_times`."
        )
    for number, (table, frames) in enumerate(zip(runs, times, strict=True), 1):
        with located(f"events of run {number}"):
            check_events(table.assign(trial_type="ppi"), frames)
    nuisance = [
        nuisance_columns(t, c, high_pass).to_numpy() for t, c in zip(times, confounds, strict=True)
    ]
    pooled = pool_runs(runs)
    require("column", [by], pooled.columns)
    source = Seed([np.asarray(series, float).ravel() for series in seeds], nuisance, times)
    table = pd.DataFrame(
        ppi_columns(source, pooled, psych_weights(pooled[by], generalised), deconvolve, hrf_model)
    )
    tables = [
        table[rows].set_axis(t)
        for rows, t in zip(run_slices([len(t) for t in times]), times, strict=True)
    ]
    return tables[0] if isinstance(events, pd.DataFrame) else tables


class Seed:
    """A seed's series without its nuisance signals, z-scored over all runs; zero in censored volumes."""

    def __init__(
        self,
        series: Sequence[np.ndarray],
        nuisance: Sequence[np.ndarray],
        frame_times: Sequence[np.ndarray],
    ) -> None:
        self.frame_times, self._nuisance = frame_times, nuisance
        self._kept = [np.isfinite(run) for run in series]
        self.bold = [np.zeros(len(run)) for run in series]
        for clean, run, columns, kept in zip(self.bold, series, nuisance, self._kept, strict=True):
            if kept.any():
                clean[kept] = residualise(run[kept] - run[kept].mean(), columns[kept])
        sd = np.concatenate(self.bold)[np.concatenate(self._kept)].std(ddof=1)
        if not sd > 1e-12 * np.nanmax(np.abs(np.concatenate(series))):
            raise InputError("the seed's signal does not vary. Choose a seed inside the data.")
        self.bold = [run / sd for run in self.bold]

    def neural(self, run: int) -> np.ndarray:
        frames = self.frame_times[run]
        if not self._kept[run].any():
            return np.zeros(BINS * len(frames))
        bold = np.where(self._kept[run], self.bold[run], np.nan)
        return deconvolve_seed(bold, self._nuisance[run], frames[1] - frames[0])


def ppi_columns(
    seed: Seed,
    events: pd.DataFrame,
    weights: Mapping[str, np.ndarray],
    deconvolve: bool,
    hrf_model: str,
) -> Columns:
    """The interactions, their psychological main effects and the seed, over all runs."""
    parts: dict[str, list[np.ndarray]] = {suffix: [] for suffix in weights}
    for run, frames in enumerate(seed.frame_times):
        mine, t_r = events.index.to_numpy() == run, frames[1] - frames[0]
        onset, duration = (events[name].to_numpy(float)[mine] for name in ("onset", "duration"))
        neural = seed.neural(run) if deconvolve else None
        for suffix, weight in weights.items():
            psych = microtime_series(onset - frames[0], duration, weight[mine], t_r, len(frames))
            if neural is None:
                response = to_bold(psych, t_r)
                parts[suffix].append((response - response.mean()) * seed.bold[run])
            else:
                parts[suffix].append(interaction(neural, psych, t_r))
    named = {f"psych{suffix}": weight for suffix, weight in weights.items()}
    main_effects = convolve(
        events, named, seed.frame_times, hrf_model, np.any(list(weights.values()), axis=0)
    )
    interactions = {f"ppi{suffix}": np.concatenate(runs) for suffix, runs in parts.items()}
    return interactions | main_effects | {"seed": np.concatenate(seed.bold)}


def microtime_series(
    onset: np.ndarray, duration: np.ndarray, weight: np.ndarray, t_r: float, n_scans: int
) -> np.ndarray:
    """SPM's psychological variable: shape (16 n_scans,), with time 0 at the first volume."""
    dt, steps = t_r / BINS, np.zeros(BINS * n_scans + 1)
    first = np.floor(onset / dt + 0.5).astype(int)
    stop = first + np.floor(duration / dt + 0.5).astype(int) + 1
    height = weight if duration.any() else weight / dt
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
    return np.convolve(series, _kernel(t_r))[first_bin : len(series) : BINS]


def deconvolve_seed(bold: np.ndarray, nuisance: np.ndarray, t_r: float) -> np.ndarray:
    """The neural signal behind a series (NaN where censored), by ridge regression: shape (16 scans,)."""
    responses, kept = _cosine_responses(len(bold), t_r), np.isfinite(bold)
    prior_variance = len(bold) / np.einsum("ij,ij", responses, responses)
    spanned = orthonormal(nuisance[kept] / np.linalg.norm(nuisance[kept], axis=0).clip(1e-300))
    design = responses[kept]
    design -= spanned @ (spanned.T @ design)
    y = bold[kept] - spanned @ (spanned.T @ bold[kept])
    weights = lsqr(
        design, y, damp=np.sqrt(NOISE_VARIANCE / prior_variance), atol=1e-12, btol=1e-12
    )[0]
    neural = idct(weights, n=BINS * len(bold) + LEAD, norm="ortho")[LEAD:]
    return neural - neural.mean()


@lru_cache(maxsize=8)
def _kernel(t_r: float) -> np.ndarray:
    time = np.arange(int(32 * BINS / t_r + 1e-9) + 1) * t_r / BINS
    kernel = gamma.pdf(time, 6) - gamma.pdf(time, 16) / 6
    return kernel / kernel.sum()


@lru_cache(maxsize=1)
def _cosine_responses(n_scans: int, t_r: float) -> np.ndarray:
    """The response at each scan to each of the first `n_scans` microtime cosines, in closed form."""
    length, kernel = BINS * n_scans + LEAD, _kernel(t_r)
    frequency = np.pi * np.arange(n_scans) / length
    # Running sums of the kernel's transform, because early scans see only the start of the kernel.
    transfer = np.cumsum(
        kernel[:, None] * np.exp(-1j * np.outer(np.arange(len(kernel)), frequency)), axis=0
    )
    responses = np.empty((n_scans, n_scans))
    for row, at in zip(responses, range(LEAD, length, BINS), strict=True):
        row[:] = (transfer[min(at, len(kernel) - 1)] * np.exp(1j * (at + 0.5) * frequency)).real
    responses *= np.sqrt(np.where(frequency > 0, 2, 1) / length)
    return responses
