"""A result's files while they are being written."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trialwise.io.columns import describe_columns
from trialwise.io.images import write_image
from trialwise.io.names import PRIVATE
from trialwise.io.tsv import write_table

# pybids refuses a sidecar with a key that is also an entity of the file's name.
ENTITIES = {"task": "_task-", "session": "_ses-"}


@dataclass
class Draft:
    """Names are relative to the output folder. Every sidecar gets the `provenance`."""

    folder: Path
    provenance: dict[str, Any]

    def path(self, name: str) -> Path:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def text(self, name: str, content: str) -> None:
        self.path(name).write_text(content, "utf-8")

    def sidecar(self, name: str, **content: Any) -> None:
        self._json(name, content)

    def table(
        self,
        name: str,
        table: pd.DataFrame,
        meanings: Mapping[str, str] | str | None = None,
        **extra: Any,
    ) -> None:
        """With a sidecar. `meanings` describes the columns that are not standard, or all alike."""
        write_table(table, self.path(name))
        if name.startswith(PRIVATE):
            return
        if isinstance(meanings, str):
            meanings = dict.fromkeys(table.columns, meanings)
        in_name = [key for key, entity in ENTITIES.items() if entity in name]
        described = describe_columns(table.columns.difference(in_name, sort=False), meanings or {})
        self._json(name.removesuffix(".tsv") + ".json", described | extra)

    def image(self, name: str, data: np.ndarray, affine: np.ndarray, is_mni: bool) -> None:
        write_image(data, affine, self.path(name), is_mni)

    def _json(self, name: str, content: dict[str, Any]) -> None:
        self.text(name, json.dumps(content | self.provenance, indent=1, default=str))
