"""The report's figures, each kept as a file too."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from trialwise.report.figures import SMALL, data_uri, to_svg
from trialwise.report.results import Results


@dataclass(frozen=True)
class Panel:
    caption: str
    uri: str
    wide: bool
    tests: pd.DataFrame | None = None


class Gallery:
    """Draws the figures that a study's results allow, and keeps each as a file."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.files: dict[str, str] = {}

    def draw(
        self,
        name: str,
        caption: str,
        plot: Callable[..., Any],
        *arguments: Any,
        size: tuple = SMALL,
        tests: Any = None,
    ) -> Panel:
        self.files[name] = to_svg(lambda ax: plot(*arguments, ax=ax), size)
        return Panel(caption, data_uri(self.files[name]), size != SMALL, tests)
