"""Check the study file's events and contrasts against what anyone's data hold."""

import numpy as np
import pandas as pd

from trialwise.errors import InputError, listing, located, require
from trialwise.expressions import calculate, names_in
from trialwise.glm.events import psych_weights
from trialwise.stages.inputs.modelled_events import PREFIX
from trialwise.study.definition import Study

MOST_CONDITIONS = 200


def check_names(study: Study, events: pd.DataFrame) -> dict[str, set[str]]:
    """Refuse what matches nothing in everyone's modelled events, and return each analysis's columns."""
    if unused := [name for name in study.events if name not in set(events["event"])]:
        raise InputError(
            f"no row matches `where` of [events.{unused[0]}]. Check its values against the events files."
        )
    answered = events[~events["missed"]]
    if unanswered := [
        name
        for name in study.events
        if name not in set(answered["event"])
        and not study.trials.where
        and not study.events[name].where.keys() & {study.trials.choice, *study.trials.missed}
    ]:
        raise InputError(
            f"every {unanswered[0]} row counts as a missed trial. If a trial has several rows, set `where` and `id` "
            "under [trials]."
        )
    conditions = dict(zip(answered["trial_type"], answered["event"], strict=True))
    if len(conditions) > MOST_CONDITIONS:
        raise InputError(
            f"there are {len(conditions)} conditions ({listing(conditions, 4)}), and the limit is {MOST_CONDITIONS}. "
            "Check `split_by`."
        )
    for event in study.events:
        for name in study.modulators_of(event):
            if answered.loc[answered["event"] == event, PREFIX + name].isna().all():
                raise InputError(
                    f"{name} is empty at every {event} event. Choose a column that has values there."
                )
    columns = {}
    for name, glm in study.glms.items():
        modulated = [
            f"{c}_x_{x}" for c, event in conditions.items() for x in glm.modulators.get(event, ())
        ]
        columns[name] = {*conditions, *modulated}
        with located(f"[glm.{name}] contrasts"):
            _check_contrasts(glm.contrasts, columns[name])
    for name, ppi in study.ppi.items():
        with located(f"[ppi.{name}]"):
            values = answered.loc[answered["event"] == ppi.event, PREFIX + ppi.by].rename(ppi.by)
            suffixes = [
                study.spell_condition(suffix) for suffix in psych_weights(values, ppi.generalised)
            ]
            columns[name] = {"ppi"} if "" in suffixes else {f"ppi{suffix}" for suffix in suffixes}
            _check_contrasts(
                ppi.contrasts,
                columns[name] | {column.removeprefix("ppi_") for column in columns[name]},
            )
    return columns


def _check_contrasts(formulas: dict[str, str], columns: set[str]) -> None:
    for name, formula in formulas.items():
        used = names_in(formula)
        require("regressor", used, sorted(columns))
        if name in columns:
            raise InputError(
                f"{name} is the name of a regressor, which has a contrast already. Choose another name."
            )
        weights = calculate(formula, dict(zip(used, np.eye(len(used)), strict=True)))
        probe = -np.sqrt(np.arange(2.0, len(used) + 2))
        if (
            not used
            or not weights.any()
            or not np.isclose(
                calculate(formula, dict(zip(used, probe, strict=True))), weights @ probe
            )
        ):
            raise InputError(
                f"{formula!r} is no weighted sum of regressors. Write one like 'a - (b + c) / 2'."
            )
