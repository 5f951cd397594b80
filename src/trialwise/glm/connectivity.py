"""Connectivity between regions: a matrix of PPIs, and correlations of single-trial betas."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from trialwise.errors import InputError
from trialwise.glm.basis import residualise
from trialwise.glm.betas import RegionSeries, fit_regions
from trialwise.glm.design import trial_responses
from trialwise.glm.designer import Designer
from trialwise.glm.events import MOST_CONDITIONS, condition_names
from trialwise.stages.inputs.modelled_events import PREFIX

COLUMNS = ["analysis", "contrast", "seed", "roi", "effect", "variance", "note"]
FEWEST_TRIALS = 8
MOST_TRIALS = 1000


def ppi_matrix(designer: Designer, name: str, regions: RegionSeries) -> pd.DataFrame:
    """The PPI with each region in turn as the seed of the others."""
    ppi, tables = designer.study.ppi[name], []
    for seed in regions.series:
        design = designer.ppi(name, ppi, seed, regions.seed(seed, ppi.summary))
        table = fit_regions(design.model, design.contrasts, regions, design.skipped)
        tables.append(table[table["roi"] != seed].assign(analysis=name, seed=seed))
    return pd.concat(tables)[COLUMNS]


def single_trial_betas(designer: Designer, event: str, regions: RegionSeries) -> pd.DataFrame:
    """The event's answered rows with a `beta_<region>` each, from one model that has a regressor for each trial."""
    study, events = designer.study, designer.events
    is_single = ((events["event"] == event) & ~events["missed"]).to_numpy()
    rows = events[is_single]
    if len(rows) > MOST_TRIALS:
        raise InputError(
            f"there are {len(rows)} {event} events, and the limit for single trials is {MOST_TRIALS}. Narrow `where`."
        )
    responses = (
        trial_responses(rows, designer.frame_times, study.first_level.hrf_model).T
        if len(rows)
        else np.empty(0)
    )
    columns: dict[str, Any] = {
        f"trial{number}": response for number, response in enumerate(responses)
    }
    others = Designer(study, designer.scans, events[~is_single]).all_task_columns
    # A trial whose response was mostly censored, or fell after the run, would get a wild estimate.
    seen = {
        name: name for name, column in columns.items() if np.abs(column[designer.kept]).max() > 0.3
    }
    design = designer.finish(
        event, columns | {f"other_{name}": column for name, column in others.items()}, seen
    )
    betas = fit_regions(design.model, design.contrasts, regions, {}).pivot(
        index="contrast", columns="roi", values="effect"
    )
    betas = betas.reindex(index=list(columns), columns=regions.series.columns).add_prefix("beta_")
    return pd.concat([rows.reset_index(drop=True), betas.reset_index(drop=True)], axis=1)


def beta_series_connectivity(
    betas: pd.DataFrame, regions: Sequence[str], by: str | None, modulators: Sequence[str]
) -> pd.DataFrame:
    """Fisher's z between regions' betas, over all trials and within each condition of `by`, and its differences.

    The conditions and the modulators are regressed out first, or shared task responses would pass for coupling.
    """
    names = [name for name in regions if betas[f"beta_{name}"].notna().any()]
    betas = betas.dropna(
        subset=[*(f"beta_{name}" for name in names), *(PREFIX + name for name in modulators)]
    )
    labels = (
        betas[PREFIX + by]
        .map(condition_names(betas[PREFIX + by].dropna().unique()))
        .astype("str")
        .str.casefold()
        if by
        else pd.Series("", betas.index)
    )
    if labels.nunique() > MOST_CONDITIONS:
        raise InputError(
            f"{by} has {labels.nunique()} values, too many for conditions. Name a column of labels."
        )
    if len(betas) < FEWEST_TRIALS or len(names) < 2:
        return pd.DataFrame(columns=COLUMNS[1:])
    task = np.c_[
        pd.get_dummies(labels, dummy_na=True),
        pd.get_dummies(betas["trial_type"]),
        betas[[PREFIX + x for x in modulators]],
    ]
    residuals = residualise(
        betas[[f"beta_{name}" for name in names]].to_numpy(), task.astype(float)
    )
    cells = {
        x: (labels == x).to_numpy()
        for x in sorted(labels.dropna().unique())
        if by and (labels == x).sum() >= FEWEST_TRIALS
    }
    if "minus1" in cells:
        cells.pop("0", None)  # among labels of +1 and -1, a 0 marks no condition
    rows = [
        {
            "contrast": contrast,
            "seed": names[i],
            "roi": names[j],
            "effect": z[i, j],
            "variance": variance,
        }
        for contrast, z, variance in _correlations(residuals, cells)
        for i, j in combinations(range(len(names)), 2)
    ]
    return pd.DataFrame(rows, columns=COLUMNS[1:])


def _correlations(
    residuals: np.ndarray, cells: Mapping[str, np.ndarray]
) -> Iterator[tuple[str, np.ndarray, float]]:
    def fisher(values: np.ndarray) -> tuple[np.ndarray, float]:
        return np.arctanh(np.corrcoef(values.T).clip(-1 + 1e-12, 1 - 1e-12)), 1 / (len(values) - 3)

    found = {name: fisher(residuals[inside]) for name, inside in cells.items()}
    yield "correlation", *fisher(residuals)
    yield from ((f"correlation_{name}", *pair) for name, pair in found.items())
    for one, other in combinations(found, 2):
        yield (
            f"correlation_{one}_vs_{other}",
            found[one][0] - found[other][0],
            found[one][1] + found[other][1],
        )
