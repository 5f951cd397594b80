"""What the output tables' columns mean, for their sidecars."""

import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files

NOT_OURS = "From the study's own tables."


def describe_columns(
    names: Iterable[str], meanings: Mapping[str, str]
) -> dict[str, dict[str, str]]:
    """From `meanings`, or else as they are in every table."""
    known = {**known_columns(), **meanings}
    return {name: {"Description": known.get(name, NOT_OURS)} for name in names}


@cache
def known_columns() -> dict[str, str]:
    return tomllib.loads(files("trialwise.io").joinpath("columns.toml").read_text("utf-8"))
