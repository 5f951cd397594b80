"""The names of BIDS files, and the inheritance of their sidecars."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from trialwise.errors import InputError
from trialwise.labels import id_key

IN_PARTICIPANT_FOLDER = ("*", "ses-*/*", "func/*", "beh/*", "ses-*/func/*", "ses-*/beh/*")
TIMING_FIELDS = ("RepetitionTime", "StartTime")

_cached_key = cache(id_key)  # a few labels are compared very many times


def same_label(one: str, other: str) -> bool:
    return one == other or _cached_key(one) == _cached_key(other)


def is_listed(label: str, labels: Iterable[str]) -> bool:
    return any(same_label(label, other) for other in labels)


@dataclass(frozen=True)
class BidsFile:
    """A path, and the parts of its name: `sub-01_task-a_bold.nii.gz` has the suffix `bold`."""

    path: Path
    entities: dict[str, str]
    suffix: str
    extension: str

    @classmethod
    def parse(cls, path: Path) -> Self:
        stem, dot, extension = path.name.partition(".")
        entities = dict(re.findall(r"([a-z]+)-([^_]+)", stem))
        suffix = stem.split("_")[-1]
        return cls(path, entities, suffix, dot + extension)

    @property
    def space(self) -> str:
        return self.entities.get("space", "native")

    def is_table_of(self, suffix: str) -> bool:
        return self.suffix == suffix and self.extension == ".tsv"

    def entities_without(self, *keys: str) -> dict[str, str]:
        return {key: value for key, value in self.entities.items() if key not in keys}

    def agrees(self, entities: Mapping[str, str]) -> bool:
        """Whether the entities that both have are the same."""
        shared = self.entities.keys() & entities.keys()
        return all(same_label(self.entities[key], entities[key]) for key in shared)

    def applies_to(self, other: BidsFile) -> bool:
        """BIDS inheritance: this file lies at or above the other, and adds no entities."""
        return (
            self.entities.keys() <= other.entities.keys()
            and self.agrees(other.entities)
            and other.path.is_relative_to(self.path.parent)
        )


def list_files(folder: Path, patterns: Iterable[str] = IN_PARTICIPANT_FOLDER) -> list[BidsFile]:
    """The files that belong to any task, hidden ones aside."""
    paths = sorted(path for pattern in patterns for path in folder.glob(pattern))
    visible = [path for path in paths if not path.name.startswith(".")]
    return [BidsFile.parse(path) for path in visible if "task-" in path.name]


def participant_folders(root: Path) -> list[Path]:
    folders = sorted(path for path in root.glob("sub-*") if path.is_dir())
    if not folders:
        raise InputError(
            f"{root}: there is no sub-* folder here. Give the root of a BIDS dataset, or set "
            "[data] table or runs."
        )
    return folders


def inherited_timing(image: BidsFile, files: Iterable[BidsFile]) -> dict[str, float]:
    """The timing in an image's sidecars. `files` go from the top downwards, so the nearest wins."""
    timing: dict[str, float] = {}
    for file in files:
        is_sidecar = file.extension == ".json" and file.suffix in ("bold", image.suffix)
        if is_sidecar and file.applies_to(image):
            timing |= _read_timing(file.path)
    return timing


def _read_timing(sidecar: Path) -> dict[str, float]:
    try:
        content = json.loads(sidecar.read_text("utf-8-sig"))
        return {name: float(content[name]) for name in TIMING_FIELDS if name in content}
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"{sidecar}: not readable as JSON with times in seconds ({error}). Correct it."
        ) from None
