"""Design matrices: events and their modulators, convolved by nilearn, beside each run's nuisance columns."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from nilearn.glm.first_level import (
    compute_regressor,
    glover_hrf,
    make_first_level_design_matrix,
    spm_hrf,
)

from trialwise.compute import run_slices
from trialwise.errors import InputError, listing, located, require
from trialwise.glm.events import centre, check_events, true_or_false

HRF_MODELS = [
    name + extra
    for name in ("spm", "glover")
    for extra in ("", " + derivative", " + derivative + dispersion")
]
OVERSAMPLING = 50
Columns = dict[str, np.ndarray]
# The names that nilearn and fMRIPrep give to nuisance columns.
NUISANCE = re.compile(
    r"constant|confound_.*|(drift_|reg|cosine_?|motion_outlier_?|non_steady_state_outlier_?|[atcw]_comp_cor_)\d+"
    r"|((trans|rot)_[xyz]|csf|white_matter|csf_wm|global_signal)(_derivative1)?(_power2)?"
    r"|framewise_displacement|(std_)?dvars|rmsd"
)


def make_design(
    events: pd.DataFrame | Sequence[pd.DataFrame],
    frame_times: np.ndarray | Sequence[np.ndarray],
    modulators: Mapping[str, Sequence[str]] | None = None,
    *,
    confounds: pd.DataFrame | Sequence[pd.DataFrame | None] | None = None,
    hrf_model: str = "spm",
    high_pass: float = 1 / 128,
    scale: str = "centre",
) -> Any:
    """Make a design matrix for one run, or a list of them for a list of runs.

    Each condition has a column, and each of its modulators another, named `<condition>_x_<modulator>`. Events
    that are flagged `missed`, or lack a modulator's value, go to `<condition>_missed` instead. One event of the
    condition's median duration peaks at 1.

    Parameters
    ----------
    events : `onset`, `duration`, `trial_type`, the modulators' columns and, optionally, `missed`.
    frame_times : when each volume was sampled, in seconds.
    modulators : {condition: [columns]}. They are centred over all runs together, and never orthogonalised.
    confounds : nuisance columns, with a row for each volume.
    hrf_model, high_pass : as in nilearn; the drifts are cosines.
    scale : "centre" or "zscore".
    """
    runs, times = per_run(events), [np.asarray(frames, float) for frames in per_run(frame_times)]
    confounds = [None] * len(runs) if confounds is None else per_run(confounds)
    if not len(runs) == len(times) == len(confounds):
        raise InputError(
            "give `events`, `frame_times` and `confounds` for the same number of runs."
        )
    for number, (table, frames) in enumerate(zip(runs, times, strict=True), 1):
        with located(f"events of run {number}"):
            check_events(table, frames)
            if "modulation" in table and not any(
                "modulation" in names for names in (modulators or {}).values()
            ):
                raise InputError(
                    "the column `modulation` would be ignored. Name it in `modulators`, or drop it."
                )
    task = pd.DataFrame(task_columns(pool_runs(runs), times, modulators or {}, hrf_model, scale))
    designs = []
    for rows, frames, table in zip(
        run_slices([len(t) for t in times]), times, confounds, strict=True
    ):
        nuisance = nuisance_columns(frames, table, high_pass)
        # The prefix tells ArmaFirstLevelModel that each run estimates this column for itself.
        nuisance = nuisance.rename(
            columns=lambda name: name if NUISANCE.fullmatch(name) else f"confound_{name}"
        )
        designs.append(pd.concat([task[rows].set_axis(frames), nuisance], axis=1))
    return designs[0] if isinstance(events, pd.DataFrame) else designs


def per_run(value: Any) -> list:
    """A list with an item for each run, from that or from a single run's item."""
    is_list = isinstance(value, list | tuple) and not isinstance(value[0], int | float | np.number)
    return list(value) if is_list else [value]


def pool_runs(events: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """All runs' events in one table, whose index is the run's position."""
    return pd.concat([table.set_axis(np.full(len(table), run)) for run, table in enumerate(events)])


def task_columns(
    events: pd.DataFrame,
    frame_times: Sequence[np.ndarray],
    modulators: Mapping[str, Sequence[str]],
    hrf_model: str = "spm",
    scale: str = "centre",
) -> Columns:
    """The conditions' and modulators' regressors over all runs, from events as `pool_runs` gives them."""
    require("scale", [scale], ("centre", "zscore"))
    require("condition", modulators, events["trial_type"].unique())
    columns: Columns = {}
    for condition, rows in events.groupby("trial_type"):
        names = modulators.get(condition, [])
        names = [names] if isinstance(names, str) else names
        require("modulator column", names, rows.columns)
        values = {name: _numbers(rows[name]) for name in names}
        valid = ~true_or_false(rows["missed"]) if "missed" in rows else np.ones(len(rows), bool)
        valid = np.all([valid, *map(np.isfinite, values.values())], axis=0)
        weights = {str(condition): valid.astype(float)}
        weights |= {f"{condition}_x_{name}": centre(values[name], valid, scale) for name in names}
        if not valid.all():
            weights[f"{condition}_missed"] = (~valid).astype(float)
        columns |= convolve(rows, weights, frame_times, hrf_model, typical=valid)
    return columns


def _numbers(column: pd.Series) -> np.ndarray:
    values = pd.to_numeric(column, errors="coerce").astype(float)
    if (bad := column.notna() & ~np.isfinite(values)).any():
        raise InputError(
            f"the modulator {column.name} holds {column[bad].iloc[0]!r}. Use finite numbers, or n/a."
        )
    return values.to_numpy()


def convolve(
    events: pd.DataFrame,
    weights: Mapping[str, np.ndarray],
    frame_times: Sequence[np.ndarray],
    hrf_model: str,
    typical: np.ndarray,
) -> Columns:
    """A regressor for each set of weights, scaled by the median duration of the `typical` events."""
    require("hrf_model", [hrf_model], HRF_MODELS)
    onset, duration, run = (
        events["onset"].to_numpy(float),
        events["duration"].to_numpy(float),
        events.index.to_numpy(),
    )
    median = np.median(duration[typical] if typical.any() else duration)
    suffixes = ["", "_derivative", "_dispersion"][: 1 + hrf_model.count("+")]
    columns: Columns = {}
    for name, weight in weights.items():
        parts = []
        for number, frames in enumerate(frame_times):
            used = (run == number) & (weight != 0)
            timing = np.array([onset[used], duration[used], weight[used]]).tobytes()
            response = _respond(timing, np.asarray(frames, float).tobytes(), hrf_model)
            parts.append(response / _peak(hrf_model, frames[1] - frames[0], median))
        columns |= {
            name + suffix: column
            for suffix, column in zip(suffixes, np.vstack(parts).T, strict=True)
        }
    return columns


@lru_cache(maxsize=256)  # a study's designs share most of their columns
def _respond(timing: bytes, frame_times: bytes, hrf_model: str) -> np.ndarray:
    condition, frames = np.frombuffer(timing).reshape(3, -1), np.frombuffer(frame_times)
    if not condition.size:
        return np.zeros((len(frames), 1 + hrf_model.count("+")))
    earliest = min(-24, np.floor(condition[0].min() - frames[0]))
    return compute_regressor(
        condition, hrf_model, frames, oversampling=OVERSAMPLING, min_onset=earliest
    )[0]


@lru_cache(maxsize=32)
def _hrf_integral(hrf_model: str, t_r: float) -> np.ndarray:
    return np.cumsum((spm_hrf if hrf_model.startswith("spm") else glover_hrf)(t_r, OVERSAMPLING))


@lru_cache(maxsize=256)
def _peak(hrf_model: str, t_r: float, duration: float) -> float:
    """Height of the response to one event. nilearn gives the shortest events one step of its fine grid."""
    total = _hrf_integral(hrf_model, t_r)
    steps = np.arange(len(total))
    return (
        total - np.interp(steps - max(1, duration / t_r * OVERSAMPLING), steps, total, left=0)
    ).max()


def nuisance_columns(
    frame_times: np.ndarray, confounds: pd.DataFrame | None, high_pass: float
) -> pd.DataFrame:
    """One run's confounds, cosine drifts and constant."""
    frames = np.asarray(frame_times, float)
    drift = _drift(frames.tobytes(), high_pass)
    if confounds is None:
        return drift.copy()
    if len(confounds) != len(frames):
        raise InputError(
            f"the confounds have {len(confounds)} rows for {len(frames)} volumes. Give one row a volume."
        )
    confounds = pd.DataFrame(confounds).rename(
        columns=lambda c: c if isinstance(c, str) else f"confound_{c}"
    )
    if confounds.isna().any(axis=None):
        raise InputError(
            f"the confounds {listing(confounds.columns[confounds.isna().any()])} have gaps. Fill them in."
        )
    return pd.concat([(confounds - confounds.mean()).set_axis(frames), drift], axis=1)


@lru_cache(maxsize=32)
def _drift(frame_times: bytes, high_pass: float) -> pd.DataFrame:
    frames = np.frombuffer(frame_times)
    if high_pass * (frames[1] - frames[0]) >= 0.25:
        raise InputError(
            f"high_pass = {high_pass:g} would remove most of the signal. Give it in Hz, such as 0.0078."
        )
    return make_first_level_design_matrix(
        frames, drift_model="cosine" if high_pass else None, high_pass=high_pass
    )


def stack_runs(designs: Sequence[pd.DataFrame], shared: Collection[str]) -> pd.DataFrame:
    """One model over all runs: `shared` columns are joined by name, and the others become `run<N>_<name>`."""
    renamed = [
        design.rename(
            columns=lambda name, run=run: (
                name if name in shared or len(designs) == 1 else f"run{run}_{name}"
            )
        )
        for run, design in enumerate(designs, 1)
    ]
    names = list(dict.fromkeys(name for design in renamed for name in design.columns))
    names.sort(key=lambda name: name not in shared and len(designs) > 1)
    values = np.vstack(
        [design.reindex(columns=names, fill_value=0.0).to_numpy(float) for design in renamed]
    )
    return pd.DataFrame(values, columns=names)


def trial_responses(
    events: pd.DataFrame, frame_times: Sequence[np.ndarray], hrf_model: str
) -> np.ndarray:
    """Each event's own regressor over all runs, scaled as `convolve` scales them: shape (volumes, events).

    They are read off the integral of nilearn's HRF, which is far quicker than a convolution for each.
    """
    onset, duration, run = (
        events["onset"].to_numpy(float),
        events["duration"].to_numpy(float),
        events.index.to_numpy(),
    )
    responses = np.zeros((sum(map(len, frame_times)), len(events)))
    for number, (rows, frames) in enumerate(
        zip(run_slices([len(t) for t in frame_times]), frame_times, strict=True)
    ):
        t_r, own = frames[1] - frames[0], run == number
        total, step = _hrf_integral(hrf_model, t_r), t_r / OVERSAMPLING
        since = (frames[:, None] - onset[own]) / step
        rise, fall = (
            np.interp(x, np.arange(len(total)), total, left=0)
            for x in (since, since - np.maximum(duration[own] / step, 1))
        )
        responses[rows, own] = (rise - fall) / _peak(hrf_model, t_r, np.median(duration))
    return responses


def is_task_column(name: str) -> bool:
    """Whether a column of a stacked design is shared by the runs."""
    return not (re.match(r"run\d+_", name) or NUISANCE.fullmatch(name))
