"""Find the cell that stopped a model, among the columns that it read."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import TrialArrays
from trialwise.behavior.layout import refuse_rows

MAY_BE_EMPTY = ("response", "reward")  # and are checked when they are read


def refuse_gaps(arrays: TrialArrays) -> None:
    """Raise if a column of numbers that the model has read holds something else in some trial."""
    is_used = np.zeros(len(arrays.table), bool)
    is_used[arrays.row] = True
    for name, values in arrays.columns.items():
        is_number = pd.to_numeric(pd.Series(values), errors="coerce").notna().to_numpy()
        if name not in MAY_BE_EMPTY and is_number.any():
            problem = f"{name} is no number. Correct it, or mark the trial as `missed`"
            refuse_rows(arrays.table, is_used & ~is_number, problem)


@contextmanager
def naming_text_cells(arrays: TrialArrays) -> Iterator[None]:
    """Arithmetic on a column fails with a TypeError if a single cell of it is text."""
    try:
        yield
    except TypeError:
        refuse_gaps(arrays)
        raise
