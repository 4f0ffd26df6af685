"""The names of an atlas's regions, from the BIDS label table beside it."""

from pathlib import Path

from sttk_nipype.errors import InputError
from sttk_nipype.scans.filenames import entities, suffix

from .tables import Identifiers, read_tables

_INDEX = Identifiers(("index",), str.isdecimal)


def region_names(atlas: Path | None) -> dict[int, str]:
    """Return each region's name by its number in the image. Without a label table there are none."""
    path = atlas and _label_table(atlas)
    if path is None:
        return {}
    way_out = "give it a column index, with the numbers in the image, and a column name"
    try:
        table = read_tables(path, _INDEX)[0]
    except InputError as error:
        raise InputError(f"the atlas's label table cannot be used; {way_out} ({error})") from error
    columns = {column.key: column.cells for column in table.columns}
    names = columns.get("name", columns.get("label"))
    if "index" not in columns or names is None:
        raise InputError(f"{path}: the atlas's label table lacks a column; {way_out}")
    found: dict[int, str] = {}
    for line, index, name in zip(table.lines, columns["index"], names, strict=True):
        if not index.isdecimal():
            raise InputError(f"{path}, line {line}: the index {index!r} is not a whole number; {way_out}")
        if int(index) in found:
            raise InputError(f"{path}, line {line}: region {index} is listed twice; keep one of its rows")
        found[int(index)] = name
    return {index: name for index, name in found.items() if name not in ("", "n/a")}


def _label_table(atlas: Path) -> Path | None:
    """Return the table of the image's name or else, as BIDS inherits, the dseg.tsv that has most of its entities."""
    own = atlas.with_name(atlas.name.removesuffix(".gz")).with_suffix(".tsv")
    if own.exists():
        return own
    tables = sorted(atlas.parent.glob("*dseg.tsv")) if suffix(atlas) == "dseg" else []
    inherited = [path for path in tables if suffix(path) == "dseg" and _is_shorter_name(path, atlas)]
    return max(inherited, key=lambda path: len(entities(path)), default=None)


def _is_shorter_name(table: Path, atlas: Path) -> bool:
    return set(table.name.split("_")[:-1]) <= set(atlas.name.split("_"))
