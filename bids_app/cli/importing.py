"""The ``sttk-import`` command: link images that are not in BIDS into a BIDS tree."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from bids_app.console import run_command
from bids_app.errors import UsageError

from .parser import Parser, dashed

log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(run, argv)


def build_parser() -> Parser:
    parser = Parser(
        prog="sttk-import",
        description="Link images that are not in BIDS into a BIDS tree. A further call adds to the same tree.",
        epilog="Example: --pattern '{site}/{subject}/sfnwmrda{subject}_session_{session}_rest_{run}.nii.gz'",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("source_dir", metavar="SOURCE_DIR", type=Path, help="This folder holds the images. It is never written to.")
    add("bids_dir", metavar="BIDS_DIR", type=Path, help="The BIDS dataset is written to this folder.")
    add(
        "--pattern",
        required=True,
        help="Give the path of a run under SOURCE_DIR: a 4D file, a folder of 3D volumes, or those volumes. "
        "It must hold {subject}, and may hold {site}, {session}, {run}, {task} and the wildcards *, ? and **/.",
    )
    add(
        "--input-type",
        required=True,
        choices=("raw", "preprocessed", "cleaned"),
        help="Say what has been done to the images. Preprocessed images are aligned to a template, and cleaned ones "
        "are also smoothed and filtered.",
    )
    add(
        "--space",
        metavar="NAME",
        help="Name the template. Without a name, all runs must share a grid, and the space is called template.",
    )
    add(
        "--t-r",
        metavar="SECONDS",
        type=float,
        help="Give the repetition time. By default it is read from each header, where 0 and 1 count as unknown.",
    )
    add("--smoothed", action="store_true", help="Say that the preprocessed images are smoothed.")
    add("--filtered", action="store_true", help="Say that the preprocessed images are denoised and filtered.")
    add("--t1w-pattern", metavar="PATTERN", help="Give the path of each T1w image, for raw input.")
    add("--task", default="rest", help="Name the task, if the pattern has none. The default is rest.")
    add("-v", "--verbose", action="store_true", help="Print tracebacks.")
    return parser


def run(argv: Sequence[str]) -> None:
    given = build_parser().parse_args(dashed(argv))
    raw = given.input_type == "raw"
    cleaned = given.input_type == "cleaned"
    if raw and (given.space or given.smoothed or given.filtered):
        raise UsageError("--space, --smoothed and --filtered do not go with raw input")
    if given.t1w_pattern and not raw:
        raise UsageError("--t1w-pattern is for raw input")
    for name in ("space", "task"):
        if not re.fullmatch("[A-Za-z0-9]*", getattr(given, name) or ""):
            raise UsageError(f"--{name} may hold only letters and digits")

    from bids_app.importer.linking import Import
    from bids_app.importer.patterns import find_sources
    from sttk_nipype.scans.pipelines import Treatment

    source = given.source_dir.resolve()
    target = given.bids_dir.resolve()
    if target.is_relative_to(source):
        raise UsageError(f"{target} is in SOURCE_DIR, which is never written to; choose another folder")
    runs = find_sources(source, given.pattern)
    anatomies = find_sources(source, given.t1w_pattern) if given.t1w_pattern else []
    treatment = None if raw else Treatment(smoothed=cleaned or given.smoothed, filtered=cleaned or given.filtered)
    Import(target, given.task, given.space, given.t_r, treatment).write(runs, anatomies)
    log.info("%s holds these %d runs of %d people", target, len(runs), len({run.names["sub"] for run in runs}))
