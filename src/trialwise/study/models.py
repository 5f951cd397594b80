"""Make the models that a study file names, built in or from the user's own file."""

import runpy
import traceback
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from trialwise.behavior.model import STICKY, LearningModel
from trialwise.behavior.models.catalog import MODELS
from trialwise.behavior.responses.binding import RESPONSES, bind, response_in
from trialwise.errors import InputError, listing, located, require
from trialwise.study.definition import Study


class ModelName(NamedTuple):
    """The parts of "my_models.py:Forgetful+stickiness". A built-in model has no file."""

    file: str
    name: str
    stickiness: bool


def study_models(study: Study, trials: pd.DataFrame) -> list[LearningModel]:
    """The main model, then those to compare it with, bound to the study's response.

    Bounds, fixed values and options reach each model that has them.
    """
    learning = study.learning
    with located(f"{study.path}: [learning]"):
        unbound = [_make(name, study) for name in _model_names(study)]
        if not unbound:
            return []
        response = _study_response(study, unbound[0])
        models: dict[str, LearningModel] = {}
        for model in unbound:
            if model.name in models:
                raise InputError(f"two models are called {model.name}. Rename your class.")
            bound = bind(model, trials, study.layout, response)
            models[model.name] = bound.varied(  # for the parameters that the response has added
                bounds=_among(learning.bounds, bound.parameters),
                fixed=_among(learning.fixed, bound.parameters),
            )
        parameters = dict.fromkeys(name for model in models.values() for name in model.parameters)
        options = dict.fromkeys(name for model in models.values() for name in model.variants)
        require("parameter", [*learning.bounds, *learning.fixed], parameters)
        require("model option", learning.options, options)
    return list(models.values())


def model_files(study: Study) -> list[Path]:
    """The users' files that define models."""
    return sorted({study.path.parent / name.file for name in _model_names(study) if name.file})


def _model_names(study: Study) -> list[ModelName]:
    names = []
    for text in dict.fromkeys(filter(None, [study.learning.model, *study.learning.compare])):
        file, _, name = text.removesuffix(STICKY).rpartition(":")
        names.append(ModelName(file, name, text.endswith(STICKY)))
    return names


def _study_response(study: Study, main: LearningModel) -> str:
    """What the main model declares, or else what the keys of [trials] name."""
    roles = study.trials.roles
    if main.response:
        require("kind of response called", [main.response], RESPONSES)
        if absent := [key for key in RESPONSES[main.response].columns if key not in roles]:
            raise InputError(f"{main.name} needs `{absent[0]}` under [trials]. Name its column.")
        return main.response
    response = response_in(roles)
    columns = {column for kind in RESPONSES.values() for column in kind.columns}
    if others := sorted(columns.intersection(roles) - set(RESPONSES[response].columns)):
        raise InputError(
            f"[trials] names {listing([*RESPONSES[response].columns, *others])}, and a model "
            "explains one response. Remove a key, or set `response` in the model's class."
        )
    return response


def _make(name: ModelName, study: Study) -> LearningModel:
    learning = study.learning
    kind = _load(study.path.parent / name.file, name.name) if name.file else _built_in(name.name)
    own = kind(stickiness=name.stickiness).parameters
    return kind(
        bounds=_among(learning.bounds, own),
        fixed=_among(learning.fixed, own),
        initial_value=learning.initial_value,
        stickiness=name.stickiness,
        **_among(learning.options, kind.variants),
    )


def _among(settings: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in known}


def _built_in(name: str) -> type[LearningModel]:
    require("model", [name], MODELS)
    return MODELS[name]


def _load(path: Path, class_name: str) -> type[LearningModel]:
    try:
        defined = runpy.run_path(str(path))
    except Exception as error:
        cause = traceback.format_exception_only(error)[-1].strip()
        raise InputError(f"{path} cannot be loaded ({cause}). Correct it.") from None
    classes = {
        name: value
        for name, value in defined.items()
        if isinstance(value, type) and issubclass(value, LearningModel)
    }
    require(f"LearningModel in {path} called", [class_name], classes)
    return classes[class_name]
