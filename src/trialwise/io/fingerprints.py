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
SMALL = 2**26
END = 2**12


def fingerprint(path: Path) -> str:
    """A file's content in brief. Of large files only the ends are read: gzip ends with a checksum of all of it."""
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if status.st_size <= (2 * END if path.suffix == ".gz" else SMALL):
                content = file.read()
            else:
                content = file.read(END) + os.pread(file.fileno(), END, status.st_size - END)
                content += str(
                    (status.st_size, path.suffix == ".gz" or status.st_mtime_ns)
                ).encode()
    except OSError:
        return "unreadable"
    if path.suffix == ".HEAD":
        content += "".join(
            fingerprint(other) for other in sorted(path.parent.glob(f"{path.stem}.BRIK*"))
        ).encode()
    if ".BRIK" in path.suffixes:
        content += path.with_name(path.name.partition(".BRIK")[0] + ".HEAD").read_bytes()
    return hashlib.sha256(content).hexdigest()[:20]


def digest(*parts: Any) -> str:
    """One key for settings, files (by content, not by place), tables and arrays, under today's code."""
    return hashlib.sha256(json.dumps([versions(), parts], default=_plain).encode()).hexdigest()[:20]


def _plain(value: Any) -> Any:
    match value:
        case Path():
            return fingerprint(value)
        case BaseModel():
            return value.model_dump()
        case pd.DataFrame():
            return [
                list(map(str, value.columns)),
                [column.to_numpy() for _, column in value.items()],
            ]
        case np.ndarray() if value.dtype.kind == "O":
            return list(map(str, value))
        case np.ndarray():
            return hashlib.sha256(value.tobytes()).hexdigest()
    return vars(value)


@cache
def versions() -> dict[str, str]:
    """Versions of what computes the results. Ours includes a digest of the source, which may have been edited."""
    folders = {Path(str(files(name))) for name in ("trialwise", "trialwise.rois")}
    paths = {
        path
        for folder in folders
        for path in folder.rglob("*.*")
        if path.suffix in (".py", ".toml", ".jinja", ".css", ".js")
    }
    source = hashlib.sha256(
        "".join(sorted(fingerprint(p) for p in paths if "pipelines" not in p.parts[-2:])).encode()
    )
    return {"trialwise": f"{__version__}+{source.hexdigest()[:8]}"} | {
        name: version(name) for name in LIBRARIES
    }
