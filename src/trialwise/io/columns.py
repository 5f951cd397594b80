"""What the output tables' columns mean, for their sidecars."""

import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files


def describe_columns(names: Iterable[str], otherwise: str) -> dict[str, dict[str, str]]:
    return {name: {"Description": known_columns().get(name, otherwise)} for name in names}


@cache
def known_columns() -> dict[str, str]:
    return tomllib.loads(files("trialwise.io").joinpath("columns.toml").read_text("utf-8"))
