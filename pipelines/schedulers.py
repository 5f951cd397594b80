"""Submit a workflow's nodes as jobs to a cluster's scheduler."""

import getpass
import math
import os
import re
import shlex
import shutil
from dataclasses import dataclass

from nipype.pipeline.engine import Node, Workflow

from trialwise.errors import InputError
from trialwise.pipelines.resources import HEADROOM
from trialwise.pipelines.workflow import StatusCallback


@dataclass(frozen=True)
class Scheduler:
    """The program that submits jobs, nipype's key for its arguments, and a request's form."""

    program: str
    arguments_key: str
    request: str

    def request_for(self, node: Node) -> str:
        megabytes = math.ceil(node.mem_gb * 1024 * HEADROOM)
        per_thread = math.ceil(megabytes / node.n_procs)
        return self.request.format(threads=node.n_procs, megabytes=megabytes, per_thread=per_thread)


SCHEDULERS = {
    "SLURM": Scheduler("sbatch", "sbatch_args", "--cpus-per-task={threads} --mem={megabytes}M"),
    "SGE": Scheduler("qsub", "qsub_args", "-pe smp {threads} -l mem_free={per_thread}M"),
}


def submit(workflow: Workflow, plugin: str, arguments: str, on_status: StatusCallback) -> None:
    """Submit a job for each node, asking for the threads and memory that it will use."""
    scheduler = SCHEDULERS[plugin]
    if not shutil.which(scheduler.program):
        raise InputError(
            f"--plugin {plugin} needs {scheduler.program}, which is not on the PATH. Run on a "
            "submit host."
        )
    # nipype writes this path into commands and scripts unquoted.
    if not re.fullmatch(r"[\w./+-]+", workflow.base_dir):
        raise InputError(
            f"{workflow.base_dir}: a scheduler needs a path without spaces or symbols. Give "
            "another --work-dir."
        )
    quoted = shlex.join(shlex.split(arguments))
    for node in map(workflow.get_node, workflow.list_node_names()):
        log = f"{workflow.base_dir}/{node.name}.log"
        node.plugin_args = {
            scheduler.arguments_key: f"{scheduler.request_for(node)} -o {log} -e {log} {quoted}"
        }
    os.environ.setdefault("LOGNAME", getpass.getuser())  # nipype names jobs after it
    workflow.config["execution"] |= {"poll_sleep_duration": 1, "job_finished_timeout": 60}
    workflow.run(plugin, {"status_callback": on_status})
