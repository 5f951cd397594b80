"""Follow signals through formulas: what a derived column is made of, and how it is checked."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from trialwise.behavior.signals import Signal
from trialwise.errors import require
from trialwise.expressions import calculate, names_in

Formulas = Mapping[str, str]  # each new column's formula, in the order of calculation


def downstream(formulas: Formulas, columns: Collection[str]) -> dict[str, str]:
    """The formulas that depend on any of these columns, directly or through each other."""
    found: dict[str, str] = {}
    for name, formula in formulas.items():
        if any(used in columns or used in found for used in names_in(formula)):
            found[name] = formula
    return found


def table_inputs(
    formulas: Formulas, table: pd.DataFrame, besides: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """The table's columns that the formulas read, as numbers."""
    used = {name: None for formula in formulas.values() for name in names_in(formula)}
    wanted = [name for name in used if name not in formulas and name not in besides]
    require("trial column", wanted, table.columns)
    return {name: pd.to_numeric(table[name], errors="coerce").to_numpy(float) for name in wanted}


def calculate_all(formulas: Formulas, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The columns, with the formulas' results beside them."""
    found = dict(columns)
    for name, formula in formulas.items():
        found[name] = calculate(formula, found)
    return found


def follow(signals: Mapping[str, Signal], formulas: Formulas) -> dict[str, Signal]:
    """The signals, and each column that is derived from them."""
    found = dict(signals)
    for name, formula in downstream(formulas, signals).items():
        sources = [found[used] for used in names_in(formula) if used in found]
        found.setdefault(name, _derive(formula, sources))
    return found


def _derive(formula: str, sources: list[Signal]) -> Signal:
    """It has its sources' rivals and their need of calibration, but parts only if it is a copy."""
    is_copy = _is_rescaling(formula)
    rivals = [rival for source in sources for rival in source.rivals]
    is_late = any(source.moment == "outcome" for source in sources)
    return Signal(
        "outcome" if is_late else "choice",
        f"Derived as {formula}.",
        rivals=list(dict.fromkeys(rivals)),
        calibrated=any(source.calibrated for source in sources),
        parts=sources[0].parts if is_copy else None,
        kind=sources[0].kind if is_copy else "other",
    )


def _is_rescaling(formula: str) -> bool:
    """Whether a formula is a straight line in its one column."""
    names = names_in(formula)
    if len(names) != 1:
        return False
    sizes = np.geomspace(1e-3, 1e3, 7)
    x = np.concatenate([-sizes[::-1], sizes])
    slopes = np.diff(calculate(formula, {names[0]: x})) / np.diff(x)
    return bool(slopes[0] and np.allclose(slopes, slopes[0], atol=0))
