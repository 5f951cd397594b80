"""Recipes for trading trial-wise values with other programs. Copy the ones that you need."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat


def values_from_matrix(matrix, ids, trials, name, skips_missed):
    """A table for `[learning] values`, from a matrix (people, trials) in the order of `ids`.

    `trials` is behavior/trials.tsv from a run without [learning]. Set `skips_missed` if the other
    program was given the answered trials only. Rows may be padded at their ends.
    """
    tables = []
    for person, row in zip(ids, matrix, strict=True):
        own = trials[trials["participant_id"] == f"sub-{str(person).removeprefix('sub-')}"]
        own = own[~own["missed"]] if skips_missed else own
        if not 0 < len(own) <= len(row) or len(np.unique(row[len(own) :])) > 1:
            raise ValueError(f"{person} has {len(own)} trials, which their row does not match")
        keys = own[["participant_id", "session", "task", "run", "trial"]]
        tables.append(keys.assign(**{name: row[: len(own)]}))
    return pd.concat(tables)


def values_from_hbayesdm(csv, trials, name="delta"):
    """From a fit with `modelRegressor = TRUE`, saved in R by

    pe <- data.frame(subjID = fit$allIndPars$subjID, fit$modelRegressor$mr_pe)
    write.csv(pe, "pe.csv", row.names = FALSE)
    """
    table = pd.read_csv(csv, dtype={"subjID": str}).set_index("subjID")
    return values_from_matrix(table.to_numpy(), table.index, trials, name, skips_missed=True)


def values_from_matlab(mat, trials, name="delta"):
    """From `save('values.mat', 'ids', 'delta')`: a cell array, and a matrix with NaN for misses."""
    saved = loadmat(mat, squeeze_me=True)
    return values_from_matrix(
        np.atleast_2d(saved[name]), np.atleast_1d(saved["ids"]), trials, name, skips_missed=False
    )


def weighted_events(path, modulators):
    """A row for each event and regressor, with its `weight`, from *_desc-modelled_events.tsv.

    `modulators` is as in the study file: {"outcome": ["delta"]}. They are centred over all runs,
    as trialwise does.
    """
    events = pd.read_csv(path, sep="\t")
    tables = []
    events["run"] = (
        events.groupby(["session", "task", "run"], sort=False, dropna=False).ngroup() + 1
    )
    for condition, rows in events.groupby("trial_type"):
        names = modulators.get(condition, [])
        valid = ~rows["missed"] & rows[names].notna().all(axis=1)
        missed = _free_name(f"{condition}_missed", events)
        tables.append(rows[valid].assign(weight=1.0))
        tables.append(rows[~valid].assign(trial_type=missed, weight=1.0))
        for name in names:
            weight = rows.loc[valid, name] - rows.loc[valid, name].mean()
            slope = _free_name(f"{condition}_x_{name}", events)
            tables.append(rows[valid].assign(trial_type=slope, weight=weight))
    return pd.concat(tables).sort_values(["run", "onset"], kind="stable")


def _free_name(name, events):
    """A regressor must not merge with a condition that has its name."""
    return f"{name}_2" if name in set(events["trial_type"]) else name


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
