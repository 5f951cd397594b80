"""study.toml, as a frozen and validated Study."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from trialwise.errors import located, require
from trialwise.expressions import names_in
from trialwise.labels import refuse_alike
from trialwise.study.sections import (
    GLM,
    PPI,
    ROI,
    BetaSeries,
    Data,
    Event,
    Exclude,
    FirstLevel,
    Group,
    Learning,
    Measures,
    Name,
    Section,
    Trials,
)

DEFAULT_REGIONS = ("vs", "dmpfc")


class Study(Section):
    """Everything that decides the results. Places and resources are given when it is run."""

    seed: Annotated[int, Field(ge=0)] = 0
    data: Data
    trials: Trials = Trials()
    learning: Learning = Learning()
    exclude: Exclude = Exclude()
    measures: Measures = Measures()
    events: dict[Name, Event] = {}
    first_level: FirstLevel = FirstLevel()
    glm: dict[Name, GLM] = {}
    ppi: dict[Name, PPI] = {}
    beta_series: dict[Name, BetaSeries] = {}
    rois: dict[Name, Literal[False] | ROI] = {}
    group: Group = Group()
    _path: Path = PrivateAttr(Path("study.toml"))

    @property
    def path(self) -> Path:
        return self._path

    @property
    def glms(self) -> dict[str, GLM]:
        """The GLMs. Events without any analysis get one, called `task`."""
        return self.glm or ({"task": GLM()} if self.events and not self.seed_ppis else {})

    @property
    def seed_ppis(self) -> dict[str, tuple[PPI, str]]:
        """Each PPI with each of its seeds. One with several seeds becomes an analysis `<name>_<seed>` for each."""
        return {
            name if len(ppi.seed) == 1 else f"{name}_{seed}": (ppi, seed)
            for name, ppi in self.ppi.items()
            for seed in ppi.seed
        }

    @property
    def _labelled(self) -> list[PPI | BetaSeries]:
        """The analyses that sort an event's trials `by` a column."""
        return [*self.ppi.values(), *self.beta_series.values()]

    @property
    def labels(self) -> list[str]:
        return [analysis.by for analysis in self._labelled if analysis.by]

    @property
    def needs_acf(self) -> bool:
        return self.group.inference == "monte_carlo"

    @property
    def is_in_template(self) -> bool:
        """Whether a voxel is the same place in everyone."""
        return self.data.space.lower() not in (
            "native",
            "t1w",
            "t2w",
            "anat",
            "individual",
            "func",
            "boldref",
            "orig",
        )

    @property
    def regions(self) -> dict[str, Any]:
        """Each region's definition, as `load_region` takes it."""
        regions: dict[str, Any] = {name: name for name in DEFAULT_REGIONS if self.is_in_mni}
        for name, roi in self.rois.items():
            regions[name] = roi and (roi.built_in or roi.model_dump(exclude_none=True))
        return {name: region for name, region in regions.items() if region}

    @property
    def is_in_mni(self) -> bool:
        return self.data.space.upper().startswith("MNI")

    @property
    def trial_columns(self) -> list[str]:
        """The columns of events and trials that the file names, in its spelling."""
        trials, learning = self.trials, self.learning
        names = [
            trials.id,
            trials.choice,
            trials.reward,
            trials.best,
            trials.offered,
            trials.state,
            trials.instructed,
        ]
        names += [
            *trials.where,
            *trials.missed,
            *trials.no_feedback,
            *learning.score,
            *learning.reset,
            *learning.fit_by,
        ]
        names += [self.measures.block]
        names += [name for formula in trials.derive.values() for name in names_in(formula)]
        for event in self.events.values():
            names += [
                *event.where,
                event.onset,
                event.split_by,
                event.duration if isinstance(event.duration, str) else None,
            ]
        return [name for name in dict.fromkeys([*names, *self.modulators]) if name]

    @property
    def modulators(self) -> list[str]:
        """The trial columns that enter any design."""
        names = [
            name for glm in self.glm.values() for names in glm.modulators.values() for name in names
        ]
        return list(dict.fromkeys([*names, *self.labels]))

    def modulators_of(self, event: str) -> list[str]:
        """The trial columns that any design needs at this event."""
        names = [name for glm in self.glm.values() for name in glm.modulators.get(event, ())]
        return list(
            dict.fromkeys([*names, *(x.by for x in self._labelled if x.event == event and x.by)])
        )

    @property
    def participant_columns(self) -> list[str]:
        """The columns that participants.tsv must have. `correlate` may name behavioural measures as well."""
        group = self.group
        derived = [f"{gene}_{kind}" for gene in group.genotypes for kind in ("dose", "group")]
        names = [
            *group.by,
            *group.covariates,
            *(split.by for split in group.split),
            *group.demographics,
            *group.genotypes,
            group.strata,
            self.learning.prior_by,
        ]
        return [name for name in dict.fromkeys(names) if name and name not in derived]

    @property
    def learner_keys(self) -> list[str]:
        """The columns that tell apart those who have parameters of their own."""
        return ["participant_id", *self.learning.fit_by]

    @property
    def has_shifts(self) -> bool:
        """With changing offers or cues, the best option changes from trial to trial without any shift."""
        return bool(
            self.trials.best
            and self.trials.choice
            and not (self.trials.offered or self.trials.state)
        )

    @property
    def sessions_apart(self) -> bool:
        return "session" in self.group.within

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if self.learning.model and not (self.trials.choice and self.trials.reward):
            raise ValueError(
                "a learning model needs the columns `choice` and `reward` under [trials]."
            )
        if self.events and self.data.table:
            raise ValueError(
                "[data] table holds behaviour alone. For imaging, use BIDS or [data] runs."
            )
        if (self.glm or self.ppi) and not self.events:
            raise ValueError("a GLM or PPI needs events. Add a section such as [events.outcome].")
        with located("[group] within"):
            require(
                "session or `fit_by` column called",
                self.group.within,
                ["session", *self.learning.fit_by],
            )
        if self.exclude.min_shifts and not self.has_shifts:
            raise ValueError(
                "[exclude] min_shifts needs `choice` and `best` under [trials], without `offered` or `state`."
            )
        if self.exclude.min_test_accuracy is not None and not (
            self.trials.offered and self.trials.no_feedback
        ):
            raise ValueError(
                "[exclude] min_test_accuracy needs `offered` and `no_feedback` under [trials]."
            )
        for name, glm in self.glm.items():
            with located(f"[glm.{name}] modulators"):
                require("event", glm.modulators, self.events)
        for name, analysis in zip([*self.ppi, *self.beta_series], self._labelled, strict=True):
            with located(f"[{'ppi' if isinstance(analysis, PPI) else 'beta_series'}.{name}]"):
                require("event", [analysis.event], self.events)
        with located("[group] small_volumes"):
            require("region", self.group.small_volumes, self.regions)
        if self.group.mask == "grey_matter" and not self.is_in_mni:
            raise ValueError(
                "the grey-matter mask is in MNI space. Give [group] mask a file in the study's space."
            )
        if not self.is_in_mni and any(roi and roi.built_in for roi in self.rois.values()):
            raise ValueError(
                f"the built-in regions are in MNI space, not {self.data.space}. Define your own in [rois]."
            )
        matrices = [name for name in self.ppi if name not in self.seed_ppis]
        refuse_alike([*self.glms, *self.seed_ppis, *matrices, *self.beta_series], "analyses")
        return self
