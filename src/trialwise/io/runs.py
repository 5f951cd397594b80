"""One run's files, and the labels of participants, sessions and runs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from trialwise.errors import InputError, listing
from trialwise.io.cells import row_name
from trialwise.labels import id_key


@dataclass(frozen=True)
class Run:
    """Where a run's data are. `problem` says why its images cannot be used, which behaviour alone does not mind."""

    participant_id: str
    run: str
    events: Path
    session: str | None = None
    task: str | None = None
    bold: Path | None = None
    timeseries: Path | None = None
    confounds: Path | None = None
    mask: Path | None = None
    t_r: float | None = None
    start_time: float = 0.0
    problem: str | None = None

    @property
    def signal(self) -> Path:
        """The image, or the table that stands in for it."""
        path = self.bold or self.timeseries
        if self.problem or not path:
            raise InputError(
                self.problem or f"{self.events}: this run has no `bold` or `timeseries`. Give one."
            )
        return path


def spell_ids(column: pd.Series, known: Iterable[str] = ()) -> pd.Series:
    """Participant ids as `sub-<label>`, spelt as in `known` where they match one."""
    if column.isna().any():
        raise InputError(
            f"{row_name(column.index[column.isna()])} has no participant_id. Fill it in, or remove the row."
        )
    known = set(known)
    own = {
        name: "sub-" + re.sub(r"^sub-|(?<=\d)\.0$", "", name, flags=re.IGNORECASE)
        for name in column.unique()
    }
    spellings: dict[str, set[str]] = {}
    for name in known or own.values():
        spellings.setdefault(id_key(name), set()).add(name)
    for name, full in own.items():
        matches = {full} if full in known else spellings.get(id_key(name), {full})
        if len(matches) > 1:
            raise InputError(
                f"the ids {listing(sorted(matches))} may be one person or several. Spell each in one way."
            )
        own[name] = next(iter(matches))
    return column.map(own).astype("str")
