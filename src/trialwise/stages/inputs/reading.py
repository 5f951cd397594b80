"""Read and check everything that a study needs, without reading a voxel."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from trialwise.errors import InputError, listing, located, require
from trialwise.group.hypotheses import list_hypotheses
from trialwise.io.dataset import Dataset, Rows, read_dataset, read_joined
from trialwise.io.names import Unit
from trialwise.io.runs import Run
from trialwise.io.scans import Scan, read_scan, read_timeseries
from trialwise.labels import id_key
from trialwise.paradigms.generic import measure
from trialwise.spaces.regions import region_shapes
from trialwise.stages.inputs.exclusions import apply_rules, motion_exclusion, unusable
from trialwise.stages.inputs.learning import Behavior
from trialwise.stages.inputs.modelled_events import model_events
from trialwise.stages.inputs.people import derive_columns, groupings, predictors
from trialwise.stages.inputs.regressors import check_names
from trialwise.stages.inputs.trial_table import add_columns, make_trials, pool_trials
from trialwise.study.definition import Study
from trialwise.study.models import study_models


@dataclass(frozen=True)
class UnitInputs:
    """What one first-level model is made from. `rows` are all of the participant's events."""

    unit: Unit
    runs: list[Run]
    scans: list[Scan]
    rows: Rows

    def events(self, study: Study, trials: pd.DataFrame) -> pd.DataFrame:
        return model_events(study, self.rows, trials, self.runs, self.scans)


@dataclass
class Inputs:
    """A study's checked inputs.

    Attributes
    ----------
    exclusions : (participant, stage, reason) for those left out by rule.
    regressors : each analysis's, in anyone.
    problems : for each participant whose files are faulty, what is wrong.
    unfitted : those among them whose behaviour could not be read.
    """

    study: Study
    dataset: Dataset
    trials: pd.DataFrame = field(default_factory=pd.DataFrame)
    units: list[UnitInputs] = field(default_factory=list)
    regressors: dict[str, set[str]] = field(default_factory=dict)
    exclusions: list[tuple[str, str, str]] = field(default_factory=list)
    problems: dict[str, list[str]] = field(default_factory=dict)
    unfitted: set[str] = field(default_factory=set)

    @contextmanager
    def about(self, participant: str) -> Iterator[None]:
        """Note a problem with one participant, and go on with the others."""
        try:
            yield
        except InputError as error:
            self.problems.setdefault(participant, []).append(str(error))

    def exclusion_table(
        self, behavior_only: bool = False, more: Sequence[tuple[str, str, str]] = ()
    ) -> pd.DataFrame:
        failed = [
            (name, "error", " ".join(x))
            for name, x in self.problems.items()
            if name in self.unfitted or not behavior_only
        ]
        rows = [
            row
            for row in (*self.exclusions, *failed, *more)
            if row[1] != "motion" or not behavior_only
        ]
        return pd.DataFrame(sorted(rows), columns=["participant_id", "stage", "reason"])

    def remarks(self) -> list[str]:
        """What a user should know that is no error."""
        notes = [note for unit in self.units for scan in unit.scans for note in scan.notes]
        lines = [f"Excluded {name}: {reason}." for name, _, reason in self.exclusions] + [
            f"Note: {note}" for note in notes[:5]
        ]
        return lines + (
            [f"Note: {len(notes) - 5} more notes are in the report."] if len(notes) > 5 else []
        )

    @property
    def messages(self) -> list[str]:
        return list(
            dict.fromkeys(message for messages in self.problems.values() for message in messages)
        )


def load_behavior(study: Study, trials: pd.DataFrame) -> Behavior:
    models, learning, ids = (
        study_models(study),
        study.learning,
        list(trials["participant_id"].unique()),
    )
    parameters = values = None
    if learning.parameters:
        parameters = read_joined(learning.parameters, study, list(models[0].parameters), ids)
    if learning.values:
        values = read_joined(learning.values, study, [], ids, study.modulators)
    return Behavior(study, trials, models, parameters, values)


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
        scans = _read_scans(inputs, chosen if imaging and study.events else [])
        _read_trials(inputs)
        trials = load_behavior(study, inputs.trials).rehearse()
        _check_group(inputs, trials)
        if imaging and study.events:
            _read_units(inputs, trials, chosen, scans)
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


def _read_scans(inputs: Inputs, chosen: list[str]) -> dict[Run, Scan]:
    scans = {}
    for name in chosen:
        for run in inputs.dataset.runs.get(name, []):
            with inputs.about(name):
                scans[run] = read_scan(run, inputs.study)
    return scans


def _read_units(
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
