"""Find a task's runs in a BIDS dataset and in its fMRIPrep derivatives."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from trialwise.errors import InputError, listing, unknown
from trialwise.io.bids_files import BidsFile, inherited_timing, is_listed, list_files, same_label
from trialwise.io.runs import Run, order_runs, without_leading_zeros
from trialwise.study.sections import Data

IMAGE_EXTENSIONS = (".nii", ".nii.gz")
ADDED_BY_FMRIPREP = ("space", "res", "desc", "cohort")


@dataclass(frozen=True)
class Derivative:
    """A kind of file that fMRIPrep writes. Its names changed with version 1.2, and again later."""

    desc: str
    suffixes: tuple[str, ...]
    old_suffix: str  # which came without a desc
    extensions: tuple[str, ...]

    def matches(self, file: BidsFile) -> bool:
        if file.extension not in self.extensions:
            return False
        if "desc" not in file.entities:
            return file.suffix == self.old_suffix
        return file.entities["desc"] == self.desc and file.suffix in self.suffixes


BOLD = Derivative("preproc", ("bold",), "preproc", IMAGE_EXTENSIONS)
MASK = Derivative("brain", ("mask",), "brainmask", IMAGE_EXTENSIONS)
CONFOUNDS = Derivative("confounds", ("timeseries", "regressors"), "confounds", (".tsv",))


class _FoundRun(NamedTuple):
    entities: dict[str, str]
    events: Path


class Layout:
    """A dataset and its derivatives, searched for what a study's [data] section asks for."""

    def __init__(self, root: Path, derivatives: Path, data: Data) -> None:
        self.root = root
        self.derivatives = derivatives
        self.data = data
        self._top_level = {folder: list_files(folder, ["*"]) for folder in (root, derivatives)}
        self._seen: dict[str, set[str]] = {"task": set(), "ses": set()}

    def find_runs(self, participant: str, with_images: bool) -> list[Run]:
        """A participant's runs, in the order played."""
        raw = self._files(self.root, participant)
        derived = self._files(self.derivatives, participant) if with_images else []
        bolds = [file for file in derived if self._is_bold(file)]
        runs = []
        for found in _find_events(raw, [self._as_raw(bold) for bold in bolds]):
            run = self._make_run(participant, found)
            if with_images:
                of_run = [file for file in derived if file.agrees(found.entities)]
                try:
                    run = self._with_images(run, of_run, raw, derived)
                except InputError as error:
                    run = replace(run, problem=str(error))
            runs.append(run)
        return order_runs(_note_unused_images(runs, bolds), self.data)

    def require_labels(self) -> None:
        """Check that someone searched so far has each task and session that the study names."""
        _require_seen("task", self.data.task, self._seen["task"])
        _require_seen("session", self.data.sessions, self._seen["ses"])

    def _files(self, root: Path, participant: str) -> list[BidsFile]:
        """The chosen tasks' files, from the top of the dataset downwards."""
        own = sorted(list_files(root / participant), key=lambda file: len(file.path.parts))
        files = self._top_level[root] + own
        for key, seen in self._seen.items():
            seen.update(file.entities[key] for file in files if key in file.entities)
        return [file for file in files if self._is_chosen(file)]

    def _is_chosen(self, file: BidsFile) -> bool:
        if not is_listed(file.entities.get("task", ""), self.data.task):
            return False
        session = file.entities.get("ses")
        if session and self.data.sessions and not is_listed(session, self.data.sessions):
            return False
        return file.agrees(self.data.entities)

    def _is_bold(self, file: BidsFile) -> bool:
        is_single_echo = "echo" in file.entities
        return BOLD.matches(file) and not is_single_echo and self._in_space(file)

    def _in_space(self, file: BidsFile) -> bool:
        return same_label(file.space, self.data.space)

    def _as_raw(self, file: BidsFile) -> BidsFile:
        """Where the raw image of a preprocessed one would be, which decides what it inherits."""
        path = self.root / file.path.relative_to(self.derivatives)
        return replace(file, path=path, entities=file.entities_without(*ADDED_BY_FMRIPREP))

    def _make_run(self, participant: str, found: _FoundRun) -> Run:
        return Run(
            participant_id=participant,
            run=without_leading_zeros(found.entities.get("run", "1")),
            events=found.events,
            session=found.entities.get("ses"),
            task=next(name for name in self.data.task if same_label(name, found.entities["task"])),
        )

    def _with_images(
        self, run: Run, of_run: list[BidsFile], raw: list[BidsFile], derived: list[BidsFile]
    ) -> Run:
        bold = _at_most_one([file for file in of_run if self._is_bold(file)])
        if bold is None:
            raise self._no_image(run, of_run)
        entities = bold.entities_without("desc")
        beside = [file for file in of_run if file.agrees(entities)]
        mask = _at_most_one([file for file in filter(MASK.matches, beside) if self._in_space(file)])
        confounds = _at_most_one([file for file in beside if CONFOUNDS.matches(file)])
        raw_timing = inherited_timing(self._as_raw(bold), raw)
        derived_timing = inherited_timing(bold, derived)
        return replace(
            run,
            bold=bold.path,
            mask=mask.path if mask else None,
            confounds=confounds.path if confounds else None,
            t_r=(raw_timing | derived_timing).get("RepetitionTime"),
            start_time=derived_timing.get("StartTime", 0.0),
        )

    def _no_image(self, run: Run, of_run: list[BidsFile]) -> InputError:
        spaces = sorted({file.space for file in of_run if BOLD.matches(file)})
        if spaces:
            remedy = f"Set [data] space to one of: {listing(spaces)}."
        else:
            remedy = "Preprocess it, or check --fmriprep-dir."
        return InputError(
            f"{run.events}: {self.derivatives} has no image of this run in {self.data.space}. "
            + remedy
        )


def _require_seen(kind: str, names: Iterable[str], seen: set[str]) -> None:
    for name in names:
        if not is_listed(name, seen):
            raise unknown(kind, name, sorted(seen))


def _find_events(raw: list[BidsFile], bolds: list[BidsFile]) -> list[_FoundRun]:
    """The runs: images that inherit shared events, events of one run, and behavioural logs."""
    events = [file for file in raw if file.is_table_of("events")]
    inheriting = {}
    for bold in bolds:
        nearest = next((file for file in reversed(events) if file.applies_to(bold)), None)
        if nearest and _is_shared(nearest, bold):
            inheriting[tuple(bold.entities.items())] = _FoundRun(bold.entities, nearest.path)

    shared = {found.events for found in inheriting.values()}
    own = [file for file in events if "sub" in file.entities and file.path not in shared]
    most_specific = [file for file in own if not _is_overridden(file, own)]
    logs = [file for file in raw if file.is_table_of("beh")]
    logs_alone = [log for log in logs if not any(file.agrees(log.entities) for file in events)]
    single = [_FoundRun(file.entities, file.path) for file in most_specific + logs_alone]
    return [*inheriting.values(), *single]


def _is_shared(events: BidsFile, bold: BidsFile) -> bool:
    """Whether an events file leaves open the participant, session or run of an image."""
    left_open = bold.entities.keys() - events.entities.keys()
    return not left_open.isdisjoint({"sub", "ses", "run"})


def _is_overridden(file: BidsFile, files: list[BidsFile]) -> bool:
    return any(file.applies_to(other) for other in files if other is not file)


def _note_unused_images(runs: list[Run], bolds: list[BidsFile]) -> list[Run]:
    """An image without events is a problem of all runs, since leaving it out would go unseen."""
    used = {run.bold for run in runs}
    unused = [bold.path for bold in bolds if bold.path not in used]
    if not unused:
        return runs
    problem = f"{unused[0]}: this run has no events file. Add one, or remove the run."
    return [replace(run, problem=run.problem or problem) for run in runs]


def _at_most_one(candidates: list[BidsFile]) -> BidsFile | None:
    if len(candidates) > 1:
        names = listing(file.path.name for file in candidates)
        raise InputError(
            f"{candidates[0].path.parent}: several files fit one run ({names}). "
            'Choose with [data] entities, such as entities = { res = "2" }.'
        )
    return candidates[0] if candidates else None
