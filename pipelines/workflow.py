"""Steps as nipype nodes.

nipype decides when and where a step runs. Whether it has anything to do is the stage's decision,
because nipype's cache does not notice changed code or deleted outputs.
"""

import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from nipype.interfaces.base import BaseInterfaceInputSpec, SimpleInterface, TraitedSpec, traits
from nipype.interfaces.utility import Merge
from nipype.pipeline.engine import Node, Workflow

from trialwise.pipelines.resources import GIGABYTE
from trialwise.stages.steps import Outcome, Step

StatusCallback = Callable[[Node, str], None]  # nipype calls it as each node starts, fails or ends


class _Inputs(BaseInterfaceInputSpec):
    step = traits.Str(mandatory=True, hash_files=False, desc="file of the pickled step")
    earlier = traits.List(
        traits.Str(), usedefault=True, hash_files=False, desc="files of the outcomes it waits for"
    )


class _Outputs(TraitedSpec):
    outcome = traits.Str(desc="file of the pickled outcome")


class RunStep(SimpleInterface):
    input_spec = _Inputs
    output_spec = _Outputs

    def _run_interface(self, runtime: Any) -> Any:
        step = _load(Path(self.inputs.step))
        earlier = [_load(Path(name)) for name in self.inputs.earlier]
        self.outcome_path.write_bytes(pickle.dumps(step.run(earlier)))
        self._results["outcome"] = str(self.outcome_path)
        return runtime

    @property
    def outcome_path(self) -> Path:
        return Path(self.inputs.step).with_suffix(".outcome")


def _load(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


def read_outcome(node: Node) -> Outcome | None:
    """What a finished node reported; None for nodes that are no step."""
    if isinstance(node.interface, RunStep):
        return _load(node.interface.outcome_path)
    return None


def build_workflow(phases: Sequence[Sequence[Step]], folder: Path) -> Workflow:
    """A workflow in which each phase's steps wait for all those of the phase before."""
    workflow = Workflow("trialwise", base_dir=str(folder))
    workflow.config["execution"] = {
        "crashdump_dir": str(folder),
        "crashfile_format": "txt",
        "stop_on_first_crash": True,
        "create_report": False,
        "local_hash_check": False,
        "remove_unnecessary_outputs": False,
    }
    previous: list[Node] = []
    for phase, steps in enumerate(filter(None, phases)):
        nodes = [_make_node(step, f"step{phase}_{i}", folder) for i, step in enumerate(steps)]
        workflow.add_nodes(nodes)
        if previous:
            _connect_phases(workflow, previous, nodes, name=f"before{phase}")
        previous = nodes
    return workflow


def _connect_phases(workflow: Workflow, earlier: list[Node], later: list[Node], name: str) -> None:
    """Give each later node the outcomes of all earlier ones, through one node that merges them."""
    merge = Node(Merge(len(earlier)), name=name, run_without_submitting=True)
    workflow.connect([(node, merge, [("outcome", f"in{i}")]) for i, node in enumerate(earlier, 1)])
    workflow.connect([(merge, node, [("out", "earlier")]) for node in later])


def _make_node(step: Step, name: str, folder: Path) -> Node:
    """Nodes and job scripts are named by position, so no text of a user's reaches a shell."""
    path = folder / f"{name}.step"
    path.write_bytes(pickle.dumps(step))
    interface = RunStep(step=str(path))
    return Node(interface, name=name, n_procs=step.job.n_threads, mem_gb=step.memory / GIGABYTE)
