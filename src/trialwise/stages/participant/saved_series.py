"""Regions' series, saved so that a new design needs no second read of the images."""

from functools import partial

import numpy as np
import pandas as pd

from trialwise.glm.basis import residualise
from trialwise.io.draft import Draft
from trialwise.io.names import Unit
from trialwise.io.outputs import Origin, Outputs
from trialwise.records.participant_facts import Extent, SeriesFacts, series_record
from trialwise.spaces.space import RegionSeries
from trialwise.stages.participant.unit_data import UnitData


def update_series(data: UnitData, nuisance: np.ndarray) -> None:
    """`nuisance` (retained volumes, columns) is removed before an eigenvariate is taken."""
    job = data.job
    origin = Origin(data.regions_key, job.settings("first_level", "rois"), data.sources)
    job.outputs.update(series_record(data.unit.name), origin, partial(_write, data, nuisance))


def _write(data: UnitData, nuisance: np.ndarray, draft: Draft) -> SeriesFacts:
    regions = data.space.average_regions()
    if len(regions.series.columns):
        description = "The region's mean series over the retained volumes of all runs."
        draft.table(data.unit.series, regions.series, description)
    seeds = [name for name in data.eigenvariate_seeds if regions.series[name].notna().all()]
    if seeds:
        table = data.space.eigenvariates(seeds, clean=partial(residualise, columns=nuisance))
        draft.table(data.unit.eigenvariates, table, "The region's first eigenvariate.")
    return SeriesFacts(
        extents={name: Extent(**row) for name, row in regions.extent.to_dict("index").items()},
        overlaps=data.space.overlaps(),
        has_eigenvariates=bool(seeds),
    )


def series_facts(outputs: Outputs, unit: Unit) -> SeriesFacts:
    return outputs.facts(series_record(unit.name), SeriesFacts)


def load_series(outputs: Outputs, unit: Unit) -> RegionSeries:
    facts = series_facts(outputs, unit)
    rows = [extent.model_dump() for extent in facts.extents.values()]
    extent = pd.DataFrame(rows, list(facts.extents), list(Extent.model_fields))
    series = outputs.numbers(unit.series) if facts.extents else pd.DataFrame()
    if not facts.has_eigenvariates:
        return RegionSeries(series, extent)
    return RegionSeries(series, extent, outputs.numbers(unit.eigenvariates))
