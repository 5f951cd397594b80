"""Shifts of the best option, and the trials around them (Hernaus et al., 2018)."""

import numpy as np
import pandas as pd

from trialwise.errors import require

WINDOW = 8
# From the last trial of a stage: pre-shift trials 1 to 8, then post-shift trials 1 to 8.
OFFSETS = np.arange(1 - WINDOW, WINDOW + 1)
LABELS = {"chronological": np.repeat([1, -1, 1, -1], 4), "distance": np.repeat([-1, 1, 1, -1], 4)}
OVERLAPS = ("drop", "post", "pre")


def find_shifts(best: pd.Series) -> np.ndarray:
    """Positions of the last trial before each change in one person's best option."""
    codes = pd.factorize(best.ffill().bfill())[0]
    return np.flatnonzero(np.diff(codes))


def around_shifts(shifts: np.ndarray, n_trials: int) -> tuple[np.ndarray, np.ndarray]:
    """The trials within 8 of each shift, and their places 0 to 15. Windows may overlap."""
    trial = shifts[:, None] + OFFSETS
    inside = (trial >= 0) & (trial < n_trials)
    return trial[inside], np.nonzero(inside)[1]


def label_rates(
    best: pd.Series, answered: np.ndarray, order: str = "chronological", overlap: str = "drop"
) -> np.ndarray:
    """+1 on one person's learning-rate trials, -1 on others around a shift, and 0 elsewhere."""
    require("order of labels called", [order], LABELS)
    require("rule for overlaps called", [overlap], OVERLAPS)
    trial, place = around_shifts(find_shifts(best), len(best))
    label = LABELS[order][place]
    if overlap != "drop":
        prevails = place >= WINDOW if overlap == "post" else place < WINDOW
        keep = prevails | ~np.isin(trial, trial[prevails])
        trial = trial[keep]
        label = label[keep]
    up = np.isin(np.arange(len(best)), trial[label == 1])
    down = np.isin(np.arange(len(best)), trial[label == -1])
    return np.where(answered, up.astype(int) - down, 0)


def curve_around_shifts(best: pd.Series, values: np.ndarray) -> np.ndarray:
    """One person's mean at each of the 16 places around their shifts, ignoring NaN."""
    trial, place = around_shifts(find_shifts(best), len(best))
    return mean_by_place(place, values[trial])


def mean_by_place(place: np.ndarray, values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    counts = np.bincount(place[known], minlength=len(OFFSETS))
    return np.bincount(place[known], values[known], len(OFFSETS)) / np.where(counts, counts, np.nan)
