"""Where and how the work is run. None of this changes a result."""

from dataclasses import dataclass
from pathlib import Path

from .declaration import OptionGroup, option


@dataclass(frozen=True, kw_only=True)
class ResourceOptions(OptionGroup):
    output_dir: Path

    # fmt: off
    nprocs: int | None = option("Resources", None, int,
        "Use this many CPUs. By default, all that the job was given are used.", "--n-cpus", metavar="COUNT")
    omp_nthreads: int | None = option("Resources", None, int,
        "Use this many threads for each run. By default it is 1, or more where there are fewer runs than CPUs.",
        metavar="COUNT")
    mem_mb: int | None = option("Resources", None, int,
        "Start only as many workers as fit into this much memory. By default it is all that the job was given.",
        metavar="MB")
    work_dir: Path | None = option("Resources", None, Path,
        "Keep scratch files and caches in this folder. By default it is OUTPUT_DIR/work.", "-w", metavar="DIR")
    use_plugin: Path | None = option("Resources", None, Path,
        "Submit jobs to a cluster. The file, in YAML or JSON, names a Nipype plugin such as SLURM and its "
        "plugin_args.", metavar="FILE")
    write_graph: bool = option("Other", False, bool,
        "Write the Nipype workflows to logs/ as Graphviz files.")
    verbose: bool = option("Other", False, bool,
        "Log each Nipype node, and print tracebacks.", "-v")
    # fmt: on

    @property
    def work(self) -> Path:
        return self.work_dir or self.output_dir / "work"
