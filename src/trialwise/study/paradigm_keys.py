"""The keys of a study file that belong to one paradigm. Only that paradigm reads them."""

from typing import Annotated, Literal

from pydantic import Field

from trialwise.study.fields import Section, Share

# Keys of [trials] that name a column of options.
OPTION_ROLES = ("instructed",)


class ParadigmTrials(Section):
    # reversal
    label_order: Literal["chronological", "distance"] = "chronological"
    label_overlap: Literal["drop", "post", "pre"] = "drop"
    # selection
    instructed: str | None = None


class ParadigmExclude(Section):
    # reversal
    min_shifts: Annotated[int, Field(ge=0)] = 0
    # selection
    min_test_accuracy: Share | None = None


class Measures(Section):
    # reversal
    n_shifts: Annotated[int, Field(ge=0)] = 5
    # selection
    probabilities: dict[str, Share] = {}
    block: str | None = None
    novel_pairs_only: bool = False

    @property
    def trial_columns(self) -> list[str]:
        return [self.block] if self.block else []
