"""The output folder. A result is some files and a record of their making, replaced as a whole."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict

from trialwise import __version__
from trialwise.errors import InputError
from trialwise.io.draft import Draft
from trialwise.io.fingerprints import fingerprint, versions
from trialwise.io.names import PRIVATE
from trialwise.io.tsv import GUARD, read_output

FORMAT = 1


class Facts(BaseModel):
    """What a result tells later stages besides its files. Its subclasses are in `records`."""

    model_config = ConfigDict(frozen=True)


@dataclass(frozen=True)
class Origin:
    """What a result is made from.

    `key` is a digest of everything that decides it. The rest is recorded with it: the study's
    `settings`, the files that are its `sources`, and the `upstream` results, which it must not
    outlive.
    """

    key: str
    settings: Mapping[str, Any]
    sources: Iterable[Path | str] = ()
    upstream: Iterable[str] = ()


@dataclass(frozen=True)
class Outputs:
    root: Path

    def claim(self) -> None:
        """Make the folder ours, unless it holds something else."""
        description = self.root / "dataset_description.json"
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"{self.root}: this is a file. Give a folder for the outputs.")
        others = [path for path in self.root.glob("*") if not path.name.startswith(".")]
        if others and not (self.root / PRIVATE).is_dir() and not _describes_ours(description):
            raise InputError(
                f"{self.root}: this folder holds files that trialwise did not write. Give a new or "
                "empty one."
            )
        (self.root / PRIVATE).mkdir(parents=True, exist_ok=True)
        with self.lock("description"):
            if _read_json(description).get("FormatVersion", FORMAT) > FORMAT:
                raise InputError(
                    f"{self.root}: a newer trialwise wrote this folder. Upgrade, or give another "
                    "folder."
                )
            content = {
                "Name": "trialwise results",
                "BIDSVersion": "1.10.0",
                "DatasetType": "derivative",
                "GeneratedBy": [{"Name": "trialwise", "Version": __version__}],
                "FormatVersion": FORMAT,
            }
            if _read_json(description) != content:
                self._write_json(description, content)

    def lock(self, name: str) -> FileLock:
        """Held while a result is checked and made, so that jobs can share the folder."""
        return FileLock(self.root / PRIVATE / "locks" / name, is_singleton=True)

    @contextmanager
    def work_folder(self, parent: Path | None = None) -> Iterator[Path]:
        """A folder for one run's temporary files. Those that killed runs left are cleared."""
        usual = self.root / PRIVATE / "work"
        parent = parent or usual
        parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            with self.lock("work"):
                for old in usual.glob("*"):
                    with suppress(Timeout), FileLock(old / "in_use", blocking=False):
                        shutil.rmtree(old, ignore_errors=True)
                new = TemporaryDirectory(None, "trialwise_", parent, ignore_cleanup_errors=True)
                folder = Path(stack.enter_context(new))
                stack.enter_context(FileLock(folder / "in_use"))
            yield folder

    def facts[SomeFacts: Facts](self, name: str, kind: type[SomeFacts]) -> SomeFacts:
        return kind.model_validate(self._record(name)["Facts"])

    def settings(self, name: str) -> dict[str, Any]:
        """The sections of the study file that a result was made with; empty if there is none."""
        return self._record(name).get("Settings", {})

    def versions(self, name: str) -> dict[str, str]:
        """Those of the packages that made a result."""
        return self._record(name).get("Versions", {})

    def upstream(self, name: str) -> dict[str, str]:
        """The results that this one was made from, with the keys that they had."""
        return self._record(name).get("Upstream", {})

    def names(self, pattern: str) -> list[str]:
        return sorted(path.stem for path in (self.root / "provenance").glob(f"{pattern}.json"))

    def key(self, name: str) -> str | None:
        return self._record(name).get("Key")

    def is_current(self, name: str, key: str | None) -> bool:
        """Whether the result has this key, and all its files are as they were written."""
        record = self._record(name)
        if not key or record.get("Key") != key:
            return False
        written = record["Files"].items()
        return all(fingerprint(self.root / file) == content for file, content in written)

    def table(self, name: str, text: Iterable[str] = ()) -> pd.DataFrame:
        return read_output(self.root / name, text)

    def numbers(self, name: str) -> pd.DataFrame:
        """A design or series, whose columns may have any name."""
        table = pd.read_csv(self.root / name, sep="\t", dtype=float)
        return table.rename(columns=lambda column: column.removeprefix(GUARD))

    def update(self, name: str, origin: Origin, write: Callable[[Draft], Facts | None]) -> bool:
        """Make a result with `write`, unless it is current. Returns whether it had to be made."""
        with self.lock(name):
            if self.is_current(name, origin.key):
                return False
            provenance = {
                "Settings": origin.settings,
                "Versions": versions(),
                "Sources": [str(path) for path in origin.sources],
            }
            draft = Draft(self.root / PRIVATE / "drafts" / name, provenance)
            shutil.rmtree(draft.folder, ignore_errors=True)
            try:
                facts = write(draft)
                self._publish(name, origin, draft, facts or Facts())
            finally:
                shutil.rmtree(draft.folder, ignore_errors=True)
        return True

    def _publish(self, name: str, origin: Origin, draft: Draft, facts: Facts) -> None:
        """Replace a result. Its files appear only once all are whole, and its key is set last."""
        paths = sorted(path for path in draft.folder.rglob("*") if path.is_file())
        files = {path.relative_to(draft.folder).as_posix(): fingerprint(path) for path in paths}
        self.remove(name)
        # The files are listed first, so that those of a killed run are found.
        self._write_json(self._record_path(name), {"Files": files})
        for file in files:
            (self.root / file).parent.mkdir(parents=True, exist_ok=True)
            (draft.folder / file).replace(self.root / file)
        record = {
            "Key": origin.key,
            **draft.provenance,
            "Upstream": {other: self.key(other) for other in origin.upstream},
            "Facts": facts.model_dump(),
            "Files": files,
        }
        self._write_json(self._record_path(name), record)

    def remove(self, name: str) -> None:
        """Delete the files that a result's record lists, and nothing else."""
        with self.lock(name):
            for file in self._record(name).get("Files", {}):
                if ".." not in Path(file).parts and not Path(file).is_absolute():
                    (self.root / file).unlink(missing_ok=True)
            self._record_path(name).unlink(missing_ok=True)

    def remove_outdated(self, names: Iterable[str]) -> None:
        """Remove, in order, each result that was made from another that has since changed."""
        for name in names:
            with self.lock(name):
                if any(self.key(other) != key for other, key in self.upstream(name).items()):
                    self.remove(name)

    def _record(self, name: str) -> dict[str, Any]:
        return _read_json(self._record_path(name))

    def _record_path(self, name: str) -> Path:
        return self.root / "provenance" / f"{name}.json"

    def _write_json(self, path: Path, content: Mapping[str, Any]) -> None:
        temporary = self.root / PRIVATE / f"{path.name}.part"
        temporary.write_text(json.dumps(content, indent=1, default=str), "utf-8")
        path.parent.mkdir(exist_ok=True)
        temporary.replace(path)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text("utf-8")))
    except FileNotFoundError, ValueError, TypeError:
        return {}


def _describes_ours(description: Path) -> bool:
    content = _read_json(description)
    return content.get("Name") == "trialwise results" and "FormatVersion" in content
