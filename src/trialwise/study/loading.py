"""Read a study file, and explain what is wrong with it."""

import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from trialwise.errors import InputError
from trialwise.study.definition import Study


def load_study(path: Path | str, bids_dir: Path | str | None = None) -> Study:
    """Read and validate a study file. Paths in it start from its folder, or else from `bids_dir`."""
    path = Path(path).absolute()
    try:
        study = Study.model_validate(
            tomllib.loads(path.read_text("utf-8-sig")),
            context=[path.parent, Path(bids_dir or path.parent)],
        )
    except OSError as error:
        raise InputError(
            f"{path}: cannot read the study file ({error.strerror}). Check the path."
        ) from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not valid TOML in UTF-8 ({error}). Correct that line.") from None
    except ValidationError as error:
        problems = [
            problem
            for problem in error.errors()
            if not any(str(x).startswith("literal[") for x in problem["loc"])
        ]
        raise InputError(
            "\n".join(f"{path}: {_explain(problem)}" for problem in problems)
        ) from None
    study._path = path
    return study


def _explain(problem: Any) -> str:
    place = ".".join(str(part) for part in problem["loc"] if re.fullmatch(r"[\w .]+", str(part)))
    if problem["type"] == "value_error":
        message = problem["msg"].removeprefix("Value error, ")
    elif problem["type"] == "missing":
        message = "this is required. Add it."
    else:
        message = f"{problem['msg']}, not {problem['input']!r}."
    return f"{place}: {message}" if place else message
