"""Opening a NIfTI file within limits. NiBabel alone trusts ``vox_offset`` and the sizes of the extensions."""

import struct
from io import BytesIO
from math import prod
from pathlib import Path

import nibabel as nb
from nibabel.arrayproxy import ArrayProxy
from nibabel.filename_parser import splitext_addext
from nibabel.openers import ImageOpener

MAX_HEADER_BYTES = 64_000_000
MAX_EXTENSIONS = 10_000
_MAX_GZIP_RATIO = 1032
_IMAGE_CLASSES = {
    ".nii": (nb.Nifti1Image, nb.Nifti2Image),
    ".hdr": (nb.Nifti1Pair, nb.Nifti2Pair),
    ".img": (nb.Nifti1Pair, nb.Nifti2Pair),
}


def open_nifti(path: Path) -> tuple[nb.Nifti1Header, ArrayProxy] | None:
    """Return the header and the unread voxels, or None for a file of another format."""
    for image_class in _IMAGE_CLASSES.get(splitext_addext(path)[1].lower(), ()):
        file_map = image_class.filespec_to_file_map(path)
        with ImageOpener(str(file_map.get("header", file_map["image"]).filename)) as stream:
            header_class = image_class.header_class
            block = stream.read(header_class.sizeof_hdr)
            if header_class.may_contain_header(block):
                header = _read_header(header_class(block, check=False), stream)
                return header, ArrayProxy(file_map["image"].filename, header)
    return None


def check_data_offset(data: ArrayProxy) -> None:
    """Raise unless the voxels fit into the file at their offset, before memory is allocated for them."""
    _check_offset_limit(data.offset)
    path = Path(str(data.file_like))
    ratio = {".nii": 1, ".img": 1, ".gz": _MAX_GZIP_RATIO}.get(path.suffix)
    if ratio and ratio * path.stat().st_size < data.offset + prod(data.shape) * data.dtype.itemsize:
        raise EOFError("the file ends before its last volume")


def _check_offset_limit(offset: float) -> None:
    if not abs(offset) <= MAX_HEADER_BYTES:
        raise ValueError(f"vox_offset is {offset:g}, past the limit of {MAX_HEADER_BYTES // 10**6} MB for a header")


def _read_header(header: nb.Nifti1Header, stream: ImageOpener) -> nb.Nifti1Header:
    """Validate the fixed-size ``header``, and read the extensions that follow it in ``stream``."""
    offset = float(header["vox_offset"])
    _check_offset_limit(offset)
    flag = stream.read(4)
    has_extensions = flag[:1] not in (b"", b"\0")
    minimum = header.single_vox_offset if header.is_single else 0
    if offset < minimum and has_extensions:
        raise ValueError(f"vox_offset is {offset:g}, which leaves no room for the header's extensions")
    header["vox_offset"] = max(offset, minimum)  # The standard reads a lower value as the minimum.
    size = header.get_data_offset() - minimum if header.is_single else MAX_HEADER_BYTES
    extensions = stream.read(size) if has_extensions else b""
    _check_extensions(extensions, header.endianness)
    return header.from_fileobj(BytesIO(header.binaryblock + flag + extensions))


def _check_extensions(content: bytes, endianness: str) -> None:
    position = 0
    for _ in range(MAX_EXTENSIONS + 1):
        if len(content) - position < 16:
            return
        (size,) = struct.unpack_from(f"{endianness}i", content, position)
        if not 8 <= size <= len(content) - position:
            raise ValueError(f"a header extension of {size} bytes does not fit the header")
        position += size
    raise ValueError(f"the header is past the limit of {MAX_EXTENSIONS:,} extensions")
