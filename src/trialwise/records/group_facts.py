"""The records of the level `group`."""

from typing import Any, Literal

from trialwise.behavior.signals import Kind
from trialwise.checks.verdicts import Verdict
from trialwise.glm.coding import Scheme
from trialwise.glm.terms import Term
from trialwise.io.outputs import Facts

GROUP = "group"
CLUSTERS = "group.clusters"
ROBUSTNESS = "group.robustness"


def group_maps_record(analysis: str, contrast: str) -> str:
    return f"group.maps.{analysis}.{contrast}"


class GroupFacts(Facts):
    """What was tested in regions.

    Attributes
    ----------
    units : the records of the first levels.
    terms : by analysis and contrast, the regressor of each contrast that is no formula.
    ppis : the analyses that are PPIs with one seed.
    schemes : how each PPI and beta series codes its `by`.
    regions : their definitions, if the data are images.
    censors_motion : whether motion was known, and limited.
    calibrated : the signals on which groups were compared with a calibration, and their kinds.
    """

    units: list[str]
    terms: dict[str, dict[str, Term]]
    ppis: list[str]
    schemes: dict[str, Scheme]
    regions: dict[str, str | dict[str, Any]]
    has_images: bool
    censors_motion: bool
    calibrated: dict[str, Kind]


class MapTestFacts(Facts):
    """One test on maps. Its labels are as in clusters.tsv, and `stem` starts its files' names."""

    analysis: str
    contrast: str
    session: str | None = None
    test: str
    groups: str
    by: str | None
    stem: str
    figure: str
    statistic: Literal["t", "F"]
    n_significant: int


class GroupMapFacts(Facts):
    """One contrast's tests, and their rows of clusters.tsv."""

    tests: list[MapTestFacts]
    clusters: list[dict[str, Any]]


class RobustnessFacts(Facts):
    """`by` is the column whose groups were compared on both scales."""

    verdicts: list[Verdict]
    by: str | None
