"""How time and memory grow with the cohort, on two cores: python benchmarks/scale.py FOLDER [SIZE ...].

The runs and their features are kept in FOLDER, 2.5 GB for a thousand people, and a later call reuses them.
They have voxels of 6 mm, which changes little at the group level: it reads features at 6 and 9 mm.
"""

import shutil
import sys
from pathlib import Path

from cohorts import runs_of, write_runs
from timing import row, sttk

RUNS = {"shape": (31, 37, 31), "length": 120, "dtype": "int16"}


def measured(folder, size):
    dataset = folder / "bids"
    output = folder / "out"
    call = [dataset, output, "--skip-reports", "--nprocs", 2]
    if not runs_of(dataset):
        write_runs(dataset, range(size), **RUNS)
    each = "done before"
    if not output.exists():
        each = f"{sttk(*call, 'participant')[0] / size:.2f} s"
    job = min(sttk(*call, "participant", "--participant-label", "0003")[0] for _ in range(2))
    for earlier in ("group", "work"):
        shutil.rmtree(output / earlier, ignore_errors=True)
    seconds, memory = sttk(*call, "group")
    return each, f"{job:.1f} s", f"{seconds:.0f} s", f"{memory:.0f} MB"


if __name__ == "__main__":
    row("People", "Each run's features", "A finished participant's job", "Group level", "Its memory")
    row(*["---"] * 5)
    for size in map(int, sys.argv[2:] or (10, 100, 1000, 4000)):
        row(size, *measured(Path(sys.argv[1], str(size)), size))
