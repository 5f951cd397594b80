"""What has been read and checked of a study, as the stages are given it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import pandas as pd

from trialwise.errors import InputError
from trialwise.io.dataset import Dataset
from trialwise.io.names import Unit
from trialwise.io.rows import Rows
from trialwise.io.runs import Run
from trialwise.io.scans import Scan
from trialwise.stages.inputs.modelled_events import model_events
from trialwise.study.definition import Study


@dataclass(frozen=True)
class UnitInputs:
    """What one first-level model is made from. `rows` are all of the participant's events."""

    unit: Unit
    runs: list[Run]
    scans: list[Scan]
    rows: Rows

    def events(self, study: Study, trials: pd.DataFrame) -> pd.DataFrame:
        return model_events(study, self.rows, trials, self.runs, self.scans)


@dataclass
class Inputs:
    """A study's checked inputs.

    Attributes
    ----------
    exclusions : (participant, stage, reason) for those left out by rule.
    regressors : each analysis's, in anyone.
    problems : for each participant whose files are faulty, what is wrong.
    unfitted : those among them whose behaviour could not be read.
    """

    study: Study
    dataset: Dataset
    trials: pd.DataFrame = field(default_factory=pd.DataFrame)
    units: list[UnitInputs] = field(default_factory=list)
    regressors: dict[str, set[str]] = field(default_factory=dict)
    exclusions: list[tuple[str, str, str]] = field(default_factory=list)
    problems: dict[str, list[str]] = field(default_factory=dict)
    unfitted: set[str] = field(default_factory=set)

    @contextmanager
    def about(self, participant: str) -> Iterator[None]:
        """Note a problem with one participant, and go on with the others."""
        try:
            yield
        except InputError as error:
            self.problems.setdefault(participant, []).append(str(error))

    def exclusion_table(
        self, behavior_only: bool = False, more: Sequence[tuple[str, str, str]] = ()
    ) -> pd.DataFrame:
        failed = [
            (name, "error", " ".join(x))
            for name, x in self.problems.items()
            if name in self.unfitted or not behavior_only
        ]
        rows = [
            row
            for row in (*self.exclusions, *failed, *more)
            if row[1] != "motion" or not behavior_only
        ]
        return pd.DataFrame(sorted(rows), columns=["participant_id", "stage", "reason"])

    def remarks(self) -> list[str]:
        """What a user should know that is no error."""
        notes = [note for unit in self.units for scan in unit.scans for note in scan.notes]
        lines = [f"Excluded {name}: {reason}." for name, _, reason in self.exclusions] + [
            f"Note: {note}" for note in notes[:5]
        ]
        return lines + (
            [f"Note: {len(notes) - 5} more notes are in the report."] if len(notes) > 5 else []
        )

    @property
    def messages(self) -> list[str]:
        return list(
            dict.fromkeys(message for messages in self.problems.values() for message in messages)
        )
