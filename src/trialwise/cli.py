"""The command line. Commands import what they need when they run, so that --help answers at once."""

import argparse
import io
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import trialwise
from trialwise.errors import InputError, RunError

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
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # users' labels may not fit the terminal's encoding
    try:
        options.pop("command")(**options)
    except InputError as error:
        print(f"trialwise: bad input\n{error}", file=sys.stderr)
        return 2
    except (RunError, OSError) as error:
        print(f"trialwise: failed\n{error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("trialwise: stopped. Run the same command to resume.", file=sys.stderr)
        return 1
    return 0


def _demo(folder: Path) -> None:
    print("Simulating a study of two groups...", file=sys.stderr)
    config = trialwise.simulate_study(folder / "bids")
    _run(bids_dir=config.parent, out_dir=folder / "results", config=config)


def _run(**options: Any) -> None:
    report = trialwise.run_study(**options) / "report.html"
    if options.get("level") != "participant":
        print(f"Report: {report}")


def _simulate(folder: Path, parameter: list[tuple[str, float]], **options: Any) -> None:
    config = trialwise.simulate_study(folder, parameters=dict(parameter), **_given(options))
    print(
        f"Simulated study: {folder}. Analyse it with: trialwise run {folder} OUT_DIR all --config {config}"
    )


def _power(folder: Path, **options: Any) -> None:
    from trialwise.io import names
    from trialwise.stages.write_power import write_power

    print(
        "Simulating and analysing a pool of participants, then drawing cohorts...", file=sys.stderr
    )
    print(write_power(folder, **_given(options)).round(3).to_string(index=False))
    print(f"Figure: {folder / names.POWER_FIGURE}")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _assignment(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    return name, float(value)


def _init(bids_dir: Path, output: Path, task: str | None, fmriprep_dir: Path | None) -> None:
    from trialwise.stages.inputs.init import write_study_file

    write_study_file(bids_dir, output, task, fmriprep_dir)
    print(f"Wrote {output}. Edit it, then: trialwise check {bids_dir} --config {output}")


def _check(
    bids_dir: Path, config: Path, fmriprep_dir: Path | None, participant_label: Sequence[str]
) -> None:
    from trialwise.stages.inputs.check import summarise
    from trialwise.stages.inputs.reading import read_inputs

    inputs = read_inputs(
        trialwise.load_study(config, bids_dir), bids_dir.absolute(), fmriprep_dir, participant_label
    )
    print("\n".join(summarise(inputs)))
    if inputs.problems:
        raise InputError("\n".join(inputs.messages))
    print("No problems found.")


def _recover(cohorts: int, **options: Any) -> None:
    from trialwise.io import names
    from trialwise.io.tsv import read_output

    _run(level="behavior", recovery_cohorts=cohorts, **options)
    for path in (options["out_dir"] / names.RECOVERY, options["out_dir"] / names.CONFUSION):
        print(f"\n{path}\n{read_output(path).round(3).to_string(index=False, na_rep='')}")


def _positive(kind: Callable[[str], Any]) -> Callable[[str], Any]:
    def positive_number(text: str) -> Any:
        if not 0 < (value := kind(text)) < math.inf:
            raise ValueError
        return value

    return positive_number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="trialwise", description=trialwise.__doc__)
    parser.add_argument("--version", action="version", version=f"trialwise {trialwise.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, function: Callable[..., None], summary: str) -> Callable[..., Any]:
        added = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        added.set_defaults(command=function)
        return added.add_argument

    def add_study(add: Callable[..., Any]) -> None:
        add("--config", type=Path, required=True, metavar="FILE", help="the study file")
        add(
            "--fmriprep-dir",
            type=Path,
            metavar="DIR",
            help="default: BIDS_DIR/derivatives/fmriprep",
        )
        add(
            "--participant-label",
            "--participant_label",
            nargs="+",
            default=(),
            metavar="ID",
            help="only these",
        )

    add = command("demo", _demo, "simulate a small study, analyse it and name the report")
    add("folder", type=Path, metavar="DIR")

    add = command(
        "init", _init, "write a commented study file from a dataset's own tasks and columns"
    )
    add("bids_dir", type=Path, metavar="BIDS_DIR")
    add(
        "--output",
        type=Path,
        default=Path("study.toml"),
        metavar="FILE",
        help="default: study.toml",
    )
    add("--task", help="default: the one with the most events files")
    add("--fmriprep-dir", type=Path, metavar="DIR", help="as for run")

    add = command(
        "check",
        _check,
        "list every input problem, and what would be modelled, without reading voxels",
    )
    add("bids_dir", type=Path, metavar="BIDS_DIR")
    add_study(add)

    add = command("run", _run, "analyse a study; only what is outdated is made again")
    add("bids_dir", type=Path, metavar="BIDS_DIR")
    add("out_dir", type=Path, metavar="OUT_DIR")
    add("level", choices=("behavior", "participant", "group", "all"))
    add_study(add)
    add("--nprocs", type=_positive(int), metavar="N", help="cores to use; default: all")
    add(
        "--mem-gb",
        type=_positive(float),
        metavar="G",
        help="memory to stay within; default: most of what is free",
    )
    add("--work-dir", type=Path, metavar="DIR", help="for temporary files; default: inside OUT_DIR")
    add(
        "--plugin",
        choices=("MultiProc", "Linear", "SLURM", "SGE"),
        default="MultiProc",
        help="nipype's scheduler",
    )
    add(
        "--plugin-args",
        default="",
        metavar="TEXT",
        help="for sbatch or qsub, as in --plugin-args='--time=1:00:00'",
    )

    add = command(
        "recover",
        _recover,
        "check by simulation that parameters, series and models can be recovered",
    )
    add("bids_dir", type=Path, metavar="BIDS_DIR")
    add("out_dir", type=Path, metavar="OUT_DIR")
    add("--config", type=Path, required=True, metavar="FILE", help="the study file")
    add("--fmriprep-dir", type=Path, metavar="DIR", help="as for run")
    add(
        "--cohorts",
        type=_positive(int),
        default=4,
        metavar="N",
        help="simulated cohorts for each model; default: 4",
    )

    def add_simulation(add: Callable[..., Any]) -> None:
        add("--runs", dest="n_runs", type=_positive(int), metavar="N", help="default: 4")
        add(
            "--trials",
            dest="n_trials",
            type=_positive(int),
            metavar="N",
            help="in each run; default: 40",
        )
        add("--t-r", type=_positive(float), metavar="S", help="default: 2")
        add("--seed", type=int, metavar="N", help="default: 0")
        for name, meaning in EFFECTS.items():
            add(f"--{name}", type=float, metavar="X", help=meaning)

    add = command("simulate", _simulate, "write a simulated three-deck study with known effects")
    add("folder", type=Path, metavar="DIR")
    add(
        "--participants",
        dest="n_participants",
        type=_positive(int),
        metavar="N",
        help="in two groups; default: 16",
    )
    add("--voxel-size", type=_positive(float), metavar="MM", help="default: 6")
    add(
        "--parameter",
        type=_assignment,
        action="append",
        default=[],
        metavar="NAME=X",
        help="one for everyone",
    )
    add_simulation(add)

    add = command("power", _power, "plot power against sample size for delta, alpha and the PPI")
    add("folder", type=Path, nargs="?", default=Path("power"), metavar="DIR", help="default: power")
    add(
        "--sizes",
        type=int,
        nargs="+",
        metavar="N",
        help="participants in two groups; default: 16 28 44",
    )
    add(
        "--cohorts",
        dest="n_cohorts",
        type=_positive(int),
        metavar="N",
        help="of each size; default: 500",
    )
    add(
        "--nprocs",
        dest="n_jobs",
        type=_positive(int),
        metavar="N",
        help="cores to use; default: all",
    )
    add_simulation(add)
    return parser
