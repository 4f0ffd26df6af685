"""Calling niimath and greedy. Both work on files in one folder, and on one thread, which makes them repeatable."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

import nibabel as nb
import numpy as np
from scipy import ndimage

from ..errors import InputError
from ..numerics.grids import Grid
from ..scans.images import Image

# In a process of its own, because it writes to the terminal and can crash on an odd image.
_GREEDY = [sys.executable, "-c", "import sys, picsl_greedy; picsl_greedy.Greedy3D().execute(sys.argv[1])"]
MIN_NIIMATH_VERSION = "1.0.20261016"
_NIIMATH_ADVICE = (
    "On x86-64 or ARM64, reinstall sttk-nipype, which brings it. Elsewhere, build it with "
    f"pip install niimath=={MIN_NIIMATH_VERSION} (this needs a C compiler and git), "
    "or give sttk the output of a pipeline such as fMRIPrep"
)


def find_niimath() -> str:
    """Return the path of the executable that hatch_build.py installed, or else of one that the user built."""
    bundled = find_spec("sttk_niimath")
    directories = [*((bundled and bundled.submodule_search_locations) or []), sysconfig.get_path("scripts")]
    if path := shutil.which("niimath", path=os.pathsep.join([*directories, *os.get_exec_path()])):
        return str(Path(path).absolute())
    raise InputError(f"raw input needs niimath, which this installation lacks. {_NIIMATH_ADVICE}")


def get_program_versions() -> dict[str, str]:
    """Return the versions of niimath and greedy. Raise ``InputError`` if either is missing or too old."""
    path = find_niimath()
    try:
        banner = subprocess.run([path], capture_output=True, text=True, errors="replace").stdout
    except OSError as error:
        raise InputError(f"raw input needs niimath, but {path} does not start ({error}). {_NIIMATH_ADVICE}") from error
    match = re.search(r"niimath version v(\d+\.\d+\.\d+)", banner)
    if not match or _parse_version(match[1]) < _parse_version(MIN_NIIMATH_VERSION):
        actual = f"version {match[1]}" if match else "no version"
        raise InputError(
            f"raw input needs niimath >= {MIN_NIIMATH_VERSION}, but {path} reports {actual}. {_NIIMATH_ADVICE}"
        )
    try:
        return {"niimath": match[1], "picsl-greedy": version("picsl-greedy")}
    except PackageNotFoundError as error:
        raise InputError(
            "raw input needs the package picsl-greedy, which is not installed. Install it, "
            "or give sttk the output of a pipeline such as fMRIPrep"
        ) from error


def _parse_version(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))


@dataclass(frozen=True, eq=False)
class Volume:
    voxels: np.ndarray
    grid: Grid

    @classmethod
    def of(cls, image: Image) -> Volume:
        return cls(np.nan_to_num(image.volume(), posinf=0, neginf=0).astype(np.float32, copy=False), image.grid)

    def on(self, grid: Grid, matrix: np.ndarray, mode: str = "constant") -> np.ndarray:
        """Interpolate linearly to a grid. ``matrix`` maps that grid's millimetres to this volume's."""
        mapping = np.linalg.solve(self.grid.affine, matrix @ grid.affine)
        voxels = np.asarray(self.voxels, np.float32)
        return ndimage.affine_transform(voxels, mapping, output_shape=grid.shape, order=1, mode=mode)

    def seen_on(self, grid: Grid, matrix: np.ndarray) -> np.ndarray:
        """Return which voxels of a grid lie in the field of view."""
        return Volume(np.ones(self.grid.shape), self.grid).on(grid, matrix) > 0.5


@dataclass(frozen=True)
class Workspace:
    """A folder to work in, for the image that messages call ``name``."""

    folder: Path
    name: str

    def put(self, file: str, voxels: np.ndarray, grid: Grid, t_r: float = 0) -> str:
        image = nb.Nifti1Image(np.asarray(voxels, np.float32), np.array(grid.affine))
        image.set_qform(image.affine, "aligned")
        image.header.set_xyzt_units("mm", "sec")
        image.header["pixdim"][4] = t_r or 1
        image.to_filename(self.folder / file)
        return file

    def get(self, file: str) -> np.ndarray:
        return np.asarray(nb.Nifti1Image.from_filename(self.folder / file, mmap=False).dataobj, np.float32)

    def niimath(self, *arguments: object) -> None:
        self._run("niimath", [find_niimath(), *map(str, arguments)])

    def greedy(self, arguments: str) -> None:
        self._run("greedy", [*_GREEDY, f"-threads 1 -seed 1 -V 0 -float {arguments}"])

    def _run(self, program: str, command: list[str]) -> None:
        settings = {"OMP_NUM_THREADS": "1", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1", "FSLOUTPUTTYPE": "NIFTI"}
        done = subprocess.run(command, cwd=self.folder, env=os.environ | settings, capture_output=True, text=True)
        said = (done.stderr.strip() or done.stdout.strip() or f"status {done.returncode}").splitlines()[-1]
        if done.returncode == -9 or (done.returncode and "alloc" in said):
            raise MemoryError(f"{self.name}: {program} was killed or ran out of memory")
        if done.returncode and any(word in said.lower() for word in ("writ", "space left", "open")):
            raise OSError(f"{self.folder}: {program} could not write its result ({said})")
        if done.returncode:
            raise InputError(f"{self.name}: {program} could not process it ({said})")
