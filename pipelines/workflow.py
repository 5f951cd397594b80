"""Steps as nipype nodes.

nipype decides when and where a step runs. Whether it has anything to do is the stage's decision, because
nipype's cache does not notice changed code or deleted outputs.
"""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nipype.interfaces.base import BaseInterfaceInputSpec, SimpleInterface, TraitedSpec, traits
from nipype.interfaces.utility import Merge
from nipype.pipeline.engine import Node, Workflow

from trialwise.stages.steps import Outcome, Step


class _Inputs(BaseInterfaceInputSpec):
    step = traits.Str(mandatory=True, hash_files=False, desc="file of the pickled step")
    earlier = traits.List(
        traits.Str(), usedefault=True, hash_files=False, desc="files of the outcomes it waits for"
    )


class _Outputs(TraitedSpec):
    outcome = traits.Str(desc="file of the pickled outcome")


class RunStep(SimpleInterface):
    input_spec, output_spec = _Inputs, _Outputs

    def _run_interface(self, runtime: Any) -> Any:
        path = Path(self.inputs.step)
        outcome = _load(path).run([_load(Path(name)) for name in self.inputs.earlier])
        path.with_suffix(".outcome").write_bytes(pickle.dumps(outcome))
        self._results["outcome"] = str(path.with_suffix(".outcome"))
        return runtime


def _load(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


def read_outcome(node: Node) -> Outcome | None:
    """What a finished node reported; None for nodes that are no step."""
    return (
        _load(Path(node.inputs.step).with_suffix(".outcome"))
        if isinstance(node.interface, RunStep)
        else None
    )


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
    for number, steps in enumerate(filter(None, phases)):
        nodes = [
            _make_node(step, f"step{number}_{index}", folder) for index, step in enumerate(steps)
        ]
        workflow.add_nodes(nodes)
        if previous:
            gather = Node(Merge(len(previous)), name=f"before{number}", run_without_submitting=True)
            workflow.connect(
                [(node, gather, [("outcome", f"in{i}")]) for i, node in enumerate(previous, 1)]
            )
            workflow.connect([(gather, node, [("out", "earlier")]) for node in nodes])
        previous = nodes
    return workflow


def _make_node(step: Step, name: str, folder: Path) -> Node:
    """Nodes and job scripts are named by position, so no text of a user's reaches a shell."""
    path = folder / f"{name}.step"
    path.write_bytes(pickle.dumps(step))
    return Node(
        RunStep(step=str(path)), name=name, n_procs=step.job.n_threads, mem_gb=step.memory / 2**30
    )
