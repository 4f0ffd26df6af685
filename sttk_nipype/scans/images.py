"""Checked access to images: their geometry, and their voxels a few volumes at a time, in RAS order."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any

import nibabel as nb
import numpy as np
from isal import igzip_threaded, isal_zlib
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import ImageFileError
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation
from nibabel.spatialimages import HeaderDataError, SpatialImage

from ..errors import InputError
from ..numerics.grids import Grid
from ..numerics.threads import has_spare_thread
from .files import UNFETCHED
from .nifti import check_data_offset, open_nifti
from .sidecars import read_image_metadata

ImageLike = str | os.PathLike[str] | SpatialImage | np.ndarray

MAX_SIDE = 512
MAX_VOLUMES = 5000
MAX_VALUES = 8_000_000_000
PLAUSIBLE_TR = (0.05, 30.0)
PLAUSIBLE_VOXEL_SIZE = (0.02, 200.0)  # mm
UNEVEN_SAMPLING = (
    "its sidecar has VolumeTiming, so it is unevenly sampled and can be neither filtered nor compared; "
    "leave it out, or state a RepetitionTime instead if its volumes are evenly spaced"
)
_CHUNK_VALUES = 1 << 18
_READ_ERRORS: tuple[Any, ...] = (
    OSError,
    EOFError,
    ValueError,
    OverflowError,
    ImageFileError,
    HeaderDataError,
    zlib.error,
    isal_zlib.error,
)
# NIfTI's xyzt_units. NiBabel's own reader raises on the codes that the standard leaves out.
_SPACE_BITS = 0b000111
_TIME_BITS = 0b111000
_OTHER_LENGTHS = {1: "metres", 3: "micrometres"}
_MILLIMETRES = (0, 2)
_PER_SECOND = {0: 1, 8: 1, 16: 1e3, 24: 1e6}


class Image:
    """An image whose header has been checked. Opening one reads no voxel.

    Parameters
    ----------
    source : path, NiBabel image or array
        An array is taken to have voxels of 1 mm in RAS order.
    dimensions : int
        4 for a run, and 3 for a single volume.
    """

    def __init__(self, source: ImageLike, *, dimensions: int = 4) -> None:
        self.header: Any = None
        self.data: Any
        affine = np.eye(4)
        if isinstance(source, str | os.PathLike):
            affine = self._open_file(Path(source).expanduser())
        elif isinstance(source, SpatialImage):
            self.name = source.get_filename() or "the image"
            self.header = source.header
            self.data = source.dataobj
            affine = affine if source.affine is None else source.affine
        else:
            self.name = "the array"
            self.data = np.asarray(source)
        self._check(dimensions, affine)
        self._check_geometry(affine)
        if isinstance(self.data, ArrayProxy) and isinstance(self.data.file_like, str):
            with self._reading():
                check_data_offset(self.data)
        self.length: int = prod(self.data.shape[3:])
        self.orientation = io_orientation(affine)
        shape = np.array(self.data.shape[:3])[np.argsort(self.orientation[:, 0])]
        self.grid = Grid.of(shape.tolist(), affine @ inv_ornt_aff(self.orientation, self.data.shape[:3]))

    @property
    def file(self) -> Path | None:
        """The NIfTI file that the voxels are still to be read from, if there is one."""
        on_disk = nb.is_proxy(self.data) and str(getattr(self.data, "file_like", "")) == self.name
        return Path(self.name) if on_disk and self.name.endswith((".nii", ".nii.gz")) else None

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The content of the JSON sidecars of ``file``."""
        return read_image_metadata(self.file.absolute()) if self.file else {}

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.name}: {cause}")

    def repetition_time(self, stated: float | None = None) -> float:
        """Return the TR in seconds: the stated one, else the sidecar's, else the header's. None is ever assumed."""
        if stated is None and "VolumeTiming" in self.metadata:
            raise self.error(UNEVEN_SAMPLING)
        t_r = self.metadata.get("RepetitionTime") if stated is None else stated
        if t_r is None and isinstance(self.header, nb.Nifti1Header):
            per_second = _PER_SECOND.get(int(self.header["xyzt_units"]) & _TIME_BITS)
            written = float(self.header.get_zooms()[3])
            if per_second and written not in (0, 1):  # 1 is NIfTI's filler.
                t_r = round(written / per_second, 6)
        if t_r is None:
            raise self.error("the repetition time is unknown; state it (RepetitionTime in the sidecar, or t_r)")
        is_number = isinstance(t_r, int | float | np.number) and not isinstance(t_r, bool)
        if not is_number or not PLAUSIBLE_TR[0] <= t_r <= PLAUSIBLE_TR[1]:
            raise self.error(f"a repetition time of {t_r!r} is not plausible; state it as a number of seconds")
        return float(t_r)

    def known_t_r(self) -> float | None:
        """Return the TR where it is credible, for steps that can do without one."""
        with suppress(InputError):
            return self.repetition_time()
        return None

    def chunks(self) -> Iterator[np.ndarray]:
        """Yield the volumes in order, a few at a time, with the axes x, y, z, time."""
        shape = self.data.shape[:3]
        count = max(1, _CHUNK_VALUES // prod(shape))
        with self._reading():
            if self.file is None:
                data = np.asarray(self.data).reshape(*shape, self.length)
                count = max(count, 16)  # Where time runs fastest in memory, this reads whole cache lines.
                for first in range(0, self.length, count):
                    yield apply_orientation(data[..., first : first + count], self.orientation)
                return
            with _opened(self.file) as stream:
                stream.read(max(self.data.offset, self.header.single_vox_offset))  # NiBabel reads 0 literally.
                for first in range(0, self.length, count):
                    raw: Any = np.empty((min(count, self.length - first), *shape[::-1]), self.data.dtype)
                    if stream.readinto(raw.reshape(-1).view(np.uint8).data) != raw.nbytes:
                        raise EOFError("the file ends before its last volume")
                    if (self.data.slope, self.data.inter) != (1, 0):
                        raw = raw * np.float32(self.data.slope) + np.float32(self.data.inter)
                    yield apply_orientation(raw.T, self.orientation)
                stream.read(1)  # Reaching the end makes gzip verify its checksum.

    def volume(self) -> np.ndarray:
        """Return the voxels of a 3D image."""
        (only,) = self.chunks()
        return only[..., 0]

    def volume_at(self, index: int) -> np.ndarray:
        """Return one volume of a run, reading no further than to it."""
        volumes = (volume for chunk in self.chunks() for volume in np.moveaxis(chunk, 3, 0))
        return next(islice(volumes, index, None))

    def _open_file(self, path: Path) -> np.ndarray:
        """Set ``name``, ``header`` and ``data``, and return the affine."""
        self.name = str(path)
        if path.is_symlink() and not path.exists():
            raise self.error(UNFETCHED)
        with self._reading():
            if nifti := open_nifti(path):
                self.header, self.data = nifti
                return self.header.get_best_affine()
            image = nb.load(path)
        if not isinstance(image, SpatialImage):
            raise self.error("it is not a volume image; give a NIfTI file")
        self.header, self.data = image.header, image.dataobj
        return image.affine

    def _check(self, dimensions: int, affine: np.ndarray) -> None:
        shape = self.data.shape
        if len(shape) < dimensions or prod(shape[dimensions:]) != 1 or min(shape) < 1:
            raise self.error(f"expected a {dimensions}D image, but its shape is {shape}")
        if dimensions == 4 and shape[3] == 1:
            raise self.error("it holds a single volume, not a time series")
        if max(shape[:3]) > MAX_SIDE or prod(shape[3:]) > MAX_VOLUMES or prod(shape) > MAX_VALUES:
            raise self.error(
                f"the shape {shape} is past the limit of {MAX_SIDE} voxels a side, "
                f"{MAX_VOLUMES} volumes and {MAX_VALUES:,} values"
            )
        if self.data.dtype.kind not in "biuf":
            raise self.error(f"voxels of type {self.data.dtype} are not real numbers")
        if not np.isfinite(affine).all() or np.isnan(io_orientation(affine)).any():
            raise self.error("its voxel-to-world matrix is not valid")

    def _check_geometry(self, affine: np.ndarray) -> None:
        if isinstance(self.header, nb.Nifti1Header):
            self._check_nifti_geometry()
        sizes = nb.affines.voxel_sizes(affine)
        if sizes.min() < PLAUSIBLE_VOXEL_SIZE[0] or sizes.max() > PLAUSIBLE_VOXEL_SIZE[1]:
            raise self.error(
                f"voxels of {'×'.join(f'{size:g}' for size in sizes)} cannot be in millimetres; "
                "save it with its geometry in millimetres"
            )

    def _check_nifti_geometry(self) -> None:
        if not (self.header["sform_code"] or self.header["qform_code"]):
            raise self.error(
                "its header has no orientation (neither qform nor sform), so left and right are unknown; "
                "convert it again from the scanner's files, or set its sform"
            )
        unit = int(self.header["xyzt_units"]) & _SPACE_BITS
        if unit not in _MILLIMETRES:
            raise self.error(
                f"its header gives lengths in {_OTHER_LENGTHS.get(unit, 'no valid unit')}; "
                "save it with its geometry in millimetres, and say so in xyzt_units"
            )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _READ_ERRORS as error:
            raise self.error(f"cannot be read as an image ({error}); fetch or copy it again") from error


def _opened(file: Path) -> Any:
    """A spare thread inflates the file ahead of its reader."""
    if file.suffix == ".gz":
        return igzip_threaded.open(file, "rb", threads=int(has_spare_thread()))
    return file.open("rb")
