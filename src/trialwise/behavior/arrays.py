"""A trial table as arrays, so that many people's trials can be stepped through together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from trialwise.errors import InputError, listing, require
from trialwise.labels import label

MOST_OPTIONS = 1000


@dataclass(frozen=True)
class Choices:
    """Answered trials. Arrays have shape (steps, ..., people), and repeat a person's last trial as padding.

    Each cue has values of its own: option `o` under cue `c` lives in slot `c * len(options) + o`.
    """

    table: pd.DataFrame
    options: list[Any]
    n_slots: int
    row: np.ndarray  # position in `table`
    real: np.ndarray  # false for padding
    offered: np.ndarray  # (steps, most on offer, people) options; -1 where fewer are on offer
    first_slot: np.ndarray
    pick: np.ndarray  # position of the choice in `offered`
    reward: np.ndarray
    feedback: np.ndarray
    scored: np.ndarray
    restart: np.ndarray
    instructed: np.ndarray  # option, or -1
    columns: dict[str, np.ndarray] = field(
        default_factory=dict
    )  # the table's columns that models have read

    @property
    def n_people(self) -> int:
        return self.row.shape[1]

    @cached_property
    def people(self) -> np.ndarray:
        return np.arange(self.n_people)

    @cached_property
    def always_offers_all(self) -> bool:
        return self.offered.shape[1] == self.n_slots and bool((self.offered >= 0).all())

    @cached_property
    def is_ragged(self) -> bool:
        return bool((self.offered < 0).any())

    @property
    def chance_log_likelihood(self) -> np.ndarray:
        return -(np.log((self.offered >= 0).sum(axis=1)) * self.scored).sum(axis=0)

    def of(self, people: np.ndarray | slice) -> Self:
        """These people's trials only."""
        n_steps = self.real[:, people].sum(axis=0).max()
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        arrays: dict[str, Any] = {
            name: value[:n_steps, ..., people]
            for name, value in values.items()
            if type(value) is np.ndarray
        }
        return replace(self, **arrays)

    def option_at(self, step: int) -> np.ndarray:
        return self.offered[step, self.pick[step], self.people]

    def column(self, name: str) -> np.ndarray:
        if name not in self.columns:
            require("trial column", [name], self.table.columns)
            self.columns[name] = self.table[name].to_numpy()
        return self.columns[name]


class Trial:
    """One step of everyone's trials, as a model sees it.

    Attributes
    ----------
    chosen, offered : indices for `state.q`, giving shapes (people, sets) and (offered, people, sets).
    reward, feedback : shape (people, 1). `trial["name"]` is any other column, in the same shape.
    is_repeat, is_instructed : which options on offer were chosen last time, or are the instructed one.
    """

    def __init__(self, choices: Choices, step: int, dtype: type = np.float64) -> None:
        self._choices, self._step, self._dtype = choices, step, dtype
        self._options = choices.offered[step]
        self.reward: np.ndarray = choices.reward[step, :, None].astype(dtype)
        self.feedback = choices.feedback[step, :, None]
        self.picked = (choices.pick[step], choices.people)
        self.offered: Any = slice(None)
        self.chosen = self.picked
        if not choices.always_offers_all:
            slots = choices.first_slot[step] + np.maximum(self._options, 0)
            self.offered, self.chosen = (
                (slots, choices.people),
                (slots[self.picked], choices.people),
            )
        self.padding: np.ndarray | None = None
        if choices.is_ragged:
            self.padding = np.where(self._options < 0, -np.inf, 0).astype(dtype)[..., None]

    def __getitem__(self, name: str) -> np.ndarray:
        values = self._choices.column(name)[self._choices.row[self._step], None]
        return values.astype(self._dtype) if values.dtype.kind in "fiu" else values

    def is_option(self, name: Any) -> np.ndarray:
        """Which option on offer has this label: shape (offered, people, 1)."""
        names = [str(option) for option in self._choices.options]
        require("option", [str(name)], names)
        return (self._options == names.index(str(name)))[..., None]

    @property
    def is_offered(self) -> np.ndarray:
        """False for the places that pad a shorter offer."""
        return (self._options >= 0)[..., None]

    @property
    def is_repeat(self) -> np.ndarray:
        previous = self._choices.option_at(self._step - 1)
        return ((self._options == previous) & ~self._choices.restart[self._step])[..., None]

    @cached_property
    def is_instructed(self) -> np.ndarray:
        return ((self._options == self._choices.instructed[self._step]) & (self._options >= 0))[
            ..., None
        ]

    @property
    def chose_instructed(self) -> np.ndarray:
        return self.is_instructed[self.picked]

    @property
    def instructed_slots(self) -> np.ndarray:
        """Which values belong to the instructed option: shape (options, people, 1)."""
        options = np.arange(self._choices.n_slots) % len(self._choices.options)
        return (options[:, None] == self._choices.instructed[self._step])[..., None]


def split_offer(offer: Any, options: Sequence[Any] = ()) -> list[str]:
    """The options named in `A,B` or `AB`."""
    text = label(offer)
    if re.search(r"[,;|\s]", text):
        return [label(part) for part in re.split(r"[,;|\s]+", text) if part]
    return [text] if text in options else list(text)


def flag(trials: pd.DataFrame, name: str, default: bool) -> np.ndarray:
    """An optional true-or-false column."""
    if name not in trials:
        return np.full(len(trials), default)
    if not trials[name].isin([False, True]).all():
        raise InputError(
            f"the column {name} must be true or false in every row. Correct it, or rename it."
        )
    return trials[name].to_numpy(bool)


def segments(trials: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """Number the stretches of rows over which none of `columns` changes."""
    if not columns:
        return np.zeros(len(trials), int)
    codes = trials.groupby(list(columns), sort=False, dropna=False).ngroup().to_numpy()
    return np.cumsum(np.diff(codes, prepend=codes[:1]) != 0)


def encode_choices(
    trials: pd.DataFrame,
    person: np.ndarray,
    options: Sequence[Any] | None = None,
    reset: Sequence[str] = (),
) -> Choices:
    """Encode the answered rows of a trial table; `person` numbers each row's learner from 0."""
    answered = np.flatnonzero(trials["choice"].notna())
    answered = answered[np.argsort(person[answered], kind="stable")]
    rows, counts = trials.iloc[answered], np.bincount(person[answered])
    names, offered = _encode_offers(rows, options)
    matches = offered == _encode_options(rows["choice"], names)[:, None]
    reward = pd.to_numeric(rows["reward"], errors="coerce").to_numpy(float)
    feedback = ~flag(rows, "no_feedback", False)
    _refuse(
        rows, ~matches.any(axis=1), "the choice is not among the options on offer. Check `offered`"
    )
    _refuse(
        rows,
        feedback & ~np.isfinite(reward),
        "the reward is no number. Give one, or set `no_feedback`",
    )
    cue = np.zeros(len(rows), int)
    if "state" in rows:
        _refuse(
            rows, rows["state"].isna().to_numpy(), "the cue is missing. Fill in the `state` column"
        )
        cue = rows["state"].groupby(person[answered]).transform(lambda cues: pd.factorize(cues)[0])
        cue = cue.to_numpy(int)
    steps = np.arange(counts.max())[:, None]
    at = np.cumsum(counts) - counts + np.minimum(steps, counts - 1)
    real, stretch = steps < counts, segments(rows, reset)[at]
    instructed = (
        _encode_options(rows["instructed"], names)
        if "instructed" in rows
        else np.full(len(rows), -1)
    )
    return Choices(
        table=trials,
        options=names,
        n_slots=len(names) * (cue.max() + 1),
        row=answered[at],
        real=real,
        offered=offered[at].transpose(0, 2, 1).copy(),
        first_slot=cue[at] * len(names),
        pick=matches.argmax(axis=1)[at],
        reward=np.where(feedback, reward, 0)[at],
        feedback=feedback[at],
        scored=flag(rows, "scored", True)[at] & real,
        restart=np.diff(stretch, axis=0, prepend=-1) != 0,
        instructed=instructed[at],
    )


def _encode_options(column: pd.Series, names: list[str]) -> np.ndarray:
    codes, seen = pd.factorize(column)
    labels = [label(value) for value in seen]
    require(f"option (in the {column.name} column) called", labels, names)
    return np.array([*map(names.index, labels), -1])[codes]


def _encode_offers(
    rows: pd.DataFrame, options: Sequence[Any] | None
) -> tuple[list[str], np.ndarray]:
    """The options' names, and those on offer in each row: shape (rows, most on offer)."""
    names = sorted({label(value) for value in (options or rows["choice"].unique())})
    codes, offers = np.zeros(len(rows), int), [names]
    if "offered" in rows:
        _refuse(
            rows,
            rows["offered"].isna().to_numpy(),
            "nothing is on offer. Fill in the `offered` column",
        )
        codes, seen = pd.factorize(rows["offered"])
        offers = [sorted(set(split_offer(offer, names))) for offer in seen]
        names = names if options else sorted(set(names).union(*offers))
    if not 2 <= len(names) <= MOST_OPTIONS:
        raise InputError(
            f"a learning model needs 2 to {MOST_OPTIONS} options, and the choices hold {len(names)} "
            f"({listing(names, 5)}). Check the `choice` column, or list the `options`."
        )
    table = np.full((len(offers), max(map(len, offers))), -1)
    for line, offer in zip(table, offers, strict=True):
        require("option on offer called", offer, names)
        line[: len(offer)] = [names.index(name) for name in offer]
    return names, table[codes]


def _refuse(rows: pd.DataFrame, bad: np.ndarray, problem: str) -> None:
    if bad.any():
        first = rows[bad].iloc[0]
        place = ", ".join(
            f"{key} {first[key]}" for key in ("participant_id", "run", "trial") if key in first
        )
        raise InputError(f"in {bad.sum()} trial(s), first at {place}, {problem}.")
