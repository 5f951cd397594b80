"""A trial table as arrays, so that many people's trials can be stepped through together."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from trialwise.errors import require
from trialwise.labels import label

NO_OPTION = -1


@dataclass(frozen=True)
class TrialArrays:
    """The trials that were not missed. Arrays have shape (steps, ..., people).

    Those who have fewer trials repeat their last one as padding. Each cue has values of its own:
    option `o` under cue `c` lives in slot `c * len(options) + o`. A task without choices has one
    nameless option, so that its slots are its cues.
    """

    table: pd.DataFrame
    options: list[str]
    n_slots: int
    row: np.ndarray  # position in `table`
    real: np.ndarray  # false for padding
    offered: np.ndarray  # (steps, most on offer, people) options, padded with NO_OPTION
    first_slot: np.ndarray
    pick: np.ndarray  # position of the choice in `offered`
    reward: np.ndarray
    feedback: np.ndarray
    scored: np.ndarray
    restart: np.ndarray
    # What has been read of the table, shared with every subset. A simulation writes here.
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    option_columns: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def n_steps(self) -> int:
        return self.row.shape[0]

    @property
    def n_people(self) -> int:
        return self.row.shape[1]

    @cached_property
    def people(self) -> np.ndarray:
        return np.arange(self.n_people)

    @cached_property
    def has_rewards(self) -> bool:
        return "reward" in self.table

    @cached_property
    def is_ragged(self) -> bool:
        return bool((self.offered == NO_OPTION).any())

    @cached_property
    def always_offers_all(self) -> bool:
        return self.offered.shape[1] == self.n_slots and not self.is_ragged

    def of(self, people: np.ndarray | slice, most_steps: int | None = None) -> Self:
        """These people's trials only, or the first few of them."""
        n_steps = self.real[:most_steps, people].sum(axis=0).max()
        subsets: dict[str, Any] = {}
        for item in fields(self):
            value = getattr(self, item.name)
            if isinstance(value, np.ndarray):
                subsets[item.name] = value[:n_steps, ..., people]
        return replace(self, **subsets)

    def option_at(self, step: int) -> np.ndarray:
        return self.offered[step, self.pick[step], self.people]

    def column(self, name: str) -> np.ndarray:
        """A column of the table, with a value for each of its rows."""
        if name not in self.columns:
            require("trial column", [name], self.table.columns)
            self.columns[name] = self.table[name].to_numpy(copy=True)
        return self.columns[name]

    def option_column(self, name: str) -> np.ndarray:
        """The option that a column names in each row of the table. Without the column, none."""
        if name not in self.option_columns:
            named = pd.Series(None, self.table.index, object, name)
            if name in self.table:
                named = self.table[name].where(self.table["choice"].notna())
            self.option_columns[name] = number_options(named, self.options)
        return self.option_columns[name]

    def set_picks(self, step: int, who: np.ndarray, picks: np.ndarray) -> None:
        """Replace the choices of those who are marked in `who`."""
        self.pick[step, who] = picks
        options = self.option_at(step)[who]
        self.column("choice")[self.row[step, who]] = self._options_as_in_table[options]

    def set_rewards(self, step: int, who: np.ndarray, rewards: np.ndarray) -> None:
        """Replace the rewards of those who are marked in `who`."""
        self.reward[step, who] = rewards
        shown = np.where(self.feedback[step, who], rewards, np.nan)
        self.column("reward")[self.row[step, who]] = shown

    @cached_property
    def _options_as_in_table(self) -> np.ndarray:
        choices = self.table["choice"]
        if choices.dtype.kind in "fiu":
            return np.array(self.options, float)
        seen = {label(value): value for value in choices.dropna().unique()}
        return np.array([seen.get(option, option) for option in self.options], object)


def number_options(column: pd.Series, options: list[str]) -> np.ndarray:
    """The position in `options` of what each cell names; NO_OPTION where it is empty."""
    codes, seen = pd.factorize(column)
    labels = [label(value) for value in seen]
    require(f"option (in the {column.name} column) called", labels, options)
    return np.array([*map(options.index, labels), NO_OPTION])[codes]
