"""How a trial table is read: who learns, when they start afresh, and what is on offer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import NO_OPTION, TrialArrays, number_options
from trialwise.errors import InputError, listing, require
from trialwise.labels import label
lazy from trialwise.behavior.responses.base import Response

MOST_OPTIONS = 1000


class Encoded(NamedTuple):
    """The keys of each learner, and their trials."""

    learners: pd.DataFrame
    arrays: TrialArrays


@dataclass(frozen=True)
class Layout:
    """The arguments of `fit_behavior` that say how to read its table."""

    options: Sequence[Any] | None = None
    reset: Sequence[str] = ()
    fit_by: Sequence[str] = ()

    @property
    def keys(self) -> list[str]:
        """The columns that tell apart the learners, who each have parameters of their own."""
        return ["participant_id", *self.fit_by]

    def stretches(self, trials: pd.DataFrame) -> np.ndarray:
        """Number the stretches of rows over which one learner goes on without a reset."""
        return segments(trials, [*self.keys, *self.reset])

    def encode(self, trials: pd.DataFrame, response: Response, sort: bool = True) -> Encoded:
        """The trials of every learner who has a response to score, sorted or as they come."""
        require("trial column", [*self.keys, *self.reset, *response.columns], trials.columns)
        if trials[self.keys].isna().any(axis=None):
            raise InputError(
                f"some trials have no {listing(self.keys)}. Fill it in, or leave those rows out."
            )
        trials = response.read(trials)
        taken = response.took_place(trials) & ~flag(trials, "missed", False)
        scored = taken & response.was_given(trials) & flag(trials, "scored", True)
        learners = trials.loc[scored, self.keys].drop_duplicates()
        if learners.empty:
            raise InputError(
                "there is no answered trial to fit. Check the responses, `missing` and `score`."
            )
        if sort:
            learners = learners.sort_values(self.keys)
        learner = np.where(taken, positions_in(learners, trials), -1)
        return Encoded(learners.reset_index(drop=True), self._to_arrays(trials, learner, scored))

    def _to_arrays(
        self, trials: pd.DataFrame, learner: np.ndarray, scored: np.ndarray
    ) -> TrialArrays:
        """`learner` numbers each row's learner from 0, and is -1 in rows to leave out."""
        table = _tidy(trials, learner >= 0)
        used = np.flatnonzero(learner >= 0)
        used = used[np.argsort(learner[used], kind="stable")]
        rows = table.iloc[used]
        options, offered, pick = _encode_choices(rows, self.options)
        cue = _encode_cues(rows, learner[used])
        feedback = ~flag(rows, "no_feedback", False)
        reward = rows["reward"].to_numpy() if "reward" in rows else np.nan

        counts = np.bincount(learner[used])
        steps = np.arange(counts.max())[:, None]
        real = steps < counts
        at = np.cumsum(counts) - counts + np.minimum(steps, counts - 1)
        stretch = segments(rows, self.reset)[at]
        return TrialArrays(
            table=table,
            options=options,
            n_slots=len(options) * (cue.max() + 1),
            row=used[at],
            real=real,
            offered=offered[at].transpose(0, 2, 1).copy(),
            first_slot=cue[at] * len(options),
            pick=pick[at],
            reward=np.where(feedback, reward, 0)[at],
            feedback=feedback[at],
            scored=scored[used][at] & real,
            restart=np.diff(stretch, axis=0, prepend=-1) != 0,
        )


def positions_in(learners: pd.DataFrame, table: pd.DataFrame) -> np.ndarray:
    """For each row of `table`, the row of `learners` that has its keys, or -1."""
    theirs = pd.MultiIndex.from_frame(table[list(learners.columns)])
    return pd.MultiIndex.from_frame(learners).get_indexer(theirs)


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


def refuse_rows(rows: pd.DataFrame, bad: np.ndarray, problem: str) -> None:
    """Raise if any row is bad, and say where the first one is."""
    if bad.any():
        first = rows[bad].iloc[0]
        keys = [key for key in ("participant_id", "run", "trial") if key in first]
        place = ", ".join(f"{key} {first[key]}" for key in keys)
        raise InputError(f"in {bad.sum()} trial(s), first at {place}, {problem}.")


def _tidy(trials: pd.DataFrame, used: np.ndarray) -> pd.DataFrame:
    """The table with rewards as numbers, and no choice in the rows that are left out."""
    if "choice" in trials:
        trials = trials.assign(choice=trials["choice"].where(used))
    if "reward" in trials:
        trials = trials.assign(reward=pd.to_numeric(trials["reward"], errors="coerce"))
        trials = trials.astype({"reward": float})
    return trials


def _encode_cues(rows: pd.DataFrame, learner: np.ndarray) -> np.ndarray:
    """Each row's cue, numbered within its learner."""
    if "state" not in rows:
        return np.zeros(len(rows), int)
    cues = rows["state"]
    refuse_rows(rows, cues.isna().to_numpy(), "the cue is missing. Fill in the `state` column")
    return cues.groupby(learner).transform(lambda own: pd.factorize(own)[0]).to_numpy(int)


def _encode_choices(
    rows: pd.DataFrame, listed: Sequence[Any] | None
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The options' names, those on offer (rows, most on offer), and the choice's place there."""
    if "choice" not in rows:
        return [""], np.zeros((len(rows), 1), int), np.zeros(len(rows), int)
    options, offered = _encode_offers(rows, listed)
    is_chosen = offered == number_options(rows["choice"], options)[:, None]
    problem = "the choice is not among the options on offer. Check `offered`"
    refuse_rows(rows, ~is_chosen.any(axis=1), problem)
    return options, offered, is_chosen.argmax(axis=1)


def _encode_offers(
    rows: pd.DataFrame, listed: Sequence[Any] | None
) -> tuple[list[str], np.ndarray]:
    options = sorted({label(value) for value in listed or rows["choice"].unique()})
    if "offered" in rows:
        problem = "nothing is on offer. Fill in the `offered` column"
        refuse_rows(rows, rows["offered"].isna().to_numpy(), problem)
        offer_of_row, seen = pd.factorize(rows["offered"])
        offers = [sorted(set(split_offer(offer, options))) for offer in seen]
        if not listed:
            options = sorted(set(options).union(*offers))
    else:
        offer_of_row = np.zeros(len(rows), int)
        offers = [options]
    if not 2 <= len(options) <= MOST_OPTIONS:
        raise InputError(
            f"a learning model needs 2 to {MOST_OPTIONS} options, and the choices hold "
            f"{len(options)} ({listing(options, 5)}). Check the `choice` column, or list the "
            "`options`."
        )
    numbered = np.full((len(offers), max(map(len, offers))), NO_OPTION)
    for line, offer in zip(numbered, offers, strict=True):
        require("option on offer called", offer, options)
        line[: len(offer)] = [options.index(name) for name in offer]
    return options, numbered[offer_of_row]
