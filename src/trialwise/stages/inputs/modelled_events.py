"""Pick each modelled event's rows, and give them their trials' values."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trialwise.errors import InputError, located, require
from trialwise.glm.events import check_events, condition_names
from trialwise.io.cells import infer_numbers, row_name, select, to_numbers
from trialwise.io.rows import Rows
from trialwise.io.runs import Run
from trialwise.io.scans import Scan
from trialwise.labels import one_spelling
from trialwise.stages.inputs.trial_table import identify_trials
from trialwise.study.definition import Study
from trialwise.study.sections import Event

# Event tables hold modulators under a prefix, so that one called `duration` or `trial_type` does no harm.
PREFIX = "of_trial:"


def model_events(
    study: Study,
    rows: Rows,
    trials: pd.DataFrame,
    runs: Sequence[Run],
    scans: Sequence[Scan | None],
) -> pd.DataFrame:
    """The modelled events of some of one participant's runs, indexed by the run's position among them.

    `rows` are all the participant's rows, and `trials` their trial table. The result has `event`, `trial_type` (the
    condition), `onset`, `duration`, `missed`, `trial` (the position in `trials`, or -1) and the modulators.
    """
    found, ids = identify_trials(rows, study)
    run = rows.run
    trial_at = {(run[row], ids[row]): position for position, row in enumerate(found)}
    trial = np.array([trial_at.get(key, -1) for key in zip(run, ids, strict=True)])
    places = [position for position, key in enumerate(rows.runs) if key in runs]
    linked = _Linked(study, rows, trials, trial, pd.notna(ids))
    table = pd.concat(
        [linked.event(name, event, np.isin(run, places)) for name, event in study.events.items()]
    )
    table["run"] = np.searchsorted(places, table["run"])
    problems = []
    for number, (source, scan) in enumerate(zip(runs, scans, strict=True)):
        own = table[table["run"] == number]
        try:
            if own.empty and not table.empty:
                raise InputError(
                    "no row is one of the study's [events]. Correct the file, or remove the run."
                )
            check_events(own, scan.frame_times if scan else None)
        except InputError as error:
            problems.append(f"{source.events}: {error}")
    if problems:
        raise InputError("\n".join(problems))
    return table.sort_values(["run", "onset", "trial_type"]).set_index("run")


class _Linked:
    """A participant's rows, each with the position of its trial."""

    def __init__(
        self, study: Study, rows: Rows, trials: pd.DataFrame, trial: np.ndarray, has_id: np.ndarray
    ) -> None:
        self.study, self.trials, self.trial, self.has_id = study, trials, trial, has_id
        self.source, self.rows = rows, rows.table

    def event(self, name: str, event: Event, wanted: np.ndarray) -> pd.DataFrame:
        lasts = event.duration if isinstance(event.duration, str) else None
        self.source.require(
            [
                x
                for x in (*event.where, event.onset, lasts)
                if x in self.rows or x not in self.trials
            ]
        )
        tested = pd.DataFrame(
            {
                key: self.rows[key].to_numpy()
                if key in self.rows
                else self._of_trial(key, slice(None))
                for key in event.where
            },
            self.rows.index,
        )
        picked = np.flatnonzero(select(tested, event.where) & wanted)
        trial = self.trial[picked]
        # A row whose trial has no trial row was cut short, unless it is of a kind that is no trial anyway.
        cut_short = (
            self.has_id[picked]
            & (trial >= 0).any()
            & (event.split_by not in self.study.trials.where)
        )
        missed = np.where(trial < 0, cut_short, self.trials["missed"].to_numpy()[trial] == 1)
        onset = self._times(event.onset, picked).to_numpy() + event.offset
        duration = (
            self._times(lasts, picked).to_numpy() if lasts else np.full(len(picked), event.duration)
        )
        # Without an answer there is no response time: such a trial lasted as long as the longest.
        duration = np.where(
            missed & np.isnan(duration), np.fmax.reduce(duration, initial=0), duration
        )
        columns = {
            "run": self.source.run[picked],
            "event": name,
            "onset": onset,
            "duration": duration,
        }
        columns |= {
            "trial_type": self._conditions(name, event, picked, missed),
            "missed": missed,
            "trial": trial,
        }
        for modulator in self.study.modulators_of(name):
            values = self._column(modulator, picked)
            is_label = modulator in self.study.labels
            values = (infer_numbers if is_label else to_numbers)(values)
            columns[PREFIX + modulator] = (
                values if values.dtype.kind == "f" else one_spelling(values)
            ).to_numpy()
        table = pd.DataFrame(columns, pd.Index(self.rows.index.get_level_values("line")[picked]))
        return table[~(missed & np.isnan(onset))]

    def _times(self, name: str, picked: np.ndarray) -> pd.Series:
        """Unlike other values, a time that a row lacks is never taken from its trial's row."""
        return to_numbers(
            self.rows[name].iloc[picked] if name in self.rows else self._column(name, picked)
        )

    def _of_trial(self, name: str, picked: np.ndarray | slice) -> np.ndarray:
        trial = self.trial[picked]
        return pd.Series(self.trials[name].to_numpy()[trial]).where(trial >= 0).to_numpy()

    def _column(self, name: str, picked: np.ndarray) -> pd.Series:
        """The rows' own values. What they leave empty throughout, and what we computed, comes from their trials."""
        index, is_ours = (
            self.rows.index[picked],
            f"original_{name}" in self.trials or name in self.study.trials.derive,
        )
        if (
            name in self.rows
            and not is_ours
            and (name not in self.trials or self.rows[name].iloc[picked].notna().any())
        ):
            return self.rows[name].iloc[picked]
        with located(self.study.path):
            require("trial column", [name], self.trials.columns)
        if len(picked) and np.mean(self.trial[picked] < 0) > 0.5:
            raise InputError(
                f"{row_name(index[self.trial[picked] < 0])}: these rows need {name} from their trial, but cannot find "
                "it. Under [trials], set `id` to a column that all rows of a trial share."
            )
        return pd.Series(self._of_trial(name, picked), index, name=name)

    def _conditions(
        self, name: str, event: Event, picked: np.ndarray, missed: np.ndarray
    ) -> np.ndarray:
        if not event.split_by:
            return np.full(len(picked), name, object)
        levels = self._column(event.split_by, picked)
        if (bad := levels.isna() & ~missed).any():
            raise InputError(
                f"{row_name(levels.index[bad])} has no {event.split_by} to split by. Fill it in, or narrow `where`."
            )
        is_alone = sum(bool(other.split_by) for other in self.study.events.values()) == 1

        levels = one_spelling(levels)
        with located(f"{self.study.path}: [events.{name}] split_by"):
            names = condition_names(levels.dropna().unique())
        for level, text in names.items():
            stands_alone = (
                is_alone
                and text[0].isalpha()
                and text.casefold() not in map(str.casefold, self.study.events)
            )
            names[level] = self.study.spell(text if stands_alone else f"{name}_{text}")
        return np.where(missed, name, levels.map(names).to_numpy(object))
