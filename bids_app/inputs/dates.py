"""Dates as decimal years, at the resolution of a day."""

import re
from collections.abc import Collection

import pandas as pd

from .values import Cell, Values, is_missing

_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ].*)?)?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(?:\d{4}|\d\d)(?: .*)?")
_SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30")


def parse_iso_date(text: str) -> float | None:
    return _parse_date(text, is_day_first=False) if _ISO.fullmatch(text) else None


def read_dates(cells: Collection[Cell]) -> Values:
    """Read dates. One such as 01/02/2024 is read only if the other cells show whether its day comes first."""
    texts = {cell.text for cell in cells if not is_missing(cell.text) and not cell.text.startswith("-")}
    year_last = {text: match for text in texts if (match := _YEAR_LAST.fullmatch(text))}
    is_day_first = any(int(match[1]) > 12 or match[2] == "." for match in year_last.values())
    is_ambiguous = is_day_first == any(int(match[3]) > 12 for match in year_last.values())
    years = {
        text: _parse_date(text, is_day_first=is_day_first and text in year_last)
        for text in texts
        if not (is_ambiguous and text in year_last)
    }
    return {cell: years.get(cell.text) for cell in cells if years.get(cell.text) or cell.text not in texts}


def _parse_date(text: str, *, is_day_first: bool) -> float | None:
    if re.fullmatch(r"\d{5}(\.\d+)?", text):  # A spreadsheet's serial number.
        date = _SPREADSHEET_EPOCH + pd.Timedelta(days=float(text))
    else:
        date = pd.to_datetime(text, dayfirst=is_day_first, format="mixed", errors="coerce")
    # A text without a year, such as a time of day or "today", would be completed from the clock.
    has_year = re.search(r"\d{4}|\d[-/.]\d+[-/.]\d|[a-z]\W*\d\d$", text, re.IGNORECASE)
    return round(date.year + (date.day_of_year - 1) / 366, 4) if has_year and pd.notna(date) else None
