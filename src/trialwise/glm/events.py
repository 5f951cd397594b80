"""Check events, and turn their values into weights."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from trialwise.errors import InputError, listing, require

EARLIEST_END = -32.0  # s before the run; the response to anything earlier has died away
LATEST_START = 10.0  # s after the run; a last trial may outlast the scanner
MOST_CONDITIONS = 20  # of a PPI


def check_events(events: pd.DataFrame, frame_times: np.ndarray | None) -> None:
    """Refuse events that nilearn would drop or add up in silence. Rows are named by the table's index."""
    require("column", ["onset", "duration", "trial_type"], events.columns)
    onset, duration = (
        pd.to_numeric(events[name], errors="coerce").to_numpy(float)
        for name in ("onset", "duration")
    )
    problems = {
        "has no trial_type. Give one, or leave the row out": events["trial_type"].isna().to_numpy(),
        "has no onset. Give it in seconds, or leave the row out": ~np.isfinite(onset),
        "has no duration, or a negative one. Give it in seconds, or set the event's `duration`": ~(
            np.isfinite(duration) & (duration >= 0)
        ),
        "is the same event twice. Remove one": events.duplicated(
            ["onset", "trial_type"], keep=False
        ).to_numpy(),
    }
    if frame_times is not None:
        end = frame_times[-1] + frame_times[1] - frame_times[0]
        hint = "Are the times in milliseconds or on another clock, or is the TR wrong?"
        problems[f"lies outside the run, which lasts {end:g} s. {hint}"] = (
            onset > end + LATEST_START
        ) | (onset + duration < EARLIEST_END)
        problems[f"lasts much longer than the run's {end:g} s. {hint}"] = duration > 1.5 * end
    for problem, bad in problems.items():
        if bad.any():
            rows = f"{events.index.name or 'row'} {listing(events.index[bad].unique(), 6)}"
            raise InputError(
                f"{rows} (onset {onset[bad][0]:g}) {problem}{'' if problem[-1] == '?' else '.'}"
            )


def true_or_false(column: pd.Series) -> np.ndarray:
    """A flag, which is false where it is empty."""
    if not column.dropna().isin([False, True]).all():
        raise InputError(
            f"the column {column.name} must be true or false. Correct it, or rename it."
        )
    return (column == 1).fillna(False).to_numpy(bool)


def centre(values: np.ndarray, valid: np.ndarray, scale: str = "centre") -> np.ndarray:
    """Values minus their mean, and zero where not valid. A constant gives exact zeros, not rounding noise."""
    used = values[valid]
    if len(used) < 2 or np.ptp(used) <= 1e-10 * np.abs(used).max():
        return np.zeros(len(values))
    return np.where(
        valid, (values - used.mean()) / (used.std(ddof=1) if scale == "zscore" else 1), 0
    )


def psych_weights(values: pd.Series, generalised: bool = False) -> dict[str, np.ndarray]:
    """The events' weights in each interaction, by the suffix of its name."""
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    known = values.notna().to_numpy()
    if generalised or numbers.isna().to_numpy()[known].any():
        levels = sorted(values.dropna().unique(), key=str)
        if len(levels) > MOST_CONDITIONS:
            raise InputError(
                f"{values.name} has {len(levels)} conditions ({listing(levels, 4)}). Use numbers, or fewer."
            )
        return {
            f"_{name}": (values == level).to_numpy(float)
            for level, name in condition_names(levels).items()
        }
    if set(numbers.dropna()) <= {-1, 0, 1} and (set(numbers.dropna()) != {0, 1}):
        both = numbers.min() < 0 < numbers.max() or numbers.nunique() == 1
        return {"": numbers.fillna(0).to_numpy() * both}
    # A change in coupling that is common to all events must not pass for one that follows the values.
    return {"": centre(numbers.to_numpy(), known), "_common": known.astype(float)}


def condition_names(levels: Iterable[Any]) -> dict[Any, str]:
    """Each value as part of a column's name, in letters, digits and underscores."""
    names: dict[Any, str] = {}
    for level in levels:
        text = f"{level:g}" if isinstance(level, float) else str(level)
        text = (
            re.sub("-$", "_minus", re.sub("^-", "minus", text))
            .replace("+", "_plus")
            .removeprefix("_")
        )
        name = re.sub("[^A-Za-z0-9]", "_", text)
        if alike := [
            other for other, taken in names.items() if taken.casefold() == name.casefold()
        ]:
            raise InputError(
                f"the conditions {alike[0]!r} and {level!r} would both be called {name}. Spell one in other letters."
            )
        names[level] = name
    return names
