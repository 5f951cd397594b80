"""Design matrices: events and their modulators, beside each run's nuisance columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, overload

import numpy as np
import pandas as pd
from nilearn.glm.first_level import make_first_level_design_matrix

from trialwise.compute import run_slices
from trialwise.errors import InputError, as_list, listing, located, require
from trialwise.glm.convolution import convolve
from trialwise.glm.events import Events, centre, check_events, true_or_false
from trialwise.glm.terms import Columns, Kind, Term, confound_labels, distinct_names, name_terms

HIGHEST_CUTOFF = 0.25  # cycles a volume; drifts up to here take half of all frequencies
# The keys of `DataFrame.attrs` under which a design lists its columns, for ArmaFirstLevelModel.
SHARED_COLUMNS = "task_columns"
RUN_COLUMNS = "run_columns"


@overload
def make_design(
    events: pd.DataFrame,
    frame_times: np.ndarray,
    modulators: Mapping[str, Sequence[str]] | None = ...,
    *,
    confounds: pd.DataFrame | None = ...,
    hrf_model: str = ...,
    high_pass: float = ...,
    scale: str = ...,
) -> pd.DataFrame: ...


@overload
def make_design(
    events: Sequence[pd.DataFrame],
    frame_times: Sequence[np.ndarray],
    modulators: Mapping[str, Sequence[str]] | None = ...,
    *,
    confounds: Sequence[pd.DataFrame | None] | None = ...,
    hrf_model: str = ...,
    high_pass: float = ...,
    scale: str = ...,
) -> list[pd.DataFrame]: ...


def make_design(
    events: pd.DataFrame | Sequence[pd.DataFrame],
    frame_times: np.ndarray | Sequence[np.ndarray],
    modulators: Mapping[str, Sequence[str]] | None = None,
    *,
    confounds: pd.DataFrame | Sequence[pd.DataFrame | None] | None = None,
    hrf_model: str = "spm",
    high_pass: float = 1 / 128,
    scale: str = "centre",
) -> pd.DataFrame | list[pd.DataFrame]:
    """Make a design matrix for one run, or a list of them for a list of runs.

    One event of a condition's median duration peaks at 1, so effects are peak signal changes.

    Parameters
    ----------
    events : DataFrame or list of DataFrame
        `onset` and `duration` in seconds, `trial_type`, the modulators' columns and, optionally,
        the flag `missed`.
    frame_times : ndarray of shape (n_volumes,), or a list of them
        When each volume was sampled, in seconds.
    modulators : dict of str to list of str, optional
        The columns that modulate each condition. They are centred over all runs together, and
        never orthogonalised.
    confounds : DataFrame or list of DataFrame, optional
        Nuisance columns, with a row for each volume.
    hrf_model : str, default "spm"
        "spm" or "glover", alone or with " + derivative" or " + derivative + dispersion".
    high_pass : float, default 1 / 128
        The cutoff of the cosine drifts, in Hz. 0 leaves them out.
    scale : {"centre", "zscore"}, default "centre"
        Whether the modulators are also divided by their SD.

    Returns
    -------
    DataFrame or list of DataFrame
        A row for each volume, indexed by its time. The columns are `<condition>`,
        `<condition>_x_<modulator>`, and `<condition>_missed` for events that are flagged or lack a
        modulator's value, each with its `_derivative` and `_dispersion` if asked for. The
        confounds, `drift_<n>` and `constant` follow. A confound keeps its name if it is one of
        fMRIPrep's, and is otherwise `confound_<name>`.

        A condition always keeps its own name; another column that would have the same one gets
        `_2` added. `attrs` tells `ArmaFirstLevelModel` which columns each run has to itself.

    References
    ----------
    Mumford, Poline and Poldrack (2015). Orthogonalization of regressors in fMRI models. PLoS ONE,
    10, e0126255.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from trialwise import make_design
    >>> events = pd.DataFrame(
    ...     {"onset": [10, 50, 90], "duration": 2, "trial_type": "outcome", "delta": [1, None, 5]}
    ... )
    >>> design = make_design(events, np.arange(120.0), {"outcome": ["delta"]})
    >>> list(design)
    ['outcome', 'outcome_x_delta', 'outcome_missed', 'drift_1', 'constant']
    >>> design["outcome_x_delta"].agg(["min", "max"]).round(1).tolist()
    [-2.0, 2.0]
    """
    runs = per_run(events)
    times = [np.asarray(run, float) for run in per_run(frame_times)]
    confounds_by_run = [None] * len(runs) if confounds is None else per_run(confounds)
    if not len(runs) == len(times) == len(confounds_by_run):
        raise InputError(
            "give `events`, `frame_times` and `confounds` for the same number of runs."
        )
    by_condition = {condition: as_list(names) for condition, names in (modulators or {}).items()}
    _check_runs(runs, times, by_condition)
    pooled = pool_runs(runs)
    missed = true_or_false(pooled["missed"]) if "missed" in pooled else False
    modelled = Events(pooled.assign(missed=missed), values=pooled)
    task = task_columns(modelled, times, by_condition, hrf_model, scale)

    designs = split_runs(task, times)
    for design, run_times, run_confounds in zip(designs, times, confounds_by_run, strict=True):
        design.update(nuisance_terms(run_times, mark_confounds(run_confounds), high_pass))
    tables = as_tables(designs, times)
    return tables[0] if isinstance(events, pd.DataFrame) else tables


def _check_runs(
    runs: Sequence[pd.DataFrame],
    frame_times: Sequence[np.ndarray],
    modulators: Mapping[str, Sequence[str]],
) -> None:
    uses_modulation = any("modulation" in names for names in modulators.values())
    for number, (events, times) in enumerate(zip(runs, frame_times, strict=True), 1):
        with located(f"events of run {number}"):
            check_events(events, times)
            if "modulation" in events and not uses_modulation:
                raise InputError(
                    "the column `modulation` would be ignored. Name it in `modulators`, or drop it."
                )


def per_run(value: Any) -> list:
    """A list with an item for each run, from that or from a single run's item."""
    is_list = isinstance(value, list | tuple) and not isinstance(value[0], int | float | np.number)
    return list(value) if is_list else [value]


def pool_runs(events: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """All runs' events in one table, whose index is the run's position."""
    return pd.concat([table.set_axis(np.full(len(table), run)) for run, table in enumerate(events)])


def task_columns(
    events: Events,
    frame_times: Sequence[np.ndarray],
    modulators: Mapping[str, Sequence[str]],
    hrf_model: str = "spm",
    scale: str = "centre",
) -> Columns:
    """The regressors of every condition and of its `modulators`, over all runs."""
    require("scale", [scale], ("centre", "zscore"))
    require("condition", modulators, events.table["trial_type"].unique())
    answered = events.is_answered()
    columns: Columns = {}
    for trial_type, rows in events.table.groupby("trial_type").indices.items():
        names = modulators.get(trial_type, [])
        require("modulator column", names, events.values.columns)
        values = {name: _numbers(events.values[name].iloc[rows]) for name in names}
        valid = np.all([answered[rows], *map(np.isfinite, values.values())], axis=0)

        condition = str(trial_type)
        weights = {Term(Kind.CONDITION, condition): valid.astype(float)}
        for name in names:
            weights[Term(Kind.MODULATOR, condition, name)] = centre(values[name], valid, scale)
        if not valid.all():
            weights[Term(Kind.MISSED, condition)] = (~valid).astype(float)
        columns |= convolve(events.table.iloc[rows], weights, frame_times, hrf_model, typical=valid)
    return columns


def _numbers(column: pd.Series) -> np.ndarray:
    values = pd.to_numeric(column, errors="coerce").astype(float).to_numpy()
    is_bad = column.notna().to_numpy() & ~np.isfinite(values)
    if is_bad.any():
        raise InputError(
            f"the modulator {column.name} holds {column[is_bad].iloc[0]!r}. "
            "Use finite numbers, or n/a."
        )
    return values


def mark_confounds(confounds: pd.DataFrame | None) -> pd.DataFrame | None:
    """Confounds under names that show what they are."""
    if confounds is None:
        return None
    table = pd.DataFrame(confounds)
    return table.set_axis(confound_labels(table.columns), axis=1)


def nuisance_terms(
    frame_times: np.ndarray, confounds: pd.DataFrame | None, high_pass: float
) -> Columns:
    """One run's centred confounds, and its cosine drifts and constant."""
    times = np.asarray(frame_times, float)
    drifts = _drifts(times.tobytes(), high_pass)
    if confounds is None:
        return dict(drifts)
    raw = confound_terms(pd.DataFrame(confounds), len(times))
    return {term: column - column.mean() for term, column in raw.items()} | drifts


def nuisance_columns(
    frame_times: np.ndarray, confounds: pd.DataFrame | None, high_pass: float
) -> pd.DataFrame:
    """As `nuisance_terms`, in a table."""
    (table,) = as_tables([nuisance_terms(frame_times, confounds, high_pass)], [frame_times])
    return table


def confound_terms(confounds: pd.DataFrame, n_volumes: int) -> Columns:
    """One run's confounds as they are, once they are known to be whole."""
    if len(confounds) != n_volumes:
        raise InputError(
            f"the confounds have {len(confounds)} rows for {n_volumes} volumes. "
            "Give one row a volume."
        )
    values = confounds.to_numpy(float, na_value=np.nan)
    has_gaps = np.isnan(values).any(axis=0)
    if has_gaps.any():
        raise InputError(
            f"the confounds {listing(confounds.columns[has_gaps])} have gaps. Fill them in."
        )
    labels = distinct_names(dict(enumerate(map(str, confounds.columns)))).values()
    return {Term(Kind.CONFOUND, x): column for x, column in zip(labels, values.T, strict=True)}


@lru_cache(maxsize=32)
def _drifts(frame_times: bytes, high_pass: float) -> Columns:
    times = np.frombuffer(frame_times)
    if high_pass * (times[1] - times[0]) >= HIGHEST_CUTOFF:
        raise InputError(
            f"high_pass = {high_pass:g} would remove most of the signal. "
            "Give it in Hz, such as 0.0078."
        )
    drift_model = "cosine" if high_pass else None
    table = make_first_level_design_matrix(times, drift_model=drift_model, high_pass=high_pass)
    return {Term(Kind.DRIFT, name): column.to_numpy() for name, column in table.items()}


def split_runs(columns: Columns, frame_times: Sequence[np.ndarray]) -> list[Columns]:
    """Each run's part of columns that span all runs."""
    runs = run_slices([len(times) for times in frame_times])
    return [{term: column[rows] for term, column in columns.items()} for rows in runs]


def stack_runs(designs: Sequence[Columns]) -> Columns:
    """One model over several runs: first the terms they share, then each run's own nuisance."""
    runs = run_slices([len(next(iter(design.values()))) for design in designs])
    stacked: Columns = {}
    for number, (rows, design) in enumerate(zip(runs, designs, strict=True), 1):
        for term, column in design.items():
            if term.is_nuisance:
                term = replace(term, run=number)
            if term not in stacked:
                stacked[term] = np.zeros(runs[-1].stop)
            stacked[term][rows] = column
    return {term: stacked[term] for term in sorted(stacked, key=lambda term: term.is_nuisance)}


def as_table(columns: Columns, names: Mapping[Term, str], index: Any = None) -> pd.DataFrame:
    """Columns under their names."""
    values = np.column_stack(list(columns.values()))
    return pd.DataFrame(values, index, [names[term] for term in columns])


def as_tables(designs: Sequence[Columns], frame_times: Sequence[np.ndarray]) -> list[pd.DataFrame]:
    """Runs' designs as users get them. A term has one name in all, and `attrs` keeps its role."""
    names = name_terms(dict.fromkeys(term for design in designs for term in design))
    tables = []
    for design, times in zip(designs, frame_times, strict=True):
        table = as_table(design, names, times)
        table.attrs[SHARED_COLUMNS] = [names[term] for term in design if not term.is_nuisance]
        table.attrs[RUN_COLUMNS] = [names[term] for term in design if term.is_nuisance]
        tables.append(table)
    return tables
