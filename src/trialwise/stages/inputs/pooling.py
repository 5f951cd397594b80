"""Join everyone's trials into one table."""

from collections.abc import Sequence

import pandas as pd

from trialwise.behavior.layout import split_offer
from trialwise.errors import InputError
from trialwise.io.cells import infer_numbers, numbers_or_codes
from trialwise.labels import match_key, one_spelling
from trialwise.paradigms.registry import label_trials
from trialwise.stages.inputs.new_columns import add_columns, derive, later_formulas
from trialwise.stages.inputs.trial_table import TRIAL_KEYS
from trialwise.study.definition import Study
from trialwise.study.sections import LABEL_ROLES


def pool_trials(tables: Sequence[pd.DataFrame], study: Study) -> pd.DataFrame:
    """With one spelling for each label, numbers as numbers, and the paradigms' labels."""
    trials = pd.concat(tables)
    fit_by = study.learning.fit_by
    roles = [role for role in LABEL_ROLES if role in study.trials.roles]
    if study.trials.choice:
        trials = _one_spelling_of_options(trials, roles, study.trials.options)
    splits = [event.split_by for event in study.events.values()]
    sorting = {*splits, *study.labels, *study.learning.reset}
    for name in trials.columns.difference([*TRIAL_KEYS, *roles, *fit_by]):
        if trials[name].dtype.kind == "O":
            read = numbers_or_codes if name in sorting else infer_numbers
            trials[name] = read(trials[name])

    compared = {"state", *fit_by, *sorting, *study.modulators}
    for name in compared.intersection(trials.columns).difference(TRIAL_KEYS):
        if trials[name].dtype.kind == "O" or name in fit_by:
            trials[name] = one_spelling(trials[name])
    trials = add_columns(trials, label_trials(study, trials))
    return derive(trials, later_formulas(study), partly=True)


def _one_spelling_of_options(
    trials: pd.DataFrame, roles: list[str], listed: list[str]
) -> pd.DataFrame:
    is_told_apart_by_case = len(set(map(match_key, listed))) < len(listed)
    if is_told_apart_by_case:
        return trials
    choice = one_spelling(trials["choice"], listed)
    if not listed:
        _refuse_mixed_case(trials["choice"], choice)
    options = listed or list(choice.dropna().unique())
    columns = {role: one_spelling(trials[role], options) for role in roles if role != "state"}
    if "offered" in columns:
        columns["offered"] = _respell_offers(columns["offered"], options)
    return trials.assign(**columns)


def _refuse_mixed_case(written: pd.Series, choice: pd.Series) -> None:
    """Within one file, `a` and `A` may well be two options."""
    files = written.index.get_level_values("file")
    counts = written.astype("str").str.strip("0.").groupby([files, choice.to_numpy()]).nunique()
    file, option = counts.idxmax()
    if counts.max() > 1 and not option[-1].isdigit():
        raise InputError(
            f"{file}: the choice {option!r} is written in several letter cases. List the `options` "
            "under [trials], to say whether they are one option or more."
        )


def _respell_offers(offers: pd.Series, options: list[str]) -> pd.Series:
    spelling = {match_key(option): option for option in options}

    def respell(offer: str) -> str:
        return ",".join(spelling.get(match_key(x), x) for x in split_offer(offer, options))

    return offers.map({offer: respell(offer) for offer in offers.dropna().unique()})
