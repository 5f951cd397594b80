"""The sections of a study file: each key's type and default. docs/study-file.md says what they mean."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from trialwise.errors import require
from trialwise.expressions import names_in

T = TypeVar("T")


def find_file(path: Path, folders: Sequence[Path]) -> Path:
    """A path from the first of these folders that has it, or else from the first."""
    candidates = [(folder / path.expanduser()).absolute() for folder in folders]
    return next(
        (candidate for candidate in candidates if candidate.exists() or candidate.is_symlink()),
        candidates[0],
    )


def _existing(path: Path, info: ValidationInfo) -> Path:
    if not (path := find_file(path, info.context or [Path.cwd()])).is_file():
        raise ValueError(
            f"there is no file {path}. Paths start from the study file's folder, or else from BIDS_DIR."
        )
    return path


def _checked_formula(text: str) -> str:
    names_in(text)
    return text


Many = Annotated[
    list[T], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]
Text = Annotated[
    str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)
]
Where = dict[str, Many[Text]]
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,59}$")]
File = Annotated[Path, AfterValidator(_existing)]
Formula = Annotated[str, AfterValidator(_checked_formula)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            require("key", values, cls.model_fields)
        return values


class Data(Section):
    task: Many[Text] = []
    space: Annotated[str, Field(pattern=r"^[A-Za-z0-9]+$")] = "MNI152NLin2009cAsym"
    sessions: Many[Text] = []
    entities: dict[str, Text] = {}
    table: File | None = None
    runs: File | None = None
    participants: File | None = None
    columns: dict[str, str] = {}
    motion_format: Literal["spm", "fsl", "afni"] | None = None

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not (self.task or self.table or self.runs):
            raise ValueError(
                "name the BIDS `task`, or give a `table` of trials or a table of `runs`."
            )
        if self.table and self.runs:
            raise ValueError(
                "`table` is for behaviour alone. With `runs`, the trials come from each run's events."
            )
        return self


class Trials(Section):
    where: Where = {}
    id: str | None = None
    choice: str | None = None
    reward: str | None = None
    reward_values: dict[str, Number] = {}
    best: str | None = None
    missing: Many[Text] = []
    missed: Where = {}
    options: list[Text] = []
    offered: str | None = None
    state: str | None = None
    no_feedback: Where = {}
    instructed: str | None = None
    derive: dict[Name, Formula] = {}
    label_order: Literal["chronological", "distance"] = "chronological"
    label_overlap: Literal["drop", "post", "pre"] = "drop"


class Learning(Section):
    model: str | None = None
    compare: Many[str] = []
    method: Literal["posterior", "map", "mle"] = "posterior"
    options: dict[str, Any] = {}
    bounds: dict[str, tuple[Number, Number]] = {}
    fixed: dict[str, Number] = {}
    initial_value: Number | None = None
    score: Where = {}
    reset: Many[str] = []
    fit_by: Many[str] = []
    prior_by: str | None = None
    parameters: File | None = None
    values: File | None = None

    @model_validator(mode="after")
    def _has_a_model(self) -> Self:
        if not self.model and (self.model_fields_set - {"values"}):
            raise ValueError(
                'name a `model`, such as "rescorla_wagner". Only `values` works without one.'
            )
        if self.prior_by and self.method != "posterior":
            raise ValueError('`prior_by` needs method = "posterior".')
        return self


class Exclude(Section):
    max_missed: Share | None = None
    min_shifts: Annotated[int, Field(ge=0)] = 0
    min_test_accuracy: Share | None = None


class Measures(Section):
    n_shifts: Annotated[int, Field(ge=0)] = 5
    probabilities: dict[str, Share] = {}
    block: str | None = None
    novel_pairs_only: bool = False


class Event(Section):
    where: Where = {}
    onset: str = "onset"
    offset: Number = 0
    duration: Annotated[Number, Field(ge=0)] | str = "duration"
    split_by: str | None = None


class FirstLevel(Section):
    hrf_model: Annotated[
        str, Field(pattern=r"^(spm|glover)( \+ derivative( \+ dispersion)?)?$")
    ] = "spm"
    high_pass: Annotated[float, Field(ge=0, le=0.1)] = 1 / 128
    smoothing_fwhm: Annotated[float, Field(ge=0, le=30)] = 6
    noise_model: Literal["arma11", "arma11_afni", "ar1", "ols"] = "arma11"
    confounds: Many[str] = ["motion"]
    max_displacement: Annotated[float, Field(gt=0)] = 0.5
    max_censored: Share = 0.2
    maps: bool = True
    roi_summary: Literal["series", "voxels"] = "series"
    scaling: Literal["percent", "none"] = "percent"


class GLM(Section):
    modulators: dict[str, Many[str]] = {}
    contrasts: dict[Name, Formula] = {}
    scale: Literal["centre", "zscore"] = "centre"


class PPI(Section):
    seed: Many[str] = []
    event: str
    by: str
    matrix: bool = False
    summary: Literal["mean", "eigenvariate"] = "mean"
    adjust: bool = True
    deconvolve: bool = True
    generalised: bool = False
    contrasts: dict[Name, Formula] = {}

    @model_validator(mode="after")
    def _has_a_seed(self) -> Self:
        if not (self.seed or self.matrix):
            raise ValueError(
                "name a `seed` region, or set `matrix = true` to seed from every region."
            )
        return self


class BetaSeries(Section):
    event: str
    by: str | None = None


class ROI(Section):
    built_in: Literal["vs", "vs_left", "vs_right", "dmpfc"] | None = None
    center: tuple[Number, Number, Number] | None = None
    radius: Annotated[float, Field(ge=0.5, le=100)] | None = None
    image: File | None = None
    labels: Many[int] | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        given = set(self.model_dump(exclude_none=True))
        if given not in ({"built_in"}, {"center", "radius"}, {"image"}, {"image", "labels"}):
            raise ValueError(
                "give `center` and `radius`, or an `image` and its `labels`, or a `built_in` name."
            )
        return self


class Split(Section):
    by: str
    group: Text | None = None


class Group(Section):
    by: Many[str] = []
    covariates: Many[str] = []
    correlate: Many[str] = []
    within: Many[str] = []
    split: Many[
        Annotated[
            Split, BeforeValidator(lambda value: {"by": value} if isinstance(value, str) else value)
        ]
    ] = []
    demographics: Many[str] = []
    genotypes: dict[str, str] = {}
    dissociation: dict[str, str] = {}
    strata: str | None = None
    equal_variance: bool = False
    outliers: Literal["sd", "iqr"] | None = None
    zscore: bool = False
    inference: Literal["cluster_mass", "cluster_size", "voxel", "tfce", "fdr", "monte_carlo"] = (
        "cluster_mass"
    )
    cluster_p: Annotated[float, Field(gt=0, le=0.05)] = 0.001
    mask: Literal["grey_matter"] | File | None = None
    small_volumes: Many[str] = []
    weighted_maps: bool = True
    n_permutations: Annotated[int, Field(ge=0, le=1_000_000)] = 10_000

    @model_validator(mode="after")
    def _dissociates_two_genes(self) -> Self:
        require("gene in `genotypes` called", self.dissociation.values(), self.genotypes)
        if len(set(self.dissociation.values())) not in (0, 2) or len(self.dissociation) > 2:
            raise ValueError(
                '`dissociation` pairs two parameters with two genes: { alpha_ia = "darpp32", alpha_id = "drd2" }.'
            )
        return self
