"""Add our columns, and derived ones, to a trial table."""

from collections.abc import Mapping

import pandas as pd

from trialwise.errors import located, require
from trialwise.expressions import calculate, names_in
from trialwise.io.cells import infer_numbers, to_numbers
from trialwise.study.definition import Study


def add_columns(table: pd.DataFrame, columns: Mapping[str, object]) -> pd.DataFrame:
    """A column whose name is needed steps aside, as `original_<name>`."""
    kept = table.rename(columns={name: f"original_{name}" for name in columns})
    kept = kept.loc[:, ~kept.columns.duplicated()]
    return pd.concat([kept, pd.DataFrame(columns, index=table.index)], axis=1)


def derive(trials: pd.DataFrame, formulas: Mapping[str, str], partly: bool = False) -> pd.DataFrame:
    """Add the derived columns, in order. `partly` skips those whose inputs are not there yet."""
    for name, formula in formulas.items():
        inputs = names_in(formula)
        if partly and not all(_has_numbers(trials, column) for column in inputs):
            continue
        with located(f"derive {name}"):
            require("column", inputs, trials.columns)
        numbers = {column: to_numbers(trials[column]).to_numpy() for column in inputs}
        trials = trials.assign(**{name: calculate(formula, numbers)})
    return trials


def later_formulas(study: Study) -> dict[str, str]:
    """Those to work out again once our columns exist: all but those that ours come from."""
    sources = {*study.trials.roles.values(), *study.learning.fit_by}
    return {name: formula for name, formula in study.trials.derive.items() if name not in sources}


def _has_numbers(trials: pd.DataFrame, name: str) -> bool:
    return name in trials and infer_numbers(trials[name]).dtype.kind == "f"
