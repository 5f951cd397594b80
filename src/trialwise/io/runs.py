"""One run's files, and the order of a participant's runs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trialwise.errors import InputError, listing
from trialwise.labels import id_key, natural_order
from trialwise.study.sections import Data

RUN_KEYS = ["participant_id", "session", "task", "run"]


@dataclass(frozen=True)
class Run:
    """Where a run's data are.

    `problem` says why its images cannot be used, which does not stop an analysis of behaviour.
    """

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
        if self.problem:
            raise InputError(self.problem)
        path = self.bold or self.timeseries
        if path is None:
            raise InputError(f"{self.events}: this run has no `bold` or `timeseries`. Give one.")
        return path


def without_leading_zeros(run: str) -> str:
    """In BIDS a run is an index, so run-01 is run 1."""
    return re.sub(r"^0+(?=\d)", "", run)


def order_runs(runs: Sequence[Run], data: Data) -> list[Run]:
    """Sort by session, task and run, and refuse runs whose order that leaves open.

    Runs with names, such as "training", keep the order that they came in.
    """
    sessions = [id_key(name) for name in data.sessions]
    are_numbered = all(run.run.isdecimal() for run in runs)

    def position(run: Run) -> tuple:
        return (
            _place(id_key(run.session), sessions),
            tuple(natural_order(run.session)),
            _place(run.task, data.task),
            int(run.run) if are_numbered else 0,
        )

    ordered = sorted(runs, key=position)
    by_label = defaultdict(list)
    for run in ordered:
        by_label[position(run), run.run].append(run)
    for alike in by_label.values():
        if len(alike) > 1:
            raise _ambiguous_order(alike)
    return ordered


def _place(label: str | None, listed: Sequence[str]) -> int:
    return listed.index(label) if label in listed else 0


def _ambiguous_order(alike: list[Run]) -> InputError:
    names = sorted({path.name for run in alike for path in (run.events, run.bold) if path})
    return InputError(
        f"{alike[0].events.parent}: several files are run {alike[0].run} ({listing(names)}). "
        "Number the runs in the order played, or choose with [data] entities, such as "
        'entities = { dir = "AP" }.'
    )
