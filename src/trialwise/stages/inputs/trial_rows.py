"""Find the row of each trial among a participant's events, and the order of the trials."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from trialwise.errors import InputError
from trialwise.io.cells import is_among, row_name, select, to_numbers
from trialwise.io.event_rows import Rows
from trialwise.labels import match_key
from trialwise.study.definition import Study

MOST_TRIALS = 100_000  # a person


class TrialRows(NamedTuple):
    found: np.ndarray  # the position of each trial's row, in the order played
    ids: np.ndarray  # every row's trial id, or None


def identify_trials(person: Rows, study: Study) -> TrialRows:
    settings = study.trials
    person.require([settings.id, *settings.where])
    rows = person.table
    ids = _read_ids(rows, settings.id or "trial")
    found = np.flatnonzero(select(rows, settings.where))
    if settings.id and list(settings.where) == ["trial_type"] and settings.choice in rows:
        found = np.union1d(found, _cut_short(person, ids, found, study))
    if len(found) > MOST_TRIALS:
        raise InputError(
            f"{rows.index[0][0]}: one person has {len(found):,} trials, and the limit is "
            f"{MOST_TRIALS:,}. Check the ids."
        )

    keys = pd.DataFrame({"run": person.run[found], "id": ids[found]})
    is_ambiguous = (keys.duplicated(keep=False) | keys["id"].isna()).to_numpy()
    if study.data.table:
        numbers = pd.to_numeric(keys["id"], errors="coerce").to_numpy(float)
        is_numbered = not is_ambiguous.any() and np.isfinite(numbers).all()
        within_run = numbers if is_numbered else found
    elif settings.id and is_ambiguous.any():
        raise InputError(
            f"{row_name(rows.index[found[is_ambiguous]])}: these trials have no {settings.id}, or "
            "the same one. Give each trial one row, or pick its row with `where` under [trials]."
        )
    else:
        within_run = _onsets(person, ids, found, study)
    found = found[np.lexsort([within_run, person.run[found]])]

    if is_ambiguous.any() and not settings.id:
        counts = pd.Series(found).groupby(person.run[found]).cumcount() + 1
        ids = np.full(len(rows), None)
        ids[found] = counts.astype(str).to_numpy()
    return TrialRows(found, ids)


def _read_ids(rows: pd.DataFrame, column: str) -> np.ndarray:
    if column not in rows:
        return np.full(len(rows), None)
    codes, seen = pd.factorize(rows[column].to_numpy())
    return np.array([*map(match_key, seen), None], object)[codes]


def _cut_short(person: Rows, ids: np.ndarray, found: np.ndarray, study: Study) -> np.ndarray:
    """The last row of each trial that ended unanswered before its trial row."""
    trial_of = list(zip(person.run.tolist(), ids, strict=True))
    whole = {trial_of[row] for row in found}
    is_whole = np.array([trial in whole for trial in trial_of], bool)
    lone = np.flatnonzero(pd.notna(ids) & ~is_whole)
    if not len(lone):
        return lone
    kinds = person.table["trial_type"].to_numpy()
    usual_kinds = set(kinds[is_whole])
    usual = [row for row in lone if kinds[row] in usual_kinds]
    unanswered = is_among(person.table[study.trials.choice], ["n/a", *study.trials.missing])
    answered = {trial_of[row] for row in lone if not unanswered[row]}

    begun = answered & {trial_of[row] for row in usual}
    has_reward = person.table.filter([study.trials.reward]).notna().any(axis=1).to_numpy()
    rewarded = [row for row in lone if trial_of[row] in begun and has_reward[row]]
    mistyped = [row for row in rewarded if kinds[row] not in usual_kinds]
    if mistyped:
        raise InputError(
            f"{row_name(person.table.index[mistyped])}: this trial has a choice and a reward, but "
            "`where` under [trials] selects none of its rows. Correct the trial_type "
            f"{kinds[mistyped[0]]!r}, or add it there."
        )
    last_rows = {trial_of[row]: row for row in usual if trial_of[row] not in answered}
    return np.array(list(last_rows.values()), int)


def _onsets(person: Rows, ids: np.ndarray, found: np.ndarray, study: Study) -> np.ndarray:
    """When each trial happened. One without an onset follows its other rows, or the row above."""
    rows = person.table
    if "onset" not in rows:  # a log under beh/ may have none
        return found
    onset = to_numbers(rows["onset"]).reset_index(drop=True)
    trials = pd.DataFrame({"run": person.run[found], "onset": onset.to_numpy()[found]})
    if trials["onset"].isna().any():
        onset = onset.fillna(onset.groupby([person.run, ids]).transform("max"))
        onset = onset.groupby(person.run).ffill().fillna(-np.inf)
        return onset.to_numpy()[found]
    twice = trials.duplicated(keep=False).to_numpy()
    if twice.any() and (study.trials.choice or study.learning.model):
        raise InputError(
            f"{row_name(rows.index[found[twice]])}: two trials have one onset. Remove one, or set "
            "`where` under [trials]."
        )
    return trials["onset"].to_numpy()
