"""Recipes for trading trial-wise values with other programs. Copy the ones that you need."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat


def values_from_matrix(matrix, ids, trials, name, skips_missed):
    """A table for `[learning] values` from a matrix (people, trials) whose rows are in the order of `ids`.

    `trials` is behavior/trials.tsv from a run without [learning]. Set `skips_missed` if the other program was given
    the answered trials only. Rows may be padded at their ends.
    """
    tables = []
    for person, row in zip(ids, matrix, strict=True):
        own = trials[trials["participant_id"] == f"sub-{str(person).removeprefix('sub-')}"]
        own = own[~own["missed"]] if skips_missed else own
        if not 0 < len(own) <= len(row) or len(np.unique(row[len(own) :])) > 1:
            raise ValueError(f"{person} has {len(own)} trials, which their row does not match")
        tables.append(
            own[["participant_id", "session", "task", "run", "trial"]].assign(
                **{name: row[: len(own)]}
            )
        )
    return pd.concat(tables)


def values_from_hbayesdm(csv, trials, name="delta"):
    """From a fit with `modelRegressor = TRUE`, saved in R by

    write.csv(data.frame(subjID = fit$allIndPars$subjID, fit$modelRegressor$mr_pe), "pe.csv", row.names = FALSE)
    """
    table = pd.read_csv(csv, dtype={"subjID": str}).set_index("subjID")
    return values_from_matrix(table.to_numpy(), table.index, trials, name, skips_missed=True)


def values_from_matlab(mat, trials, name="delta"):
    """From `save('values.mat', 'ids', 'delta')`: a cell array of ids, and a matrix with NaN on missed trials."""
    saved = loadmat(mat, squeeze_me=True)
    return values_from_matrix(
        np.atleast_2d(saved[name]), np.atleast_1d(saved["ids"]), trials, name, skips_missed=False
    )


def weighted_events(path, modulators):
    """One row for each event and regressor, with its `weight`, from sub-X/func/*_desc-modelled_events.tsv.

    `modulators` is as in the study file: {"outcome": ["delta"]}. They are centred over all runs, as trialwise does.
    """
    events, tables = pd.read_csv(path, sep="\t"), []
    events["run"] = (
        events.groupby(["session", "task", "run"], sort=False, dropna=False).ngroup() + 1
    )
    for condition, rows in events.groupby("trial_type"):
        names = modulators.get(condition, [])
        valid = ~rows["missed"] & rows[names].notna().all(axis=1)
        tables += [
            rows[valid].assign(weight=1.0),
            rows[~valid].assign(trial_type=f"{condition}_missed", weight=1.0),
        ]
        for name in names:
            weight = rows.loc[valid, name] - rows.loc[valid, name].mean()
            tables.append(rows[valid].assign(trial_type=f"{condition}_x_{name}", weight=weight))
    return pd.concat(tables).sort_values(["run", "onset"], kind="stable")


def _file_name(regressor):
    return re.sub(r"\W", "_", regressor)


def to_bids(events, folder):
    """An events file for each run, whose `modulation` nilearn and FitLins read."""
    for run, rows in events.rename(columns={"weight": "modulation"}).groupby("run"):
        rows[["onset", "duration", "trial_type", "modulation"]].to_csv(
            Path(folder) / f"run-{run}_events.tsv", sep="\t", index=False
        )


def to_fsl(events, folder):
    """A three-column file for each run and regressor.

    FEAT samples the middle of each TR, so onsets stay as they are.
    """
    for (run, name), rows in events.groupby(["run", "trial_type"]):
        np.savetxt(
            Path(folder) / f"run-{run}_{_file_name(name)}.txt",
            rows[["onset", "duration", "weight"]],
            "%.6g",
        )


def to_afni(events, folder):
    """A married timing file for each regressor, for -stim_times_AM1 with dmUBLOCK.

    AFNI samples the start of each TR.
    """
    for name, rows in events.groupby("trial_type"):
        lines = [
            " ".join(
                f"{x.onset - x.start_time:.6g}*{x.weight:.6g}:{x.duration:.6g}"
                for x in rows[rows["run"] == run].itertuples()
            )
            for run in range(1, events["run"].max() + 1)
        ]
        (Path(folder) / f"{_file_name(name)}.1D").write_text(
            "".join(f"{line or '*'}\n" for line in lines)
        )
