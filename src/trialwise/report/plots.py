"""Plots of the output tables that every study has."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from trialwise.drawing import COLOURS, GUIDE, mean_and_margin, plain, prepare, styled_groups
from trialwise.group.hypotheses import Groups
from trialwise.group.significance import SIGNIFICANCE

BAR_SPACE = 0.8  # of a region's place on the axis, shared by its groups' bars
POINT_SIZE = 14
MOST_UPRIGHT = 4  # regions whose names fit side by side
USUAL_POWER = 0.8
CURVE_AXES = {"best choices": "Trials since the best option changed"}  # by a curve's `measure`


def plot_effects(
    betas: pd.DataFrame,
    tests: pd.DataFrame | None = None,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one contrast: a bar for each region and group, and a point for each person.

    Parameters
    ----------
    betas : pandas.DataFrame
        The contrast's rows of group/roi_betas.tsv, joined to the groups if there are any. With
        `variance`, more precise points are larger.
    tests : pandas.DataFrame, optional
        Its rows of group/roi_tests.tsv. The bars then show their precision-weighted means and 95 %
        intervals, in place of the plain ones.
    by : str, optional
        The column of groups.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import pandas as pd
    >>> from trialwise import plot_effects
    >>> betas = pd.DataFrame({"roi": ["vs", "vs", "dmpfc", "dmpfc"], "effect": [1, 2, 0, 1]})
    >>> [float(bar.get_height()) for bar in plot_effects(betas).patches]
    [1.5, 0.5]
    """
    ax = prepare(ax)
    betas = betas.dropna(subset="effect")
    regions = list(betas["roi"].unique())
    groups = list(styled_groups(betas, by))
    width = BAR_SPACE / max(len(groups), 1)
    interval_ends = [0.0]
    for number, (name, members, style) in enumerate(groups):
        tested = str(Groups(by, (name,)) if by else Groups())
        for place, region in enumerate(regions):
            rows = members[members["roi"] == region]
            x = place - BAR_SPACE / 2 + width * (number + 0.5)
            mean, margin = _tested_mean(tests, region, tested) or mean_and_margin(rows["effect"])
            ax.bar(x, mean, 0.9 * width, color=style["color"], alpha=0.25)
            ax.errorbar(x, mean, margin, color="black", linewidth=1.4, capsize=3, zorder=3)
            is_in_legend = by and place == 0
            _scatter(ax, rows, x, width, style, plain(name) if is_in_legend else None)
            interval_ends += [mean - margin, mean + margin]
    ax.axhline(0, **GUIDE)
    rotation = 25 if len(regions) > MOST_UPRIGHT else 0
    ax.set_xticks(range(len(regions)), list(map(plain, regions)), rotation=rotation)
    ax.set_ylabel("Effect")
    if betas.empty:
        return ax
    _leave_out_wild_points(ax, betas["effect"], interval_ends)
    if by:
        above: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
        ax.legend(frameon=False, ncols=3, handletextpad=0, **above)
    return ax


def _tested_mean(tests: pd.DataFrame | None, region: str, group: str) -> tuple[float, float] | None:
    """The weighted mean and the half-width of its interval, if the tests have them."""
    if tests is None:
        return None
    is_mean = (tests["roi"] == region) & (tests["test"] == "one_sample")
    found = tests[is_mean & (tests["groups"] == group)].dropna(subset="estimate")
    if found.empty:
        return None
    test = found.iloc[-1]
    return test["estimate"], test["ci_high"] - test["estimate"]


def _scatter(
    ax: Axes, rows: pd.DataFrame, x: float, width: float, style: dict[str, Any], name: str | None
) -> None:
    size = POINT_SIZE
    if "variance" in rows:
        size = POINT_SIZE * np.sqrt(rows["variance"].median() / rows["variance"]).clip(0.25, 2)
    jitter = width * 0.3 * np.sin(2.4 * np.arange(len(rows)))
    look = {"marker": style["marker"], "linewidths": 0, "alpha": 0.85}
    ax.scatter(x + jitter, rows["effect"], size, style["color"], label=name, **look)


def _leave_out_wild_points(ax: Axes, effects: pd.Series, interval_ends: list[float]) -> None:
    """Someone whose modulator hardly varies has no weight, and would flatten everything else."""
    low, high = np.nanpercentile(effects, [10, 90])
    is_tame = effects.between(low - (high - low), high + (high - low))
    if is_tame.all():
        return
    shown = [*effects[is_tame], *interval_ends]
    margin = 0.08 * (np.nanmax(shown) - np.nanmin(shown))
    ax.set_ylim(np.nanmin(shown) - margin, np.nanmax(shown) + margin)
    n_beyond = (~effects.between(*ax.get_ylim())).sum()
    ax.set_xlabel(f"Points beyond the axis: {n_beyond}", color="#555")


def plot_design(design: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot a design matrix, with a row for each regressor, scaled to its own range.

    Parameters
    ----------
    design : pandas.DataFrame
        A row for each volume, as from `make_design`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import pandas as pd
    >>> from trialwise import plot_design
    >>> design = pd.DataFrame({"outcome": [0, 4, 2], "constant": 1})
    >>> plot_design(design).images[0].get_array().tolist()
    [[0.0, 1.0, 0.5], [1.0, 1.0, 1.0]]
    """
    ax = prepare(ax)
    scaled = design / design.abs().max().replace(0, 1)
    ax.imshow(scaled.T, aspect="auto", cmap="gray", vmin=-1, vmax=1, interpolation="nearest")
    ax.set_yticks(range(design.shape[1]), list(map(plain, design.columns)))
    ax.set_xlabel("Retained volumes")
    return ax


def plot_learning_curve(curve: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the course of behaviour, over the range of cohorts simulated from the fitted model.

    Parameters
    ----------
    curve : pandas.DataFrame
        behavior/learning_curve.tsv, with `trial`, `observed`, `predicted`, `low`, `high` and
        `measure`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import pandas as pd
    >>> from trialwise import plot_learning_curve
    >>> curve = pd.DataFrame({"trial": [1, 2], "observed": [0.4, 0.7], "predicted": [0.5, 0.6]})
    >>> plot_learning_curve(curve.assign(low=0.3, high=0.8, measure="reward")).get_ylabel()
    'Reward'
    """
    ax = prepare(ax)
    trial = curve["trial"]
    ax.fill_between(trial, curve["low"], curve["high"], color=COLOURS[0], alpha=0.2, linewidth=0)
    ax.plot(trial, curve["predicted"], color=COLOURS[0], linestyle="--", label="model")
    ax.plot(trial, curve["observed"], color="black", marker="o", markersize=4, label="data")
    ax.locator_params(axis="x", integer=True)
    measure = curve["measure"].iloc[0]
    ax.set(xlabel=CURVE_AXES.get(measure, "Trial"), ylabel=plain(measure[0].upper() + measure[1:]))
    ax.legend(frameon=False)
    return ax


def plot_recovery(pairs: pd.DataFrame, log: bool = False, ax: Axes | None = None) -> Axes:
    """Plot a parameter's recovered values against its true ones.

    Parameters
    ----------
    pairs : pandas.DataFrame
        One parameter's rows of behavior/recovered_parameters.tsv, with `parameter`, `true` and
        `recovered`.
    log : bool, default False
        Use logarithmic axes.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import pandas as pd
    >>> from trialwise import plot_recovery
    >>> pairs = pd.DataFrame({"parameter": "gamma", "true": [1, 4], "recovered": [2, 3]})
    >>> plot_recovery(pairs).collections[0].get_offsets().tolist()
    [[1.0, 2.0], [4.0, 3.0]]
    """
    ax = prepare(ax)
    ax.scatter(pairs["true"], pairs["recovered"], 10, COLOURS[0], alpha=0.6, linewidths=0)
    ends = [pairs["true"].min(), pairs["true"].max()]
    ax.plot(ends, ends, **GUIDE)
    scale = "log" if log else "linear"
    name = plain(pairs["parameter"].iloc[0])
    ax.set(xlabel=f"True {name}", ylabel="Recovered", xscale=scale, yscale=scale)
    return ax


def plot_power(power: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot power against sample size: solid for a mean effect, dashed for a group difference.

    Parameters
    ----------
    power : pandas.DataFrame
        From `estimate_power`, with `contrast`, `test`, `n` and `power`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import pandas as pd
    >>> from trialwise import plot_power
    >>> power = pd.DataFrame({"n": [16, 44], "power": [0.4, 0.9], "contrast": "ppi"})
    >>> plot_power(power.assign(test="two_sample")).lines[0].get_label()
    'ppi, group difference'
    """
    ax = prepare(ax)
    for contrast, both, style in styled_groups(power, "contrast"):
        for test, rows in both.groupby("test"):
            is_mean = test == "one_sample"
            name = f"{contrast}, {'mean' if is_mean else 'group difference'}"
            style["linestyle"] = "-" if is_mean else "--"
            ax.plot(rows["n"], rows["power"], label=name, **style)
    ax.axhline(USUAL_POWER, **GUIDE)
    ax.set(
        xlabel="Participants, in both groups together",
        ylabel=f"Power at p < {SIGNIFICANCE}",
        ylim=(0, 1.03),
    )
    ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax
