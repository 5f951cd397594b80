"""Pick each modelled event's rows, and give them their trials' values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trialwise.errors import InputError, located, require
from trialwise.glm.coding import condition_names, refuse_shared_names
from trialwise.glm.events import Events, check_events
from trialwise.glm.plan import spell_condition
from trialwise.glm.terms import numbered_name
from trialwise.io.cells import numbers_or_codes, row_name, select, to_numbers
from trialwise.io.event_rows import Rows
from trialwise.io.runs import Run
from trialwise.io.scans import Scan
from trialwise.labels import one_spelling
from trialwise.stages.inputs.trial_rows import identify_trials
from trialwise.study.definition import Study
from trialwise.study.sections import Event

NO_TRIAL = -1
MOST_WITHOUT_TRIAL = 0.5  # if more of an event's rows find no trial, the ids are at fault


def model_events(
    study: Study,
    rows: Rows,
    trials: pd.DataFrame,
    runs: Sequence[Run],
    scans: Sequence[Scan | None],
) -> Events:
    """The modelled events of some of one participant's runs, in order of time.

    `rows` are all the participant's rows, and `trials` their trial table. Events are checked
    against the length of each run that has a scan.
    """
    positions = [position for position, run in enumerate(rows.runs) if run in runs]
    linked = _LinkedRows(study, rows, trials)
    in_runs = np.isin(rows.run, positions)
    events = Events.join([linked.event(name, x, in_runs) for name, x in study.events.items()])
    table = events.table.assign(run=np.searchsorted(positions, events.table["run"]))
    _check_runs(table, runs, scans)
    order = table.reset_index(drop=True).sort_values(["run", "onset", "trial_type"]).index
    table = table.iloc[order].set_index("run")
    return Events(table, events.values.iloc[order].set_axis(table.index))


def spell_splits(study: Study, everyone: Mapping[str, Rows]) -> dict[str, Rows]:
    """Everyone's rows, with one spelling for each value by which an event is split."""
    tables = {person: rows.table for person, rows in everyone.items()}
    for name in {event.split_by for event in study.events.values() if event.split_by}:
        columns = {person: table[name] for person, table in tables.items() if name in table}
        if columns:
            pooled = pd.concat(columns.values(), ignore_index=True).dropna()
            spelling = dict(zip(pooled, one_spelling(pooled), strict=True))
            for person, column in columns.items():
                respelt = column.map(spelling).astype(object)
                tables[person] = tables[person].assign(**{name: respelt})
    return {person: replace(rows, table=tables[person]) for person, rows in everyone.items()}


def _check_runs(table: pd.DataFrame, runs: Sequence[Run], scans: Sequence[Scan | None]) -> None:
    problems = []
    for position, (run, scan) in enumerate(zip(runs, scans, strict=True)):
        own = table[table["run"] == position]
        try:
            if own.empty and not table.empty:
                raise InputError(
                    "no row is one of the study's [events]. Correct the file, or remove the run."
                )
            check_events(own, scan.frame_times if scan else None)
        except InputError as error:
            problems.append(f"{run.events}: {error}")
    if problems:
        raise InputError("\n".join(problems))


class _LinkedRows:
    """A participant's rows, each with its trial's position. `picked` are positions of rows."""

    def __init__(self, study: Study, source: Rows, trials: pd.DataFrame) -> None:
        self.study = study
        self.source = source
        self.rows = source.table
        self.trials = trials
        trial_rows, ids = identify_trials(source, study)
        keys = list(zip(source.run, ids, strict=True))
        trial_at = {keys[row]: position for position, row in enumerate(trial_rows)}
        self.trial = np.array([trial_at.get(key, NO_TRIAL) for key in keys])
        self.has_id = pd.notna(ids)

    def event(self, name: str, event: Event, in_runs: np.ndarray) -> Events:
        """One event's rows, indexed by their lines."""
        duration_column = event.duration if isinstance(event.duration, str) else None
        needed = [*event.where, event.onset, duration_column]
        self.source.require([x for x in needed if x in self.rows or x not in self.trials])
        picked = np.flatnonzero(self._matches(event) & in_runs)
        missed = self._missed(event, picked)
        onset = self._times(event.onset, picked) + event.offset
        levels = self._levels(event, picked, missed)
        lines = pd.Index(self.rows.index.get_level_values("line")[picked])
        columns = {
            "run": self.source.run[picked],
            "event": name,
            "onset": onset,
            "duration": self._durations(event, picked, missed),
            "trial_type": self._conditions(name, levels, missed),
            "level": None if levels is None else levels.mask(missed).to_numpy(),
            "missed": missed,
            "trial": self.trial[picked],
        }
        values = {x: self._values(x, picked) for x in self.study.modulators_of(name)}
        events = Events(pd.DataFrame(columns, lines), pd.DataFrame(values, lines))
        never_happened = missed & np.isnan(onset)
        return events[~never_happened] if never_happened.any() else events

    def _matches(self, event: Event) -> np.ndarray:
        """Which rows meet the event's `where`, by their own values or else their trial's."""
        every_row = np.arange(len(self.rows))
        columns = {
            name: self.rows[name].to_numpy()
            if name in self.rows
            else self._of_trial(name, every_row)
            for name in event.where
        }
        return select(pd.DataFrame(columns, self.rows.index), event.where)

    def _missed(self, event: Event, picked: np.ndarray) -> np.ndarray:
        trial = self.trial[picked]
        has_trial = trial != NO_TRIAL
        # A row with an id but no trial was cut short, unless rows of its kind are no trials anyway.
        belongs_to_trials = has_trial.any() and event.split_by not in self.study.trials.where
        cut_short = self.has_id[picked] & belongs_to_trials
        return np.where(has_trial, self.trials["missed"].to_numpy()[trial] == 1, cut_short)

    def _durations(self, event: Event, picked: np.ndarray, missed: np.ndarray) -> np.ndarray:
        if not isinstance(event.duration, str):
            return np.full(len(picked), event.duration)
        duration = self._times(event.duration, picked)
        # Without an answer there is no response time: such a trial lasted as long as the longest.
        longest = np.fmax.reduce(duration, initial=0)
        return np.where(missed & np.isnan(duration), longest, duration)

    def _times(self, name: str, picked: np.ndarray) -> np.ndarray:
        """Unlike other values, a time that a row lacks is never taken from its trial's row."""
        column = self.rows[name].iloc[picked] if name in self.rows else self._column(name, picked)
        return to_numbers(column).to_numpy()

    def _values(self, name: str, picked: np.ndarray) -> np.ndarray:
        """A modulator's numbers. Only a column that sorts trials `by` it may hold names."""
        column = self._column(name, picked)
        values = numbers_or_codes(column) if name in self.study.labels else to_numbers(column)
        if values.dtype.kind != "f":
            values = one_spelling(values)
        return values.to_numpy()

    def _of_trial(self, name: str, picked: np.ndarray) -> np.ndarray:
        trial = self.trial[picked]
        return pd.Series(self.trials[name].to_numpy()[trial]).where(trial != NO_TRIAL).to_numpy()

    def _column(self, name: str, picked: np.ndarray) -> pd.Series:
        """The rows' own values, or their trials' if we computed it or the rows leave it empty."""
        is_computed = f"original_{name}" in self.trials or name in self.study.trials.derive
        if name in self.rows and not is_computed:
            own = self.rows[name].iloc[picked]
            if name not in self.trials or own.notna().any():
                return own
        with located(self.study.path):
            require("trial column", [name], self.trials.columns)
        index = self.rows.index[picked]
        lacks_trial = self.trial[picked] == NO_TRIAL
        if lacks_trial.sum() > MOST_WITHOUT_TRIAL * len(picked):
            raise InputError(
                f"{row_name(index[lacks_trial])}: these rows need {name} from their trial, but "
                "cannot find it. Under [trials], set `id` to a column that all rows of a trial "
                "share."
            )
        return pd.Series(self._of_trial(name, picked), index, name=name)

    def _levels(self, event: Event, picked: np.ndarray, missed: np.ndarray) -> pd.Series | None:
        """Each row's value of `split_by`, if the event is split."""
        if not event.split_by:
            return None
        levels = self._column(event.split_by, picked)
        lacks_level = levels.isna() & ~missed
        if lacks_level.any():
            raise InputError(
                f"{row_name(levels.index[lacks_level])} has no {event.split_by} to split by. "
                "Fill it in, or narrow `where`."
            )
        return one_spelling(levels)

    def _conditions(self, name: str, levels: pd.Series | None, missed: np.ndarray) -> np.ndarray:
        """Each row's condition. The missed trials of a split event keep the event's name."""
        if levels is None:
            return np.full(len(missed), name, object)
        with located(f"{self.study.path}: [events.{name}] split_by"):
            conditions = _name_conditions(self.study, name, levels.dropna().unique())
        return np.where(missed, name, levels.map(conditions).to_numpy(object))


def _name_conditions(study: Study, event: str, levels: Sequence[str]) -> dict[str, str]:
    """Each level's condition. Its name does not depend on which other levels a person has."""
    is_only_split = sum(bool(other.split_by) for other in study.events.values()) == 1
    event_names = {name.casefold() for name in study.events}
    conditions = {}
    for level, text in condition_names(levels).items():
        stands_alone = is_only_split and text[:1].isalpha() and text.casefold() not in event_names
        name = (text if stands_alone else f"{event}_{text}").casefold()
        if name in event_names:
            name = numbered_name(name, event_names)
        conditions[level] = spell_condition(study, name)
    refuse_shared_names(conditions)
    return conditions
