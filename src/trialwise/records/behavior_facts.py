"""The records of the level `behavior`."""

from typing import Any

from trialwise.behavior.responses.base import Wording
from trialwise.io.outputs import Facts

FITS = "behavior"
MEASURES = "behavior.measures"
CHECKS = "behavior.checks"
RECOVERY = "behavior.recovery"


class ModelFacts(Facts):
    """How a model was set up. `bounds` are those of its free parameters."""

    bounds: dict[str, tuple[float, float]]
    fixed: dict[str, float]
    initial_value: float
    options: dict[str, Any]
    source: str | None


class FitFacts(Facts):
    """`models` starts with the main one. `simulated` is true of data that trialwise simulated."""

    models: dict[str, ModelFacts]
    simulated: bool
    paradigm: str
    response: Wording | None  # of the kind that the models explain
    method: str  # the fitter's wording
    own_reward: bool
    calibrations: dict[str, str]  # the file of each signal that has one
    meanings: dict[str, str]  # of the trial table's columns that are not standard


class MeasureFacts(Facts):
    """`groupings` are the columns of the sample that hold groups."""

    groupings: list[str]
    rules: list[str]  # of exclusion, as sentences
