"""study.toml, as a frozen and validated Study."""

from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from trialwise.behavior.layout import Layout
from trialwise.errors import located, require
from trialwise.expressions import names_in
from trialwise.labels import refuse_alike
from trialwise.study.fields import Name, Section
from trialwise.study.paradigm_keys import Measures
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
    Trials,
)

DEFAULT_REGIONS = ("vs", "dmpfc")
OWN_SPACES = ("native", "t1w", "t2w", "anat", "individual", "func", "boldref", "orig")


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
        if self.events and not (self.glm or self.seed_ppis):
            return {"task": GLM()}
        return self.glm

    @property
    def seed_ppis(self) -> dict[str, tuple[PPI, str]]:
        """Each PPI with its seed. One with several becomes an analysis `<name>_<seed>` for each."""
        analyses = {}
        for name, ppi in self.ppi.items():
            for seed in ppi.seed:
                analyses[name if len(ppi.seed) == 1 else f"{name}_{seed}"] = (ppi, seed)
        return analyses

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
        return self.data.space.lower() not in OWN_SPACES

    @property
    def regions(self) -> dict[str, Any]:
        """Each region's definition, as `load_region` takes it."""
        regions: dict[str, Any] = {}
        if self.is_in_mni:
            regions = {name: name for name in DEFAULT_REGIONS}
        for name, roi in self.rois.items():
            if roi:
                regions[name] = roi.built_in or roi.model_dump(exclude_none=True)
            else:
                regions.pop(name, None)
        return regions

    @property
    def is_in_mni(self) -> bool:
        return self.data.space.upper().startswith("MNI")

    @property
    def trial_columns(self) -> list[str]:
        """The columns of events and trials that the file names, in its spelling."""
        trials = self.trials
        names = [trials.id, *trials.roles.values()]
        names += [*trials.where, *trials.missed, *trials.no_feedback]
        names += [*self.learning.score, *self.learning.reset, *self.learning.fit_by]
        names += self.measures.trial_columns
        for formula in trials.derive.values():
            names += names_in(formula)
        for event in self.events.values():
            names += [*event.where, event.onset, event.split_by]
            if isinstance(event.duration, str):
                names.append(event.duration)
        return [name for name in dict.fromkeys([*names, *self.modulators]) if name]

    @property
    def modulators(self) -> list[str]:
        """The trial columns that enter any design."""
        names: list[str] = []
        for glm in self.glm.values():
            names += chain.from_iterable(glm.modulators.values())
        return list(dict.fromkeys([*names, *self.labels]))

    def modulators_of(self, event: str) -> list[str]:
        """The trial columns that any design needs at this event."""
        names = [name for glm in self.glm.values() for name in glm.modulators.get(event, ())]
        names += [x.by for x in self._labelled if x.event == event and x.by]
        return list(dict.fromkeys(names))

    @property
    def participant_columns(self) -> list[str]:
        """What participants.tsv must have. `correlate` is absent, as it may name measures too."""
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
    def layout(self) -> Layout:
        """How models read the trial table."""
        reset = list(self.learning.reset)
        if "run" in reset:  # run 1 of another task or session is another run
            reset += ["session", "task"]
        return Layout(self.trials.options or None, reset, self.learning.fit_by)

    @property
    def sessions_apart(self) -> bool:
        return "session" in self.group.within

    @model_validator(mode="after")
    def _analyses_have_their_events(self) -> Self:
        if self.events and self.data.table:
            raise ValueError(
                "[data] table holds behaviour alone. For imaging, use BIDS or [data] runs."
            )
        if (self.glm or self.ppi) and not self.events:
            raise ValueError("a GLM or PPI needs events. Add a section such as [events.outcome].")
        for name, glm in self.glm.items():
            with located(f"[glm.{name}] modulators"):
                require("event", glm.modulators, self.events)
        for name, ppi in self.ppi.items():
            with located(f"[ppi.{name}]"):
                require("event", [ppi.event], self.events)
        for name, series in self.beta_series.items():
            with located(f"[beta_series.{name}]"):
                require("event", [series.event], self.events)
        matrices = [name for name in self.ppi if name not in self.seed_ppis]
        refuse_alike([*self.glms, *self.seed_ppis, *matrices, *self.beta_series], "analyses")
        return self

    @model_validator(mode="after")
    def _group_tests_have_their_parts(self) -> Self:
        with located("[group] within"):
            repeated = ["session", *self.learning.fit_by]
            require("session or `fit_by` column called", self.group.within, repeated)
        with located("[group] small_volumes"):
            require("region", self.group.small_volumes, self.regions)
        return self

    @model_validator(mode="after")
    def _built_in_regions_suit_the_space(self) -> Self:
        if self.is_in_mni:
            return self
        if self.group.mask == "grey_matter":
            raise ValueError(
                "the grey-matter mask is in MNI space. Give [group] mask a file in the study's "
                "space."
            )
        if any(roi and roi.built_in for roi in self.rois.values()):
            raise ValueError(
                f"the built-in regions are in MNI space, not {self.data.space}. Define your own "
                "in [rois]."
            )
        return self
