"""Running calls as SLURM jobs, through sbatch, squeue and scancel. No path or name reaches a shell unquoted.

Nipype's SLURM plugin takes a failed squeue for a dead job and hides why sbatch failed, and submitit needs the
accounting database, which not every cluster has.
"""

import logging
import os
import re
import shlex
import subprocess
import sys
import time
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bids_app.errors import UsageError, WorkerKilled, listing

from .calls import Call, has_result, result_of, store_call
from .plugin import SlurmSettings

log = logging.getLogger(__name__)
_FAILURES = {
    "BOOT_FAIL": "lost its node",
    "CANCELLED": "was cancelled",
    "DEADLINE": "missed its deadline",
    "FAILED": "failed",
    "NODE_FAIL": "lost its node",
    "OUT_OF_MEMORY": "ran out of memory",
    "PREEMPTED": "was preempted",
    "TIMEOUT": "ran out of time",
}
# The time for which a network file system may hide a file that another machine wrote.
_FILE_DELAY_S = 90
_WAITING_STATES = ("PENDING", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")
# Reasons that waiting does not resolve. Limits per user, group or account free up as other jobs end.
_HOLD_REASON = re.compile(r"(?i)held|JobHoldMaxRequeue|ReservationDeleted")
_REQUEST_REASON = re.compile(
    r"Partition(Config|NodeLimit|TimeLimit)|(Assoc|QOS)Max\w+Per(Job|Node)|QOSMin|MaxMemPerLimit"
    r"|(Account|QOS)NotAllowed|Job's (account|QOS) not permitted|InvalidQOS|BadConstraints|DependencyNeverSatisfied"
)
# A site's submit filter may hold a new job briefly.
_BLOCKED_TIMEOUT_S = 10


@dataclass(frozen=True)
class _Status:
    state: str
    partitions: str = ""
    reason: str = ""

    @property
    def is_waiting(self) -> bool:
        return self.state in _WAITING_STATES and self.reason != "None"

    @property
    def is_blocked(self) -> bool:
        """Whether the job cannot start by itself. With several partitions, ``reason`` describes only one of them."""
        rejected = _REQUEST_REASON.match(self.reason) and (
            "," not in self.partitions or self.reason == "DependencyNeverSatisfied"
        )
        return self.is_waiting and bool(rejected or _HOLD_REASON.search(self.reason))


@dataclass
class _Job:
    call: Call
    folder: Path
    number: str
    cluster: str
    """Empty unless sbatch_args sent the job to another cluster."""
    ended_at: float | None = None
    blocked_at: float | None = None


def run_on_slurm(calls: Sequence[Call], folder: Path, settings: SlurmSettings) -> Generator[tuple[Call, Any]]:
    """Yield each call with its result. A lost job does not stop the others; leaving early cancels them."""
    waiting = deque((call, store_call(call, folder, number)) for number, call in enumerate(calls))
    queue = _Queue(settings)
    try:
        while waiting or queue.jobs:
            while waiting and queue.has_room():
                if queue.submit(*waiting[0]):
                    waiting.popleft()
            time.sleep(0.5)
            for job in queue.take_finished():
                yield job.call, result_of(job.folder)
            queue.drop_lost()
    finally:
        queue.cancel()
    if queue.losses:
        raise WorkerKilled(
            f"SLURM did not finish every job: {listing(queue.losses, 4)}; finished work is kept, so call again"
        )


class _Queue:
    def __init__(self, settings: SlurmSettings) -> None:
        self.settings = settings
        self.jobs: list[_Job] = []
        self.losses: list[str] = []
        self._asks_for_memory = not settings.sets_memory  # --mem and --mem-per-cpu exclude each other.
        self._refused = False
        self._silent = False
        self._logged_reasons: set[str] = set()
        self._started_at = time.monotonic()
        self._asked_at = self._started_at

    def has_room(self) -> bool:
        return not self._refused and len(self.jobs) < self.settings.max_jobs

    def submit(self, call: Call, folder: Path) -> bool:
        """Return False if SLURM takes no more for now, as at a limit on a user's jobs."""
        memory = [f"--mem={call.memory_mb}M"] if self._asks_for_memory else []
        answer = self._sbatch(call, folder, memory)
        for _ in range(self.settings.max_tries):
            if answer.returncode:
                time.sleep(self.settings.retry_timeout)
                answer = self._sbatch(call, folder, memory)
        if answer.returncode and memory and not self.jobs:  # A cluster that does not allot memory rejects --mem.
            complaint = _complaint(answer)
            answer = self._sbatch(call, folder, [])
            if not answer.returncode:
                log.warning("The jobs get SLURM's default memory, because it refused %s (%s)", memory[0], complaint)
                self._asks_for_memory = False
        # A site's wrapper may print more than the job's number.
        submitted = re.search(r"(?m)^(?:Submitted batch job )?(\d+)(?:;(\S+))?$", answer.stdout)
        if submitted and not answer.returncode:
            self.jobs.append(_Job(call, folder, submitted[1], submitted[2] or ""))
            return True
        if not self.jobs:
            raise UsageError(
                f"SLURM did not accept the job {call.name} ({_complaint(answer)}); "
                f"check sbatch_args in {self.settings.source}"
            )
        log.info("SLURM takes no more jobs until one has ended (%s)", _complaint(answer))
        self._refused = True
        return False

    def take_finished(self) -> list[_Job]:
        finished = [job for job in self.jobs if has_result(job.folder)]
        for job in finished:
            self._remove(job)
        return finished

    def drop_lost(self) -> None:
        """Ask about all jobs at once: after 2 seconds at first, and once a minute after 10 minutes."""
        now = time.monotonic()
        if not self.jobs or now - self._asked_at < min(60, max(2, (now - self._started_at) / 10)):
            return
        for cluster in {job.cluster for job in self.jobs}:
            statuses = self._query_statuses(cluster)
            if statuses is not None:
                for job in [job for job in self.jobs if job.cluster == cluster]:
                    status = statuses.get(job.number, _Status("COMPLETED"))
                    self._check_pending_reason(job, status)
                    self._check(job, status.state)
        self._asked_at = time.monotonic()

    def cancel(self) -> None:
        for cluster in {job.cluster for job in self.jobs}:
            numbers = [job.number for job in self.jobs if job.cluster == cluster]
            answer = _ask(["scancel", *_on(cluster), *numbers])
            if answer.returncode:
                log.warning("The jobs %s could not be cancelled (%s)", listing(numbers), _complaint(answer))

    def _sbatch(self, call: Call, folder: Path, memory: list[str]) -> subprocess.CompletedProcess[str]:
        """Of an option that is given twice, sbatch takes the later, so sbatch_args overrides ours."""
        output = _literal_pattern(str(folder / "slurm.log"))
        requests = [f"--job-name=sttk-{call.name}", f"--cpus-per-task={call.threads}", f"--output={output}", *memory]
        program = shlex.join([sys.executable, "-P", "-m", Call.__module__, str(folder)])
        script = f"{self.settings.template.rstrip()}\n{program}\n"
        return _ask(["sbatch", "--parsable", *requests, *self.settings.sbatch_args], script)

    def _query_statuses(self, cluster: str) -> dict[str, _Status] | None:
        """Return None if SLURM does not answer, which says nothing about the jobs."""
        mine = ["--all", "--states=all", f"--user={os.getuid()}", *_on(cluster)]
        answer = _ask(["squeue", "--noheader", "--format=%i|%T|%P|%r", *mine])
        if answer.returncode and not self._silent:
            log.warning("SLURM does not answer (%s); the jobs are still awaited", _complaint(answer))
        self._silent = bool(answer.returncode)
        rows = re.findall(r"(?m)^(\d+)\|(\w+)\|([^|\n]*)\|(.*)", answer.stdout)
        return None if self._silent else {number: _Status(*fields) for number, *fields in rows}

    def _check_pending_reason(self, job: _Job, status: _Status) -> None:
        """Log each reason once, and raise if a job stays blocked."""
        if status.is_waiting and status.reason not in self._logged_reasons:
            self._logged_reasons.add(status.reason)
            log.info("SLURM job %s (%s) is pending: %s", job.number, job.call.name, status.reason)
        if not status.is_blocked:
            job.blocked_at = None
        elif job.blocked_at is None:
            job.blocked_at = time.monotonic()
        elif time.monotonic() - job.blocked_at >= _BLOCKED_TIMEOUT_S:
            raise UsageError(
                f"SLURM cannot start job {job.number} ({job.call.name}): {status.reason}; check sbatch_args in "
                f"{self.settings.source} and the limits of partition {status.partitions}, and call again"
            )

    def _check(self, job: _Job, state: str) -> None:
        if has_result(job.folder):
            return
        if state in _FAILURES:
            self._lose(job, _FAILURES[state])
        elif state != "COMPLETED":
            job.ended_at = None
        elif job.ended_at is None:
            job.ended_at = time.monotonic()
        elif time.monotonic() - job.ended_at > _FILE_DELAY_S:
            self._lose(job, "ended without a result")

    def _lose(self, job: _Job, cause: str) -> None:
        output = job.folder / "slurm.log"
        last_words = output.read_text(errors="replace").strip().splitlines()[-1:] if output.exists() else []
        self.losses.append(": ".join([f"job {job.number} ({job.call.name}) {cause}", *last_words]))
        self._remove(job)

    def _remove(self, job: _Job) -> None:
        self.jobs.remove(job)
        self._refused = False


def _literal_pattern(path: str) -> str:
    """SLURM replaces what follows a % in a file's name, unless the name holds a backslash."""
    return path.replace("\\", "\\\\") if "\\" in path else path.replace("%", "%%")


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _ask(command: list[str], script: str = "") -> subprocess.CompletedProcess[str]:
    # A user's defaults for squeue and scancel could hide the jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        return subprocess.run(
            command, input=script, capture_output=True, text=True, errors="surrogateescape", env=environment
        )
    except FileNotFoundError as error:
        raise UsageError(
            f"{command[0]} is not on the PATH; the SLURM plugin must be started on a machine that can submit jobs"
        ) from error


def _complaint(answer: subprocess.CompletedProcess[str]) -> str:
    return "; ".join((answer.stderr or answer.stdout).strip().splitlines())
