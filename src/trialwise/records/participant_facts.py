"""The records of the level `participant`. A first level's own has the name of its unit."""

from trialwise.glm.plan import Analysis
from trialwise.glm.terms import Term
from trialwise.io.outputs import Facts

PLAN = "plan"


def series_record(unit_name: str) -> str:
    return f"{unit_name}.series"


def maps_record(unit_name: str, analysis: str) -> str:
    return f"{unit_name}.maps.{analysis}"


class PlanFacts(Facts):
    """What was decided from everyone's events, for each analysis."""

    analyses: dict[str, Analysis]


class Extent(Facts):
    """How much of a region has a signal. `n_voxels` is NaN in data without voxels."""

    n_voxels: float
    coverage: float


class SeriesFacts(Facts):
    """`overlaps` lists, for each region, those that share voxels with it."""

    extents: dict[str, Extent]
    overlaps: dict[str, list[str]]
    has_eigenvariates: bool

    def overlap(self, seed: str | None, region: str) -> bool:
        return seed in self.overlaps and region in self.overlaps[seed]


class MapFacts(Facts):
    """One analysis's fit of the voxels.

    `contrasts` are those that have maps, and `acf` is the residuals' smoothness. `voxel_means` has
    the mean of the voxels' effects by region and contrast. The last two are there if asked for.
    """

    contrasts: list[str]
    acf: tuple[float, float, float] | None
    voxel_means: dict[str, dict[str, float]]


class DesignFacts(Facts):
    """A saved design. Its first columns are the task's `terms`, and the rest are nuisance."""

    file: str
    terms: list[Term]


class Quality(Facts):
    """A row of quality.tsv. The autocorrelations need a region with a signal."""

    participant_id: str
    session: str | None
    n_runs: int
    n_volumes: int
    share_moved: float
    mean_displacement: float
    coverage: float
    autocorrelation: float | None
    whitened_autocorrelation: float | None


class ParticipantFacts(Facts):
    """`designs` are by analysis, and `figure` is the file of the picture of the motion."""

    designs: dict[str, DesignFacts]
    quality: Quality
    figure: str
    notes: list[str]
