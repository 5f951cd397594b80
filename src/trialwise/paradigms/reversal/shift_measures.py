"""One person's measures around shifts (Hernaus et al., 2018). Rates without trials are NaN."""

import numpy as np
import pandas as pd

from trialwise.paradigms.reversal.decks import criterion_trials
from trialwise.paradigms.reversal.shifts import (
    OFFSETS,
    WINDOW,
    around_shifts,
    curve_around_shifts,
    find_shifts,
    mean_by_place,
)
from trialwise.paradigms.stays import Stays, share_of

COLUMNS = {
    "rate_label": "+1 on learning-rate trials, -1 on others within 8 of a shift, 0 elsewhere.",
    "stages": "The number of shifts reached.",
    "optimal_choices": "Choices of the best option over answered trials.",
    "perseveration": "The share of choices of the old best option, 2 to 8 trials after a shift.",
    "early_perseveration": "The same, 2 to 5 trials after a shift.",
    "post_shift_win_stay": "Win-stay whose second trial is 3 to 8 trials after a shift.",
    "early_win_stay": "Win-stay whose second trial is 3 to 5 trials after a shift.",
    "early_lose_stay": "Lose-stay whose second trial is 2 to 5 trials after a shift.",
    "alpha_slope": "The least-squares slope of alpha over the 8 trials up to a shift.",
    "alpha_rise": "Mean alpha 1 to 8 trials after a shift, minus that on the trial before it.",
    "alpha_rise_from_2": "The same over trials 2 to 8.",
    "alpha_quadratic": "The orthonormal quadratic contrast of alpha over the 16 positions.",
    "position": "Trials after the shift; 0 is the last trial before it.",
    "old_best": "The share of choices of the option that was best before the shift.",
}


def choice_measures(choice: np.ndarray, best: pd.Series, shifts: np.ndarray) -> dict[str, float]:
    position, persevered = _perseveration(choice, best, shifts)
    is_known = pd.notna(choice) & best.notna().to_numpy()
    return {
        "stages": _count_stages(choice, best),
        "optimal_choices": share_of((choice == best.to_numpy())[is_known]),
        "perseveration": share_of(persevered[position >= 2]),
        "early_perseveration": share_of(persevered[(position >= 2) & (position <= 5)]),
    }


def stay_measures(stays: Stays, shifts: np.ndarray) -> dict[str, float]:
    """Over the pairs of trials that end soon after a shift."""

    def between(first: int, last: int) -> np.ndarray:
        return np.isin(stays.second, shifts[:, None] + np.arange(first, last + 1))

    return {
        "post_shift_win_stay": share_of(stays.stayed[stays.after_win & between(3, 8)]),
        "early_win_stay": share_of(stays.stayed[stays.after_win & between(3, 5)]),
        "early_lose_stay": share_of(stays.stayed[stays.after_loss & between(2, 5)]),
    }


def curves(rows: pd.DataFrame, shifts: np.ndarray) -> dict[str, np.ndarray]:
    """At the 16 positions around shifts: the share of choices of the old best option, and alpha."""
    position, persevered = _perseveration(rows["choice"].to_numpy(object), rows["best"], shifts)
    found = {"position": OFFSETS, "old_best": mean_by_place(position - OFFSETS[0], persevered)}
    if "alpha" in rows and rows["alpha"].dtype.kind == "f":
        found["alpha"] = curve_around_shifts(rows["best"], rows["alpha"].to_numpy())
    return found


def curve_measures(curve: np.ndarray) -> dict[str, float]:
    """From the 16 means of alpha around shifts."""
    linear = np.arange(WINDOW) - (WINDOW - 1) / 2
    squares = (OFFSETS - OFFSETS.mean()) ** 2
    quadratic = (squares - squares.mean()) / np.linalg.norm(squares - squares.mean())
    found = {
        "alpha_slope": curve[:WINDOW] @ linear / (linear @ linear),
        "alpha_rise": curve[WINDOW:].mean() - curve[WINDOW - 1],
        "alpha_rise_from_2": curve[WINDOW + 1 :].mean() - curve[WINDOW - 1],
        "alpha_quadratic": curve @ quadratic,
    }
    # Rounded, so that a constant rate gives exact zeros.
    return {name: round(value, 12) for name, value in found.items()}


def _count_stages(choice: np.ndarray, best: pd.Series) -> int:
    """The number of shifts, and one more if the 8-of-9 rule was met on the very last trial."""
    shifts = find_shifts(best).tolist()
    ends_on_criterion = criterion_trials(choice == best.to_numpy()) == [*shifts, len(best) - 1]
    return len(shifts) + int(ends_on_criterion)


def _perseveration(
    choice: np.ndarray, best: pd.Series, shifts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The answered trials' positions around shifts, and whether the old best option was chosen."""
    trial, place = around_shifts(shifts, len(choice))
    answered = pd.notna(choice[trial])
    old_best = best.ffill().bfill().to_numpy()[trial - OFFSETS[place]]
    return OFFSETS[place][answered], (choice[trial] == old_best)[answered]
