"""The figure of an instructed selection task."""

import pandas as pd
from matplotlib.axes import Axes

from trialwise.drawing import GUIDE, mean_and_margin, prepare, styled_groups


def plot_final_values(values: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot what was learnt about each option, with and without an instruction to choose it.

    Parameters
    ----------
    values : pandas.DataFrame
        behavior/final_values.tsv, with `probability`, `instruction` and `value`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import pandas as pd
    >>> from trialwise import plot_final_values
    >>> values = pd.DataFrame({"probability": [0.2, 0.2, 0.8], "value": [0.25, 0.75, 1]})
    >>> ax = plot_final_values(values.assign(instruction="instructed"))
    >>> ax.lines[0].get_ydata().tolist()
    [0.5, 1.0]
    """
    ax = prepare(ax)
    for name, rows, style in styled_groups(values, "instruction"):
        mean, margin = mean_and_margin(rows.groupby("probability")["value"])
        ax.errorbar(mean.index, mean, margin, markersize=4, capsize=2, label=name, **style)
    ax.axline((0.5, 0.5), slope=1, **GUIDE)
    ax.set(xlabel="Probability of reward", ylabel="Learnt value")
    ax.legend(frameon=False)
    return ax
