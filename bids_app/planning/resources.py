"""How many workers fit into the CPUs and the memory that a job was given."""

import os
from collections.abc import Iterable, Sequence
from math import prod

from bids_app.errors import UsageError
from bids_app.options.resources import ResourceOptions
from sttk_nipype.methods import get_method
from sttk_nipype.preprocessing.template import GRID

from .cgroups import memory_limit_mb
from .jobs import Job

_LIBRARIES_MB = 300


def cpu_count(options: ResourceOptions) -> int:
    if options.use_plugin:  # The work is done on other machines.
        return options.omp_nthreads or 1
    return min(options.nprocs or _allotted_cpus(), _allotted_cpus())


def threads_per_run(options: ResourceOptions, workers: int) -> int:
    """By default the workers share the CPUs that are left over."""
    return min(options.omp_nthreads or max(1, cpu_count(options) // workers), cpu_count(options))


def run_memory_mb(job: Job, methods: Iterable[str]) -> int:
    """Return an upper estimate of a worker's peak."""
    whole = any(get_method(name).needs_equal_lengths for name in methods)
    # Without a mask, the whole grid is held until the brain is known.
    held = prod(job.grid.shape) * (3 if whole else 1 if job.run.mask or job.run.raw else 1.5)
    aligning = 2 * (prod(job.source.shape) + prod(GRID.shape)) if job.run.raw else 0
    return _LIBRARIES_MB * (2 if job.run.raw else 1) + int(4 * job.length * max(held, aligning)) // 10**6


def group_memory_mb(participants: int, threads: int) -> int:
    """The kernels and features are held once, and each thread has a fold's share of them."""
    return 600 + participants + participants**2 // 1000 + threads * (10 + participants // 2)


def group_threads(options: ResourceOptions, participants: int) -> int:
    if options.use_plugin:
        return cpu_count(options)
    memory_mb = _memory_mb(options)
    fitting = (n for n in range(cpu_count(options), 1, -1) if group_memory_mb(participants, n) <= memory_mb)
    return next(fitting, 1)


def worker_count(options: ResourceOptions, jobs: list[Job], methods: Sequence[str]) -> int:
    needed = max(run_memory_mb(job, methods) for job in jobs)
    if options.mem_mb and options.mem_mb < needed:
        raise UsageError(f"one run needs about {needed} MB, more than --mem-mb {options.mem_mb}")
    return min(len(jobs), workers_that_fit(options, options.omp_nthreads or 1, needed))


def workers_that_fit(options: ResourceOptions, threads: int, memory_mb: int) -> int:
    return max(1, min(cpu_count(options) // threads, _memory_mb(options) // memory_mb))


def _allotted_cpus() -> int:
    from joblib import cpu_count as usable  # It knows of cgroups.

    return min(usable(), int(os.environ.get("SLURM_CPUS_PER_TASK") or usable()))


def _memory_mb(options: ResourceOptions) -> int:
    """A container may see none of SLURM's variables, and then only its cgroup tells what it was given."""
    per_node = int(os.environ.get("SLURM_MEM_PER_NODE") or 0)
    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU") or 0)
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 10**6
    given = options.mem_mb or per_node or per_cpu * _allotted_cpus() or installed
    return min(given, memory_limit_mb() or given)
