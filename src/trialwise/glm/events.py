"""The events that a design models, and their checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from trialwise.errors import InputError, listing, require

EARLIEST_END = -32.0  # s before the run; the response to anything earlier has died away
LATEST_START = 10.0  # s after the run; a last trial may outlast the scanner
LONGEST_EVENT = 1.5  # times the run's length
ROUNDING_NOISE = 1e-10  # values that differ by less than this share of their size are constant


@dataclass(frozen=True)
class Events:
    """The events of some runs. Both tables have a row for each, indexed by its run's position.

    Attributes
    ----------
    table : DataFrame
        `onset`, `duration`, `trial_type` (the condition) and `missed`. A study's also have `event`,
        their section of the study file, and `trial`, their row in the trial table or -1.
    values : DataFrame
        The modulators and labels. They are held apart, so one may be called `duration`.
    """

    table: pd.DataFrame
    values: pd.DataFrame

    @classmethod
    def join(cls, parts: Sequence[Events]) -> Self:
        table = pd.concat([part.table for part in parts])
        values = pd.concat([part.values for part in parts])
        return cls(table, values)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray) -> Events:
        return Events(self.table.iloc[rows], self.values.iloc[rows])

    def is_answered(self, event: str | None = None) -> np.ndarray:
        """Which rows are of answered trials, and of this event if one is named."""
        answered = ~self.table["missed"].to_numpy(bool)
        if event is None:
            return answered
        return answered & (self.table["event"] == event).to_numpy()

    def answered(self, event: str | None = None) -> Events:
        return self[self.is_answered(event)]

    @property
    def conditions(self) -> dict[str, str]:
        """The event that each condition belongs to, in their order of appearance."""
        return dict(zip(self.table["trial_type"], self.table["event"], strict=True))


def check_events(events: pd.DataFrame, frame_times: np.ndarray | None) -> None:
    """Refuse events that nilearn would drop or add up in silence. The index names the rows."""
    require("column", ["onset", "duration", "trial_type"], events.columns)
    onset = pd.to_numeric(events["onset"], errors="coerce").to_numpy(float)
    duration = pd.to_numeric(events["duration"], errors="coerce").to_numpy(float)

    def refuse(is_bad: np.ndarray, problem: str) -> None:
        if is_bad.any():
            rows = listing(events.index[is_bad].unique(), 6)
            place = f"{events.index.name or 'row'} {rows} (onset {onset[is_bad][0]:g})"
            raise InputError(f"{place} {problem}")

    has_no_type = events["trial_type"].isna().to_numpy()
    refuse(has_no_type, "has no trial_type. Give one, or leave the row out.")
    refuse(~np.isfinite(onset), "has no onset. Give it in seconds, or leave the row out.")
    refuse(
        ~np.isfinite(duration) | (duration < 0),
        "has no duration, or a negative one. Give it in seconds, or set the event's `duration`.",
    )
    is_repeated = events.duplicated(["onset", "trial_type"], keep=False).to_numpy()
    refuse(is_repeated, "is the same event twice. Remove one.")
    if frame_times is None:
        return
    end = frame_times[-1] + frame_times[1] - frame_times[0]
    hint = "Are the times in milliseconds or on another clock, or is the TR wrong?"
    is_outside = (onset > end + LATEST_START) | (onset + duration < EARLIEST_END)
    refuse(is_outside, f"lies outside the run, which lasts {end:g} s. {hint}")
    refuse(duration > LONGEST_EVENT * end, f"lasts much longer than the run's {end:g} s. {hint}")


def true_or_false(column: pd.Series) -> np.ndarray:
    """A flag, which is false where it is empty."""
    if not column.dropna().isin([False, True]).all():
        raise InputError(
            f"the column {column.name} must be true or false. Correct it, or rename it."
        )
    return (column == 1).fillna(False).to_numpy(bool)


def centre(values: np.ndarray, valid: np.ndarray, scale: str = "centre") -> np.ndarray:
    """Values minus their mean, and zero where not valid. A constant gives exact zeros."""
    used = values[valid]
    if len(used) < 2 or np.ptp(used) <= ROUNDING_NOISE * np.abs(used).max():
        return np.zeros(len(values))
    unit = used.std(ddof=1) if scale == "zscore" else 1
    return np.where(valid, (values - used.mean()) / unit, 0)
