"""Write a power analysis."""

from pathlib import Path
from typing import Any

import pandas as pd

from trialwise.io import names
from trialwise.io.draft import Draft
from trialwise.io.fingerprints import digest
from trialwise.io.outputs import Origin, Outputs
from trialwise.paradigms.reversal.planted import SHORT_NAMES
from trialwise.report.figures import to_svg
from trialwise.report.plots import plot_power
from trialwise.simulate.power import estimate_power

FIGURE_SIZE = (7, 4)  # inches


def write_power(folder: Path, **settings: Any) -> pd.DataFrame:
    """Write the table of `estimate_power(**settings)` and its figure, unless they are current."""

    def write(draft: Draft) -> None:
        table = estimate_power(**settings)
        draft.table(names.POWER, table)
        short = table.replace({"contrast": SHORT_NAMES})
        draft.text(names.POWER_FIGURE, to_svg(lambda ax: plot_power(short, ax), FIGURE_SIZE))

    outputs = Outputs(folder.absolute())
    outputs.claim()
    outputs.update("power", Origin(digest(settings), settings), write)
    return outputs.table(names.POWER)
