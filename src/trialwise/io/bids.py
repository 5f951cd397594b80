"""Find a task's runs in a BIDS dataset and in its fMRIPrep derivatives."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from trialwise.errors import InputError, listing, require
from trialwise.io.runs import Run
from trialwise.labels import id_key, natural_order
from trialwise.study.sections import Data

IMAGES = (".nii", ".nii.gz")
# What each kind of derivative is called since fMRIPrep 1.2, and before it: (desc, suffix).
BOLD = {("preproc", "bold"), (None, "preproc")}
MASK = {("brain", "mask"), (None, "brainmask")}
CONFOUNDS = {("confounds", "timeseries"), ("confounds", "regressors"), (None, "confounds")}


@dataclass(frozen=True)
class File:
    path: Path
    entities: dict[str, str]
    suffix: str
    extension: str

    @classmethod
    def parse(cls, path: Path) -> "File":
        stem, dot, extension = path.name.partition(".")
        return cls(
            path,
            dict(re.findall(r"([a-z]+)-([^_]+)", stem)),
            stem.rpartition("_")[2],
            dot + extension,
        )

    def agrees(self, entities: Mapping[str, str]) -> bool:
        """Whether the entities that both have are the same."""
        shared = self.entities.keys() & entities.keys()
        return all(_same(self.entities[key], entities[key]) for key in shared)

    def applies_to(self, other: "File") -> bool:
        """BIDS inheritance: this file lies at or above the other, and adds no entities."""
        return (
            self.entities.keys() <= other.entities.keys()
            and self.agrees(other.entities)
            and other.path.is_relative_to(self.path.parent)
        )


def _same(one: str, other: str) -> bool:
    return one == other or _key(one) == _key(other)


_key = cache(id_key)


def list_files(
    folder: Path,
    patterns: Iterable[str] = ("*", "ses-*/*", "func/*", "beh/*", "ses-*/func/*", "ses-*/beh/*"),
) -> list[File]:
    paths = sorted(path for pattern in patterns for path in folder.glob(pattern))
    return [
        File.parse(path) for path in paths if "task-" in path.name and not path.name.startswith(".")
    ]


def participant_folders(root: Path) -> list[Path]:
    if not (folders := sorted(path for path in root.glob("sub-*") if path.is_dir())):
        raise InputError(
            f"{root}: there is no sub-* folder here. Give the root of a BIDS dataset, or set [data] table or runs."
        )
    return folders


class Layout:
    """A dataset and its derivatives, searched for what a study's [data] section asks for."""

    def __init__(self, root: Path, derivatives: Path, data: Data) -> None:
        self.root, self.derivatives, self.data = root, derivatives, data
        self._shared = {folder: list_files(folder, ["*"]) for folder in (root, derivatives)}
        self._seen: dict[str, set[str]] = {"task": set(), "ses": set()}

    def find_runs(self, participant: str, with_images: bool) -> list[Run]:
        """A participant's runs, in the order played."""
        raw, derived = (
            self._files(self.root, participant),
            self._files(self.derivatives, participant) if with_images else [],
        )
        bolds = [file for file in derived if self._is_bold(file)]
        runs = []
        for anchor, events in _pair_with_events(raw, [self._as_raw(bold) for bold in bolds]):
            run = self._make_run(participant, anchor, events.path)
            runs.append(self._add_images(run, anchor, raw, derived) if with_images else run)
        if orphans := [bold for bold in bolds if bold.path not in {run.bold for run in runs}]:
            problem = f"{orphans[0].path}: this run has no events file. Add one, or remove the run."
            runs = [replace(run, problem=run.problem or problem) for run in runs]
        return order_runs(runs, self.data)

    def _files(self, root: Path, participant: str) -> list[File]:
        """The chosen tasks' files, from the top of the dataset downwards."""
        files = self._shared[root] + sorted(
            list_files(root / participant), key=lambda file: len(file.path.parts)
        )
        for key, seen in self._seen.items():
            seen.update(file.entities[key] for file in files if key in file.entities)
        tasks, sessions = (
            {_key(name) for name in names} for names in (self.data.task, self.data.sessions)
        )
        return [
            file
            for file in files
            if _key(file.entities.get("task")) in tasks
            and (
                not sessions or "ses" not in file.entities or _key(file.entities["ses"]) in sessions
            )
            and file.agrees(self.data.entities)
        ]

    def require_labels(self) -> None:
        """Check that someone has each task and session that the study names."""
        for kind, names, seen in (
            ("task", self.data.task, self._seen["task"]),
            ("session", self.data.sessions, self._seen["ses"]),
        ):
            require(
                kind, [name for name in names if _key(name) not in map(_key, seen)], sorted(seen)
            )

    def _is_bold(self, file: File) -> bool:
        return self._is(file, BOLD, IMAGES) and "echo" not in file.entities and self._in_space(file)

    def _in_space(self, file: File) -> bool:
        return _same(file.entities.get("space", "native"), self.data.space)

    @staticmethod
    def _is(file: File, kinds: set, extensions: tuple[str, ...]) -> bool:
        return (file.entities.get("desc"), file.suffix) in kinds and file.extension in extensions

    def _as_raw(self, file: File) -> File:
        entities = {
            key: value
            for key, value in file.entities.items()
            if key not in ("space", "res", "desc", "cohort")
        }
        return replace(
            file, path=self.root / file.path.relative_to(self.derivatives), entities=entities
        )

    def _make_run(self, participant: str, anchor: File, events: Path) -> Run:
        task = next(name for name in self.data.task if _same(name, anchor.entities["task"]))
        run = anchor.entities.get("run", "1")
        return Run(participant, run.lstrip("0") or "0", events, anchor.entities.get("ses"), task)

    def _add_images(self, run: Run, anchor: File, raw: list[File], derived: list[File]) -> Run:
        mine = [file for file in derived if file.agrees(anchor.entities)]
        try:
            bold = _only([file for file in mine if self._is_bold(file)])
            if bold is None:
                spaces = {
                    file.entities.get("space", "native")
                    for file in mine
                    if self._is(file, BOLD, IMAGES)
                }
                remedy = (
                    f"Set [data] space to one of: {listing(sorted(spaces))}."
                    if spaces
                    else "Preprocess it, or check --fmriprep-dir."
                )
                raise InputError(
                    f"{run.events}: {self.derivatives} has no image of this run in {self.data.space}. {remedy}"
                )
            mine = [
                file
                for file in mine
                if file.agrees({k: v for k, v in bold.entities.items() if k != "desc"})
            ]
            mask = _only(
                [file for file in mine if self._is(file, MASK, IMAGES) and self._in_space(file)]
            )
            confounds = _only([file for file in mine if self._is(file, CONFOUNDS, (".tsv",))])
            before, after = _metadata(self._as_raw(bold), raw), _metadata(bold, derived)
            return replace(
                run,
                bold=bold.path,
                mask=mask.path if mask else None,
                confounds=confounds.path if confounds else None,
                t_r=(before | after).get("RepetitionTime"),
                start_time=after.get("StartTime", 0.0),
            )
        except InputError as error:
            return replace(run, problem=str(error))


def _pair_with_events(raw: list[File], bolds: list[File]) -> list[tuple[File, File]]:
    """For each run, a file whose name describes it, and its events. Runs may inherit events that they share."""
    events = [file for file in raw if (file.suffix, file.extension) == ("events", ".tsv")]
    pairs = {}
    for bold in bolds:
        nearest = next((file for file in reversed(events) if file.applies_to(bold)), None)
        if nearest and (bold.entities.keys() - nearest.entities.keys()) & {"sub", "ses", "run"}:
            pairs[tuple(bold.entities.items())] = (bold, nearest)
    inherited = [file for _, file in pairs.values()]
    own = [file for file in events if "sub" in file.entities and file not in inherited]
    own = [
        file
        for file in own
        if not any(file.applies_to(other) for other in own if other is not file)
    ]
    logs = [file for file in raw if (file.suffix, file.extension) == ("beh", ".tsv")]
    own += [log for log in logs if not any(file.agrees(log.entities) for file in events)]
    return [*pairs.values(), *((file, file) for file in own)]


def _only(candidates: list[File]) -> File | None:
    if len(candidates) > 1:
        raise InputError(
            f"{candidates[0].path.parent}: several files fit one run ({listing(f.path.name for f in candidates)}). "
            'Choose with [data] entities, such as entities = { res = "2" }.'
        )
    return candidates[0] if candidates else None


def _metadata(image: File, files: list[File]) -> dict[str, float]:
    """The timing in an image's sidecars, the nearest winning."""
    merged: dict[str, Any] = {}
    for file in files:
        if (
            file.extension == ".json"
            and file.suffix in ("bold", image.suffix)
            and file.applies_to(image)
        ):
            try:
                values = json.loads(file.path.read_text("utf-8-sig"))
                merged |= {
                    key: float(values[key])
                    for key in ("RepetitionTime", "StartTime")
                    if key in values
                }
            except (OSError, ValueError, TypeError) as error:
                raise InputError(
                    f"{file.path}: not readable as JSON with times in seconds ({error}). Correct it."
                ) from None
    return merged


def order_runs(runs: list[Run], data: Data) -> list[Run]:
    """Sort by session, task and run, and refuse runs whose order that leaves open."""
    sessions = [id_key(name) for name in data.sessions]

    numbered = all(
        run.run.isdecimal() for run in runs
    )  # names such as training keep the order that they came in

    def position(run: Run) -> tuple:
        session = sessions.index(id_key(run.session)) if id_key(run.session) in sessions else 0
        task = data.task.index(run.task) if run.task in data.task else 0
        return session, natural_order(run.session), task, natural_order(run.run) if numbered else []

    runs = sorted(runs, key=position)
    for run in runs:
        if (
            len(
                alike := [
                    other
                    for other in runs
                    if (position(other), other.run) == (position(run), run.run)
                ]
            )
            > 1
        ):
            names = sorted(
                {path.name for other in alike for path in (other.events, other.bold) if path}
            )
            raise InputError(
                f"{run.events.parent}: several files are run {run.run} ({listing(names)}). Number the runs in the "
                'order played, or choose with [data] entities, such as entities = { dir = "AP" }.'
            )
    return runs
