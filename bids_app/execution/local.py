"""Running workflows: each in one process, and many side by side.

Nipype's MultiProc plugin hangs when a worker is killed, and spends longer on a node than most of
ours take. So a worker runs a run's whole workflow with the Linear plugin.
"""

import logging
import multiprocessing
import os
import shutil
import signal
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from bids_app.errors import WorkerKilled
from bids_app.options.resources import ResourceOptions
from bids_app.outputs.digests import digest
from bids_app.outputs.locks import locked
from sttk_nipype.atomic import write_text

SECONDS_OF_SILENCE = 30


def scratch_folder(options: ResourceOptions, name: str) -> Path:
    return options.work / f"{name}_{digest(str(options.output_dir))[:8]}"


@contextmanager
def scratch(options: ResourceOptions, name: str) -> Iterator[Path]:
    """Yield an empty folder that no other job is using, and remove it afterwards."""
    folder = scratch_folder(options, name)
    with locked(options.output_dir, name):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            yield folder
        except OSError as error:  # A failed write seldom knows its file.
            raise OSError(
                f"{error}; check the free space and permissions of {options.output_dir} and {options.work}, "
                "and call again"
            ) from error
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def configure(workflow: Any, folder: Path, options: ResourceOptions) -> None:
    for name in ("nipype.workflow", "nipype.interface", "nipype.utils"):
        logging.getLogger(name).setLevel(logging.INFO if options.verbose else logging.CRITICAL)
    workflow.base_dir = str(folder)
    workflow.config["execution"].update(
        crashdump_dir=str(folder), crashfile_format="txt", create_report=False, remove_unnecessary_outputs=False
    )
    if options.write_graph:
        graph = Path(workflow.write_graph(str(folder / "graph.dot"), "hierarchical", "dot"))
        write_text(options.output_dir / "logs" / f"{workflow.name}.dot", graph.read_text())


def run_workflow(workflow: Any, folder: Path, options: ResourceOptions) -> dict[str, Any]:
    """Return what reaches the workflow's ``outputnode``, or raise what the first failing node raised."""
    from sttk_nipype.interfaces.base import raising_original_errors

    from .sink import add_sink, outputs_of

    add_sink(workflow)
    configure(workflow, folder, options)
    workflow.config["execution"]["stop_on_first_crash"] = True
    with raising_original_errors():
        return outputs_of(workflow.run(plugin="Linear"))


def in_parallel[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task], workers: int, waiting: Callable[[], None] = lambda: None
) -> Generator[tuple[Task, Result]]:
    """Yield each task with its result as it finishes. Leaving early kills the workers.

    ``waiting`` is called whenever none has finished for a while.
    """
    # Forked workers need not import everything again, which takes longer than a run.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else None)
    pool = ProcessPoolExecutor(workers, context, _start_worker)
    try:
        futures = {pool.submit(work, task): task for task in tasks}
        finished: SimpleQueue[Future[Result]] = SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        while futures:
            try:
                future = finished.get(timeout=SECONDS_OF_SILENCE)
            except Empty:
                waiting()
            else:
                yield futures.pop(future), future.result()
    except BaseException as error:
        for worker in multiprocessing.active_children():
            worker.kill()
        if isinstance(error, BrokenProcessPool):
            raise WorkerKilled(
                "a worker was killed, most likely for lack of memory; give --mem-mb and call again"
            ) from error
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    Thread(target=exit_with_parent, daemon=True).start()
