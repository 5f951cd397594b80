"""Run a study."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from trialwise.errors import InputError, RunError, listing, require
from trialwise.io.outputs import Outputs
from trialwise.pipelines.plugins import PLUGINS, Resources, run_workflow
from trialwise.pipelines.workflow import build_workflow, read_outcome
from trialwise.stages.inputs.gathered import Inputs
from trialwise.stages.inputs.reading import read_inputs
from trialwise.stages.job import Job
from trialwise.stages.steps import DOWNSTREAM, LEVELS, Outcome, Step, plan_steps
from trialwise.study.definition import Study
from trialwise.study.loading import load_study


def run_study(
    bids_dir: Path | str,
    out_dir: Path | str,
    level: str = "all",
    *,
    config: Study | Path | str,
    fmriprep_dir: Path | str | None = None,
    participant_label: Sequence[str] = (),
    nprocs: int | None = None,
    mem_gb: float | None = None,
    work_dir: Path | str | None = None,
    plugin: str = "MultiProc",
    plugin_args: str = "",
    recovery_cohorts: int = 0,
    quiet: bool = False,
) -> Path:
    """Do what `trialwise run` does, and return the output folder. Only what is outdated is made again.

    With `recovery_cohorts`, it also does what `trialwise recover` does.

    Raises
    ------
    InputError : for bad input. If that concerns only some participants, the others are finished first.
    RunError : for any other failure.
    """
    require("level", [level], LEVELS)
    require("plugin", [plugin], PLUGINS)
    study = config if isinstance(config, Study) else load_study(config, bids_dir)
    root, outputs = Path(bids_dir).absolute(), Outputs(Path(out_dir).absolute())
    labels = [participant_label] if isinstance(participant_label, str) else participant_label
    inputs = read_inputs(study, root, fmriprep_dir, labels, imaging=level != "behavior")
    if level in ("participant", "group") and not study.events:
        raise InputError(
            f"{study.path}: there are no [events] to model in images. Add some, or run the level `behavior`."
        )
    if recovery_cohorts and not study.learning.model:
        raise InputError(f"{study.path}: there is no model to recover. Name one under [learning].")
    if level != "behavior" and study.events and inputs.problems and not inputs.units:
        raise InputError("\n".join(inputs.messages))
    outputs.claim()
    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, soft_wrap=True)
    _announce(inputs, console)
    resources = Resources.granted(plugin, plugin_args, nprocs, mem_gb)
    with outputs.work_folder(Path(work_dir).absolute() if work_dir else None) as folder:
        phases = plan_steps(
            Job(study, outputs, resources.n_procs, resources.memory, folder),
            inputs,
            level,
            recovery_cohorts,
        )
        outcomes = _execute(phases, folder, resources, console)
    outputs.remove_outdated(name for pattern in DOWNSTREAM for name in outputs.names(pattern))
    _raise_failures(inputs, outcomes)
    return outputs.root


def _announce(inputs: Inputs, console: Console) -> None:
    console.print(
        f"{len(inputs.trials):,} trials of {inputs.trials['participant_id'].nunique()} participants"
    )
    for line in inputs.remarks():
        console.print(line, style="yellow")


def _execute(
    phases: list[list[Step]], folder: Path, resources: Resources, console: Console
) -> list[Outcome]:
    outcomes, total = [], sum(map(len, phases))

    def on_status(node: Any, status: str) -> None:
        if status == "end" and (outcome := read_outcome(node)):
            outcomes.append(outcome)
            console.print(
                f"[{len(outcomes)}/{total}] {outcome.summary}",
                style="red" if outcome.message else None,
            )

    logging.getLogger("nipype.workflow").setLevel(logging.CRITICAL)
    run_workflow(build_workflow(phases, folder), resources, max(map(len, phases)), on_status)
    return outcomes


def _raise_failures(inputs: Inputs, outcomes: list[Outcome]) -> None:
    failed = [outcome for outcome in outcomes if outcome.message]
    messages = [*inputs.messages, *dict.fromkeys(outcome.message for outcome in failed)]
    if people := sorted(
        {*inputs.problems, *(outcome.participant for outcome in failed if outcome.participant)}
    ):
        messages.append(
            f"Not analysed: {listing(people, len(people))}. Correct the above and run again; finished work is kept."
        )
    if messages:
        raise (
            InputError if all(outcome.status == "bad input" for outcome in failed) else RunError
        )("\n".join(messages))
