"""The names of the output files, from the output folder."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from trialwise.labels import file_label
from trialwise.study.definition import Study

PARAMETERS = "behavior/parameters.tsv"
TRIALS = "behavior/trials.tsv"
CALIBRATION = ".trialwise/alpha_gains.npz"
COMPARISON = "behavior/model_comparison.tsv"
MEASURES = {
    "people": "behavior/measures.tsv",
    "curves": "behavior/shift_curves.tsv",
    "iterations": "behavior/iterations.tsv",
    "blocks": "behavior/blocks.tsv",
    "final_values": "behavior/final_values.tsv",
}
NULL_CURVES = "behavior/constant_rate_curves.tsv"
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


def figure(name: str) -> str:
    return f"figures/{name}.svg"


def single_trials(analysis: str) -> str:
    return f"group/desc-{file_label(analysis)}_trials.tsv"


def group_map_stem(study: Study, about: Mapping[str, str | None], taken: Collection[str]) -> str:
    """What the names of one test's maps share. Of users' labels only letters and digits are kept."""
    keys = {
        "ses": "session",
        "desc": "analysis",
        "contrast": "contrast",
        "test": "test",
        "by": "by",
        "groups": "groups",
    }
    labels = {
        short: file_label((about.get(key) or "").replace(" - ", "Vs"))[:40]
        for short, key in keys.items()
    }
    stem = f"group/maps/space-{study.data.space}_" + "_".join(
        f"{key}-{label}" for key, label in labels.items() if label
    )
    return stem + str(len(taken)) * (stem.lower() in map(str.lower, taken))


def group_map(stem: str, stat: str) -> str:
    return f"{stem}_stat-{stat}_statmap.nii.gz"


def own_trials(participant_id: str) -> str:
    """A participant's rows of the trial table, so that nobody's job reads everyone's."""
    return f".trialwise/trials/{participant_id}.tsv"


@dataclass(frozen=True)
class Unit:
    """The runs that form one first-level model: a participant's, or those of one of their sessions."""

    participant_id: str
    session: str | None
    task: str
    space: str

    @classmethod
    def of(cls, study: Study, participant_id: str, session: str | None) -> "Unit":
        return cls(
            participant_id,
            session,
            file_label("".join(study.data.task)) or "task",
            study.data.space,
        )

    @property
    def name(self) -> str:
        return self.participant_id + (f"_ses-{self.session}" if self.session else "")

    @property
    def keys(self) -> dict[str, str]:
        """The columns that stand for it in tables."""
        return {"participant_id": self.participant_id} | (
            {"session": self.session} if self.session else {}
        )

    @property
    def _folder(self) -> str:
        return self.participant_id + (f"/ses-{self.session}" if self.session else "")

    def _stem(self, analysis: str, spatial: bool = False) -> str:
        space = f"_space-{self.space}" if spatial else ""
        return (
            f"{self._folder}/func/{self.name}_task-{self.task}{space}_desc-{file_label(analysis)}"
        )

    def design(self, analysis: str) -> str:
        return f"{self._stem(analysis)}_design.tsv"

    def statmap(self, analysis: str, contrast: str, stat: str) -> str:
        return f"{self._stem(analysis, True)}_contrast-{file_label(contrast)}_stat-{stat}_statmap.nii.gz"

    def noise_map(self, analysis: str, parameter: str) -> str:
        return f"{self._stem(analysis, True)}_param-{parameter}_noisemap.nii.gz"

    def map_sidecar(self, analysis: str, suffix: str) -> str:
        return f"{self._stem(analysis, True)}_{suffix}.json"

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
