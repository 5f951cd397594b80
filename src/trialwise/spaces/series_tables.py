"""Data that come as tables, with a column for each region."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from trialwise.errors import InputError, listing
from trialwise.spaces.scaling import refuse_centred, scale_runs
from trialwise.spaces.space import RegionSeries, Space


class TableRun(NamedTuple):
    """One run's file, a function that reads it, and the numbers of its retained volumes."""

    path: Path
    read: Callable[[], pd.DataFrame]
    volumes: np.ndarray


class TableSpace(Space):
    """`percent` scales each region and run to percent of its mean."""

    def __init__(self, runs: Sequence[TableRun], percent: bool) -> None:
        self.runs = runs
        self.percent = percent

    def average_regions(self) -> RegionSeries:
        tables = [run.read().iloc[run.volumes] for run in self.runs]
        for run, table in zip(self.runs, tables, strict=True):
            self._check(run.path, table, regions=set(tables[0]))
        raw = pd.concat(tables, ignore_index=True)
        starts = np.cumsum([0, *map(len, tables)])
        usable = raw.notna().all().to_numpy(copy=True)
        scaled = scale_runs(np.array(raw.fillna(0), order="C"), starts, self.percent, usable)
        series = pd.DataFrame(np.where(usable, scaled, np.nan), columns=raw.columns)
        extent = pd.DataFrame({"n_voxels": np.nan, "coverage": usable.astype(float)}, raw.columns)
        return RegionSeries(series, extent)

    def _check(self, path: Path, table: pd.DataFrame, regions: set[str]) -> None:
        if set(table) != regions:
            raise InputError(
                f"{path}: its regions differ from those of {self.runs[0].path}. "
                "Give every run the same columns."
            )
        has_gaps = ~np.isfinite(table).all() & table.notna().any()
        if has_gaps.any():
            raise InputError(
                f"{path}: {listing(table.columns[has_gaps])} lack values in some volumes. "
                "Fill them in, or leave the regions out."
            )
        if self.percent:
            refuse_centred(table.dropna(axis=1).to_numpy(), str(path))
