"""Shifts of the best option, and the trials around them (Hernaus et al., 2018)."""

import numpy as np
import pandas as pd

from trialwise.errors import require

WINDOW = 8
OFFSETS = np.arange(
    1 - WINDOW, WINDOW + 1
)  # from the last trial of a stage: pre-shift 1-8, post-shift 1-8
LABELS = {"chronological": np.repeat([1, -1, 1, -1], 4), "distance": np.repeat([-1, 1, 1, -1], 4)}
OVERLAPS = ("drop", "post", "pre")


def find_shifts(best: pd.Series) -> np.ndarray:
    """Positions of the last trial before each change in one person's best option."""
    codes = pd.factorize(best.ffill().bfill())[0]
    return np.flatnonzero(np.diff(codes))


def around_shifts(shifts: np.ndarray, n_trials: int) -> tuple[np.ndarray, np.ndarray]:
    """The trials within 8 of each shift, and their places 0-15 in its window. Windows may overlap."""
    trial = shifts[:, None] + OFFSETS
    inside = (trial >= 0) & (trial < n_trials)
    return trial[inside], np.nonzero(inside)[1]


def label_rates(
    best: pd.Series, answered: np.ndarray, order: str = "chronological", overlap: str = "drop"
) -> np.ndarray:
    """+1 on one person's learning-rate trials, -1 on the other trials around a shift, and 0 elsewhere."""
    require("order of labels called", [order], LABELS)
    require("rule for overlaps called", [overlap], OVERLAPS)
    trial, place = around_shifts(find_shifts(best), len(best))
    label, is_post = LABELS[order][place], place >= WINDOW
    if overlap != "drop":
        wins = is_post == (overlap == "post")
        keep = wins | ~np.isin(trial, trial[wins])
        trial, label = trial[keep], label[keep]
    up, down = (np.isin(np.arange(len(best)), trial[label == sign]) for sign in (1, -1))
    return (up.astype(int) - down) * answered


def curve_around_shifts(best: pd.Series, values: np.ndarray) -> np.ndarray:
    """One person's mean at each of the 16 places around their shifts, ignoring NaN."""
    trial, place = around_shifts(find_shifts(best), len(best))
    return mean_by_place(place, values[trial])


def mean_by_place(place: np.ndarray, values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    counts = np.bincount(place[known], minlength=len(OFFSETS))
    return np.bincount(place[known], values[known], len(OFFSETS)) / np.where(counts, counts, np.nan)
