"""Which stages a level needs, as steps that report their failures instead of raising them."""

import math
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial

from trialwise.compute import one_blas_thread
from trialwise.errors import InputError
from trialwise.records.participant_facts import series_record
from trialwise.spaces.volumes import load_image
from trialwise.stages.behavior.fits import run_behavior
from trialwise.stages.behavior.measures import run_measures
from trialwise.stages.behavior.simulations import run_checks, run_recovery
from trialwise.stages.group.regional import run_group
from trialwise.stages.group.robustness import run_robustness
from trialwise.stages.inputs.gathered import Inputs, UnitInputs
from trialwise.stages.job import Job
from trialwise.stages.participant.first_level import run_participant
from trialwise.stages.participant.planning import run_plan
from trialwise.stages.participant.unit_data import BASE_BYTES, UnitData
from trialwise.stages.write_report import run_report

LEVELS = ("behavior", "participant", "group", "all")
# The records that must not outlive what they were made from.
DOWNSTREAM = ("behavior.*", "group*", "report")
# Bytes for each voxel of the grid in a test of maps, whose mask fills about a quarter of it.
MAP_BYTES_PER_UNIT = 5  # effects, variances and weights
MAP_BYTES_SHARED = 400


class Status(StrEnum):
    DONE = "done"
    UP_TO_DATE = "up to date"
    SKIPPED = "skipped"
    BAD_INPUT = "bad input"
    FAILED = "failed"


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Status
    message: str = ""
    participant: str | None = None
    seconds: float = 0

    @property
    def succeeded(self) -> bool:
        return self.status in (Status.DONE, Status.UP_TO_DATE)

    @property
    def summary(self) -> str:
        if self.status is Status.DONE:
            return f"{self.name}: done in {self.seconds:.1f} s"
        return f"{self.name}: {self.status}"


@dataclass(frozen=True)
class Step:
    """`stage(job)` returns whether it had anything to do. It also gets any `inputs`."""

    name: str
    stage: Callable[..., bool]
    job: Job
    memory: float = 2 * BASE_BYTES
    participant: str | None = None
    inputs: Inputs | None = None

    def run(self, earlier: Sequence[Outcome]) -> Outcome:
        """One participant's failure leaves them out. Any other stops all later steps."""
        failed = [outcome for outcome in earlier if not outcome.succeeded]
        if any(outcome.participant is None for outcome in failed):
            return Outcome(self.name, Status.SKIPPED)
        problems = {x.participant: [x.message] for x in failed if x.participant}
        start = time.perf_counter()
        status, message = self._attempt(problems)
        return Outcome(self.name, status, message, self.participant, time.perf_counter() - start)

    def _attempt(self, problems: dict[str, list[str]]) -> tuple[Status, str]:
        arguments = []
        if self.inputs:
            arguments.append(replace(self.inputs, problems=self.inputs.problems | problems))
        try:
            with one_blas_thread():
                had_work = self.stage(self.job, *arguments)
        except InputError as error:
            return Status.BAD_INPUT, str(error)
        except (OSError, MemoryError) as error:
            advice = f"Check the free space and memory, and access to {self.job.outputs.root}."
            return Status.FAILED, f"{self.name}: {error}. {advice}"
        except Exception:
            return Status.FAILED, f"{self.name}: {traceback.format_exc()}"
        return Status.DONE if had_work else Status.UP_TO_DATE, ""


def plan_steps(job: Job, inputs: Inputs, level: str, n_cohorts: int = 0) -> list[list[Step]]:
    """Phases of steps that may run side by side. `job` holds all the threads and memory."""
    alone = replace(job, n_threads=1)
    has_imaging = level != "behavior" and bool(job.study.events)
    has_report = level != "participant"
    fit = Step("behavior", _fit_and_plan if has_imaging else _fit, alone, inputs=inputs)

    after_fit = []
    if has_report and job.study.learning.model:
        after_fit.append(Step("model checks", partial(run_checks, trials=inputs.trials), alone))
    if has_report:
        after_fit.append(Step("behavioural tests", run_measures, alone, inputs=inputs))
    if level in ("participant", "all"):
        after_fit += [_participant_step(job, unit, len(inputs.units)) for unit in inputs.units]
    if n_cohorts:
        recover = partial(run_recovery, trials=inputs.trials, n_cohorts=n_cohorts)
        after_fit.append(Step("recovery", recover, alone))

    phases = [[fit], after_fit]
    if has_report and has_imaging:
        memory = BASE_BYTES + _group_map_bytes(inputs)
        phases.append([Step("group", run_group, job, memory, inputs=inputs)])
        phases.append([Step("robustness", run_robustness, alone, inputs=inputs)])
    if has_report:
        phases.append([Step("report", run_report, alone)])
    return phases


def _fit(job: Job, inputs: Inputs) -> bool:
    files = [file for rows in inputs.dataset.events.values() for file in rows.columns]
    return run_behavior(job, inputs.trials, list(dict.fromkeys(files)), inputs.dataset.is_simulated)


def _fit_and_plan(job: Job, inputs: Inputs) -> bool:
    fitted = _fit(job, inputs)
    planned = run_plan(job, inputs)
    return fitted or planned


def _group_map_bytes(inputs: Inputs) -> float:
    study = inputs.study
    example = inputs.units[0].runs[0].bold if inputs.units else None
    if not (example and study.first_level.maps and study.group.n_permutations):
        return 0
    n_voxels = math.prod(load_image(example, 4).shape[:3])
    return n_voxels * (MAP_BYTES_PER_UNIT * len(inputs.units) + MAP_BYTES_SHARED)


def _participant_step(job: Job, inputs: UnitInputs, n_units: int) -> Step:
    # Runs are read side by side; further threads are better spent on another participant.
    one_for_each_run = min(job.n_threads, len(inputs.runs))
    job = replace(job, n_threads=max(one_for_each_run, job.n_threads // n_units))
    data = UnitData(job, inputs)
    memory = BASE_BYTES
    if _reads_images(data):
        with suppress(InputError):  # the stage will meet it again, and report it
            memory = min(job.memory, data.memory_needed())
    else:
        job = replace(job, n_threads=1)
    stage = partial(run_participant, inputs=inputs)
    return Step(inputs.unit.name, stage, job, memory, inputs.unit.participant_id)


def _reads_images(data: UnitData) -> bool:
    if data.fits_voxels:
        return True
    saved_key = data.job.outputs.key(series_record(data.unit.name))
    return data.space.has_voxels and saved_key != data.regions_key
