"""Read and check everything that a study needs, without reading a voxel."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from trialwise.errors import InputError, listing, located, require
from trialwise.group.hypotheses import list_hypotheses
from trialwise.io.dataset import read_dataset
from trialwise.io.runs import Run
from trialwise.labels import id_key
from trialwise.paradigms.generic import Exclusion, Paradigm
from trialwise.paradigms.registry import study_paradigm
from trialwise.stages.inputs.exclusions import apply_rules, unusable
from trialwise.stages.inputs.gathered import Inputs
from trialwise.stages.inputs.learning import Behavior, load_behavior
from trialwise.stages.inputs.new_columns import add_columns
from trialwise.stages.inputs.people import derive_columns, groupings, predictors
from trialwise.stages.inputs.pooling import pool_trials
from trialwise.stages.inputs.trial_table import make_trials
from trialwise.stages.inputs.units import read_scans, read_units
from trialwise.study.definition import Study


def read_inputs(
    study: Study,
    root: Path,
    derivatives: Path | str | None,
    labels: Sequence[str] = (),
    imaging: bool = True,
) -> Inputs:
    """Problems with single participants are collected. One of the whole study raises them all."""
    if not root.is_dir():
        raise InputError(f"{root}: there is no such folder. Give the folder of the dataset.")
    paradigm = study_paradigm(study)
    derivatives = Path(derivatives or root / "derivatives" / "fmriprep").absolute()
    inputs = Inputs(study, read_dataset(study, root, derivatives))
    inputs.problems = {name: [problem] for name, problem in inputs.dataset.problems.items()}
    has_imaging = imaging and study.events
    try:
        chosen = _choose(inputs.dataset.ids, labels)
        scans = read_scans(inputs, chosen if has_imaging else [])
        _read_trials(inputs, paradigm)
        behavior = load_behavior(study, inputs.trials)
        trials = behavior.rehearse()
        _check_group(inputs, behavior, trials)
        if has_imaging:
            read_units(inputs, trials, chosen, scans)
    except InputError as error:
        raise InputError("\n".join([*inputs.messages, str(error)])) from None
    # Whoever is excluded by their behaviour needs no images.
    analysed = {*trials["participant_id"].unique(), *inputs.unfitted}
    inputs.problems = {name: found for name, found in inputs.problems.items() if name in analysed}
    return inputs


def _choose(ids: list[str], labels: Sequence[str]) -> list[str]:
    """The participants whom the labels name, in any spelling; without labels, everyone."""
    spelling = {id_key(name): name for name in ids}
    chosen = []
    for given in labels:
        name = f"sub-{given.removeprefix('sub-')}"
        chosen.append(name if name in ids else spelling.get(id_key(given), name))
    with located("--participant-label"):
        require("participant", chosen, ids)
    return chosen or ids


def _read_trials(inputs: Inputs, paradigm: Paradigm) -> None:
    study = inputs.study
    people = inputs.dataset.participants.set_index("participant_id")
    tables = _make_tables(inputs)
    for name in sorted(set(people.index) - set(inputs.dataset.ids)):
        reason = "listed among the participants, but has no events"
        inputs.exclusions.append(Exclusion(name, "data", reason))
    if tables:
        trials = pool_trials(tables, study)
        paradigm.check_trials(trials)
        inputs.trials, by_rule = apply_rules(trials, paradigm)
        inputs.exclusions += by_rule
    if inputs.trials.empty:
        reasons = sorted({reason for _, stage, reason in inputs.exclusions if stage == "behavior"})
        raise InputError(
            f"{study.path}: nobody is left to analyse ({listing(reasons or ['see above'], 3)}). "
            "Check [trials]."
        )
    if column := study.learning.prior_by:
        groups = inputs.trials["participant_id"].map(people[column])
        inputs.trials = add_columns(inputs.trials, {column: groups})


def _make_tables(inputs: Inputs) -> list[pd.DataFrame]:
    """The trials of everyone whose events can be read and used."""
    study = inputs.study
    dataset = inputs.dataset
    inputs.unfitted = set(dataset.ids)
    tables = []
    for name, rows in sorted(dataset.events.items()):
        with inputs.about(name):
            _check_session_order(study, dataset.runs.get(name, []))
            trials = make_trials(rows, study)
            inputs.unfitted.discard(name)
            if reason := unusable(trials, study):
                inputs.exclusions.append(Exclusion(name, "behavior", reason))
            else:
                tables.append(trials)
    return tables


def _check_session_order(study: Study, runs: list[Run]) -> None:
    """Learning carries over between sessions, and names such as pre and post do not sort."""
    learning = study.learning
    restarts = {"session", "run"} & {*learning.reset, *learning.fit_by}
    if not learning.model or restarts or study.data.sessions:
        return
    sessions = {run.session for run in runs if run.session}
    stems = {name.rstrip("0123456789") for name in sessions}
    if len(stems) > 1:
        raise InputError(
            f"{study.path}: the order of the sessions {listing(sorted(sessions))} is unknown. List "
            'them in the order played under [data] sessions, or set reset = "session" under '
            "[learning]."
        )


def _check_group(inputs: Inputs, behavior: Behavior, trials: pd.DataFrame) -> None:
    """Refuse the group tests that could not be made, before anything is fitted."""
    study = inputs.study
    people = inputs.dataset.participants
    people = people[people["participant_id"].isin(trials["participant_id"])]
    with located(inputs.dataset.participants_path or study.path):
        people = derive_columns(study, people)
        known = [name for name in predictors(study) if name in people]
        list_hypotheses(people, groupings(study), study.group.covariates, known)
    parameters = list(behavior.models[0].free) if behavior.models else []
    available = list(people)
    if study.events and not set(study.group.correlate) <= set(people):
        available += parameters
        if study.trials.has_response:
            available += list(behavior.paradigm.measure(trials).people.dropna(axis=1, how="all"))
    with located(study.path):
        require("trial column", study.measures.trial_columns, trials.columns)
        require("free parameter to dissociate called", study.group.dissociation, parameters)
        require("column or measure to correlate with called", study.group.correlate, available)
