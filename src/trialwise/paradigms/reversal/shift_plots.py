"""The figure of a reversal task."""

import pandas as pd
from matplotlib.axes import Axes

from trialwise.drawing import GUIDE, mean_and_margin, plain, prepare, styled_groups
from trialwise.paradigms.reversal.shifts import WINDOW

AXIS_LABELS = {"alpha": "Learning rate", "old_best": "Choices of the old best option"}


def plot_shift_curve(
    curves: pd.DataFrame,
    column: str = "alpha",
    by: str | None = None,
    null: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each group's mean and 95 % interval at the positions around shifts.

    Parameters
    ----------
    curves : pandas.DataFrame
        behavior/shift_curves.tsv, joined to the groups if there are any.
    column : {"alpha", "old_best"}, default "alpha"
        The learning rate, or the choices of the option that was best before the shift.
    by : str, optional
        The column of groups.
    null : pandas.DataFrame, optional
        behavior/constant_rate_curves.tsv, whose mean is drawn beside them.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import pandas as pd
    >>> from trialwise import plot_shift_curve
    >>> curves = pd.DataFrame({"position": [0, 1, 0, 1], "alpha": [0.25, 0.5, 0.25, 1]})
    >>> plot_shift_curve(curves).lines[0].get_ydata().tolist()
    [0.25, 0.75]
    """
    ax = prepare(ax)
    for name, rows, style in styled_groups(curves.dropna(subset=column), by):
        mean, margin = mean_and_margin(rows.groupby("position")[column])
        ax.plot(mean.index, mean, markersize=4, label=plain(name), **style)
        ax.fill_between(
            mean.index, mean - margin, mean + margin, color=style["color"], alpha=0.15, linewidth=0
        )
    if null is not None and column in null:
        expected = null.groupby("position")[column].mean()
        ax.plot(expected, color="#555", linestyle=":", label="constant rate")
    ax.axvline(0.5, **GUIDE)
    ax.set(
        xlabel="Trials after the shift",
        ylabel=AXIS_LABELS.get(column, plain(column)),
        xticks=range(2 - WINDOW, WINDOW + 1, 2),
    )
    ax.legend(frameon=False)
    return ax
