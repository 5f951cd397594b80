"""One person's choice measures in a task with shifts (Hernaus et al., 2018). Rates without trials are NaN."""

import numpy as np
import pandas as pd

from trialwise.paradigms.reversal.decks import criterion_trials
from trialwise.paradigms.reversal.shifts import OFFSETS, WINDOW, around_shifts, find_shifts


def _rate(hits: np.ndarray) -> float:
    return hits.mean() if len(hits) else np.nan


def stay_measures(
    choice: np.ndarray, won: np.ndarray, shifts: np.ndarray | None = None
) -> dict[str, float]:
    """Rates over pairs of adjacent answered trials; with `shifts`, also over the pairs that end soon after one."""
    second = np.flatnonzero(pd.notna(choice[1:]) & pd.notna(choice[:-1])) + 1
    stay, after_win = choice[second] == choice[second - 1], won[second - 1]
    found = {
        "switching": _rate(~stay),
        "win_stay": _rate(stay[after_win]),
        "lose_shift": _rate(~stay[~after_win]),
    }
    if shifts is None:
        return found

    def between(first: int, last: int) -> np.ndarray:
        return np.isin(second, shifts[:, None] + np.arange(first, last + 1))

    return found | {
        "post_shift_win_stay": _rate(stay[after_win & between(3, 8)]),
        "early_win_stay": _rate(stay[after_win & between(3, 5)]),
        "early_lose_stay": _rate(stay[~after_win & between(2, 5)]),
    }


def count_stages(choice: np.ndarray, best: pd.Series) -> int:
    """The number of shifts. Under the 8-of-9 rule that includes a criterion met on the very last trial."""
    shifts = find_shifts(best).tolist()
    return len(shifts) + (criterion_trials(choice == best.to_numpy()) == [*shifts, len(best) - 1])


def perseveration(
    choice: np.ndarray, best: pd.Series, shifts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For the answered trials around shifts: their positions, and whether the old best option was chosen."""
    trial, place = around_shifts(shifts, len(choice))
    answered = pd.notna(choice[trial])
    old_best = best.ffill().bfill().to_numpy()[trial - OFFSETS[place]]
    return OFFSETS[place][answered], (choice[trial] == old_best)[answered]


def shift_measures(choice: np.ndarray, best: pd.Series, shifts: np.ndarray) -> dict[str, float]:
    position, persevered = perseveration(choice, best, shifts)
    return {
        "stages": count_stages(choice, best),
        "optimal_choices": _rate(
            (choice == best.to_numpy())[pd.notna(choice) & best.notna().to_numpy()]
        ),
        "perseveration": _rate(persevered[position >= 2]),
        "early_perseveration": _rate(persevered[(position >= 2) & (position <= 5)]),
    }


def curve_measures(curve: np.ndarray) -> dict[str, float]:
    """From the 16 means of alpha around shifts."""
    linear, every = np.arange(WINDOW) - (WINDOW - 1) / 2, (OFFSETS - OFFSETS.mean()) ** 2
    quadratic = (every - every.mean()) / np.linalg.norm(every - every.mean())
    found = {
        "alpha_slope": curve[:WINDOW] @ linear / (linear @ linear),
        "alpha_rise": curve[WINDOW:].mean() - curve[WINDOW - 1],
        "alpha_rise_from_2": curve[WINDOW + 1 :].mean() - curve[WINDOW - 1],
        "alpha_quadratic": curve @ quadratic,
    }
    return {
        name: round(value, 12) for name, value in found.items()
    }  # a constant rate gives exact zeros
