"""Join parameters and trial-wise values that were made elsewhere to the trials."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trialwise.errors import InputError, listing, require
from trialwise.labels import id_key
from trialwise.stages.inputs.trial_table import TRIAL_KEYS


def match_parameters(
    table: pd.DataFrame, model: str, trials: pd.DataFrame, fit_by: Sequence[str]
) -> pd.DataFrame:
    """This model's rows, with the levels of `fit_by` spelt as in the trials."""
    if "model" in table and (table["model"] == model).any():
        table = table[table["model"] == model]
    require("column", fit_by, table.columns)
    for name in fit_by:
        spelling = {id_key(level): level for level in trials[name].unique()}
        table = table.assign(**{name: table[name].map(id_key).map(spelling)})
    return table


def join_values(trials: pd.DataFrame, values: pd.DataFrame) -> dict[str, np.ndarray]:
    """The columns of `values` in the order of `trials`. Only missed trials may be absent."""
    require("column", ["participant_id", "trial"], values.columns)
    keys = [key for key in TRIAL_KEYS if key in values and values[key].notna().any()]
    values = values[values["participant_id"].isin(trials["participant_id"])]
    ours = _index_by(trials[keys])
    theirs = _index_by(values[keys])
    if ours.has_duplicates:
        raise InputError(
            f"{listing(keys)} do not tell the trials apart. Add the columns run, session or task."
        )
    if theirs.has_duplicates:
        repeated = _describe(values.loc[theirs.duplicated(), keys])
        raise InputError(f"several rows are for {repeated}. Keep one each.")
    unmatched = values.loc[~theirs.isin(ours), keys]
    if len(unmatched):
        raise InputError(
            f"the study does not have {_describe(unmatched)}. Number trials as in "
            "behavior/trials.tsv."
        )
    missed = trials["missed"].to_numpy(bool)
    position = theirs.get_indexer(ours)
    absent = trials.loc[(position < 0) & ~missed, keys]
    if len(absent):
        raise InputError(
            f"there is no row for {_describe(absent)}. Add a row for every answered trial."
        )
    joined = values.drop(columns=TRIAL_KEYS, errors="ignore").reset_index(drop=True)
    return {name: x.mask(missed).to_numpy() for name, x in joined.reindex(position).items()}


def _index_by(keys: pd.DataFrame) -> pd.MultiIndex:
    """An index in which all spellings of an id are equal."""

    def as_keys(column: pd.Series) -> pd.Series:
        return column.map({value: id_key(value) for value in column.dropna().unique()})

    return pd.MultiIndex.from_frame(keys.apply(as_keys))


def _describe(keys: pd.DataFrame) -> str:
    first = ", ".join(f"{name} {value}" for name, value in keys.iloc[0].items())
    return f"{len(keys)} trial(s), first {first}"
