"""The command line. A command imports what it needs when it runs, so --help answers at once."""

import argparse
import gc
import io
import math
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import trialwise
from trialwise.errors import InputError, RunError
lazy from trialwise.io import names
lazy from trialwise.io.tsv import read_output
lazy from trialwise.stages.inputs.check import summarise
lazy from trialwise.stages.inputs.init import write_study_file
lazy from trialwise.stages.inputs.reading import read_inputs
lazy from trialwise.stages.write_power import write_power

# Exit statuses.
SUCCESS = 0
FAILURE = 1
BAD_INPUT = 2

# With Python's own thresholds, full collections during the imports take a tenth of a short command.
YOUNG_COLLECTIONS_PER_FULL = 100

EFFECTS = {
    "delta": "striatal signal change in percent, per unit of prediction error",
    "alpha": "dmPFC signal change in percent, per unit of learning rate",
    "coupling": "rise in dmPFC-striatal coupling during learning-rate outcomes",
    "patients": "factor on those three in the second group",
    "spread": "their SD between people, as a share of their size",
    "response": "signal change in percent at every choice and outcome",
    "noise": "SD of a region's noise, in percent",
}


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    command = options.pop("command")
    youngest, middle, _ = gc.get_threshold()
    gc.set_threshold(youngest, middle, YOUNG_COLLECTIONS_PER_FULL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Users' labels may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command(**options)
    except InputError as error:
        _tell(f"trialwise: bad input\n{error}")
        return BAD_INPUT
    except (RunError, OSError) as error:
        _tell(f"trialwise: failed\n{error}")
        return FAILURE
    except KeyboardInterrupt:
        _tell("trialwise: stopped. Run the same command to resume.")
        return FAILURE
    return SUCCESS


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="trialwise", description=trialwise.__doc__)
    parser.add_argument("--version", action="version", version=f"trialwise {trialwise.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add_command(name: str, command: Callable[..., None], summary: str) -> ArgumentParser:
        sentence = f"{summary[0].upper()}{summary[1:]}."
        # An option that is not given is not passed on, so the function's own default holds.
        added = commands.add_parser(
            name, help=summary, description=sentence, argument_default=argparse.SUPPRESS
        )
        added.set_defaults(command=command)
        return added

    summary = "simulate a small study, analyse it and name the report"
    _demo_arguments(add_command("demo", _demo, summary))
    summary = "write a commented study file from a dataset's own tasks and columns"
    _init_arguments(add_command("init", _init, summary))
    summary = "list every input problem, and what would be modelled, without reading voxels"
    _check_arguments(add_command("check", _check, summary))
    summary = "analyse a study; only what is outdated is made again"
    _run_arguments(add_command("run", _run, summary))
    summary = "check by simulation that parameters, series and models can be recovered"
    _recover_arguments(add_command("recover", _recover, summary))
    summary = "write a simulated three-deck study with known effects"
    _simulate_arguments(add_command("simulate", _simulate, summary))
    summary = "plot power against sample size for delta, alpha and the PPI"
    _power_arguments(add_command("power", _power, summary))
    return parser


def _demo_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")


def _demo(folder: Path) -> None:
    _tell("Simulating a study of two groups...")
    config = trialwise.simulate_study(folder / "bids")
    _run(bids_dir=config.parent, out_dir=folder / "results", level="all", config=config)


def _init_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("bids_dir", type=Path, metavar="BIDS_DIR")
    add("--output", type=Path, default="study.toml", metavar="FILE", help="default: study.toml")
    add("--task", help="default: the one with the most events files")
    _fmriprep_argument(parser)


def _init(
    bids_dir: Path, output: Path, task: str | None = None, fmriprep_dir: Path | None = None
) -> None:
    write_study_file(bids_dir, output, task, fmriprep_dir)
    print(f"Wrote {output}. Edit it, then: trialwise check {bids_dir} --config {output}")


def _check_arguments(parser: ArgumentParser) -> None:
    _study_arguments(parser)
    _participants_argument(parser)


def _check(
    bids_dir: Path,
    config: Path,
    fmriprep_dir: Path | None = None,
    participant_label: Sequence[str] = (),
) -> None:
    study = trialwise.load_study(config, bids_dir)
    inputs = read_inputs(study, bids_dir.absolute(), fmriprep_dir, participant_label)
    print("\n".join(summarise(inputs)))
    if inputs.problems:
        raise InputError("\n".join(inputs.messages))
    print("No problems found.")


def _run_arguments(parser: ArgumentParser) -> None:
    _study_arguments(parser)
    add = parser.add_argument
    add("out_dir", type=Path, metavar="OUT_DIR")
    add("level", choices=("behavior", "participant", "group", "all"))
    _participants_argument(parser)
    add("--nprocs", type=count, metavar="N", help="cores to use; default: all")
    add(
        "--mem-gb",
        type=positive_number,
        metavar="G",
        help="memory to stay within; default: most of what is free",
    )
    add("--work-dir", type=Path, metavar="DIR", help="for temporary files; default: inside OUT_DIR")
    add("--plugin", choices=("MultiProc", "Linear", "SLURM", "SGE"), help="nipype's scheduler")
    add(
        "--plugin-args",
        metavar="TEXT",
        help="for sbatch or qsub, as in --plugin-args='--time=1:00:00'",
    )


def _run(level: str, **options: Any) -> None:
    results = trialwise.run_study(level=level, **options)
    if level != "participant":
        print(f"Report: {results / 'report.html'}")


def _recover_arguments(parser: ArgumentParser) -> None:
    _study_arguments(parser)
    add = parser.add_argument
    add("out_dir", type=Path, metavar="OUT_DIR")
    add(
        "--cohorts",
        type=count,
        default=4,
        metavar="N",
        help="simulated cohorts for each model; default: 4",
    )


def _recover(out_dir: Path, cohorts: int, **options: Any) -> None:
    _run("behavior", out_dir=out_dir, recovery_cohorts=cohorts, **options)
    for path in (out_dir / names.RECOVERY, out_dir / names.CONFUSION):
        if path.exists():  # without a response, there is no confusion of models
            print(f"\n{path}")
            print(read_output(path).round(3).to_string(index=False, na_rep=""))


def _simulate_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR")
    add(
        "--participants",
        dest="n_participants",
        type=count,
        metavar="N",
        help="in two groups; default: 16",
    )
    add("--voxel-size", type=positive_number, metavar="MM", help="default: 6")
    add("--parameter", type=assignment, action="append", metavar="NAME=X", help="one for everyone")
    _simulation_arguments(parser)


def _simulate(folder: Path, parameter: Sequence[tuple[str, float]] = (), **options: Any) -> None:
    config = trialwise.simulate_study(folder, parameters=dict(parameter), **options)
    command = f"trialwise run {folder} OUT_DIR all --config {config}"
    print(f"Simulated study: {folder}. Analyse it with: {command}")


def _power_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, nargs="?", default="power", metavar="DIR", help="default: power")
    add(
        "--sizes",
        type=int,
        nargs="+",
        metavar="N",
        help="participants in two groups; default: 16 28 44",
    )
    add("--cohorts", dest="n_cohorts", type=count, metavar="N", help="of each size; default: 500")
    add("--nprocs", dest="n_jobs", type=count, metavar="N", help="cores to use; default: all")
    _simulation_arguments(parser)


def _power(folder: Path, **options: Any) -> None:
    _tell("Simulating and analysing a pool of participants, then drawing cohorts...")
    print(write_power(folder, **options).round(3).to_string(index=False))
    print(f"Figure: {folder / names.POWER_FIGURE}")


def _study_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("bids_dir", type=Path, metavar="BIDS_DIR")
    parser.add_argument("--config", type=Path, required=True, metavar="FILE", help="the study file")
    _fmriprep_argument(parser)


def _fmriprep_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--fmriprep-dir", type=Path, metavar="DIR", help="default: BIDS_DIR/derivatives/fmriprep"
    )


def _participants_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--participant-label", "--participant_label", nargs="+", metavar="ID", help="only these"
    )


def _simulation_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--runs", dest="n_runs", type=count, metavar="N", help="default: 4")
    add("--trials", dest="n_trials", type=count, metavar="N", help="in each run; default: 40")
    add("--t-r", type=positive_number, metavar="S", help="default: 2")
    add("--seed", type=int, metavar="N", help="default: 0")
    for name, meaning in EFFECTS.items():
        add(f"--{name}", type=float, metavar="X", help=meaning)


# argparse puts these functions' names in its messages, as in "invalid count value".


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError
    return float(text)


def assignment(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    return name, float(value)


def _tell(message: str) -> None:
    print(message, file=sys.stderr)
