"""The saved outputs, as the report reads them."""

from functools import cache, cached_property
from typing import Any

import pandas as pd

from trialwise.glm.terms import Kind, Term
from trialwise.io import names
from trialwise.io.outputs import Outputs
from trialwise.records.behavior_facts import FITS, MEASURES, FitFacts, MeasureFacts
from trialwise.records.group_facts import (
    CLUSTERS,
    GROUP,
    ROBUSTNESS,
    GroupFacts,
    GroupMapFacts,
    MapTestFacts,
    RobustnessFacts,
)
from trialwise.records.participant_facts import ParticipantFacts


class Results:
    """Results that were made from outdated ones must have been removed.

    Attributes
    ----------
    behavior : FitFacts
    measures : MeasureFacts
    group : GroupFacts, or None without imaging
    groupings : the columns that hold groups
    settings : the sections of the study file, as they were run
    versions : of the packages that fitted the behaviour
    """

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        self.behavior = outputs.facts(FITS, FitFacts)
        self.group = outputs.facts(GROUP, GroupFacts) if outputs.key(GROUP) else None
        self.measures = outputs.facts(MEASURES, MeasureFacts)
        self.groupings = self.measures.groupings
        self.settings: dict[str, Any] = outputs.settings(GROUP) | outputs.settings(MEASURES)
        self.versions = outputs.versions(FITS)
        self.table = cache(self._table)

    def _table(self, name: str) -> pd.DataFrame:
        """A saved table; empty if this study has none."""
        if not (self.outputs.root / name).exists():
            return pd.DataFrame()
        return self.outputs.table(name, [*self.groupings, "seed"])

    def with_groups(self, name: str) -> pd.DataFrame:
        """A table with everyone's groups joined to it."""
        table = self.table(name)
        if table.empty:
            return table
        sample = names.PARTICIPANTS if name == names.ROI_BETAS else names.BEHAVIOR_SAMPLE
        return table.drop(columns=self.groupings, errors="ignore").merge(self.table(sample))

    @property
    def by(self) -> str | None:
        """The first grouping."""
        return next(iter(self.groupings), None)

    @property
    def is_mni(self) -> bool:
        return self.settings["data"]["space"].upper().startswith("MNI")

    @property
    def exclusions(self) -> pd.DataFrame:
        return self.table(names.EXCLUSIONS if self.group else names.BEHAVIOR_EXCLUSIONS)

    @cached_property
    def units(self) -> list[ParticipantFacts]:
        """What each first level recorded about itself."""
        records = self.group.units if self.group else []
        return [self.outputs.facts(record, ParticipantFacts) for record in records]

    @cached_property
    def maps(self) -> list[MapTestFacts]:
        """The tests of maps that go with the group's tables. Others wait on disk to be reused."""
        upstream = self.outputs.upstream(CLUSTERS)
        if GROUP not in upstream:
            return []
        records = sorted(set(upstream) - {GROUP})
        return [test for x in records for test in self.outputs.facts(x, GroupMapFacts).tests]

    @cached_property
    def robustness(self) -> RobustnessFacts:
        if not self.outputs.key(ROBUSTNESS):
            return RobustnessFacts(verdicts=[], by=None)
        return self.outputs.facts(ROBUSTNESS, RobustnessFacts)

    def term(self, analysis: str, contrast: str) -> Term | None:
        """A contrast's regressor; None for a formula or a correlation."""
        return self.group.terms[analysis].get(contrast) if self.group else None

    def is_modulator(self, analysis: str, contrast: str) -> bool:
        term = self.term(analysis, contrast)
        return term is not None and term.kind is Kind.MODULATOR

    def is_plain_event(self, analysis: str, contrast: str) -> bool:
        """Whether a contrast is the response to an event that is not split into conditions."""
        term = self.term(analysis, contrast)
        if term is None or term.kind is not Kind.CONDITION:
            return False
        return term.condition in self.settings["events"]
