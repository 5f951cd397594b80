"""What every stage is given."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from trialwise.io.outputs import Outputs
from trialwise.study.definition import Study


@dataclass(frozen=True)
class Job:
    """The study, where its results go, and the threads, bytes and folder that a stage may use."""

    # The sections of the study file that a first level records.
    FIRST_LEVEL: ClassVar = (
        "data",
        "trials",
        "learning",
        "events",
        "first_level",
        "glm",
        "ppi",
        "beta_series",
        "rois",
    )

    study: Study
    outputs: Outputs
    n_threads: int
    memory: float
    scratch: Path

    def settings(self, *sections: str) -> dict[str, Any]:
        """Some sections of the study file, defaults included, as the outputs record them."""
        return self.study.model_dump(mode="json", include=set(sections), exclude_none=True)
