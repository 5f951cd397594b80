"""Hand the steps of a study to one of nipype's plugins."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from nipype.pipeline.engine import Node

from trialwise.errors import RunError, require
from trialwise.pipelines.local import run_locally
from trialwise.pipelines.resources import Resources
from trialwise.pipelines.schedulers import SCHEDULERS, submit
from trialwise.pipelines.workflow import build_workflow, read_outcome
from trialwise.stages.steps import Outcome, Step

PLUGINS = ("MultiProc", "Linear", *SCHEDULERS)


@dataclass(frozen=True)
class Plugin:
    """One of `PLUGINS`, with the user's arguments for a scheduler."""

    name: str
    arguments: str

    def __post_init__(self) -> None:
        require("plugin", [self.name], PLUGINS)

    def resources(self, nprocs: int | None, mem_gb: float | None) -> Resources:
        if self.name in SCHEDULERS:
            return Resources.of_one_job(nprocs, mem_gb)
        return Resources.of_this_machine(nprocs, mem_gb)

    def run(
        self,
        phases: Sequence[Sequence[Step]],
        folder: Path,
        resources: Resources,
        on_outcome: Callable[[Outcome], None],
    ) -> None:
        """Run the phases in turn, and pass on each step's outcome as it ends."""

        def on_status(node: Node, status: str) -> None:
            outcome = read_outcome(node) if status == "end" else None
            if outcome:
                on_outcome(outcome)

        logging.getLogger("nipype.workflow").setLevel(logging.CRITICAL)
        workflow = build_workflow(phases, folder)
        try:
            if self.name in SCHEDULERS:
                submit(workflow, self.name, self.arguments, on_status)
            elif self.name == "MultiProc":
                n_workers = min(max(map(len, phases)), resources.n_threads)
                run_locally(workflow, resources, n_workers, on_status)
            else:
                workflow.run("Linear", {"status_callback": on_status})
        except RunError:
            raise
        except RuntimeError as error:
            lines = [line for line in str(error).splitlines() if line.strip()]
            reason = "\n".join(lines[-3:])
            raise RunError(
                "a job ended without a result. Check the free space, and the scheduler's limits "
                f"of memory and time. Finished results are kept.\n{reason}"
            ) from None
