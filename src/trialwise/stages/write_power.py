"""Write a power analysis."""

from pathlib import Path
from typing import Any

import pandas as pd

from trialwise.io import names
from trialwise.io.fingerprints import digest
from trialwise.io.outputs import Outputs
from trialwise.report.figures import to_svg
from trialwise.report.plots import plot_power
from trialwise.simulate.power import estimate_power


def write_power(folder: Path, **settings: Any) -> pd.DataFrame:
    outputs = Outputs(folder.absolute())
    outputs.claim()
    table = estimate_power(**settings)
    with outputs.writing("power", digest(settings), settings) as draft:
        draft.table(names.POWER, table)
        draft.text(names.POWER_FIGURE, to_svg(lambda ax: plot_power(table, ax), (7, 4)))
    return table
