"""Connectivity between regions: a matrix of PPIs, and correlations of single-trial betas."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from trialwise.errors import InputError
from trialwise.glm.basis import residualise
from trialwise.glm.betas import fit_regions
from trialwise.glm.coding import Coding
from trialwise.glm.convolution import trial_responses
from trialwise.glm.designer import Designer, glm_modulators
from trialwise.glm.events import Events
from trialwise.glm.plan import Analysis, Contrast
from trialwise.glm.terms import Kind, Term, distinct_names
from trialwise.spaces.space import RegionSeries

COLUMNS = ["analysis", "contrast", "seed", "roi", "effect", "variance", "note"]
FEWEST_TRIALS = 8  # for a correlation
MOST_TRIALS = 1000
# A response peaks at 1. A trial that shows less of it than this, because its volumes were censored
# or fell after the run, would get a wild estimate.
LEAST_VISIBLE_RESPONSE = 0.3
LARGEST_CORRELATION = 1 - 1e-12  # keeps Fisher's z finite


class SingleTrials(NamedTuple):
    """An event's answered rows, and their betas with a column for each region."""

    events: Events
    betas: pd.DataFrame


class _FisherZ(NamedTuple):
    z: np.ndarray  # (regions, regions)
    variance: float


def ppi_matrix(designer: Designer, name: str, regions: RegionSeries) -> pd.DataFrame:
    """The PPI with each region in turn as the seed of the others."""
    tables = []
    for seed in regions.series:
        design = designer.ppi(name, designer.study.ppi[name], seed, regions)
        table = fit_regions(design.model, design.estimated, regions, design.skipped)
        tables.append(table[table["roi"] != seed].assign(analysis=name, seed=seed))
    return pd.concat(tables)[COLUMNS]


def single_trial_betas(designer: Designer, event: str, regions: RegionSeries) -> SingleTrials:
    """Fit one model with a regressor for each answered trial, beside the other events."""
    is_single = designer.events.is_answered(event)
    events = designer.events[is_single]
    if len(events) > MOST_TRIALS:
        raise InputError(
            f"there are {len(events)} {event} events, and the limit for single trials is "
            f"{MOST_TRIALS}. Narrow `where`."
        )
    responses = trial_responses(events.table, designer.frame_times, designer.hrf_model)
    trials = {Term(Kind.TRIAL, str(number)): x for number, x in enumerate(responses.T)}
    visible = tuple(
        Contrast.of(term, term.name)
        for term, response in trials.items()
        if np.abs(response[designer.kept]).max() > LEAST_VISIBLE_RESPONSE
    )
    others = designer.all_task_columns(designer.events[~is_single])
    design = designer.finish(event, trials | others, Analysis(visible))
    fitted = fit_regions(design.model, design.estimated, regions, skipped={})
    betas = fitted.pivot(index="contrast", columns="roi", values="effect")
    betas = betas.reindex(index=[term.name for term in trials], columns=regions.series.columns)
    return SingleTrials(events, betas.reset_index(drop=True))


def beta_series_connectivity(designer: Designer, name: str, trials: SingleTrials) -> pd.DataFrame:
    """Fisher's z between regions' betas: in all trials, in each condition, and their differences.

    Conditions and modulators are regressed out first, or shared responses would pass for coupling.
    """
    settings = designer.study.beta_series[name]
    coding = designer.plan[name].coding
    modulators = trials.events.values[glm_modulators(designer.study, settings.event)]
    betas = trials.betas.dropna(axis=1, how="all")
    is_whole = betas.notna().to_numpy().all(axis=1) & modulators.notna().to_numpy().all(axis=1)
    if is_whole.sum() < FEWEST_TRIALS or betas.shape[1] < 2:
        return pd.DataFrame(columns=COLUMNS)

    events = trials.events[is_whole]
    conditions = coding.condition_of(events.values[settings.by]) if coding else None
    task = [pd.get_dummies(events.table["trial_type"]), modulators[is_whole]]
    if conditions is not None:
        task.append(pd.get_dummies(conditions, dummy_na=True))
    residuals = residualise(betas.to_numpy()[is_whole], np.hstack(task).astype(float))
    correlations = {"correlation": _fisher_z(residuals)}
    if coding and conditions is not None:
        correlations.update(_by_condition(residuals, conditions, coding))
    rows = [
        (name, contrast, betas.columns[i], betas.columns[j], z[i, j], variance, None)
        for contrast, (z, variance) in correlations.items()
        for i, j in combinations(range(betas.shape[1]), 2)
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _by_condition(
    residuals: np.ndarray, conditions: pd.Series, coding: Coding
) -> Iterator[tuple[str, _FisherZ]]:
    """The correlations in each condition that has enough trials, and their differences."""
    names = _contrast_names(coding.compared)
    found = {}
    for condition in coding.compared:
        inside = (conditions == condition).to_numpy()
        if inside.sum() >= FEWEST_TRIALS:
            found[condition] = _fisher_z(residuals[inside])
            yield names[condition], found[condition]
    for (first, one), (second, other) in combinations(found.items(), 2):
        yield names[first, second], _FisherZ(one.z - other.z, one.variance + other.variance)


def _contrast_names(conditions: Sequence[str]) -> dict[str | tuple[str, str], str]:
    """For each condition, and each pair."""
    wanted: dict[str | tuple[str, str], str] = {x: f"correlation_{x}" for x in conditions}
    for first, second in combinations(conditions, 2):
        wanted[first, second] = f"correlation_{first}_vs_{second}"
    return distinct_names(wanted)


def _fisher_z(values: np.ndarray) -> _FisherZ:
    correlation = np.corrcoef(values.T).clip(-LARGEST_CORRELATION, LARGEST_CORRELATION)
    return _FisherZ(np.arctanh(correlation), 1 / (len(values) - 3))
