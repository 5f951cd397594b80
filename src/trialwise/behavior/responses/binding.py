"""Give a model the response that it is to explain."""

from collections.abc import Collection

import pandas as pd

from trialwise.behavior.layout import Layout
from trialwise.behavior.model import LearningModel, defines
from trialwise.behavior.responses.base import Response
from trialwise.behavior.responses.choice import Choice
from trialwise.behavior.responses.nothing import Nothing
from trialwise.behavior.responses.number import Number
from trialwise.errors import InputError, listing, require
from trialwise.labels import match_key

# In the order in which they are tried, where a model leaves its response open.
RESPONSES: dict[str, Response] = {kind.name: kind for kind in (Choice(), Number(), Nothing())}
RULES = ("learn", "values", "utilities", "log_probabilities", "start", "at_choice")


def response_in(columns: Collection[str]) -> str:
    """The first kind of response whose columns are all there."""
    return next(name for name, kind in RESPONSES.items() if set(kind.columns) <= set(columns))


def find_response(model: LearningModel, trials: pd.DataFrame, asked: str | None) -> Response:
    """The one that is asked for, or else that the model declares, or else that the trials hold."""
    name = asked or model.response or _evident_response(trials)
    for given in filter(None, [name, model.response]):
        if given not in RESPONSES:
            raise InputError(
                f"`response` is the kind of response ({listing(RESPONSES)}), not {given!r}. The "
                "column that holds a number must be called response."
            )
    if model.response not in (None, name):
        raise InputError(
            f"{model.name} explains the response {model.response!r}, not {name!r}. Name the "
            "column that holds it: `choice` for a choice, or `response` for a number."
        )
    return RESPONSES[name]


def bind(
    model: LearningModel, trials: pd.DataFrame, layout: Layout, response: str | None = None
) -> LearningModel:
    """A copy of the model with its `response_model`, and the parameters that go with it.

    A model is bound once, so that its ranges stay the same on simulated trials.
    """
    if hasattr(model, "response_model"):
        return model
    kind = find_response(model, trials, response)
    require("trial column", kind.columns, trials.columns)
    require(f"trial column, which {model.name} needs, called", model.needs, trials.columns)
    if not any(defines(model, method) for method in RULES):
        raise InputError(f"{model.name} has no rule. Define one of {listing(RULES)}.")
    if model.stickiness and not kind.is_choice:
        raise InputError(f"{model.name} repeats choices, and there are none. Drop the stickiness.")
    bound = model.varied(kind.parameters(model, trials, layout))
    bound.response_model = kind
    require(f"parameter of {model.name} called", [*bound.bounds, *bound.fixed], bound.parameters)
    return bound


def _evident_response(trials: pd.DataFrame) -> str:
    """What the table holds. A column of choices under another name must not pass for none."""
    name = response_in(trials.columns)
    if "choice" in map(match_key, trials.columns):
        return Choice.name
    if name == Nothing.name and "state" not in trials:
        raise InputError(
            "there is no trial column 'choice' or 'response'. Rename the column of what people "
            'gave, or pass response="nothing".'
        )
    return name
