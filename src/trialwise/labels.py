"""How labels are spelt and matched: those of options, groups, conditions, people and runs.

`label` gives the spelling that outputs use. `match_key` and `id_key` tell whether two spellings
mean the same, and are never shown. `file_label` fits a label into a BIDS file name.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from trialwise.errors import InputError

WHOLE_NUMBER = r"([+-]?\d{1,300})(\.0*)?"
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"


def label(value: object) -> str:
    """One spelling for 2, 2.0 and "2.0". Different numbers keep different labels."""
    return re.sub(r"^([+-]?\d+)\.0*$", r"\1", str(value).strip())


def match_key(value: object) -> str:
    """What 2, 2.0 and +2 have in common, and so do all letter cases and Unicode forms of a word."""
    text = unicodedata.normalize("NFKC", str(value)).strip().casefold()
    if whole := re.fullmatch(WHOLE_NUMBER, text):
        return str(int(whole[1]))  # a float would round long codes
    if re.fullmatch(NUMBER, text):
        return label(float(text) + 0.0)  # adding zero turns -0 into 0
    return text


def id_key(name: object) -> str:
    """What the spellings of one participant, session or run share: sub-01, SUB-01, 01 and 1."""
    return match_key(re.sub("^(sub|ses|run)-", "", str(name).strip(), flags=re.IGNORECASE))


def one_spelling(column: pd.Series, preferred: Iterable[str] = ()) -> pd.Series:
    """Give the labels that match each other their `preferred` spelling, or their commonest."""
    rarest_first = column.value_counts().sort_index().sort_values(kind="stable").index
    spelling = {match_key(value): label(value) for value in [*rarest_first, *preferred]}
    return column.map({value: spelling[match_key(value)] for value in rarest_first}).astype(object)


def natural_order(name: str | None) -> list[tuple[int, int | str]]:
    """A sort key that puts 2 before 10."""
    parts = re.findall(r"\d+|\D+", name or "")
    return [(0, int(part)) if part.isdecimal() else (1, part.casefold()) for part in parts]


@dataclass(frozen=True)
class Difference:
    """One group, session or level minus another."""

    first: str
    second: str

    def __str__(self) -> str:
        return f"{self.first} - {self.second}"


def file_label(name: str | Difference) -> str:
    """A name in letters and digits: `outcome_x_delta` becomes `outcomeXdelta`."""
    if isinstance(name, Difference):
        return f"{file_label(name.first)}Vs{file_label(name.second)}"
    return re.sub("[^A-Za-z0-9]", "", name.replace("_x_", "X"))


def refuse_alike(names: Iterable[str], kind: str) -> None:
    """Refuse names that would share a file name, even where letter case is ignored."""
    seen: dict[str, str] = {}
    for name in names:
        key = file_label(name).lower()
        if key in seen:
            raise InputError(
                f"the {kind} {seen[key]!r} and {name!r} would share a file name. Rename one."
            )
        seen[key] = name
