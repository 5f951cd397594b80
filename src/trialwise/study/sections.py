"""The sections of a study file: each key's type and default. docs/study-file.md explains them."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    model_validator,
)

from trialwise.behavior.fitting.fitters import FITTERS
from trialwise.errors import require
from trialwise.study.fields import File, Formula, Many, Name, Number, Section, Share, Text, Where
from trialwise.study.paradigm_keys import OPTION_ROLES, ParadigmExclude, ParadigmTrials

# The keys of [trials] that name a column of labels, and those that name one of numbers.
LABEL_ROLES = ("choice", "best", "offered", "state", *OPTION_ROLES)
NUMBER_ROLES = ("reward", "response")
HRF_MODELS = r"^(spm|glover)( \+ derivative( \+ dispersion)?)?$"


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
                "`table` is for behaviour alone. With `runs`, the trials come from each run's "
                "events."
            )
        return self


class Trials(ParadigmTrials):
    paradigm: str | None = None
    where: Where = {}
    id: str | None = None
    choice: str | None = None
    response: str | None = None
    reward: str | None = None
    own_reward: bool | None = None
    reward_values: dict[str, Number] = {}
    best: str | None = None
    missing: Many[Text] = []
    missed: Where = {}
    options: list[Text] = []
    offered: str | None = None
    state: str | None = None
    no_feedback: Where = {}
    derive: dict[Name, Formula] = {}

    @property
    def has_response(self) -> bool:
        return bool(self.choice or self.response)

    @property
    def roles(self) -> dict[str, str]:
        """The study's own name for each of our columns that it has."""
        named = {role: getattr(self, role) for role in (*LABEL_ROLES, *NUMBER_ROLES)}
        return {role: column for role, column in named.items() if column}


class Learning(Section):
    model: str | None = None
    compare: Many[str] = []
    method: str = "posterior"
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
        require("method", [self.method], FITTERS)
        if not self.model and (self.model_fields_set - {"values"}):
            raise ValueError(
                'name a `model`, such as "rescorla_wagner". Only `values` works without one.'
            )
        if self.prior_by and not FITTERS[self.method].uses_groups:
            able = [f'"{name}"' for name, fitter in FITTERS.items() if fitter.uses_groups]
            raise ValueError(f"`prior_by` needs method = {' or '.join(able)}.")
        return self


class Exclude(ParadigmExclude):
    max_missed: Share | None = None


class Event(Section):
    where: Where = {}
    onset: str = "onset"
    offset: Number = 0
    duration: Annotated[Number, Field(ge=0)] | str = "duration"
    split_by: str | None = None


class FirstLevel(Section):
    hrf_model: Annotated[str, Field(pattern=HRF_MODELS)] = "spm"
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

    @model_validator(mode="before")
    @classmethod
    def _from_a_column(cls, value: Any) -> Any:
        return {"by": value} if isinstance(value, str) else value


class Group(Section):
    by: Many[str] = []
    covariates: Many[str] = []
    correlate: Many[str] = []
    within: Many[str] = []
    split: Many[Split] = []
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
                "`dissociation` pairs two parameters with two genes, as in "
                '{ alpha_gain = "darpp32", alpha_loss = "drd2" }.'
            )
        return self
