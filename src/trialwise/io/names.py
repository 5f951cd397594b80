"""The names of the output files, from the output folder. Paradigms name their own tables."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from trialwise.labels import Difference, file_label
from trialwise.study.definition import Study

PRIVATE = ".trialwise"  # files that only trialwise reads
PARAMETERS = "behavior/parameters.tsv"
TRIALS = "behavior/trials.tsv"
COMPARISON = "behavior/model_comparison.tsv"
MEASURES = "behavior/measures.tsv"
PREDICTIONS = "behavior/learning_curve.tsv"
RECOVERY = "behavior/recovery.tsv"
RECOVERED_PARAMETERS = "behavior/recovered_parameters.tsv"
CONFUSION = "behavior/model_confusion.tsv"
BEHAVIOR_SAMPLE = "behavior/sample.tsv"
BEHAVIOR_EXCLUSIONS = "behavior/exclusions.tsv"
DEMOGRAPHICS = "group/demographics.tsv"
BEHAVIOR_TESTS = "group/behavior_tests.tsv"
PARTICIPANTS = "group/sample.tsv"
EXCLUSIONS = "group/exclusions.tsv"
ROI_BETAS = "group/roi_betas.tsv"
ROI_TESTS = "group/roi_tests.tsv"
CLUSTERS = "group/clusters.tsv"
CONNECTIVITY = "group/connectivity.tsv"
CONNECTIVITY_TESTS = "group/connectivity_tests.tsv"
ROBUSTNESS = "group/robustness.tsv"
WEIGHTS = "group/weights.tsv"
POWER = "power.tsv"
POWER_FIGURE = "power.svg"
QUALITY = "group/quality.tsv"
REPORT = "report.html"

# The entities in the names of group maps, with the columns of clusters.tsv that they hold.
GROUP_MAP_ENTITIES = {
    "ses": "session",
    "desc": "analysis",
    "contrast": "contrast",
    "test": "test",
    "by": "by",
    "groups": "groups",
}
LONGEST_LABEL = 40  # keeps a name within the 255 bytes that file systems allow


def figure(name: str) -> str:
    return f"figures/{name}.svg"


def single_trials(analysis: str) -> str:
    return f"group/desc-{file_label(analysis)}_trials.tsv"


class GroupMapName(NamedTuple):
    """What the names of one test's maps start with, and the name of its figure."""

    stem: str
    figure: str


def name_group_maps(
    study: Study, labels: Mapping[str, str | Difference | None], taken: Collection[str]
) -> GroupMapName:
    """Only letters and digits of the labels are kept, so a stem that is `taken` gets a number."""
    entities = {}
    for entity, column in GROUP_MAP_ENTITIES.items():
        text = file_label(labels[column] or "")[:LONGEST_LABEL]
        if text:
            entities[entity] = text
    pairs = [f"{entity}-{text}" for entity, text in entities.items()]
    stem = "_".join([f"group/maps/space-{study.data.space}", *pairs])
    figure = "_".join(["map", *entities.values()])
    if stem.lower() in map(str.lower, taken):
        return GroupMapName(f"{stem}{len(taken)}", f"{figure}{len(taken)}")
    return GroupMapName(stem, figure)


def group_map(stem: str, stat: str) -> str:
    return f"{stem}_stat-{stat}_statmap.nii.gz"


def group_map_sidecar(stem: str) -> str:
    return f"{stem}_statmap.json"


def calibration(number: int) -> str:
    return f"{PRIVATE}/gains/{number}.npz"


def own_trials(participant_id: str) -> str:
    """A participant's rows of the trial table, so that nobody's job reads everyone's."""
    return f"{PRIVATE}/trials/{participant_id}.tsv"


@dataclass(frozen=True)
class Unit:
    """The runs that form one first-level model: a participant's, or one session's."""

    participant_id: str
    session: str | None
    task: str
    space: str

    @classmethod
    def of(cls, study: Study, participant_id: str, session: str | None) -> Unit:
        task = file_label("".join(study.data.task)) or "task"
        return cls(participant_id, session, task, study.data.space)

    @property
    def name(self) -> str:
        return "_".join(self._entities)

    @property
    def keys(self) -> dict[str, str]:
        """The columns that stand for it in tables."""
        if self.session:
            return {"participant_id": self.participant_id, "session": self.session}
        return {"participant_id": self.participant_id}

    @property
    def _entities(self) -> list[str]:
        if self.session:
            return [self.participant_id, f"ses-{self.session}"]
        return [self.participant_id]

    @property
    def _folder(self) -> str:
        return "/".join(self._entities)

    def _stem(self, analysis: str, spatial: bool = False) -> str:
        space = f"_space-{self.space}" if spatial else ""
        name = f"{self.name}_task-{self.task}{space}_desc-{file_label(analysis)}"
        return f"{self._folder}/func/{name}"

    def design(self, analysis: str) -> str:
        return f"{self._stem(analysis)}_design.tsv"

    def statmap(self, analysis: str, contrast: str, stat: str) -> str:
        stem = self._stem(analysis, spatial=True)
        return f"{stem}_contrast-{file_label(contrast)}_stat-{stat}_statmap.nii.gz"

    def noise_map(self, analysis: str, parameter: str) -> str:
        return f"{self._stem(analysis, spatial=True)}_param-{parameter}_noisemap.nii.gz"

    def map_sidecar(self, analysis: str, suffix: str) -> str:
        return f"{self._stem(analysis, spatial=True)}_{suffix}.json"

    @property
    def series(self) -> str:
        return f"{self._stem('regions')}_timeseries.tsv"

    @property
    def eigenvariates(self) -> str:
        return f"{self._stem('eigenvariates')}_timeseries.tsv"

    @property
    def connectivity(self) -> str:
        return f"{self._folder}/{self.name}_connectivity.tsv"

    def single_trials(self, analysis: str) -> str:
        return f"{self._stem(analysis)}_trials.tsv"

    @property
    def events(self) -> str:
        return f"{self._stem('modelled')}_events.tsv"

    @property
    def motion(self) -> str:
        return f"{self._stem('motion')}_timeseries.tsv"

    @property
    def quality_figure(self) -> str:
        return f"{self._stem('quality')}_figure.svg"

    @property
    def roi_betas(self) -> str:
        return f"{self._folder}/{self.name}_roi_betas.tsv"
