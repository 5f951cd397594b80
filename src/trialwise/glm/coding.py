"""How the values of a column become conditions or weights, decided from everyone's values."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

import numpy as np
import pandas as pd

from trialwise.errors import InputError, listing
from trialwise.glm.events import centre
from trialwise.glm.terms import Kind, Term
from trialwise.labels import label, match_key

MOST_CONDITIONS = 20  # of a PPI or a beta series


class Scheme(StrEnum):
    LABELS = auto()  # +1 against -1; a 0 marks no condition
    NUMBERS = auto()  # centred, beside a term that all the events share
    NAMES = auto()  # a condition for each value

    @property
    def wording(self) -> str:
        return {
            Scheme.LABELS: "+1 against -1",
            Scheme.NUMBERS: "numbers centred within each person",
            Scheme.NAMES: "a condition for each value",
        }[self]


@dataclass(frozen=True)
class Coding:
    """What a column's values stand for. `conditions` has each one's name, by its `match_key`."""

    scheme: Scheme
    conditions: dict[str, str] = field(default_factory=dict)

    @property
    def interactions(self) -> list[Term]:
        """The terms of a PPI that are tested."""
        if self.scheme is Scheme.NAMES:
            return [Term(Kind.INTERACTION, name) for name in self.conditions.values()]
        return [Term(Kind.INTERACTION)]

    @property
    def compared(self) -> list[str]:
        """The conditions of a beta series that are compared."""
        unlabelled = match_key(0) if self.scheme is Scheme.LABELS else None
        return sorted(name for key, name in self.conditions.items() if key != unlabelled)

    def condition_of(self, values: pd.Series) -> pd.Series:
        """Each value's condition; NaN where it is empty."""
        found = values.dropna().unique()
        return values.map({value: self.conditions[match_key(value)] for value in found})

    def weights(self, values: pd.Series) -> dict[Term, np.ndarray]:
        """The events' weights in each interaction. A condition that does not occur has none."""
        if self.scheme is Scheme.NAMES:
            conditions = self.condition_of(values).to_numpy(object)
            members = {term: conditions == term.condition for term in self.interactions}
            return {term: inside.astype(float) for term, inside in members.items() if inside.any()}
        numbers = pd.to_numeric(values).astype(float).to_numpy()
        known = ~np.isnan(numbers)
        if self.scheme is Scheme.LABELS:
            return {Term(Kind.INTERACTION): np.where(known, numbers, 0)}
        # A change in coupling that all events share must not pass for one that follows the values.
        return {
            Term(Kind.INTERACTION): centre(numbers, known),
            Term(Kind.COMMON_INTERACTION): known.astype(float),
        }


def code_ppi(
    values: pd.Series, generalised: bool = False, spell: Callable[[str], str] = str
) -> Coding:
    """The coding of a PPI's psychological variable. `spell` has the last word on names."""
    found = values.dropna()
    numbers = pd.to_numeric(found, errors="coerce")
    if generalised or numbers.isna().any():
        return Coding(Scheme.NAMES, _conditions(found, spell))
    # Events that all have one label are set against the time between them.
    is_one_label = set(numbers) in ({1}, {-1}, {0})
    return Coding(Scheme.LABELS if is_one_label or _are_labels(numbers) else Scheme.NUMBERS)


def code_beta_series(values: pd.Series) -> Coding:
    """The conditions within which a beta series' correlations are compared."""
    found = values.dropna()
    numbers = pd.to_numeric(found, errors="coerce")
    scheme = Scheme.LABELS if _are_labels(numbers) else Scheme.NAMES
    return Coding(scheme, _conditions(found, str.casefold))


def _are_labels(numbers: pd.Series) -> bool:
    """Labels need both signs: 0 and 1 are two conditions, and so are 0 and -1."""
    return set(numbers) - {0} == {-1, 1}


def _conditions(values: pd.Series, spell: Callable[[str], str]) -> dict[str, str]:
    levels = sorted(values.unique(), key=str)
    if len(levels) > MOST_CONDITIONS:
        raise InputError(
            f"{values.name} has {len(levels)} conditions ({listing(levels, 4)}), and the limit is "
            f"{MOST_CONDITIONS}. Name a column with fewer values."
        )
    return {match_key(level): spell(name) for level, name in condition_names(levels).items()}


def condition_names(levels: Iterable[Any]) -> dict[Any, str]:
    """Each value as part of a column's name, in letters, digits and underscores."""
    names = {level: _as_name(level) for level in levels}
    refuse_shared_names(names)
    return names


def refuse_shared_names(names: Mapping[Any, str]) -> None:
    """Two values must not become one condition."""
    first_with: dict[str, Any] = {}
    for level, name in names.items():
        if name.casefold() in first_with:
            raise InputError(
                f"the conditions {first_with[name.casefold()]!r} and {level!r} would both be "
                f"called {name}. Spell one in other letters."
            )
        first_with[name.casefold()] = level


def _as_name(level: object) -> str:
    """-1 becomes `minus1`, CS- `CS_minus` and CS+ `CS_plus`."""
    text = re.sub("^-", "minus", label(level))
    text = re.sub("-$", "_minus", text)
    text = text.replace("+", "_plus").removeprefix("_")
    return re.sub("[^A-Za-z0-9]", "_", text)
