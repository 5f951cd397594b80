"""The types of a study file's values, and the base of its sections."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from trialwise.errors import require
from trialwise.expressions import names_in


def find_file(path: Path, folders: Sequence[Path]) -> Path:
    """A path from the first of these folders that has it, or else from the first."""
    candidates = [(folder / path.expanduser()).absolute() for folder in folders]
    existing = [path for path in candidates if path.exists() or path.is_symlink()]
    return (existing or candidates)[0]


def _existing(path: Path, info: ValidationInfo) -> Path:
    path = find_file(path, info.context or [Path.cwd()])
    if not path.is_file():
        raise ValueError(
            f"there is no file {path}. Paths start from the study file's folder, or else from "
            "BIDS_DIR."
        )
    return path


def _checked_formula(text: str) -> str:
    names_in(text)
    return text


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _number_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


type Many[T] = Annotated[list[T], BeforeValidator(_as_list)]
Text = Annotated[str, BeforeValidator(_number_as_text)]
Where = dict[str, Many[Text]]
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,59}$")]
File = Annotated[Path, AfterValidator(_existing)]
Formula = Annotated[str, AfterValidator(_checked_formula)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            require("key", values, cls.model_fields)
        return values
