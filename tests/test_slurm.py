"""A real SLURM of one node on loopback, with the manual's own examples; other plugins; locks and memory limits."""

import errno
import fcntl
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest
from helpers import assert_refused, assert_same_predictions, code_blocks, sttk, succeeds, table

import sttk_nipype.interfaces  # noqa: F401  # isort: skip  # First, because it turns Nipype's version check off.
from nipype import Function, IdentityInterface, MapNode, Node, Workflow

from bids_app.errors import UsageError, WorkerKilled
from bids_app.execution import slurm as slurm_module
from bids_app.execution.cluster import submit_each, submit_workflow
from bids_app.execution.plugin import read_plugin, slurm_settings
from bids_app.options.resources import ResourceOptions
from bids_app.outputs import locks
from bids_app.planning import cgroups
from bids_app.planning.resources import workers_that_fit

RELEASED = Path(__file__).parent / "compatibility" / "0.2.0" / "examples"
HOSTILE = "it's $(touch MARK) `touch MARK` 100%j"
pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def said(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def slurm():
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield from running_slurm(monkeypatch)


def running_slurm(monkeypatch):
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"]))
    if os.geteuid() or not all(map(shutil.which, ("slurmctld", "slurmd", "munged", "sbatch"))):
        pytest.skip("needs root, and SLURM with munge")
    with TemporaryDirectory() as name:  # A socket's path must be short.
        folder, host = Path(name), socket.gethostname().split(".")[0]
        settings = {
            **{"ClusterName": "test", "SlurmctldHost": f"{host}(127.0.0.1)", "AuthInfo": f"socket={folder}/socket"},
            **{
                "SlurmctldPort": free_port(),
                "SlurmdPort": free_port(),
                "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
            },
            **{
                "StateSaveLocation": folder,
                "SlurmdSpoolDir": folder,
                "SlurmctldPidFile": folder / "a",
                "SlurmdPidFile": folder / "b",
            },
            **{"ProctrackType": "proctrack/linuxproc", "MpiDefault": "none", "SlurmdParameters": "config_overrides"},
            **{"SelectType": "select/cons_tres", "SelectTypeParameters": "CR_CPU_Memory"},
            **{"SchedulerParameters": "batch_sched_delay=0,sched_interval=1"},
            "NodeName": f"{host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000",
            "PartitionName": "normal Nodes=ALL Default=YES\nPartitionName=short Nodes=ALL MaxTime=1",
        }
        (folder / "slurm.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o600)
        files = [f"--{kind}={folder / kind.split('-')[0]}" for kind in ("key-file", "socket", "pid-file", "seed-file")]
        daemons = [subprocess.Popen(["munged", "--foreground", "--force", *files])]
        try:
            until((folder / "socket").exists, 10)
            daemons += [
                subprocess.Popen([program, "-D"], stderr=subprocess.DEVNULL) for program in ("slurmctld", "slurmd")
            ]
            until(lambda: "idle" in subprocess.run(["sinfo"], capture_output=True, text=True).stdout, 60)
            yield
            said("scancel", "--user=root")
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()


def submitted(text, work, tasks, output="out", memory_mb=300):
    """Start a job of 2 CPUs for each task, with the plugin file that the text makes."""
    Path("plugin.yml").write_text(text)
    needs = {f"task{number}": (2, memory_mb) for number in range(len(tasks))}
    options = ResourceOptions(output_dir=Path(output).resolve())
    return submit_each(work, tasks, needs, options, read_plugin(Path("plugin.yml")))


def put_in_front(monkeypatch, program, script):
    path = Path("bin", program).resolve()
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{path.parent}{os.pathsep}{os.environ['PATH']}")


def test_the_released_plugin_file_gives_the_local_results_in_a_folder_of_any_name(slurm, dataset, output, tmp_path):
    succeeds(dataset, output, "group", "--permutations", 3)
    remote = Path(shutil.copytree(output, tmp_path / HOSTILE))
    for name in ("group", "sub-01", "work"):
        shutil.rmtree(remote / name)
    plugin = RELEASED / "clusters_the-slurm-plugin_1.yaml"
    succeeds(dataset, remote, "group", "--permutations", 3, "--use-plugin", plugin, "--omp-nthreads", 2)
    jobs = [line.split() for line in said("squeue", "-h", "--states=all", "-o", "%j %C %m %l").splitlines()]
    ((_, cpus, memory, limit),) = (job for job in jobs if job[0].startswith("sttk-sub-01"))
    assert (cpus, limit) == ("2", "1:00:00") and 300 <= int(memory.removesuffix("M")) < 1000
    assert any("permute" in job[0] for job in jobs)
    assert not list(tmp_path.rglob("MARK"))
    assert_same_predictions(remote, output)
    pd.testing.assert_frame_equal(table(remote, "permutations"), table(output, "permutations"))


def test_a_cancelled_job_is_named_and_the_others_finish(slurm):
    results = submitted(code_blocks("docs/clusters.md", "The SLURM plugin", "yaml")[0], time.sleep, [600, 0, 2])
    assert next(results) == (0, None)
    said("scancel", "--name=sttk-task0")
    assert next(results) == (2, None)
    with pytest.raises(WorkerKilled, match=r"\(task0\) was cancelled.*call again"):
        next(results)


@pytest.mark.parametrize("output", [HOSTILE, "back\\slash %j"])
def test_a_job_that_cannot_start_shows_its_last_words(slurm, output):
    text = 'plugin: SLURM\nplugin_args: {template: "#!/bin/sh\\necho no such module; exit 1"}'
    with pytest.raises(WorkerKilled, match="failed: no such module"):
        list(submitted(text, abs, [1], output))
    assert not list(Path().rglob("MARK"))


def test_an_error_in_a_job_reaches_the_caller_and_cancels_the_others(slurm):
    with pytest.raises(ValueError, match="must be non-negative"):
        list(submitted("plugin: SLURM", time.sleep, [600, -1]))
    until(lambda: not said("squeue", "-h", "--name=sttk-task0"), 60)


def test_a_rejected_job_shows_slurms_message(slurm):
    with pytest.raises(UsageError, match=r"(?i)invalid partition.*sbatch_args in plugin\.yml"):
        list(submitted("plugin: SLURM\nplugin_args: {sbatch_args: -p nowhere, retry_timeout: 0}", abs, [1]))


@pytest.mark.parametrize(
    ("arguments", "reason"), [("--partition=short --time=60", "PartitionTimeLimit"), ("--hold", "JobHeld")]
)
def test_a_job_that_can_never_start_ends_the_call_and_is_cancelled(slurm, monkeypatch, arguments, reason):
    monkeypatch.setattr(slurm_module, "_BLOCKED_TIMEOUT_S", 0)
    with pytest.raises(UsageError, match=rf"\(task0\): {reason}.*sbatch_args in plugin\.yml"):
        list(submitted(f"plugin: SLURM\nplugin_args: {{sbatch_args: {arguments}}}", abs, [1]))
    assert not said("squeue", "-h", "--states=PENDING")


def test_a_temporary_reason_is_shown_and_awaited(slurm, monkeypatch):
    messages = []
    monkeypatch.setattr(slurm_module.log, "info", lambda text, *values: messages.append(text % values))
    monkeypatch.setattr(slurm_module, "_BLOCKED_TIMEOUT_S", 0)
    assert list(submitted("plugin: SLURM\nplugin_args: {sbatch_args: --begin=now+4}", abs, [-1])) == [(-1, 1)]
    assert sum("(task0) is pending: BeginTime" in message for message in messages) == 1


@pytest.mark.parametrize(
    ("partitions", "reason", "expected"),
    [
        ("a", "QOSMaxWallDurationPerJobLimit", True),
        ("a", "AssocMaxMemPerNode", True),
        ("a,b", "launch failed requeued held", True),
        ("a,b", "DependencyNeverSatisfied", True),
        ("a,b", "PartitionTimeLimit", False),
        ("a", "QOSMaxJobsPerUserLimit", False),
        ("a", "AssocMaxJobsLimit", False),
        ("a", "ReqNodeNotAvail, Reserved for maintenance", False),
    ],
)
def test_only_permanent_reasons_block_a_job(partitions, reason, expected):
    assert slurm_module._Status("PENDING", partitions, reason).is_blocked == expected


@pytest.mark.parametrize(
    "arguments", ["sbatch_args: --mem-per-cpu=123", 'template: "#!/bin/sh\\n#SBATCH --mem-per-cpu 123"']
)
def test_memory_can_be_asked_for_by_the_cpu(slurm, arguments):
    results = submitted(f"plugin: SLURM\nplugin_args:\n  {arguments}", os.getenv, ["SLURM_MEM_PER_CPU"])
    assert list(results) == [("SLURM_MEM_PER_CPU", "123")]


def test_a_job_runs_where_slurm_does_not_allot_the_estimated_memory(slurm):
    assert list(submitted("plugin: SLURM\nplugin_args: {max_tries: 0}", abs, [-1], memory_mb=10**6)) == [(-1, 1)]


def test_jobs_outlive_a_silent_squeue_which_is_asked_about_all_at_once(slurm, monkeypatch):
    put_in_front(monkeypatch, "squeue", "date +%s.%N >> asked; echo 'Socket timed out on send/recv' >&2; exit 1")
    tasks = ["until [ $(cat asked | wc -l) -ge 2 ]; do sleep 0.1; done 2>/dev/null; echo alive"] * 2
    assert [result for _, result in submitted("plugin: SLURM", subprocess.getoutput, tasks)] == ["alive"] * 2
    first, second, *_ = map(float, Path("asked").read_text().split())
    assert second - first >= 2


@pytest.mark.parametrize("arguments", ["max_jobs: 1", "max_tries: 0"])
def test_jobs_wait_their_turn_under_the_files_limit_or_the_clusters(slurm, monkeypatch, arguments):
    sbatch = shutil.which("sbatch")
    put_in_front(monkeypatch, "sbatch", f'mkdir busy 2>/dev/null || {{ touch refused; exit 1; }}; exec {sbatch} "$@"')
    text = f"plugin: SLURM\nplugin_args: {{{arguments}}}"
    assert len(list(submitted(text, os.rmdir, ["busy"] * 2))) == 2
    assert Path("refused").exists() == (arguments == "max_tries: 0")


def test_a_job_array_with_a_dependent_group_job(slurm, dataset, tmp_path):
    for number in range(9, 13):
        shutil.rmtree(dataset / f"sub-{number:02}")
    (tmp_path / "study.toml").write_text(
        'methods = "sttk"\nranks = [1, 2]\nfolds = 2\nanalysis-name = "test"\nskip-reports = true'
    )
    script, again = code_blocks("docs/clusters.md", "A job array")
    assert [script, again] == [path.read_text() for path in sorted(RELEASED.glob("clusters_a-job-array_*"))]
    subprocess.run(["bash", "-ec", script], check=True)
    array = said("squeue", "-h", "-o", "%F", "--name=sttk-runs").split()[0]
    said("scancel", f"{array}_3")
    subprocess.run(["bash", "-ec", again], check=True)
    until(lambda: not said("squeue", "-h"))
    succeeds(dataset, tmp_path / "local", "group", "--config-file", "study.toml", quick=False)
    assert_same_predictions(tmp_path / "out", tmp_path / "local")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("plugin: SLURMGraph", "must be one of SLURM"),
        ("plugins: SLURM", "did you mean plugin?"),
        ("{plugin: [", "not valid YAML"),
        ("- " * 2000, "nested too deeply"),
        ("plugin: SLURM\nplugin_args:\nmax_jobs: 2", "indented under plugin_args"),
        ("plugin: SLURM\nplugin_args: {sbatch_arg: -p long}", "did you mean sbatch_args?"),
        ("plugin: SLURM\nplugin_args: {sbatch_args: [-p, long]}", "must be text"),
        ("plugin: SLURM\nplugin_args: {sbatch_args: --comment=it's}", "check its quotes"),
        ('plugin: SLURM\nplugin_args: {sbatch_args: "-p long\\0"}', "invisible character"),
        ("plugin: SLURM\nplugin_args: {max_jobs: 0}", "at least 1"),
    ],
    ids=lambda text: text[:30],
)
def test_a_wrong_plugin_file_is_refused(template_dataset, tmp_path, text, message):
    (tmp_path / "plugin.yml").write_text(text)
    assert_refused(
        sttk(template_dataset, tmp_path / "new", "group", "--use-plugin", "plugin.yml"), 64, "plugin.yml", message
    )


def test_sbatch_args_are_split_as_typed_and_run_nothing(monkeypatch):
    monkeypatch.setenv("LAB", "brain")
    Path("plugin.yml").write_text("""plugin: slurm\nplugin_args:\n  sbatch_args: -A\xa0$LAB --comment "a b; $(id)" """)
    assert slurm_settings(read_plugin(Path("plugin.yml"))).sbatch_args == ["-A", "brain", "--comment", "a b; $(id)"]


@pytest.mark.parametrize("text", ["plugin: Linear", "plugin: MultiProc\nplugin_args: {n_procs: 2, memory_gb: 8}"])
def test_the_local_plugins_give_the_same_results(template_dataset, template_output, output, text):
    Path("plugin.yml").write_text(text)
    for name in ("group", "sub-01", "work"):
        shutil.rmtree(output / name)
    succeeds(template_dataset, output, "group", "--use-plugin", "plugin.yml")
    assert_same_predictions(output, template_output)


def test_no_node_is_computed_where_the_jobs_are_submitted(tmp_path):
    def process_of(item):
        import os

        return os.getpid()

    each = MapNode(Function(function=process_of), "item", "each")
    each.inputs.item = [1, 2]
    outputnode = Node(IdentityInterface(["processes"]), "outputnode")
    workflow = Workflow("processes")
    workflow.connect(each, "out", outputnode, "processes")
    Path("plugin.yml").write_text("plugin: Linear")
    outputs = submit_workflow(workflow, tmp_path, ResourceOptions(output_dir=tmp_path), read_plugin(Path("plugin.yml")))
    assert len(outputs["processes"]) == 2 and os.getpid() not in outputs["processes"]


def test_another_scheduler_gets_no_path_that_a_shell_would_read(monkeypatch):
    put_in_front(monkeypatch, "qsub", 'for script; do :; done; sh "$script" >/dev/null 2>&1; echo 1.server')
    put_in_front(monkeypatch, "qstat", "echo 'Unknown Job Id' >&2")
    assert list(submitted("plugin: PBS", abs, [-3])) == [(-3, 3)]
    with pytest.raises(UsageError, match="--work-dir"):
        list(submitted("plugin: PBS", abs, [-3], HOSTILE))
    assert not list(Path().rglob("MARK"))


def test_without_flock_a_living_job_keeps_its_lock_and_a_frozen_one_loses_it(tmp_path, monkeypatch):
    def missing(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    def hold():
        with locks.locked(tmp_path, "run"):
            held.set()
            time.sleep(600)

    monkeypatch.setattr(fcntl, "flock", missing)
    monkeypatch.setattr(locks, "_LEASE_S", 2)
    context = multiprocessing.get_context("fork")
    held = context.Event()
    holder = context.Process(target=hold)
    holder.start()
    try:
        assert held.wait(60)
        with pytest.raises(TimeoutError):
            locks.locked(tmp_path, "run").acquire(timeout=3)
        os.kill(holder.pid, signal.SIGSTOP)  # Like a job killed on another machine, it cannot be seen to be dead.
        with locks.locked(tmp_path, "run").acquire(timeout=30) as lock:
            assert lock.is_locked
    finally:
        holder.kill()
        holder.join()


@pytest.mark.parametrize(
    ("memberships", "limits", "workers"),
    [
        ("0::/job/step", {"job/memory.max": "2100000000", "job/step/memory.max": "max"}, 2),
        ("0::/", {"memory.max": "3100000000"}, 3),
        ("4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": "2100000000"}, 2),
        ("4:cpu,memory:/docker/abc", {"memory/memory.limit_in_bytes": "500000000"}, 1),
        ("4:memory:/", {"memory/memory.limit_in_bytes": "9223372036854771712"}, 8),
        ("0::/mine", {"other/memory.max": "500000000"}, 8),
    ],
)
def test_workers_fit_into_the_memory_of_the_cgroup(tmp_path, monkeypatch, memberships, limits, workers):
    for name, text in {"memberships": memberships, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cgroups, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "8000")
    assert workers_that_fit(ResourceOptions(output_dir=tmp_path), threads=1, memory_mb=1000) == workers
