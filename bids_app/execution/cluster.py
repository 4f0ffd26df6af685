"""``--use-plugin``: a job for each run, and for each node of the classification."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import sttk_nipype.interfaces  # noqa: F401  # isort: skip  # First, because it turns Nipype's version check off.
import networkx as nx
from nipype import MapNode, Node, Workflow
from nipype.pipeline.plugins.base import PluginBase

from bids_app.options.resources import ResourceOptions
from bids_app.outputs.digests import digest
from bids_app.planning.resources import workers_that_fit
from sttk_nipype.interfaces.base import raising_original_errors

from .calls import Call
from .local import configure, in_parallel, scratch
from .plugin import Plugin, local_limits, slurm_settings
from .schedulers import run_on_scheduler
from .sink import add_sink, outputs_of
from .slurm import run_on_slurm


def submit_each[Task, Result](
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    needs: dict[str, tuple[int, int]],
    options: ResourceOptions,
    plugin: Plugin,
) -> Generator[tuple[Task, Result]]:
    """Yield each task with its result. ``needs`` holds the name of each task, with its threads and MB."""
    task_of = {
        Call(name, partial(work, task), threads, memory_mb): task
        for task, (name, (threads, memory_mb)) in zip(tasks, needs.items(), strict=True)
    }
    with (
        scratch(options, f"submitted-{digest(list(needs))[:8]}") as folder,
        closing(_run_calls(list(task_of), folder, options, plugin)) as results,
    ):
        for call, result in results:
            yield task_of[call], result


def submit_workflow(workflow: Workflow, folder: Path, options: ResourceOptions, plugin: Plugin) -> dict[str, Any]:
    """Return what reaches the workflow's ``outputnode``."""
    add_sink(workflow)
    configure(workflow, _new_folder(folder), options)
    return outputs_of(workflow.run(_InWaves(folder, options, plugin)))


class _InWaves(PluginBase):
    """A Nipype plugin that submits all nodes whose inputs are ready, and waits for them."""

    def __init__(self, folder: Path, options: ResourceOptions, plugin: Plugin) -> None:
        super().__init__()
        self._run_calls = partial(_run_calls, folder=folder, options=options, plugin=plugin)

    def run(self, graph: nx.DiGraph, config: Any, updatehash: bool = False) -> None:
        for wave in nx.topological_generations(graph):
            calls = [call for node in wave for call in _calls_of(node)]
            if calls:
                list(self._run_calls(calls))
            for node in wave:
                if node.run_without_submitting or isinstance(node, MapNode):  # Which only gathers its parts' results.
                    _run_node(node)


def _calls_of(node: Node) -> list[Call]:
    if node.run_without_submitting:
        return []
    parts = node.get_subnodes() if isinstance(node, MapNode) else [node]
    return [
        Call(part.name.lstrip("_"), partial(_run_node, part), node.n_procs, round(1000 * node.mem_gb)) for part in parts
    ]


def _run_node(node: Node) -> None:
    with raising_original_errors():
        node.run()


def _run_calls(
    calls: list[Call], folder: Path, options: ResourceOptions, plugin: Plugin
) -> Generator[tuple[Call, Any]]:
    if plugin.name == "SLURM":
        return run_on_slurm(calls, _new_folder(folder), slurm_settings(plugin))
    if plugin.name not in ("MultiProc", "Linear"):
        return run_on_scheduler(calls, _new_folder(folder), plugin)
    threads = max(call.threads for call in calls)
    memory_mb = max(call.memory_mb for call in calls)
    workers = workers_that_fit(local_limits(plugin, options), threads, memory_mb)
    return in_parallel(Call.run, calls, min(len(calls), workers))


def _new_folder(parent: Path) -> Path:
    """The jobs of a killed command may still be running, and must not meet those of the next."""
    return Path(mkdtemp(dir=parent))
