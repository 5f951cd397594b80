"""What is decided once for a study, from everyone's events: codings, contrasts and their names.

Were these inferred for each person, one name could stand for different things in a group test.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from trialwise.errors import InputError, located, require
from trialwise.expressions import calculate, names_in
from trialwise.glm.coding import Coding, code_beta_series, code_ppi, refuse_shared_names
from trialwise.glm.events import Events
from trialwise.glm.terms import Kind, Term, name_terms
from trialwise.labels import label, match_key, one_spelling, refuse_alike
from trialwise.study.definition import Study
from trialwise.study.sections import GLM, PPI, BetaSeries


@dataclass(frozen=True)
class Contrast:
    """A weighted sum of terms. `term` is set if it is one regressor's own, and not a formula."""

    name: str
    terms: tuple[Term, ...]
    weights: tuple[float, ...]
    term: Term | None = None

    @classmethod
    def of(cls, term: Term, name: str) -> Contrast:
        return cls(name, (term,), (1.0,), term)


@dataclass(frozen=True)
class Analysis:
    """A GLM, PPI or beta series: what it tests, and the coding of its `by`."""

    contrasts: tuple[Contrast, ...] = ()
    coding: Coding | None = None

    @property
    def names(self) -> dict[Term, str]:
        """The names of the regressors that are tested."""
        return {contrast.term: contrast.name for contrast in self.contrasts if contrast.term}


Plan = Mapping[str, Analysis]


def plan_analyses(study: Study, events: Events) -> dict[str, Analysis]:
    """Every analysis of a study by name, from everyone's events."""
    plan = {}
    _refuse_merged_levels(events)
    conditions = _list_conditions(study, events)
    for name, glm in study.glms.items():
        with located(f"[glm.{name}] contrasts"):
            plan[name] = _plan_glm(glm, conditions)
    for name, ppi in study.ppi.items():
        with located(f"[ppi.{name}]"):
            plan[name] = _plan_ppi(study, ppi, events)
    for name, (ppi, _) in study.seed_ppis.items():
        section = next(key for key, other in study.ppi.items() if other is ppi)
        plan[name] = plan[section]
    for name, series in study.beta_series.items():
        with located(f"[beta_series.{name}]"):
            plan[name] = _plan_beta_series(series, events)
    return plan


def _refuse_merged_levels(events: Events) -> None:
    """Different people's values of `split_by`, such as <5 and >5, must not become one condition."""
    if "level" not in events.table:
        return
    split = events.table[["event", "level", "trial_type"]].dropna().drop_duplicates()
    for event, rows in split.groupby("event"):
        distinct = rows[~rows["level"].map(match_key).duplicated()]
        with located(f"[events.{event}] split_by"):
            refuse_shared_names(dict(zip(distinct["level"], distinct["trial_type"], strict=True)))


def _list_conditions(study: Study, events: Events) -> dict[str, str]:
    """The event of each condition, sorted. The missed trials of a split event are no condition."""
    split = [name for name, event in study.events.items() if event.split_by]
    is_condition = events.is_answered() | ~events.table["event"].isin(split).to_numpy()
    pairs = events.table.loc[is_condition, ["trial_type", "event"]].drop_duplicates()
    conditions: dict[str, str] = {}
    for condition, event in sorted(pairs.itertuples(index=False)):
        if condition in conditions:
            raise InputError(
                f"the events {conditions[condition]} and {event} would both have a condition "
                f"called {condition}. Rename one of them."
            )
        conditions[condition] = event
    return conditions


def _plan_glm(glm: GLM, conditions: Mapping[str, str]) -> Analysis:
    terms = []
    for condition, event in conditions.items():
        terms.append(Term(Kind.CONDITION, condition))
        terms += [Term(Kind.MODULATOR, condition, name) for name in glm.modulators.get(event, ())]
    return Analysis(_list_contrasts(terms, glm.contrasts, short_names={}))


def _plan_ppi(study: Study, ppi: PPI, events: Events) -> Analysis:
    values = _labels(events, ppi.event, ppi.by)
    coding = code_ppi(values, ppi.generalised, partial(spell_condition, study))
    terms = coding.interactions
    short_names = {term.condition: term for term in terms if term.condition}
    return Analysis(_list_contrasts(terms, ppi.contrasts, short_names), coding)


def _plan_beta_series(series: BetaSeries, events: Events) -> Analysis:
    if series.by is None:
        return Analysis()
    return Analysis(coding=code_beta_series(_labels(events, series.event, series.by)))


def _labels(events: Events, event: str, column: str) -> pd.Series:
    """A column's values at an event. People may spell a name differently, or have numbers only."""
    values = events.values[column][events.is_answered(event)]
    if values.dtype.kind == "f":
        return values
    return one_spelling(values.dropna().map(label))


def _list_contrasts(
    terms: Iterable[Term], formulas: Mapping[str, str], short_names: Mapping[str, Term]
) -> tuple[Contrast, ...]:
    """One for each term, and then the formulas, which may also call terms by `short_names`."""
    names = name_terms(terms)
    known = {**short_names, **{name: term for term, name in names.items()}}
    contrasts = [Contrast.of(term, name) for term, name in names.items()]
    contrasts += [_read_formula(name, formula, known) for name, formula in formulas.items()]
    refuse_alike([contrast.name for contrast in contrasts], "contrasts")
    return tuple(contrasts)


def _read_formula(name: str, formula: str, known: Mapping[str, Term]) -> Contrast:
    used = names_in(formula)
    require("regressor", used, sorted(known))
    if name in known:
        raise InputError(
            f"{name} is the name of a regressor, which has a contrast already. Choose another name."
        )
    weights = calculate(formula, dict(zip(used, np.eye(len(used)), strict=True)))
    # Only a weighted sum agrees with its weights at arbitrary values.
    arbitrary = -np.sqrt(np.arange(2.0, len(used) + 2))
    value = calculate(formula, dict(zip(used, arbitrary, strict=True)))
    if not (used and weights.any() and np.isclose(value, weights @ arbitrary)):
        raise InputError(
            f"{formula!r} is no weighted sum of regressors. Write one like 'a - (b + c) / 2'."
        )
    return Contrast(name, tuple(known[x] for x in used), tuple(weights.tolist()))


def spell_condition(study: Study, condition: str) -> str:
    """A condition named after a value is in lower case, unless a formula spells it otherwise."""
    analyses: list[GLM | PPI] = [*study.glm.values(), *study.ppi.values()]
    formulas = [formula for analysis in analyses for formula in analysis.contrasts.values()]
    for name in (name for formula in formulas for name in names_in(formula)):
        pieces = (name[start : start + len(condition)] for start in range(len(name)))
        for piece in pieces:
            if piece.casefold() == condition.casefold() and name in _usual_names(study, piece):
                return piece
    return condition.casefold()


def _usual_names(study: Study, condition: str) -> set[str]:
    """The names by which a formula may refer to a condition's regressors."""
    terms = [Term(Kind.CONDITION, condition), Term(Kind.INTERACTION, condition)]
    terms += [Term(Kind.MODULATOR, condition, modulator) for modulator in study.modulators]
    return {term.name for term in terms}
