"""Hand a workflow to one of nipype's plugins."""

import gc
import getpass
import math
import multiprocessing
import os
import re
import shlex
import shutil
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import psutil
from nipype.pipeline.engine import Node, Workflow
from nipype.pipeline.plugins import MultiProcPlugin

from trialwise.compute import count_threads
from trialwise.errors import InputError, RunError

SCHEDULERS = {
    "SLURM": ("sbatch", "sbatch_args", "--cpus-per-task={threads} --mem={megabytes}M"),
    "SGE": ("qsub", "qsub_args", "-pe smp {threads} -l mem_free={per_thread}M"),
}
PLUGINS = ("MultiProc", "Linear", *SCHEDULERS)
HEADROOM = 1.25  # a scheduler kills a job that outgrows its request

KILLED = (
    "a worker process was killed, most likely for lack of memory. Finished results are kept. "
    "Run again with a lower --mem-gb or --nprocs."
)


@dataclass(frozen=True)
class Resources:
    """Threads and bytes: for the whole run on one machine, and for each job under a scheduler."""

    plugin: str
    arguments: str
    n_procs: int
    memory: float

    @classmethod
    def granted(
        cls, plugin: str, arguments: str, nprocs: int | None, mem_gb: float | None
    ) -> "Resources":
        if plugin in SCHEDULERS:
            return cls(plugin, arguments, nprocs or 4, (mem_gb or 16) * 2**30 / HEADROOM)
        return cls(
            plugin,
            arguments,
            count_threads(nprocs or -1),
            mem_gb * 2**30 if mem_gb else 0.8 * psutil.virtual_memory().available,
        )


class _Pool(ProcessPoolExecutor):
    """Reports a killed worker as a failed node. nipype's own pool would wait for it for ever."""

    broken = False

    def submit(self, function: Callable, node: Node, update_hash: bool, task_id: int) -> Future:  # type: ignore[override]
        reported: Future = Future()

        def report(future: Future) -> None:
            error = future.exception()
            self.broken |= isinstance(error, BrokenExecutor)
            reported.set_result(
                {"result": None, "traceback": [repr(error)], "taskid": task_id}
                if error
                else future.result()
            )

        super().submit(function, node, update_hash, task_id).add_done_callback(report)
        return reported


def _end_with_parent() -> None:
    def wait() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def run_workflow(
    workflow: Workflow, resources: Resources, width: int, on_status: Callable[[Node, str], None]
) -> None:
    """Run a workflow in which at most `width` nodes can run side by side."""
    try:
        if resources.plugin == "MultiProc":
            _run_locally(workflow, resources, min(width, resources.n_procs), on_status)
        elif resources.plugin == "Linear":
            workflow.run("Linear", {"status_callback": on_status})
        else:
            _submit(workflow, resources, on_status)
    except RunError:
        raise
    except RuntimeError as error:
        reason = [line for line in str(error).splitlines() if line.strip()][-3:]
        raise RunError(
            "a job ended without a result. Check the free space, and the scheduler's limits of memory and time. "
            "Finished results are kept.\n" + "\n".join(reason)
        ) from None


def _submit(
    workflow: Workflow, resources: Resources, on_status: Callable[[Node, str], None]
) -> None:
    """Submit a job for each node, asking for the threads and memory that it will use."""
    program, key, request = SCHEDULERS[resources.plugin]
    if not shutil.which(program):
        raise InputError(
            f"--plugin {resources.plugin} needs {program}, which is not on the PATH. Run on a submit host."
        )
    if not re.fullmatch(
        r"[\w./+-]+", workflow.base_dir
    ):  # nipype writes it into commands and scripts unquoted
        raise InputError(
            f"{workflow.base_dir}: a scheduler needs a path without spaces or symbols. Give another --work-dir."
        )
    for node in map(workflow.get_node, workflow.list_node_names()):
        megabytes = math.ceil(node.mem_gb * 1024 * HEADROOM)
        wanted = request.format(
            threads=node.n_procs, megabytes=megabytes, per_thread=-(-megabytes // node.n_procs)
        )
        log = f"{workflow.base_dir}/{node.name}.log"
        node.plugin_args = {
            key: f"{wanted} -o {log} -e {log} {shlex.join(shlex.split(resources.arguments))}"
        }
    os.environ.setdefault("LOGNAME", getpass.getuser())  # nipype names jobs after it
    workflow.config["execution"] |= {"poll_sleep_duration": 1, "job_finished_timeout": 60}
    workflow.run(resources.plugin, {"status_callback": on_status})


def _run_locally(
    workflow: Workflow, resources: Resources, n_workers: int, on_status: Callable[[Node, str], None]
) -> None:
    arguments: dict[str, Any] = {
        "n_procs": resources.n_procs,
        "memory_gb": resources.memory / 2**30,
    }
    plugin = MultiProcPlugin(
        arguments | {"raise_insufficient": False, "status_callback": on_status}
    )
    plugin.pool.shutdown()
    # Forked workers start with every library imported, which saves each of them seconds.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = plugin.pool = _Pool(n_workers, context, initializer=_end_with_parent)
    workflow.config["execution"]["poll_sleep_duration"] = 0.02
    gc.freeze()  # nipype collects garbage at every poll
    try:
        workflow.run(plugin=plugin)
    except RuntimeError as error:
        if pool.broken or isinstance(error, BrokenExecutor):
            raise RunError(KILLED) from None
        raise
    finally:
        gc.unfreeze()
        pool.shutdown(cancel_futures=True)
