"""Read and check everything that a study needs, without reading a voxel."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from trialwise.errors import InputError, listing, located, require
from trialwise.group.hypotheses import list_hypotheses
from trialwise.io.dataset import read_dataset
from trialwise.io.runs import Run
from trialwise.labels import id_key
from trialwise.paradigms.generic import measure
from trialwise.stages.inputs.exclusions import apply_rules, unusable
from trialwise.stages.inputs.gathered import Inputs
from trialwise.stages.inputs.learning import load_behavior
from trialwise.stages.inputs.people import derive_columns, groupings, predictors
from trialwise.stages.inputs.trial_table import add_columns, make_trials, pool_trials
from trialwise.stages.inputs.units import read_scans, read_units
from trialwise.study.definition import Study
from trialwise.study.models import study_models


def read_inputs(
    study: Study,
    root: Path,
    derivatives: Path | str | None,
    labels: Sequence[str] = (),
    imaging: bool = True,
) -> Inputs:
    """Problems with single participants are collected. Those of the whole study are raised, along with them."""
    if not root.is_dir():
        raise InputError(f"{root}: there is no such folder. Give the folder of the dataset.")
    inputs = Inputs(
        study,
        read_dataset(
            study, root, Path(derivatives or root / "derivatives" / "fmriprep").absolute()
        ),
    )
    inputs.problems = {name: [problem] for name, problem in inputs.dataset.problems.items()}
    try:
        chosen = _choose(inputs.dataset.ids, labels)
        scans = read_scans(inputs, chosen if imaging and study.events else [])
        _read_trials(inputs)
        trials = load_behavior(study, inputs.trials).rehearse()
        _check_group(inputs, trials)
        if imaging and study.events:
            read_units(inputs, trials, chosen, scans)
        # Whoever is excluded by their behaviour needs no images.
        analysed = {*trials["participant_id"], *inputs.unfitted}
        inputs.problems = {
            name: problems for name, problems in inputs.problems.items() if name in analysed
        }
    except InputError as error:
        raise InputError("\n".join([*inputs.messages, str(error)])) from None
    return inputs


def _check_group(inputs: Inputs, trials: pd.DataFrame) -> None:
    study, people = inputs.study, inputs.dataset.participants
    with located(inputs.dataset.participants_path or study.path):
        people = derive_columns(
            study, people[people["participant_id"].isin(trials["participant_id"])]
        )
        known = [name for name in predictors(study) if name in people]
        list_hypotheses(people, groupings(study), study.group.covariates, known)
    with located(study.path):
        require("trial column", filter(None, [study.measures.block]), trials.columns)
        parameters = list(study_models(study)[0].free) if study.learning.model else []
        require("free parameter to dissociate called", study.group.dissociation, parameters)
        if set(study.group.correlate) - set(people):
            measures = (
                list(measure(study, trials).people) if study.trials.choice and study.events else []
            )
            require(
                "column or measure to correlate with called",
                study.group.correlate,
                [*people, *measures, *(parameters if study.events else ())],
            )


def _choose(ids: list[str], labels: Sequence[str]) -> list[str]:
    keys = {id_key(name): name for name in ids}
    chosen = [
        name if (name := f"sub-{x.removeprefix('sub-')}") in ids else keys.get(id_key(x), name)
        for x in labels
    ]
    with located("--participant-label"):
        require("participant", chosen, ids)
    return chosen or ids


def _read_trials(inputs: Inputs) -> None:
    study, dataset, tables = inputs.study, inputs.dataset, []
    for name, rows in sorted(dataset.events.items()):
        with inputs.about(name):
            _check_session_order(study, dataset.runs.get(name, []))
            trials = make_trials(rows, study)
            if reason := unusable(trials, study):
                inputs.exclusions.append((name, "behavior", reason))
            else:
                tables.append(trials)
    read = {name for name, _, _ in inputs.exclusions} | {
        table["participant_id"].iloc[0] for table in tables
    }
    inputs.unfitted = set(dataset.ids) - read
    absent = sorted(set(dataset.participants["participant_id"]) - set(dataset.ids))
    inputs.exclusions += [
        (name, "data", "listed among the participants, but has no events") for name in absent
    ]
    if tables:
        inputs.trials, by_rule = apply_rules(pool_trials(tables, study), study)
        inputs.exclusions += by_rule
    if tables and (column := study.learning.prior_by):
        groups = inputs.trials["participant_id"].map(
            dataset.participants.set_index("participant_id")[column]
        )
        inputs.trials = add_columns(inputs.trials, {column: groups})
    if inputs.trials.empty:
        reasons = sorted({reason for _, stage, reason in inputs.exclusions if stage == "behavior"})
        raise InputError(
            f"{study.path}: nobody is left to analyse ({listing(reasons or ['see above'], 3)}). Check [trials]."
        )


def _check_session_order(study: Study, runs: list[Run]) -> None:
    """Learning carries over between sessions, and names such as pre and post do not sort into their order."""
    named = {run.session for run in runs if run.session}
    restarts = {"session", "run"} & {*study.learning.reset, *study.learning.fit_by}
    if (
        study.learning.model
        and len({name.rstrip("0123456789") for name in named}) > 1
        and not restarts
        and not study.data.sessions
    ):
        raise InputError(
            f"{study.path}: the order of the sessions {listing(sorted(named))} is unknown. List them in the order "
            'played under [data] sessions, or set reset = "session" under [learning].'
        )
