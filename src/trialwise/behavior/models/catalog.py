"""Find a model by its name."""

from typing import Any

from trialwise.behavior.model import STICKY, LearningModel
from trialwise.behavior.models import delta_rules, instructed
from trialwise.errors import require

DEFAULT_MODEL = "dynamic_rate"
MODELS: dict[str, type[LearningModel]] = {
    model().name: model
    for model in (
        delta_rules.DynamicRate,
        delta_rules.RescorlaWagner,
        delta_rules.DualRate,
        delta_rules.PearceHall,
        delta_rules.Kalman,
        instructed.InstructedBias,
        instructed.EpsilonGreedy,
        instructed.StrongPrior,
        instructed.HypothesisTesting,
        instructed.Override,
        instructed.GoNogoBias,
        instructed.GoNogoOverride,
    )
}
ModelLike = str | LearningModel | type[LearningModel]


def make_model(model: ModelLike, **settings: Any) -> LearningModel:
    """From a name or a class, with the arguments of `LearningModel`. A model stays as it is."""
    settings = {name: value for name, value in settings.items() if value is not None}
    if isinstance(model, LearningModel):
        if settings:
            raise TypeError(
                f"Give {', '.join(settings)} to the model's constructor, or pass its class."
            )
        return model
    if isinstance(model, str):
        require("model", [model.removesuffix(STICKY)], MODELS)
        settings.setdefault("stickiness", model.endswith(STICKY))
        model = MODELS[model.removesuffix(STICKY)]
    return model(**settings)
