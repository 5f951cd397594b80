"""Turn the rows of events files into the trial table."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import segments, split_offer
from trialwise.errors import InputError, listing, located, require
from trialwise.expressions import calculate, names_in
from trialwise.io.cells import infer_numbers, is_among, row_name, select, to_numbers
from trialwise.io.event_rows import Rows
from trialwise.io.runs import RUN_KEYS
from trialwise.labels import match_key, one_spelling
from trialwise.paradigms.reversal.shifts import label_rates
from trialwise.study.definition import Study

TRIAL_KEYS = [*RUN_KEYS, "trial"]
LABEL_ROLES = ("choice", "best", "offered", "state", "instructed")
MOST_TRIALS = 100_000  # a person


def identify_trials(person: Rows, study: Study) -> tuple[np.ndarray, np.ndarray]:
    """One participant's trial rows (positions, in the order played), and every row's trial id or None."""
    settings, is_table = study.trials, bool(study.data.table)
    person.require([settings.id, *settings.where])
    rows, run = person.table, person.run
    source = settings.id or "trial"
    ids = _plain_ids(rows[source]) if source in rows else np.full(len(rows), None)
    found = np.flatnonzero(select(rows, settings.where))
    if settings.id and list(settings.where) == ["trial_type"] and settings.choice in rows:
        found = np.union1d(found, _cut_short(person, ids, found, study))
    pairs = pd.DataFrame({"run": run[found], "id": ids[found]})
    ambiguous = (pairs.duplicated(keep=False) | pairs["id"].isna()).to_numpy()
    if is_table:
        numbers = pd.to_numeric(pairs["id"], errors="coerce").to_numpy(float)
        is_numbered = not ambiguous.any() and np.isfinite(numbers).all()
        found = found[np.lexsort([numbers if is_numbered else found, run[found]])]
    elif settings.id and ambiguous.any():
        raise InputError(
            f"{row_name(rows.index[found[ambiguous]])}: these trials have no {source}, or the same one. "
            "Give each trial one row, or pick its row with `where` under [trials]."
        )
    else:
        found = found[np.lexsort([_onsets(rows, run, ids, found, study), run[found]])]
    if ambiguous.any() and not settings.id:
        ids = np.full(len(rows), None)
        ids[found] = (pd.Series(found).groupby(run[found]).cumcount() + 1).astype(str).to_numpy()
    if len(found) > MOST_TRIALS:
        raise InputError(
            f"{rows.index[0][0]}: one person has {len(found):,} trials, and the limit is {MOST_TRIALS:,}. "
            "Check the ids."
        )
    return found, ids


def _cut_short(person: Rows, ids: np.ndarray, found: np.ndarray, study: Study) -> np.ndarray:
    """The last row of each trial that ended unanswered before its trial row, such as a cue without an outcome."""
    keys = list(zip(person.run.tolist(), ids, strict=True))
    whole = {keys[row] for row in found}
    if not (
        lone := [row for row, key in enumerate(keys) if key[1] is not None and key not in whole]
    ):
        return found[:0]
    kinds = person.table["trial_type"].to_numpy()
    usual = {kind for kind, key in zip(kinds, keys, strict=True) if key in whole}
    unanswered = is_among(person.table[study.trials.choice], ["n/a", *study.trials.missing])
    answered = {keys[row] for row in lone if not unanswered[row]}
    begun = answered & {keys[row] for row in lone if kinds[row] in usual}
    has_reward = person.table.filter([study.trials.reward]).notna().any(axis=1).to_numpy()
    if slips := [
        row for row in lone if keys[row] in begun and kinds[row] not in usual and has_reward[row]
    ]:
        raise InputError(
            f"{row_name(person.table.index[slips])}: this trial has a choice and a reward, but `where` under [trials] "
            f"selects none of its rows. Correct the trial_type {kinds[slips[0]]!r}, or add it there."
        )
    return np.array(
        list(
            {
                keys[row]: row for row in lone if kinds[row] in usual and keys[row] not in answered
            }.values()
        ),
        int,
    )


def _plain_ids(column: pd.Series) -> np.ndarray:
    codes, seen = pd.factorize(column.to_numpy())
    return np.array([*(match_key(value) for value in seen), None], object)[codes]


def _onsets(
    rows: pd.DataFrame, run: np.ndarray, ids: np.ndarray, found: np.ndarray, study: Study
) -> np.ndarray:
    """When each trial happened. One without an onset follows its other rows, or the row above it."""
    if "onset" not in rows:  # a log under beh/ may have none
        return found
    onset = to_numbers(rows["onset"]).reset_index(drop=True)
    trial_onsets = pd.DataFrame({"run": run[found], "onset": onset.to_numpy()[found]})
    if trial_onsets["onset"].isna().any():
        return (
            onset.fillna(onset.groupby([run, ids]).transform("max"))
            .groupby(run)
            .ffill()
            .fillna(-np.inf)
            .to_numpy()[found]
        )
    if study.trials.choice and (twice := trial_onsets.duplicated(keep=False).to_numpy()).any():
        raise InputError(
            f"{row_name(rows.index[found[twice]])}: two trials have one onset. "
            "Remove one, or set `where` under [trials]."
        )
    return trial_onsets["onset"].to_numpy()


def make_trials(rows: Rows, study: Study) -> pd.DataFrame:
    """One participant's trials: their rows' own columns, and ours. A column of ours moves theirs to `original_*`."""
    settings = study.trials
    found, ids = identify_trials(rows, study)
    sources = {
        role: source for role in (*LABEL_ROLES, "reward") if (source := getattr(settings, role))
    }
    conditions = [*settings.missed, *settings.no_feedback, *study.learning.score]
    needed = [*sources.values(), *conditions, *study.learning.reset, *study.learning.fit_by]
    rows.require(
        [
            name
            for name in needed
            if name not in settings.derive and name not in sources.keys() - sources.values()
        ]
    )
    own = (
        _with_other_rows(rows, found, ids, study)
        if settings.id and settings.where
        else rows.table.iloc[found]
    )
    if taken := [
        name
        for name, formula in settings.derive.items()
        if name in own or name in names_in(formula)
    ]:
        raise InputError(
            f"{study.path}: derive makes new columns, and {taken[0]} exists already. Choose another name."
        )
    own = derive(own, settings.derive, partly=True)
    require("column", [*sources.values(), *conditions], own.columns)
    missed = select(own, settings.missed, default=False)
    if settings.choice:
        missed |= is_among(own[settings.choice], ["n/a", *settings.missing])
    ours: dict[str, object] = {"trial": ids[found]} | {
        role: own[name] for role, name in sources.items()
    }
    no_feedback = select(own, settings.no_feedback, default=False)
    if settings.choice:
        ours["choice"] = own[settings.choice].mask(missed)
    if settings.reward:
        ours["reward"] = _rewards(own[settings.reward], ~missed & ~no_feedback, study)
    flags = {
        "missed": missed,
        "no_feedback": no_feedback,
        "scored": select(own, study.learning.score),
    }
    if (
        study.learning.model
    ):  # the fit reads these names, so columns that merely have them must step aside
        own = own.rename(
            columns={role: f"original_{role}" for role in LABEL_ROLES if role not in sources}
        )
    elif not (settings.choice or settings.missed):
        flags = {"missed": missed}
    same = [
        name
        for name in ours
        if sources.get(name, settings.id or "trial") == name and name != "reward"
    ]
    return add_columns(own.drop(columns=same, errors="ignore"), ours | flags)


def _with_other_rows(rows: Rows, found: np.ndarray, ids: np.ndarray, study: Study) -> pd.DataFrame:
    """The trial rows. A column that is empty in all of them is taken from each trial's other rows."""
    own = rows.table.iloc[found]
    empty = [
        name
        for name in own.columns[
            pd.isna(own.to_numpy()[select(own, study.trials.where)]).all(axis=0)
        ]
        if name not in RUN_KEYS
    ]
    if not empty:
        return own
    by_trial = rows.table[empty].groupby([rows.run, ids])
    return own.assign(
        **{
            name: by_trial[name].transform("first").iloc[found]
            for name in empty
            if by_trial[name].nunique().max() == 1
        }
    )


def _rewards(column: pd.Series, counts: np.ndarray, study: Study) -> pd.Series:
    column, codes = column.where(counts), study.trials.reward_values
    values = {match_key(code): value for code, value in codes.items()}
    rewards = (
        column.map({x: values.get(match_key(x), np.nan) for x in column.dropna().unique()})
        if codes
        else to_numbers(column)
    )
    rewards = rewards.astype(float).mask(column.isna() & counts, values.get("n/a", np.nan))
    if (bad := rewards.isna() & (counts if study.learning.model else column.notna())).any():
        value = column[bad].iloc[0]
        problem = (
            "is empty on an answered trial. Fill it in, or mark such rows with `no_feedback` or `missed`"
            if pd.isna(value)
            else f"is {value!r}, which `reward_values` ({listing(codes)}) does not cover. Add it"
        )
        raise InputError(f"{row_name(column.index[bad])}: {column.name} {problem}.")
    return rewards


def add_columns(table: pd.DataFrame, columns: Mapping[str, object]) -> pd.DataFrame:
    kept = table.rename(columns={name: f"original_{name}" for name in columns})
    return pd.concat(
        [kept.loc[:, ~kept.columns.duplicated()], pd.DataFrame(columns, index=table.index)], axis=1
    )


def derive(trials: pd.DataFrame, formulas: Mapping[str, str], partly: bool = False) -> pd.DataFrame:
    """Add the derived columns, in order. With `partly`, those whose inputs are not there yet are skipped."""
    for name, formula in formulas.items():
        inputs = names_in(formula)
        if partly and not all(
            x in trials and infer_numbers(trials[x]).dtype.kind == "f" for x in inputs
        ):
            continue
        with located(f"derive {name}"):
            require("column", inputs, trials.columns)
        trials = trials.assign(
            **{name: calculate(formula, {x: to_numbers(trials[x]).to_numpy() for x in inputs})}
        )
    return trials


def later_formulas(study: Study) -> dict[str, str]:
    """The formulas to work out again once our columns exist: all but those that our columns come from."""
    sources = {getattr(study.trials, role) for role in (*LABEL_ROLES, "reward")} | set(
        study.learning.fit_by
    )
    return {name: formula for name, formula in study.trials.derive.items() if name not in sources}


def pool_trials(tables: Sequence[pd.DataFrame], study: Study) -> pd.DataFrame:
    """Everyone's trials, with one spelling for each label, numbers as numbers, and `rate_label`."""
    settings, trials = study.trials, pd.concat(tables)
    labels = [role for role in LABEL_ROLES if getattr(settings, role)]
    if settings.choice:
        trials = _one_spelling_of_options(trials, labels, settings.options)
    splits = [event.split_by for event in study.events.values()]
    for name in trials.columns.difference([*TRIAL_KEYS, *labels, *study.learning.fit_by]):
        trials[name] = (
            infer_numbers(trials[name]) if trials[name].dtype.kind == "O" else trials[name]
        )
    for name in {
        "state",
        *study.learning.fit_by,
        *study.learning.reset,
        *study.modulators,
        *splits,
    } - set(TRIAL_KEYS):
        if name in trials and (trials[name].dtype.kind == "O" or name in study.learning.fit_by):
            trials[name] = one_spelling(trials[name])
    if settings.best:
        rate_label = np.zeros(len(trials), int)
        for rows in learning_stretches(trials, study):
            best, answered = trials["best"].iloc[rows], ~trials["missed"].to_numpy()[rows]
            rate_label[rows] = label_rates(
                best, answered, settings.label_order, settings.label_overlap
            )
        trials = add_columns(trials, {"rate_label": rate_label})
    return derive(trials, later_formulas(study), partly=True)


def _one_spelling_of_options(
    trials: pd.DataFrame, labels: list[str], listed: list[str]
) -> pd.DataFrame:
    if len(set(map(match_key, listed))) < len(
        listed
    ):  # the user says that letter case tells options apart
        return trials
    choice = one_spelling(trials["choice"], listed)
    spellings = (
        trials["choice"]
        .astype("str")
        .str.strip("0.")
        .groupby([trials.index.codes[0], choice.to_numpy()])
        .nunique()
    )
    if not listed and spellings.max() > 1 and not spellings.idxmax()[1][-1].isdigit():
        raise InputError(
            f"{trials.index.levels[0][spellings.idxmax()[0]]}: the choice {spellings.idxmax()[1]!r} is written in "
            "several letter cases. List the `options` under [trials], to say whether they are one option or more."
        )
    options = listed or list(choice.dropna().unique())
    columns = {role: one_spelling(trials[role], options) for role in labels if role != "state"}
    if "offered" in columns:
        spelling = {match_key(option): option for option in options}
        offers = {x: split_offer(x, options) for x in columns["offered"].dropna().unique()}
        columns["offered"] = columns["offered"].map(
            {
                x: ",".join(spelling.get(match_key(o), o) for o in offer)
                for x, offer in offers.items()
            }
        )
    return trials.assign(**columns)


def reset_columns(study: Study) -> list[str]:
    """Run 1 of another task or session is another run."""
    return [*study.learning.reset, *(("session", "task") if "run" in study.learning.reset else ())]


def iterations(trials: pd.DataFrame, study: Study) -> np.ndarray:
    """Each trial's number, from 1, among a learner's stretches between resets."""
    stretch = pd.Series(segments(trials, [*study.learner_keys, *reset_columns(study)]))
    return (
        stretch.groupby([trials[key].to_numpy() for key in study.learner_keys])
        .rank("dense")
        .to_numpy(int)
    )


def learning_stretches(trials: pd.DataFrame, study: Study) -> list[np.ndarray]:
    """The positions of each stretch of one person's trials that share parameters. Shifts are sought within these."""
    stretch = segments(trials, study.learner_keys)
    return np.split(np.arange(len(trials)), np.flatnonzero(np.diff(stretch)) + 1)
