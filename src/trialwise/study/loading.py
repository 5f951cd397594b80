"""Read a study file, and explain what is wrong with it."""

import re
import tomllib
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from trialwise.errors import InputError
from trialwise.study.definition import Study


def load_study(path: Path | str, bids_dir: Path | str | None = None) -> Study:
    """Read and validate a study file.

    Parameters
    ----------
    path : str or pathlib.Path
        The study file. Paths in it start from its folder.
    bids_dir : str or pathlib.Path, optional
        Where to look for the files that are not found there.

    Returns
    -------
    Study
        Frozen, with an attribute for each section, and defaults filled in.

    Examples
    --------
    >>> from pathlib import Path
    >>> from trialwise import load_study
    >>> _ = Path("study.toml").write_text('data.task = "bandit"')
    >>> study = load_study("study.toml")
    >>> study.data.task, study.first_level.noise_model
    (['bandit'], 'arma11')
    """
    path = Path(path).absolute()
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"{path}: cannot read the study file ({error.strerror}). Check the path."
        ) from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not valid TOML in UTF-8 ({error}). Correct that line.") from None
    try:
        study = Study.model_validate(content, context=[path.parent, Path(bids_dir or path.parent)])
    except ValidationError as error:
        problems = [problem for problem in error.errors() if not _is_unmeant(problem)]
        raise InputError("\n".join(f"{path}: {_explain(x)}" for x in problems)) from None
    study._path = path
    return study


def _is_unmeant(problem: ErrorDetails) -> bool:
    """Where a key takes a fixed word or something else, pydantic objects on behalf of both."""
    return any(str(part).startswith("literal[") for part in problem["loc"])


def _explain(problem: ErrorDetails) -> str:
    keys = [str(part) for part in problem["loc"] if re.fullmatch(r"[\w .]+", str(part))]
    if problem["type"] == "value_error":
        message = problem["msg"].removeprefix("Value error, ")
    elif problem["type"] == "missing":
        message = "this is required. Add it."
    else:
        message = f"{problem['msg']}, not {problem['input']!r}."
    return f"{'.'.join(keys)}: {message}" if keys else message
