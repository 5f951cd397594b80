"""One trial, as a model sees it."""

from typing import Any

import numpy as np

from trialwise.behavior.arrays import NO_OPTION, TrialArrays
from trialwise.errors import InputError, require
from trialwise.labels import label


class Trial:
    """One step of everyone's trials. `trial["name"]` is any column, with shape (people, 1).

    Attributes
    ----------
    chosen : index
        Of `state.q`, giving shape (people, sets): the chosen option or, without choices, the cue.
    offered : index
        Of `state.q`, giving shape (offered, people, sets).
    picked : index
        Takes the chosen option from any array of shape (offered, people, sets).
    feedback : ndarray of shape (people, 1)
        Whether the outcome was shown.
    """

    def __init__(self, arrays: TrialArrays, step: int, dtype: type = np.float64) -> None:
        self.arrays = arrays
        self.step = step
        self._dtype = dtype
        self._options = arrays.offered[step]
        self._named: dict[str, np.ndarray] = {}
        self.feedback = arrays.feedback[step, :, None]
        self.picked = (arrays.pick[step], arrays.people)
        self.offered: Any = slice(None)
        self.chosen = self.picked
        if not arrays.always_offers_all:
            slots = arrays.first_slot[step] + np.maximum(self._options, 0)
            self.offered = (slots, arrays.people)
            self.chosen = (slots[self.picked], arrays.people)

    def __getitem__(self, name: str) -> np.ndarray:
        values = self.arrays.column(name)[self.arrays.row[self.step], None]
        return values.astype(self._dtype) if values.dtype.kind in "fiu" else values

    @property
    def reward(self) -> np.ndarray:
        """The outcome: shape (people, 1)."""
        if not self.arrays.has_rewards:
            raise InputError(
                "the model learns from rewards, and the trials have none. Give them a column "
                "`reward`; in a study file, name it under [trials]."
            )
        return self.arrays.reward[self.step, :, None].astype(self._dtype)

    @property
    def padding(self) -> np.ndarray | None:
        """Minus infinity at the places that pad a shorter offer, if the task has any."""
        if not self.arrays.is_ragged:
            return None
        return np.where(self.is_offered, 0, -np.inf).astype(self._dtype)

    @property
    def is_offered(self) -> np.ndarray:
        """False at the places that pad a shorter offer: shape (offered, people, 1)."""
        return (self._options != NO_OPTION)[..., None]

    def is_option(self, name: Any) -> np.ndarray:
        """Which option on offer has this label: shape (offered, people, 1)."""
        require("option", [label(name)], self.arrays.options)
        return (self._options == self.arrays.options.index(label(name)))[..., None]

    @property
    def is_repeat(self) -> np.ndarray:
        """Which option on offer was chosen last time: shape (offered, people, 1)."""
        previous = self.arrays.option_at(self.step - 1)
        return ((self._options == previous) & ~self.arrays.restart[self.step])[..., None]

    def is_named_in(self, column: str) -> np.ndarray:
        """Which option on offer a column of the table names: shape (offered, people, 1)."""
        if column not in self._named:
            matches = self._options == self._option_in(column)
            self._named[column] = matches[..., None] & self.is_offered
        return self._named[column]

    def slots_named_in(self, column: str) -> np.ndarray:
        """Which of `state.q` belong to the option that a column names: shape (slots, people, 1)."""
        options = np.arange(self.arrays.n_slots) % len(self.arrays.options)
        return (options[:, None] == self._option_in(column))[..., None]

    @property
    def is_instructed(self) -> np.ndarray:
        """Short for `is_named_in("instructed")`."""
        return self.is_named_in("instructed")

    def _option_in(self, column: str) -> np.ndarray:
        return self.arrays.option_column(column)[self.arrays.row[self.step]]
