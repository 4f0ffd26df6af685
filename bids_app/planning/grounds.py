"""When a plan that an earlier call made is the one that this call would make.

Finding out lists folders and opens no image, so that a task of a job array stays cheap in a large dataset.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from bids_app.inputs.text import read_json
from bids_app.options import SELECTION
from bids_app.options.features import FeatureOptions
from sttk_nipype import __version__
from sttk_nipype.settings import CleaningSettings

_DECISIVE = re.compile(r"bold[._]|outliers|motion|^dataset_description")


def grounds_of_plan(options: FeatureOptions) -> list[object]:
    """Return all that a plan follows from."""
    names = [name for name in SELECTION if name not in ("participant_label", "add_dataset", "bids_filter_file")]
    return [
        __version__,
        options.as_plain([*names, "voxel_size"]),
        read_json(options.bids_filter_file) if options.bids_filter_file else {},
        asdict(options.settings(CleaningSettings)),
        [sorted(_listing(root)) for root in options.roots],
    ]


def _listing(folder: Path | str) -> Iterator[tuple[str, int, int]]:
    """Yield the names of the functional files, with the size and ctime of each that a plan reads.

    Unlike mtime, ctime cannot be restored after an edit.
    """
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                if "func" in (entry.name, Path(folder).name) or entry.name.startswith(("sub-", "ses-")):
                    yield from _listing(entry.path)
            elif _DECISIVE.search(entry.name) and entry.is_file():
                status = entry.stat()
                yield entry.name, status.st_size, status.st_ctime_ns
            elif entry.name.startswith("sub-"):
                yield entry.name, 0, 0
