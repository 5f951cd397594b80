"""Check each participant's runs and events, and sort them into first-level models."""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from trialwise.errors import InputError, located, require
from trialwise.io.names import Unit
from trialwise.io.runs import Run
from trialwise.io.scans import Scan, read_scan, read_timeseries
from trialwise.spaces.regions import region_shapes
from trialwise.stages.inputs.exclusions import motion_exclusion
from trialwise.stages.inputs.gathered import Inputs, UnitInputs
from trialwise.stages.inputs.modelled_events import model_events
from trialwise.stages.inputs.regressors import check_names
from trialwise.study.definition import Study


def read_scans(inputs: Inputs, chosen: list[str]) -> dict[Run, Scan]:
    scans = {}
    for name in chosen:
        for run in inputs.dataset.runs.get(name, []):
            with inputs.about(name):
                scans[run] = read_scan(run, inputs.study)
    return scans


def read_units(
    inputs: Inputs, trials: pd.DataFrame, chosen: list[str], scans: dict[Run, Scan]
) -> None:
    study, events, is_chosen = inputs.study, [], trials["participant_id"].isin(chosen)
    for name, own_trials in trials[is_chosen].groupby("participant_id"):
        for unit, runs in _split_into_units(study, inputs.dataset.runs[name]).items():
            with inputs.about(name):
                found = UnitInputs(
                    unit, runs, [scans.get(run) for run in runs], inputs.dataset.events[name]
                )  # type: ignore[misc]
                events.append(found.events(study, own_trials))
                if name in inputs.problems:
                    continue
                if reason := motion_exclusion(found.scans, study):
                    inputs.exclusions.append(
                        (
                            name,
                            "motion",
                            reason + (f" (session {unit.session})" if unit.session else ""),
                        )
                    )
                else:
                    inputs.units.append(found)
    if events:
        with located(study.path):
            try:
                inputs.regressors = check_names(study, pd.concat(events))
            except (
                InputError
            ):  # a condition that the chosen participants lack may occur in the others
                inputs.regressors = check_names(
                    study, pd.concat([*events, *_events_of(inputs, trials[~is_chosen])])
                )
    if inputs.units:
        _check_regions(study, inputs.units[0].runs[0])


def _events_of(inputs: Inputs, trials: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for name, own_trials in trials.groupby("participant_id"):
        rows = inputs.dataset.events[name]
        with suppress(InputError):
            yield model_events(inputs.study, rows, own_trials, rows.runs, [None] * len(rows.runs))


def _split_into_units(study: Study, runs: list[Run]) -> dict[Unit, list[Run]]:
    units: dict[Unit, list[Run]] = {}
    for run in runs:
        unit = Unit.of(study, run.participant_id, run.session if study.sessions_apart else None)
        units.setdefault(unit, []).append(run)
    return units


def _check_regions(study: Study, example: Run) -> None:
    names = (
        list(read_timeseries(example).columns)
        if example.signal == example.timeseries
        else list(study.regions)
    )
    for name, definition in study.regions.items():
        with located(f"{study.path}: [rois] {name}"):
            region_shapes(definition)
    with located(f"{study.path}: [ppi] seed"):
        require("region", [seed for _, seed in study.seed_ppis.values()], names)
    if not names and not study.first_level.maps:
        raise InputError(
            f"{study.path}: there are neither maps nor regions to fit. Define some under [rois]."
        )
