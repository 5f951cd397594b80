"""What all plots share. Groups differ in marker and line, not only in colour."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from scipy import stats

from trialwise.group.significance import CONFIDENCE
from trialwise.labels import label

COLOURS = ("#0072b2", "#e69f00", "#222222", "#009e73", "#cc79a7", "#56b4e9")  # Okabe and Ito
MARKERS = ("o", "s", "^", "D", "v", "P")
LINES = ("-", "--", ":", "-.")
GUIDE: dict[str, Any] = {"color": "#777", "linewidth": 0.8}  # a line at zero, or of identity


def styles() -> Iterator[dict[str, Any]]:
    for colour, marker, line in zip(cycle(COLOURS), cycle(MARKERS), cycle(LINES)):
        yield {"color": colour, "marker": marker, "linestyle": line}


def plain(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def prepare(ax: Axes | None) -> Axes:
    ax = ax or pyplot.subplots()[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def styled_groups(
    table: pd.DataFrame, by: str | None
) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    """Each group's name, rows and style. Without `by`, there is the one group `all`."""
    groups = table.groupby(by) if by else [("all", table)]
    for (name, rows), style in zip(groups, styles(), strict=False):
        yield label(name), rows, style


def mean_and_margin(values: Any) -> tuple[Any, Any]:
    """The mean and the half-width of its interval, of a Series or of each group of a GroupBy."""
    df = np.maximum(values.count() - 1, 1)
    return values.mean(), values.sem() * stats.t.ppf((1 + CONFIDENCE) / 2, df)
