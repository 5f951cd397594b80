"""Which stages a level needs, as steps that report their failures instead of raising them."""

import math
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from trialwise.compute import one_blas_thread
from trialwise.errors import InputError
from trialwise.spaces.volumes import load_image
from trialwise.stages.behavior.fits import run_behavior
from trialwise.stages.behavior.measures import run_checks, run_measures, run_recovery
from trialwise.stages.group.regional import run_group
from trialwise.stages.group.robustness import run_robustness
from trialwise.stages.inputs.gathered import Inputs, UnitInputs
from trialwise.stages.job import Job
from trialwise.stages.participant.first_level import run_participant
from trialwise.stages.participant.sources import BASE_BYTES, Signals
from trialwise.stages.write_report import run_report

LEVELS = ("behavior", "participant", "group", "all")
DOWNSTREAM = (
    "behavior.*",
    "group*",
    "report",
)  # records that must not outlive what they were made from


@dataclass(frozen=True)
class Outcome:
    name: str
    status: str  # "done", "up to date", "skipped", "bad input" or "failed"
    message: str = ""
    participant: str | None = None
    seconds: float = 0

    @property
    def summary(self) -> str:
        return f"{self.name}: {self.status}" + (
            f" in {self.seconds:.1f} s" if self.status == "done" else ""
        )


@dataclass(frozen=True)
class Step:
    """`stage(job)` returns whether it had anything to do. With `inputs`, it is called as `stage(job, inputs)`."""

    name: str
    stage: Callable[..., bool]
    job: Job
    memory: float = 2 * BASE_BYTES
    participant: str | None = None
    inputs: Inputs | None = None

    def run(self, earlier: Sequence[Outcome]) -> Outcome:
        failed = [outcome for outcome in earlier if outcome.status not in ("done", "up to date")]
        if any(outcome.status == "skipped" or not outcome.participant for outcome in failed):
            return Outcome(self.name, "skipped")
        arguments = []
        if self.inputs:
            problems = {
                outcome.participant: [outcome.message] for outcome in failed if outcome.participant
            }
            arguments.append(replace(self.inputs, problems=self.inputs.problems | problems))
        start, message = time.perf_counter(), ""
        try:
            with one_blas_thread():
                status = "done" if self.stage(self.job, *arguments) else "up to date"
        except InputError as error:
            status, message = "bad input", str(error)
        except (OSError, MemoryError) as error:
            status, message = (
                "failed",
                f"{self.name}: {error}. Check the free space and memory, and access to {self.job.outputs.root}.",
            )
        except Exception:
            status, message = "failed", f"{self.name}: {traceback.format_exc()}"
        return Outcome(self.name, status, message, self.participant, time.perf_counter() - start)


def plan_steps(job: Job, inputs: Inputs, level: str, n_cohorts: int = 0) -> list[list[Step]]:
    """Phases of steps that may run side by side. `job` holds all the threads and memory that there are."""
    alone = replace(job, n_threads=1)
    sources = list(
        dict.fromkeys(file for rows in inputs.dataset.events.values() for file in rows.columns)
    )
    phases = [
        [
            Step(
                "behavior",
                partial(
                    run_behavior,
                    trials=inputs.trials,
                    sources=sources,
                    simulated=inputs.dataset.is_simulated,
                ),
                alone,
            )
        ]
    ]
    phases.append(
        [
            _participant_step(job, unit, len(inputs.units))
            for unit in inputs.units
            if level in ("participant", "all")
        ]
    )
    if level != "participant":
        phases[-1].insert(0, Step("behavioural tests", run_measures, alone, inputs=inputs))
    if level != "participant" and job.study.learning.model:
        phases[-1].insert(0, Step("model checks", partial(run_checks, trials=inputs.trials), alone))
    if n_cohorts:
        phases[-1].append(
            Step(
                "recovery", partial(run_recovery, trials=inputs.trials, n_cohorts=n_cohorts), alone
            )
        )
    if level in ("group", "all") and job.study.events:
        phases.append(
            [Step("group", run_group, job, BASE_BYTES + _group_map_bytes(inputs), inputs=inputs)]
        )
        phases.append([Step("robustness", run_robustness, alone, inputs=inputs)])
    if level != "participant":
        phases.append([Step("report", run_report, alone)])
    return phases


def _group_map_bytes(inputs: Inputs) -> float:
    """Everyone's effects, variances and some loadings, in a mask that fills a quarter of the grid."""
    example = next((unit.runs[0].bold for unit in inputs.units), None)
    if not (example and inputs.study.first_level.maps and inputs.study.group.n_permutations):
        return 0
    return math.prod(load_image(example, 4).shape[:3]) * (5 * len(inputs.units) + 400)


def _participant_step(job: Job, inputs: UnitInputs, n_units: int) -> Step:
    # Runs are read side by side, so threads beyond their number are better spent on another participant.
    job = replace(
        job, n_threads=max(min(job.n_threads, len(inputs.runs)), job.n_threads // n_units)
    )
    signals, memory = Signals(job, inputs), BASE_BYTES
    if signals.is_table or (
        not signals.fits_voxels and job.outputs.key(signals.record) == signals.key
    ):
        job = replace(job, n_threads=1)
    else:
        with suppress(InputError):  # the stage will meet it again, and report it
            memory = min(job.memory, sum(signals.memory_needed()))
    return Step(
        inputs.unit.name,
        partial(run_participant, inputs=inputs),
        job,
        memory,
        inputs.unit.participant_id,
    )
