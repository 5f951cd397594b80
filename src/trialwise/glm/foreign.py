"""The terms of designs that are made elsewhere: by nilearn from events, or by a user."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nilearn.glm.first_level import FirstLevelModel, make_first_level_design_matrix

from trialwise.errors import InputError, listing
from trialwise.glm.design import RUN_COLUMNS, SHARED_COLUMNS, as_table, confound_terms, stack_runs
from trialwise.glm.events import check_events
from trialwise.glm.terms import Columns, Kind, Term, conventional_nuisance, name_terms


def read_any_table(table: Any, prefix: str = "column_") -> pd.DataFrame:
    """A table from a file, a table or an array. Columns without names get `prefix` and a number."""
    if isinstance(table, str | Path):
        return pd.read_csv(table, sep="," if Path(table).suffix == ".csv" else "\t")
    if not isinstance(table, pd.DataFrame):
        table = pd.DataFrame(table)
    return table.rename(columns=lambda name: name if isinstance(name, str) else f"{prefix}{name}")


def nilearn_design(
    model: FirstLevelModel,
    frame_times: np.ndarray,
    events: pd.DataFrame,
    confounds: pd.DataFrame | None,
) -> Columns:
    """The design that nilearn would make for one run under this model's settings."""
    check_events(events, frame_times)
    if "modulation" in events and events["modulation"].isna().any():
        raise InputError(
            "a modulation is missing. Use make_design, which models such trials apart."
        )
    columns = _nilearn_task(model, frame_times, events)
    if confounds is not None:
        columns |= confound_terms(confounds, len(frame_times))
    drifts = make_first_level_design_matrix(
        frame_times,
        drift_model=model.drift_model,
        high_pass=model.high_pass,
        drift_order=model.drift_order,
    )
    return columns | {Term(Kind.DRIFT, name): x.to_numpy() for name, x in drifts.items()}


def _nilearn_task(model: FirstLevelModel, frame_times: np.ndarray, events: pd.DataFrame) -> Columns:
    # nilearn refuses a condition whose name it needs itself, so it is given numbered stand-ins.
    conditions = sorted(events["trial_type"].unique())
    stand_ins = {condition: f"c{number:06}" for number, condition in enumerate(conditions)}
    timing = events.filter(["onset", "duration", "modulation"])
    design = make_first_level_design_matrix(
        frame_times,
        timing.assign(trial_type=events["trial_type"].map(stand_ins).astype(object)),
        model.hrf_model,
        drift_model=None,
        fir_delays=model.fir_delays or [0],
        min_onset=model.min_onset,
    ).drop(columns="constant")
    condition_of = {stand_in: str(condition) for condition, stand_in in stand_ins.items()}
    columns = {}
    for name, column in design.items():
        stand_in, _, basis = name.partition("_")
        term = Term(Kind.CONDITION, condition_of[stand_in], basis=basis or None)
        columns[term] = column.to_numpy()
    return columns


def join_designs(
    designs: Sequence[pd.DataFrame], volumes: Sequence[np.ndarray], run_columns: Collection[str]
) -> tuple[pd.DataFrame, list[str]]:
    """One design over the retained volumes of all runs, and the names of the columns they share."""
    own = _own_columns(designs, run_columns)
    runs = []
    for design, kept in zip(designs, volumes, strict=True):
        if design.columns.has_duplicates:
            repeated = listing(design.columns[design.columns.duplicated()])
            raise InputError(f"a design has several columns called {repeated}. Rename them.")
        terms = [Term(Kind.CONFOUND if name in own else Kind.CONDITION, name) for name in design]
        runs.append(dict(zip(terms, design.to_numpy(float)[kept].T, strict=True)))
    columns = stack_runs(runs) if len(runs) > 1 else runs[0]
    names = name_terms(columns)
    shared = [name for term, name in names.items() if not term.is_nuisance]
    return as_table(columns, names), shared


def _own_columns(designs: Sequence[pd.DataFrame], run_columns: Collection[str]) -> set[str]:
    """The columns that each run has to itself. Names count only where nothing is declared."""
    declared_own = {name for design in designs for name in design.attrs.get(RUN_COLUMNS, ())}
    shared = {name for design in designs for name in design.attrs.get(SHARED_COLUMNS, ())}
    conventional = {name for design in designs for name in conventional_nuisance(design.columns)}
    if both := declared_own & shared:
        raise InputError(
            f"{listing(sorted(both))} is a condition in one run and nuisance in another. "
            "Give all runs to one call of make_design."
        )
    return {*run_columns, *declared_own, *(conventional - shared)}
