"""Run a study."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from trialwise.errors import InputError, RunError, as_list, require
from trialwise.io.outputs import Outputs
from trialwise.pipelines.plugins import Plugin
from trialwise.stages.group.regional import refuse_other_versions
from trialwise.stages.inputs.gathered import Inputs
from trialwise.stages.inputs.reading import read_inputs
from trialwise.stages.job import Job
from trialwise.stages.steps import DOWNSTREAM, LEVELS, Outcome, Status, plan_steps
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
    """Analyse a study, as `trialwise run` does. Only what is outdated is made again.

    Parameters
    ----------
    bids_dir : str or pathlib.Path
        The dataset's root. Nothing is written there.
    out_dir : str or pathlib.Path
        A new or empty folder, or one that holds earlier results.
    level : {"all", "behavior", "participant", "group"}, default="all"
        "behavior" fits and tests behaviour alone, "participant" fits first-level models, and
        "group" tests their results.
    config : str, pathlib.Path or Study
        The study file, or what `load_study` returns.
    fmriprep_dir : str or pathlib.Path, optional
        The preprocessed data; by default `derivatives/fmriprep` in `bids_dir`.
    participant_label : str or sequence of str, optional
        Analyse only these participants' images. The prefix "sub-" may be left out.
    nprocs : int, optional
        Cores to use; by default all. Under a scheduler, the most for one job; by default 4.
    mem_gb : float, optional
        Gigabytes of memory to stay within; by default most of what is free. Under a scheduler,
        the most for one job; by default 16.
    work_dir : str or pathlib.Path, optional
        A folder for temporary files; by default inside `out_dir`.
    plugin : {"MultiProc", "Linear", "SLURM", "SGE"}, default="MultiProc"
        The nipype plugin that runs the steps.
    plugin_args : str, default=""
        Further arguments for `sbatch` or `qsub`.
    recovery_cohorts : int, default=0
        Also check recovery on this many simulated cohorts a model, as `trialwise recover` does.
    quiet : bool, default=False
        Print no progress.

    Returns
    -------
    pathlib.Path
        The output folder, as an absolute path.

    Raises
    ------
    InputError
        For bad input. If that concerns only some participants, the others are finished first.
    RuntimeError
        For any other failure, such as a full disk. Finished results are kept.

    Examples
    --------
    >>> import pandas as pd
    >>> from trialwise import run_study, simulate_study
    >>> config = simulate_study("study", 2, n_runs=1, n_trials=20, voxel_size=12)
    >>> results = run_study("study", "results", "participant", config=config, quiet=True)
    >>> betas = pd.read_csv(results / "sub-01" / "sub-01_roi_betas.tsv", sep="\\t")
    >>> sorted(set(betas["roi"]))
    ['control', 'dmpfc', 'vs']
    """
    require("level", [level], LEVELS)
    runner = Plugin(plugin, plugin_args)
    study = config if isinstance(config, Study) else load_study(config, bids_dir)
    labels = as_list(participant_label)
    root = Path(bids_dir).absolute()
    inputs = read_inputs(study, root, fmriprep_dir, labels, imaging=level != "behavior")
    _refuse_if_nothing_to_do(inputs, level, recovery_cohorts)

    outputs = Outputs(Path(out_dir).absolute())
    outputs.claim()
    if level == "group":
        refuse_other_versions(outputs, inputs)
    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, soft_wrap=True)
    _announce(inputs, console)
    resources = runner.resources(nprocs, mem_gb)
    with outputs.work_folder(Path(work_dir).absolute() if work_dir else None) as folder:
        job = Job(study, outputs, resources.n_threads, resources.memory, folder)
        phases = plan_steps(job, inputs, level, recovery_cohorts)
        progress = _Progress(console, n_steps=sum(map(len, phases)))
        runner.run(phases, folder, resources, progress.add)
    outputs.remove_outdated(name for pattern in DOWNSTREAM for name in outputs.names(pattern))
    _raise_failures(inputs, progress.outcomes)
    return outputs.root


def _refuse_if_nothing_to_do(inputs: Inputs, level: str, recovery_cohorts: int) -> None:
    study = inputs.study
    if level in ("participant", "group") and not study.events:
        raise InputError(
            f"{study.path}: there are no [events] to model in images. Add some, or run the level "
            "`behavior`."
        )
    if recovery_cohorts and not study.learning.model:
        raise InputError(f"{study.path}: there is no model to recover. Name one under [learning].")
    needs_images = level != "behavior" and study.events
    if needs_images and inputs.problems and not inputs.units:
        raise InputError("\n".join(inputs.messages))


def _announce(inputs: Inputs, console: Console) -> None:
    n_participants = inputs.trials["participant_id"].nunique()
    console.print(f"{len(inputs.trials):,} trials of {n_participants} participants")
    for line in inputs.remarks():
        console.print(line, style="yellow")


class _Progress:
    """Prints the steps' outcomes as they come, and keeps them."""

    def __init__(self, console: Console, n_steps: int) -> None:
        self.outcomes: list[Outcome] = []
        self._console = console
        self._n_steps = n_steps

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        line = f"[{len(self.outcomes)}/{self._n_steps}] {outcome.summary}"
        self._console.print(line, style="red" if outcome.message else None)


def _raise_failures(inputs: Inputs, outcomes: list[Outcome]) -> None:
    failed = [outcome for outcome in outcomes if outcome.message]
    distinct_messages = dict.fromkeys(outcome.message for outcome in failed)
    messages = [*inputs.messages, *distinct_messages]
    left_out = set(inputs.problems)
    left_out.update(outcome.participant for outcome in failed if outcome.participant)
    if left_out:
        messages.append(
            f"Not analysed: {', '.join(sorted(left_out))}. Correct the above and run again; "
            "finished work is kept."
        )
    if not messages:
        return
    if all(outcome.status is Status.BAD_INPUT for outcome in failed):
        raise InputError("\n".join(messages))
    raise RunError("\n".join(messages))
