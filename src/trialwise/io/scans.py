"""A run's clock, confounds and censoring, found without reading a voxel."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage

from trialwise.errors import InputError, located
from trialwise.io.cells import to_numbers
from trialwise.io.confounds import Confounds, read_confounds
from trialwise.io.runs import Run
from trialwise.io.tables import read_table
from trialwise.spaces.volumes import check_whole, load_image
from trialwise.study.definition import Study

SECONDS = {"sec": 1.0, "msec": 1e-3}
FEWEST_VOLUMES = 10


@dataclass(frozen=True)
class Scan:
    """What a design needs to know about a run. `displacement` is NaN where motion is unknown."""

    frame_times: np.ndarray
    confounds: pd.DataFrame
    displacement: np.ndarray
    moved: np.ndarray  # censored for motion
    volumes: np.ndarray  # the numbers of those that are retained
    notes: tuple[str, ...] = ()


def read_scan(run: Run, study: Study) -> Scan:
    settings, notes, t_r = study.first_level, [], run.t_r
    if run.signal == run.timeseries:
        lines = read_timeseries(run).index
        n_volumes = len(lines)
        if (
            run.confounds is None and (gaps := np.flatnonzero(np.diff(lines) > 1)).size
        ):  # nothing else counts the volumes
            raise InputError(
                f"{run.signal}: line {lines[gaps[0]] + 1} is empty, and may stand for a volume. Fill it in, or "
                "remove it."
            )
    else:
        image = load_image(run.signal, ndim=4)
        check_whole(image)
        if run.mask and not run.mask.exists():
            load_image(run.mask, ndim=3)  # says why
        n_volumes, stated = image.shape[3], _header_t_r(image)
        if t_r and stated and abs(t_r - stated) > 1e-3:
            notes.append(
                f"{run.signal.name}: the header's TR is {stated:g} s; the given {t_r:g} s is used."
            )
        t_r = stated if t_r is None else t_r
    if t_r is None or not 0.05 <= t_r <= 30 or not abs(run.start_time) <= 60:
        raise InputError(
            f"{run.signal}: its TR is {t_r or 'unknown'} and its start time {run.start_time:g}. Give them in "
            "seconds, as RepetitionTime and StartTime in its sidecar, or as t_r and start_time in the table of runs."
        )
    confounds = _confounds_of(run, study, n_volumes)
    displacement = (
        np.full(n_volumes, np.nan) if confounds.displacement is None else confounds.displacement
    )
    if confounds.displacement is None:
        notes.append(f"{run.signal.name}: motion is unknown, so no volume is censored for it.")
    moved = (displacement > settings.max_displacement) & ~confounds.unsteady
    volumes = np.flatnonzero(~moved & ~confounds.unsteady)
    if len(volumes) < FEWEST_VOLUMES:
        notes.append(
            f"{run.signal.name}: only {len(volumes)} volumes remain, so the run is left out."
        )
        volumes = volumes[:0]
    frame_times = run.start_time + t_r * np.arange(n_volumes)
    return Scan(frame_times, confounds.table, displacement, moved, volumes, tuple(notes))


def _header_t_r(image: SpatialImage) -> float | None:
    """The TR in a header, if it comes with its unit."""
    header = image.header
    if hasattr(header, "get_xyzt_units"):
        unit = header.get_xyzt_units()[1]
    else:
        unit = {77001: "msec", 77002: "sec"}.get(
            getattr(header, "info", {}).get("TAXIS_NUMS", [0, 0, 0])[2]
        )
    return round(float(header.get_zooms()[3]) * SECONDS.get(unit, 0), 6) or None


def _confounds_of(run: Run, study: Study, n_volumes: int) -> Confounds:
    settings = study.first_level
    if run.confounds is None:
        if settings.confounds:
            raise InputError(
                f"{run.signal}: this run has no confounds file. Add one, or set confounds = [] under [first_level]."
            )
        return Confounds(pd.DataFrame(index=range(n_volumes)), None, np.zeros(n_volumes, bool))
    confounds = read_confounds(
        run.confounds, settings.confounds, study.data.motion_format, settings.high_pass > 0
    )
    if len(confounds.table) != n_volumes:
        raise InputError(
            f"{run.confounds} has {len(confounds.table)} rows, but {run.signal} has {n_volumes} volumes. "
            "Give the confounds that belong to this image, one row a volume."
        )
    return confounds


def read_timeseries(run: Run) -> pd.DataFrame:
    """A table with a column for each region and a row for each volume."""
    table = read_table(run.signal)
    with located(run.signal):
        if pd.to_numeric(table.columns, errors="coerce").to_series().mod(1).gt(0).any():
            raise InputError(
                "its first line holds values. Add a header line with the regions' names."
            )
        return pd.DataFrame({name: to_numbers(column) for name, column in table.items()})
