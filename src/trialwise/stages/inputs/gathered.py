"""What has been read and checked of a study, as the stages are given it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import pandas as pd

from trialwise.errors import InputError
from trialwise.glm.events import Events
from trialwise.glm.plan import Plan
from trialwise.io.dataset import Dataset
from trialwise.io.event_rows import Rows
from trialwise.io.names import Unit
from trialwise.io.runs import Run
from trialwise.io.scans import Scan
from trialwise.stages.inputs.modelled_events import model_events
from trialwise.study.definition import Study

MOST_NOTES = 5  # on the console


@dataclass(frozen=True)
class UnitInputs:
    """What one first-level model is made from. `rows` are all of the participant's events."""

    unit: Unit
    runs: list[Run]
    scans: list[Scan]
    rows: Rows

    def events(self, study: Study, trials: pd.DataFrame) -> Events:
        return model_events(study, self.rows, trials, self.runs, self.scans)


@dataclass
class Inputs:
    """A study's checked inputs.

    Attributes
    ----------
    exclusions : (participant, stage, reason) for those left out by rule.
    plan : the analyses, as far as they can be known before any fit.
    problems : for each participant whose files are faulty, what is wrong.
    unfitted : those among them whose behaviour could not be read.
    """

    study: Study
    dataset: Dataset
    trials: pd.DataFrame = field(default_factory=pd.DataFrame)
    units: list[UnitInputs] = field(default_factory=list)
    plan: Plan = field(default_factory=dict)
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
        """Who is left out, at which stage and why. Faulty images leave behaviour in."""
        failed = [
            (name, "error", " ".join(messages))
            for name, messages in self.problems.items()
            if name in self.unfitted or not behavior_only
        ]
        rows = sorted([*self.exclusions, *failed, *more])
        table = pd.DataFrame(rows, columns=["participant_id", "stage", "reason"])
        return table[table["stage"] != "motion"] if behavior_only else table

    def remarks(self) -> list[str]:
        """What a user should know that is no error."""
        notes = [note for unit in self.units for scan in unit.scans for note in scan.notes]
        lines = [f"Excluded {name}: {reason}." for name, _, reason in self.exclusions]
        lines += [f"Note: {note}" for note in notes[:MOST_NOTES]]
        if len(notes) > MOST_NOTES:
            lines.append(f"Note: {len(notes) - MOST_NOTES} more notes are in the report.")
        return lines

    @property
    def messages(self) -> list[str]:
        """Every problem, once."""
        every = [message for messages in self.problems.values() for message in messages]
        return list(dict.fromkeys(every))
