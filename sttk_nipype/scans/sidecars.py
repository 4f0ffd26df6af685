"""JSON sidecars, merged by the inheritance principle of BIDS."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from nibabel.filename_parser import splitext_addext

from . import files
from .filenames import desc_of, entities, find_participant_directory, list_unnamed_parts, suffix


class SidecarReader:
    """Reads each directory listing and each sidecar of one dataset once."""

    read_json = staticmethod(files.read_json)

    def __init__(self, root: Path) -> None:
        self._root = root
        self._list_sidecars = cache(lambda directory: sorted(directory.glob("[!.]*.json")))
        self._read_json = cache(self.read_json)

    def read_metadata(self, image: Path) -> dict[str, Any]:
        """Merge the sidecars that apply to ``image``, the nearest last. The image itself need not exist."""
        metadata: dict[str, Any] = {}
        for directory in reversed(image.relative_to(self._root).parents):
            for sidecar in sorted(self._list_sidecars(self._root / directory), key=lambda path: len(entities(path))):
                if suffix(sidecar) == suffix(image) and entities(sidecar).items() <= entities(image).items():
                    metadata |= self._read_json(sidecar)
        if "RepetitionTime" not in metadata and desc_of(image) == "denoisedSmoothed":
            # XCP-D states it only for the unsmoothed image.
            unsmoothed = self.read_metadata(image.with_name(image.name.replace("denoisedSmoothed", "denoised")))
            if "RepetitionTime" in unsmoothed:
                metadata["RepetitionTime"] = unsmoothed["RepetitionTime"]
        return metadata


def find_dataset_root(image: Path) -> Path:
    """Return the parent of the participant's directory, or else the directory of ``image``."""
    return (find_participant_directory(image) or image).parent


def read_image_metadata(image: Path) -> dict[str, Any]:
    """Read the sidecars of an absolute path. Only a BOLD image with a BIDS name inherits any."""
    if suffix(image) == "bold" and not list_unnamed_parts(image):
        return SidecarReader(find_dataset_root(image)).read_metadata(image)
    sidecar = image.with_name(f"{splitext_addext(image.name)[0]}.json")
    return files.read_json(sidecar) if os.path.lexists(sidecar) else {}
