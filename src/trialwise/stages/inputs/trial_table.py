"""Turn the rows of one participant's events into their trial table."""

import numpy as np
import pandas as pd

from trialwise.errors import InputError, listing, require
from trialwise.expressions import names_in
from trialwise.io.cells import is_among, row_name, select, to_numbers
from trialwise.io.event_rows import Rows
from trialwise.io.runs import RUN_KEYS
from trialwise.labels import match_key
from trialwise.stages.inputs.new_columns import add_columns, derive
from trialwise.stages.inputs.trial_rows import TrialRows, identify_trials
from trialwise.study.definition import Study
from trialwise.study.sections import LABEL_ROLES, Trials

TRIAL_KEYS = [*RUN_KEYS, "trial"]


def make_trials(rows: Rows, study: Study) -> pd.DataFrame:
    """Their rows' own columns, and ours."""
    settings = study.trials
    trial_rows = identify_trials(rows, study)
    own = _own_columns(rows, trial_rows, study)
    missed = _find_missed(own, settings)
    no_feedback = select(own, settings.no_feedback, default=False)

    ours: dict[str, object] = {"trial": trial_rows.ids[trial_rows.found]}
    ours |= {role: own[name] for role, name in settings.roles.items()}
    if settings.choice:
        ours["choice"] = own[settings.choice].mask(missed)
    if settings.response:
        responses = own[settings.response]
        ours["response"] = to_numbers(responses.mask(missed | _is_empty(responses, settings)))
    if settings.reward:
        ours["reward"] = _rewards(own[settings.reward], ~missed & ~no_feedback, study)
    ours["missed"] = missed
    if study.learning.model or settings.choice or settings.missed:
        ours["no_feedback"] = no_feedback
        ours["scored"] = select(own, study.learning.score)

    if study.learning.model:  # a fit reads these names, so columns that merely have them step aside
        unused = [role for role in (*LABEL_ROLES, "reward") if role not in settings.roles]
        own = own.rename(columns={role: f"original_{role}" for role in unused})
    sources = settings.roles | {"trial": settings.id or "trial"}
    # The study's own rewards are kept beside ours, which may be recoded.
    replaced = [role for role, name in sources.items() if name == role and role != "reward"]
    return add_columns(own.drop(columns=replaced, errors="ignore"), ours)


def _own_columns(rows: Rows, trial_rows: TrialRows, study: Study) -> pd.DataFrame:
    """The study's columns in the trials' rows, with those that can be derived from them."""
    settings = study.trials
    learning = study.learning
    named = [*settings.roles.values(), *settings.missed, *settings.no_feedback, *learning.score]
    made_here = {*settings.derive, *(settings.roles.keys() - settings.roles.values())}
    rows.require([x for x in (*named, *learning.reset, *learning.fit_by) if x not in made_here])
    own = rows.table.iloc[trial_rows.found]
    if settings.id and settings.where:
        own = own.assign(**_from_other_rows(rows, trial_rows, settings))
    for name, formula in settings.derive.items():
        if name in own or name in names_in(formula):
            raise InputError(
                f"{study.path}: derive makes new columns, and {name} exists already. Choose "
                "another name."
            )
    own = derive(own, settings.derive, partly=True)
    require("column", named, own.columns)
    return own


def _from_other_rows(rows: Rows, trial_rows: TrialRows, settings: Trials) -> dict[str, pd.Series]:
    """The columns that are empty in all trial rows, where each trial's other rows agree on them."""
    own = rows.table.iloc[trial_rows.found]
    is_empty = pd.isna(own.to_numpy()[select(own, settings.where)]).all(axis=0)
    empty = [name for name in own.columns[is_empty] if name not in RUN_KEYS]
    if not empty:
        return {}
    by_trial = rows.table[empty].groupby([rows.run, trial_rows.ids])
    return {
        name: by_trial[name].transform("first").iloc[trial_rows.found]
        for name in empty
        if by_trial[name].nunique().max() == 1
    }


def _is_empty(answers: pd.Series, settings: Trials) -> np.ndarray:
    return is_among(answers, ["n/a", *settings.missing])


def _find_missed(own: pd.DataFrame, settings: Trials) -> np.ndarray:
    """A trial without a choice is missed. One without a number is only if it has no outcome."""
    missed = select(own, settings.missed, default=False)
    if settings.choice:
        return missed | _is_empty(own[settings.choice], settings)
    if not settings.response:
        return missed
    unanswered = _is_empty(own[settings.response], settings)
    if not settings.reward:
        return missed | unanswered
    if "n/a" in map(match_key, settings.reward_values):
        return missed
    return missed | (unanswered & own[settings.reward].isna().to_numpy())


def _rewards(column: pd.Series, has_outcome: np.ndarray, study: Study) -> pd.Series:
    column = column.where(has_outcome)
    codes = study.trials.reward_values
    if codes:
        values = {match_key(code): value for code, value in codes.items()}
        recoded = {x: values.get(match_key(x), np.nan) for x in column.dropna().unique()}
        rewards = column.map(recoded).astype(float)
        rewards = rewards.mask(column.isna() & has_outcome, values.get("n/a", np.nan))
    else:
        rewards = to_numbers(column)
    is_needed = has_outcome if study.learning.model else column.notna()
    bad = column[rewards.isna() & is_needed]
    if bad.empty:
        return rewards
    place = f"{row_name(bad.index)}: {column.name}"
    if pd.isna(bad.iloc[0]):
        raise InputError(
            f"{place} is empty on an answered trial. Fill it in, or mark such rows with "
            "`no_feedback` or `missed`."
        )
    raise InputError(
        f"{place} is {bad.iloc[0]!r}, which `reward_values` ({listing(codes)}) does not cover. "
        "Add it."
    )
