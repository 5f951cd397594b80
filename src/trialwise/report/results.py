"""The saved outputs, as the report reads them."""

from functools import cache, cached_property
from typing import Any

import pandas as pd

from trialwise.io import names
from trialwise.io.outputs import Outputs


class Results:
    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        self.behavior, self.group, measures = map(
            outputs.record, ("behavior", "group", "behavior.measures")
        )
        self.groupings: list[str] = measures["Facts"]["groupings"]
        self.settings: dict[str, Any] = self.group.get("Settings", {}) | measures["Settings"]
        self.table = cache(self._table)

    def _table(self, name: str) -> pd.DataFrame:
        """A saved table; empty if this study has none."""
        return (
            self.outputs.table(name, [*self.groupings, "seed"])
            if (self.outputs.root / name).exists()
            else pd.DataFrame()
        )

    @property
    def by(self) -> str | None:
        return next(iter(self.groupings), None)

    @property
    def is_mni(self) -> bool:
        return self.settings["data"]["space"].upper().startswith("MNI")

    @cached_property
    def units(self) -> list[dict[str, Any]]:
        """What each first level recorded about itself."""
        return [
            self.outputs.record(name)["Facts"]
            for name in self.group.get("Facts", {}).get("units", [])
        ]

    @cached_property
    def maps(self) -> list[dict[str, Any]]:
        return [
            test
            for name in self.outputs.names("group.maps.*")
            for test in self.outputs.record(name)["Facts"]["tests"]
        ]

    @property
    def exclusions(self) -> pd.DataFrame:
        return self.table(names.EXCLUSIONS if self.group else names.BEHAVIOR_EXCLUSIONS)

    def with_groups(self, name: str) -> pd.DataFrame:
        """A table with everyone's groups joined to it."""
        table, people = (
            self.table(name),
            self.table(names.PARTICIPANTS if name.startswith("group/") else names.BEHAVIOR_SAMPLE),
        )
        return (
            table.drop(columns=self.groupings, errors="ignore").merge(people)
            if len(table)
            else table
        )
