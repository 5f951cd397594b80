"""Draw the outcomes of simulated choices from those that people really met."""

from typing import NamedTuple

import numpy as np

NEAREST = 12  # of a person's own outcomes for an option, from which a simulated one is drawn


class Seen(NamedTuple):
    """The rows of a trial table in which an outcome was seen, with its option and its size."""

    rows: np.ndarray
    option: np.ndarray
    reward: np.ndarray


class Pool:
    """The outcomes seen for each option in each context, which `context` gives for every row."""

    def __init__(self, seen: Seen, context: np.ndarray, n_options: int, window: int) -> None:
        self._context = context
        self._n_options = n_options
        self._window = window
        places = self._first_place(seen.rows, seen.option) + seen.rows
        order = np.argsort(places)
        self._places = places[order]
        self._rewards = np.append(seen.reward[order], np.nan)

    def draw(self, rows: np.ndarray, option: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One of the `window` outcomes that lie nearest to each row; NaN if there are none."""
        base = self._first_place(rows, option)
        first = np.searchsorted(self._places, base)
        here = np.searchsorted(self._places, base + rows)
        stop = np.searchsorted(self._places, base + len(self._context))
        size = np.minimum(stop - first, self._window)
        start = np.clip(here - self._window // 2, first, stop - size)
        drawn = start + (rng.random(len(rows)) * size).astype(int)
        return self._rewards[np.where(size > 0, drawn, -1)]

    def _first_place(self, rows: np.ndarray, option: np.ndarray) -> np.ndarray:
        """Places sort outcomes by context, then by option, then by row."""
        return (self._context[rows] * self._n_options + option) * len(self._context)


class OutcomesAsSeen:
    """Pays what the person got for that option in that situation, nearest in time.

    Failing that, it pays what anyone got for it there, and then what that cue paid for anything.
    Each of `stretch`, `cue` and `situation` numbers the rows of the table.
    """

    def __init__(
        self,
        seen: Seen,
        n_options: int,
        stretch: np.ndarray,
        cue: np.ndarray,
        situation: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        n_rows = len(cue)
        own_situation = stretch * (situation.max() + 1) + situation
        self._own = Pool(seen, own_situation, n_options, NEAREST)
        self._anyones = Pool(seen, situation, n_options, n_rows)
        self._cues = Pool(seen._replace(option=np.zeros_like(seen.option)), cue, 1, n_rows)
        self._has_cues = cue.any()
        self._rewards = seen.reward
        self._rng = rng

    def __call__(self, rows: np.ndarray, option: np.ndarray) -> np.ndarray:
        own = self._own.draw(rows, option, self._rng)
        anyones = self._anyones.draw(rows, option, self._rng)
        anything = self._rng.choice(self._rewards, len(rows))
        found = np.where(np.isnan(own), anyones, own)
        unseen = np.isnan(found)
        if unseen.any() and self._has_cues:
            found[unseen] = self._cues.draw(rows[unseen], 0 * option[unseen], self._rng)
        return np.where(np.isnan(found), anything, found)
