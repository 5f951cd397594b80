"""Run a workflow's nodes side by side on this machine."""

import gc
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor

from nipype.pipeline.engine import Node, Workflow
from nipype.pipeline.plugins import MultiProcPlugin

from trialwise.errors import RunError
from trialwise.pipelines.resources import GIGABYTE, Resources
from trialwise.pipelines.workflow import StatusCallback

POLL_SECONDS = 0.02


def run_locally(
    workflow: Workflow, resources: Resources, n_workers: int, on_status: StatusCallback
) -> None:
    # Forked workers start with every library imported, which saves each of them seconds.
    start_method = "fork" if sys.platform == "linux" else "spawn"
    plugin = MultiProcPlugin(
        {
            "n_procs": resources.n_threads,
            "memory_gb": resources.memory / GIGABYTE,
            "raise_insufficient": False,
            "status_callback": on_status,
            "mp_context": start_method,  # or its unused pool starts a helper process
        }
    )
    context = multiprocessing.get_context(start_method)
    pool = _Pool(n_workers, context, initializer=_end_with_parent)
    plugin.pool.shutdown()
    plugin.pool = pool
    workflow.config["execution"]["poll_sleep_duration"] = POLL_SECONDS
    gc.freeze()  # nipype collects garbage at every poll
    try:
        workflow.run(plugin=plugin)
    except RuntimeError as error:
        if pool.lost_a_worker or isinstance(error, BrokenExecutor):
            raise RunError(
                "a worker process was killed, most likely for lack of memory. Finished results "
                "are kept. Run again with a lower --mem-gb or --nprocs."
            ) from None
        raise
    finally:
        gc.unfreeze()
        pool.shutdown(cancel_futures=True)


class _Pool(ProcessPoolExecutor):
    """Reports a killed worker as a failed node. nipype's own pool would wait for it for ever."""

    lost_a_worker = False

    def submit(  # type: ignore[override]
        self, function: Callable, node: Node, update_hash: bool, task_id: int
    ) -> Future:
        reported: Future = Future()

        def report(finished: Future) -> None:
            error = finished.exception()
            if isinstance(error, BrokenExecutor):
                self.lost_a_worker = True
            if error:
                reported.set_result({"result": None, "traceback": [repr(error)], "taskid": task_id})
            else:
                reported.set_result(finished.result())

        super().submit(function, node, update_hash, task_id).add_done_callback(report)
        return reported


def _end_with_parent() -> None:
    """Make a worker end if the main process is killed."""

    def wait() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
