"""A run's clock, confounds and censoring, found without reading a voxel."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage

from trialwise.errors import InputError, located
from trialwise.io.cells import to_numbers
from trialwise.io.confounds import Confounds, read_confounds
from trialwise.io.runs import Run
from trialwise.io.tables import read_table
from trialwise.spaces.streaming import check_whole
from trialwise.spaces.volumes import load_image
from trialwise.study.definition import Study

FEWEST_VOLUMES = 10  # a run with fewer left after censoring cannot support a model of its noise
SECONDS_PER_UNIT = {"sec": 1.0, "msec": 1e-3}
AFNI_TIME_UNITS = {77001: "msec", 77002: "sec"}
# In seconds. Times outside these limits were most likely given in milliseconds.
SHORTEST_T_R = 0.05
LONGEST_T_R = 30
LATEST_START = 60
SAME_T_R = 1e-3


@dataclass(frozen=True)
class Scan:
    """What a design needs to know about a run.

    Attributes
    ----------
    frame_times, confounds : of all volumes, censored or not.
    displacement : framewise, in mm; NaN where motion is unknown.
    moved : which volumes are censored for motion.
    volumes : the numbers of those that are retained.
    """

    frame_times: np.ndarray
    confounds: pd.DataFrame
    displacement: np.ndarray
    moved: np.ndarray
    volumes: np.ndarray
    notes: tuple[str, ...] = ()


class _Header(NamedTuple):
    n_volumes: int
    t_r: float | None


def read_scan(run: Run, study: Study) -> Scan:
    header = _table_header(run) if run.signal == run.timeseries else _image_header(run)
    notes = []
    t_r = header.t_r if run.t_r is None else run.t_r
    if t_r and header.t_r and abs(t_r - header.t_r) > SAME_T_R:
        notes.append(f"the header's TR is {header.t_r:g} s; the given {t_r:g} s is used.")
    frame_times = _frame_times(run, t_r, header.n_volumes)

    confounds = _confounds_of(run, study, header.n_volumes)
    displacement = confounds.displacement
    if displacement is None:
        displacement = np.full(header.n_volumes, np.nan)
        notes.append("motion is unknown, so no volume is censored for it.")

    steady = ~confounds.unsteady
    moved = steady & (displacement > study.first_level.max_displacement)
    volumes = np.flatnonzero(steady & ~moved)
    if len(volumes) < FEWEST_VOLUMES:
        notes.append(f"only {len(volumes)} volumes remain, so the run is left out.")
        volumes = volumes[:0]
    located_notes = tuple(f"{run.signal.name}: {note}" for note in notes)
    return Scan(frame_times, confounds.table, displacement, moved, volumes, located_notes)


def _table_header(run: Run) -> _Header:
    lines = read_timeseries(run).index
    before_gaps = lines[:-1][np.diff(lines) > 1]
    if len(before_gaps) and run.confounds is None:  # confounds would show a missing volume
        raise InputError(
            f"{run.signal}: line {before_gaps[0] + 1} is empty, and may stand for a volume. "
            "Fill it in, or remove it."
        )
    return _Header(len(lines), t_r=None)


def _image_header(run: Run) -> _Header:
    image = load_image(run.signal, ndim=4)
    check_whole(image)
    if run.mask and not run.mask.exists():
        load_image(run.mask, ndim=3)  # raises the error that says why
    return _Header(image.shape[3], _stated_t_r(image))


def _stated_t_r(image: SpatialImage) -> float | None:
    """The TR in a header, if it comes with its unit."""
    unit = _time_unit(image)
    if unit not in SECONDS_PER_UNIT:
        return None
    seconds = float(image.header.get_zooms()[3]) * SECONDS_PER_UNIT[unit]
    return round(seconds, 6) or None  # headers hold single precision


def _time_unit(image: SpatialImage) -> str | None:
    if hasattr(image.header, "get_xyzt_units"):
        _, unit = image.header.get_xyzt_units()
        return unit
    afni_time_axis = getattr(image.header, "info", {}).get("TAXIS_NUMS")
    return AFNI_TIME_UNITS.get(afni_time_axis[2]) if afni_time_axis else None


def _frame_times(run: Run, t_r: float | None, n_volumes: int) -> np.ndarray:
    starts_in_time = abs(run.start_time) <= LATEST_START
    if t_r is None or not SHORTEST_T_R <= t_r <= LONGEST_T_R or not starts_in_time:
        raise InputError(
            f"{run.signal}: its TR is {t_r or 'unknown'} and its start time {run.start_time:g}. "
            "Give them in seconds, as RepetitionTime and StartTime in its sidecar, or as t_r and "
            "start_time in the table of runs."
        )
    return run.start_time + t_r * np.arange(n_volumes)


def _confounds_of(run: Run, study: Study, n_volumes: int) -> Confounds:
    settings = study.first_level
    if run.confounds is None:
        if settings.confounds:
            raise InputError(
                f"{run.signal}: this run has no confounds file. Add one, or set confounds = [] "
                "under [first_level]."
            )
        no_columns = pd.DataFrame(index=range(n_volumes))
        return Confounds(no_columns, displacement=None, unsteady=np.zeros(n_volumes, bool))
    confounds = read_confounds(
        run.confounds, settings.confounds, study.data.motion_format, settings.high_pass > 0
    )
    if len(confounds.table) != n_volumes:
        raise InputError(
            f"{run.confounds} has {len(confounds.table)} rows, but {run.signal} has {n_volumes} "
            "volumes. Give the confounds that belong to this image, one row a volume."
        )
    return confounds


def read_timeseries(run: Run) -> pd.DataFrame:
    """A table with a column for each region and a row for each volume."""
    table = read_table(run.signal)
    with located(run.signal):
        numeric_names = pd.Series(pd.to_numeric(table.columns, errors="coerce"))
        if (numeric_names % 1 > 0).any():  # whole numbers may be an atlas's labels
            raise InputError(
                "its first line holds values. Add a header line with the regions' names."
            )
        return pd.DataFrame({name: to_numbers(column) for name, column in table.items()})
