"""Make the learning models that a study file names, built in or from the user's own file."""

import runpy
import traceback
from pathlib import Path

from trialwise.behavior.model import LearningModel
from trialwise.behavior.models.catalog import MODELS, STICKY
from trialwise.errors import InputError, located, require
from trialwise.study.definition import Study


def study_models(study: Study) -> list[LearningModel]:
    """The main model, then those to compare it with. Bounds and fixed values reach each one that has them."""
    learning = study.learning
    models: dict[str, LearningModel] = {}
    with located(f"{study.path}: [learning]"):
        for name in dict.fromkeys([learning.model, *learning.compare] if learning.model else []):
            kind, stickiness = _find(name.removesuffix(STICKY), study), name.endswith(STICKY)
            known = kind(stickiness=stickiness).parameters
            model = kind(
                bounds={key: value for key, value in learning.bounds.items() if key in known},
                fixed={key: value for key, value in learning.fixed.items() if key in known},
                initial_value=learning.initial_value,
                stickiness=stickiness,
                **{key: value for key, value in learning.options.items() if key in kind.variants},
            )
            if models.setdefault(model.name, model) is not model:
                raise InputError(f"two models are called {model.name}. Rename your class.")
        found = list(models.values())
        require(
            "parameter",
            [*learning.bounds, *learning.fixed],
            {key: 0 for m in found for key in m.parameters},
        )
        require(
            "model option", learning.options, {key: 0 for model in found for key in model.variants}
        )
    return found


def model_files(study: Study) -> list[Path]:
    """The users' files that define models."""
    names = [
        name for name in (study.learning.model, *study.learning.compare) if name and ":" in name
    ]
    return sorted({study.path.parent / name.rpartition(":")[0] for name in names})


def _find(name: str, study: Study) -> type[LearningModel]:
    if ":" not in name:
        require("model", [name], MODELS)
        return MODELS[name]
    file, _, class_name = name.rpartition(":")
    path = study.path.parent / file
    try:
        defined = runpy.run_path(str(path))
    except Exception as error:
        raise InputError(
            f"{path} cannot be loaded ({traceback.format_exception_only(error)[-1].strip()}). Correct it."
        ) from None
    classes = {
        key: x for key, x in defined.items() if isinstance(x, type) and issubclass(x, LearningModel)
    }
    require(f"LearningModel in {path} called", [class_name], classes)
    return classes[class_name]
