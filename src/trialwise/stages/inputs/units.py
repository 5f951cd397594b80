"""Check each participant's runs and events, and sort them into first-level models."""

from contextlib import suppress

import pandas as pd

from trialwise.errors import InputError, located, require
from trialwise.glm.events import Events
from trialwise.glm.plan import Plan
from trialwise.io.names import Unit
from trialwise.io.runs import Run
from trialwise.io.scans import Scan, read_scan, read_timeseries
from trialwise.spaces.regions import region_shapes
from trialwise.stages.inputs.exclusions import motion_exclusion
from trialwise.stages.inputs.gathered import Inputs, UnitInputs
from trialwise.stages.inputs.modelled_events import model_events, spell_splits
from trialwise.stages.inputs.regressors import check_names
from trialwise.study.definition import Study


def read_scans(inputs: Inputs, chosen: list[str]) -> dict[Run, Scan]:
    """Those that cannot be read are left out, and noted as their participant's problem."""
    scans = {}
    for name in chosen:
        for run in inputs.dataset.runs.get(name, []):
            with inputs.about(name):
                scans[run] = read_scan(run, inputs.study)
    return scans


def read_units(
    inputs: Inputs, trials: pd.DataFrame, chosen: list[str], scans: dict[Run, Scan]
) -> None:
    """Add the chosen participants' units to `inputs`, and check the study against their events."""
    study = inputs.study
    inputs.dataset.events.update(spell_splits(study, inputs.dataset.events))
    is_chosen = trials["participant_id"].isin(chosen)
    events = []
    for name, own_trials in trials[is_chosen].groupby("participant_id"):
        rows = inputs.dataset.events[name]
        for unit, runs in _split_into_units(study, inputs.dataset.runs[name]).items():
            with inputs.about(name):
                events.append(
                    model_events(study, rows, own_trials, runs, list(map(scans.get, runs)))
                )
                if name not in inputs.problems:
                    _admit(inputs, UnitInputs(unit, runs, [scans[run] for run in runs], rows))
    if events:
        with located(study.path):
            inputs.plan = _check_names(inputs, events, trials[~is_chosen])
    if inputs.units:
        _check_regions(study, inputs.units[0].runs[0])


def readable_events(inputs: Inputs, participant: str, trials: pd.DataFrame) -> list[Events]:
    """The events of each of someone's units, whatever their images. Faulty ones are left out."""
    rows = inputs.dataset.events[participant]
    events = []
    for runs in _split_into_units(inputs.study, inputs.dataset.runs[participant]).values():
        with suppress(InputError):  # it is reported when they are analysed
            events.append(model_events(inputs.study, rows, trials, runs, [None] * len(runs)))
    return events


def _admit(inputs: Inputs, own: UnitInputs) -> None:
    reason = motion_exclusion(own.scans, inputs.study)
    if reason is None:
        inputs.units.append(own)
        return
    if own.unit.session:
        reason += f" (session {own.unit.session})"
    inputs.exclusions.append((own.unit.participant_id, "motion", reason))


def _check_names(inputs: Inputs, events: list[Events], other_trials: pd.DataFrame) -> Plan:
    with suppress(InputError):
        return check_names(inputs.study, Events.join(events))
    # A condition that the chosen participants lack may occur in the others.
    everyone = list(events)
    for name, trials in other_trials.groupby("participant_id"):
        everyone += readable_events(inputs, name, trials)
    return check_names(inputs.study, Events.join(everyone))


def _split_into_units(study: Study, runs: list[Run]) -> dict[Unit, list[Run]]:
    units: dict[Unit, list[Run]] = {}
    for run in runs:
        session = run.session if study.sessions_apart else None
        units.setdefault(Unit.of(study, run.participant_id, session), []).append(run)
    return units


def _check_regions(study: Study, example: Run) -> None:
    names = list(study.regions) if example.bold else list(read_timeseries(example).columns)
    for name, definition in study.regions.items():
        with located(f"{study.path}: [rois] {name}"):
            region_shapes(definition)
    with located(f"{study.path}: [ppi] seed"):
        require("region", [seed for _, seed in study.seed_ppis.values()], names)
    if not names and not study.first_level.maps:
        raise InputError(
            f"{study.path}: there are neither maps nor regions to fit. Define some under [rois]."
        )
