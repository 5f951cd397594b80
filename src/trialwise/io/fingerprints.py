"""Digests of files, settings and tables, which tell whether a result is still current."""

import hashlib
import json
import os
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from trialwise import __version__

LIBRARIES = ("nibabel", "nilearn", "numba", "numpy", "pandas", "scipy", "statsmodels")
SOURCE_SUFFIXES = (".py", ".toml", ".jinja", ".css", ".js")
READ_WHOLE_BYTES = 2**26
END_BYTES = 2**12


def fingerprint(path: Path) -> str:
    """A file's content in brief."""
    try:
        content = _identifying_bytes(path)
    except OSError:
        return "unreadable"
    return _short_hash(content + _afni_partner(path))


def _identifying_bytes(path: Path) -> bytes:
    """All of a small file. Of a large one, its ends, its size and a sign of changes in between."""
    is_gzip = path.suffix == ".gz"
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if status.st_size <= (2 * END_BYTES if is_gzip else READ_WHOLE_BYTES):
            return file.read()
        ends = file.read(END_BYTES)
        file.seek(-END_BYTES, os.SEEK_END)
        ends += file.read()
    # gzip ends with a checksum of all that it holds. Of other files, only the time can tell.
    changed = True if is_gzip else status.st_mtime_ns
    return ends + str((status.st_size, changed)).encode()


def _afni_partner(path: Path) -> bytes:
    """An AFNI image is two files, and either may be the one that is named."""
    if path.suffix == ".HEAD":
        bricks = sorted(path.parent.glob(f"{path.stem}.BRIK*"))
        return "".join(map(fingerprint, bricks)).encode()
    if ".BRIK" in path.suffixes:
        stem, _, _ = path.name.partition(".BRIK")
        return path.with_name(f"{stem}.HEAD").read_bytes()
    return b""


def digest(*parts: Any) -> str:
    """One key for settings, tables, arrays and the content of files, under the running code."""
    return _short_hash(json.dumps([versions(), parts], default=_for_json).encode())


def _for_json(value: Any) -> Any:
    match value:
        case Path():
            return fingerprint(value)
        case BaseModel():
            return value.model_dump()
        case pd.DataFrame():
            names = [str(name) for name in value.columns]
            return [names, [column.to_numpy() for _, column in value.items()]]
        case np.ndarray() if value.dtype.kind == "O":
            return list(map(str, value))
        case np.ndarray():
            return hashlib.sha256(value.tobytes()).hexdigest()
    return vars(value)


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


@cache
def versions() -> dict[str, str]:
    """Versions of what computes the results. Ours names its source, which may have been edited."""
    source = _short_hash("".join(sorted(map(fingerprint, _source_files()))).encode())
    libraries = {name: version(name) for name in LIBRARIES}
    return {"trialwise": f"{__version__}+{source[:8]}", **libraries}


def _source_files() -> set[Path]:
    """All but `pipelines`, which only schedules. In a checkout, `rois` lies beside the package."""
    folders = {Path(str(files(name))) for name in ("trialwise", "trialwise.rois")}
    return {
        path
        for folder in folders
        for path in folder.rglob("*.*")
        if path.suffix in SOURCE_SUFFIXES and path.parent.name != "pipelines"
    }
