"""Plots of the output tables.

Each takes an `ax` and returns it. Groups differ in marker and line, not only in colour.
"""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from scipy import stats

from trialwise.paradigms.reversal.shifts import WINDOW

COLOURS = ("#0072b2", "#e69f00", "#222222", "#009e73", "#cc79a7", "#56b4e9")  # Okabe and Ito
MARKERS = ("o", "s", "^", "D", "v", "P")
LABELS = {"alpha": "Learning rate", "old_best": "Choices of the old best option"}
LINES = ("-", "--", ":", "-.")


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


def split(table: pd.DataFrame, by: str | None) -> list[tuple[str, pd.DataFrame]]:
    return [(str(name), rows) for name, rows in table.groupby(by)] if by else [("all", table)]


def mean_and_margin(values: Any) -> tuple[Any, Any]:
    """The mean and the half-width of its 95 % interval, of a Series or of each group of a GroupBy."""
    return values.mean(), values.sem() * stats.t.ppf(0.975, np.maximum(values.count() - 1, 1))


def plot_shift_curve(
    curves: pd.DataFrame,
    column: str = "alpha",
    by: str | None = None,
    null: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A column of behavior/shift_curves.tsv around shifts: each group's mean and 95 % interval.

    `null` is behavior/constant_rate_curves.tsv, to draw beside them.
    """
    ax = prepare(ax)
    for (name, rows), style in zip(split(curves.dropna(subset=column), by), styles(), strict=False):
        mean, margin = mean_and_margin(rows.groupby("position")[column])
        ax.plot(mean.index, mean, markersize=4, label=plain(name), **style)
        ax.fill_between(
            mean.index, mean - margin, mean + margin, color=style["color"], alpha=0.15, linewidth=0
        )
    if null is not None and column in null:
        ax.plot(
            null.groupby("position")[column].mean(),
            color="#555",
            linestyle=":",
            label="constant rate",
        )
    ax.axvline(0.5, color="#777", linewidth=0.8)
    ax.set(
        xlabel="Trials after the shift",
        ylabel=LABELS.get(column, plain(column)),
        xticks=range(2 - WINDOW, WINDOW + 1, 2),
    )
    ax.legend(frameon=False)
    return ax


def plot_effects(
    betas: pd.DataFrame,
    tests: pd.DataFrame | None = None,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One contrast's rows of roi_betas.tsv: a bar for each region and group, and everyone's point.

    With that contrast's `tests`, bars are the precision-weighted means and intervals. Larger points are more precise.
    """
    ax, betas = prepare(ax), betas.dropna(subset="effect")
    regions, groups = list(dict.fromkeys(betas["roi"])), split(betas, by)
    width, ends = 0.8 / max(len(groups), 1), [0.0]
    for number, ((name, members), style) in enumerate(zip(groups, styles(), strict=False)):
        for place, region in enumerate(regions):
            rows, x = members[members["roi"] == region], place - 0.4 + width * (number + 0.5)
            mean, margin = mean_and_margin(rows["effect"])
            if tests is not None:
                for test in (
                    tests[
                        (tests["roi"] == region)
                        & (tests["test"] == "one_sample")
                        & (tests["groups"] == name)
                    ]
                    .dropna(subset="estimate")
                    .itertuples()
                ):
                    mean, margin = test.estimate, test.ci_high - test.estimate
            ax.bar(x, mean, 0.9 * width, color=style["color"], alpha=0.25)
            ax.errorbar(x, mean, margin, color="black", linewidth=1.4, capsize=3, zorder=3)
            size = (
                14 * np.sqrt(rows["variance"].median() / rows["variance"]).clip(0.25, 2)
                if "variance" in rows
                else 14
            )
            spread = x + width * 0.3 * np.sin(2.4 * np.arange(len(rows)))
            label = plain(name) if by and not place else None
            ax.scatter(
                spread,
                rows["effect"],
                size,
                style["color"],
                marker=style["marker"],
                linewidths=0,
                alpha=0.85,
                label=label,
            )
            ends += [mean - margin, mean + margin]
    ax.axhline(0, color="#777", linewidth=0.8)
    ax.set_xticks(range(len(regions)), list(map(plain, regions)), rotation=25 * (len(regions) > 4))
    ax.set_ylabel("Effect")
    # Someone whose modulator hardly varies has a wild effect and no weight, and would flatten everything else.
    low, high = np.nanpercentile(betas["effect"], [10, 90]) if len(betas) else (0, 0)
    inside = betas["effect"].between(low - (high - low), high + (high - low))
    if not inside.all():
        shown = [*betas["effect"][inside], *ends]
        margin = 0.08 * (np.nanmax(shown) - np.nanmin(shown))
        ax.set_ylim(np.nanmin(shown) - margin, np.nanmax(shown) + margin)
        ax.set_xlabel(
            f"Points beyond the axis: {(~betas['effect'].between(*ax.get_ylim())).sum()}",
            color="#555",
        )
    if by and len(betas):
        ax.legend(
            frameon=False,
            ncols=3,
            loc="lower left",
            bbox_to_anchor=(0, 1),
            borderaxespad=0,
            handletextpad=0,
        )
    return ax


def plot_design(design: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A design matrix, each column scaled to its own range. Only the task columns are named."""
    ax = prepare(ax)
    scaled = design / design.abs().max().replace(0, 1)
    ax.imshow(scaled.T, aspect="auto", cmap="gray", vmin=-1, vmax=1, interpolation="nearest")
    ax.set_yticks(range(design.shape[1]), list(map(plain, design.columns)))
    ax.set_xlabel("Retained volumes")
    return ax


def plot_learning_curve(curve: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """behavior/learning_curve.tsv: the data, over the range of cohorts simulated from the fitted model."""
    ax = prepare(ax)
    ax.fill_between(
        curve["trial"], curve["low"], curve["high"], color=COLOURS[0], alpha=0.2, linewidth=0
    )
    ax.plot(curve["trial"], curve["predicted"], color=COLOURS[0], linestyle="--", label="model")
    ax.plot(
        curve["trial"], curve["observed"], color="black", marker="o", markersize=4, label="data"
    )
    ax.locator_params(axis="x", integer=True)
    measure = curve["measure"].iloc[0]
    ax.set(
        xlabel="Trial" if measure == "reward" else "Trials since the best option changed",
        ylabel=measure.capitalize(),
    )
    ax.legend(frameon=False)
    return ax


def plot_final_values(values: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """behavior/final_values.tsv: what was learnt about each option, with and without an instruction to choose it."""
    ax = prepare(ax)
    for (name, rows), style in zip(split(values, "instruction"), styles(), strict=False):
        mean, margin = mean_and_margin(rows.groupby("probability")["value"])
        ax.errorbar(mean.index, mean, margin, markersize=4, capsize=2, label=name, **style)
    ax.axline((0.5, 0.5), slope=1, color="#777", linewidth=0.8)
    ax.set(xlabel="Probability of reward", ylabel="Learnt value")
    ax.legend(frameon=False)
    return ax


def plot_recovery(pairs: pd.DataFrame, log: bool = False, ax: Axes | None = None) -> Axes:
    """One parameter's rows of behavior/recovered_parameters.tsv."""
    ax = prepare(ax)
    ax.scatter(pairs["true"], pairs["recovered"], 10, COLOURS[0], alpha=0.6, linewidths=0)
    ends = [pairs["true"].min(), pairs["true"].max()]
    ax.plot(ends, ends, color="#777", linewidth=0.8)
    scale = "log" if log else "linear"
    ax.set(
        xlabel=f"True {plain(pairs['parameter'].iloc[0])}",
        ylabel="Recovered",
        xscale=scale,
        yscale=scale,
    )
    return ax


def plot_power(power: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """power.tsv: solid lines for the mean effect, and dashed ones for the difference between groups."""
    ax = prepare(ax)
    for (contrast, both), style in zip(split(power, "contrast"), styles(), strict=False):
        for test, rows in split(both, "test"):
            kind, style["linestyle"] = (
                ("mean", "-") if test == "one_sample" else ("group difference", "--")
            )
            ax.plot(
                rows["n"],
                rows["power"],
                label=f"{contrast.removeprefix('outcome_x_')}, {kind}",
                **style,
            )
    ax.axhline(0.8, color="#777", linewidth=0.8)
    ax.set(
        xlabel="Participants, in both groups together", ylabel="Power at p < 0.05", ylim=(0, 1.03)
    )
    ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax
