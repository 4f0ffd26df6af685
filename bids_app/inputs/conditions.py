"""Conditions such as ``sex=M``, ``site=NYU,KKI`` and ``mean_fd<0.2``. They are parsed, and never run as code."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

from bids_app.errors import UsageError

from .dates import parse_iso_date
from .values import Value, is_missing, number

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FORM = re.compile(r"([^<>=!]+)(==?|!=|<=?|>=?)([^<>=]+)")


@dataclass(frozen=True)
class Condition:
    option: str
    name: str
    relation: str
    values: tuple[str, ...]

    @classmethod
    def parse(cls, option: str, text: str) -> Condition:
        form = _FORM.fullmatch(text.strip())
        if not form:
            raise UsageError(
                f"{option} {text}: a condition is a column, one of = != < <= > >= and a value, such as sex=M, "
                'site=NYU,KKI or "age<30". Put it in quotes if it holds < or >, and write each condition apart'
            )
        relation = "=" if form[2] == "==" else form[2]
        written = [form[3]] if relation in _ORDERS else re.findall(r""" *"[^"]*"| *'[^']*'|[^,]+""", form[3])
        values = tuple(_unquoted(value) for value in written if value.strip())
        if not values or (relation in _ORDERS and as_number(values[0]) is None):
            raise UsageError(
                f"{option} {text}: {form[2]} must be followed by a {'number or date' if values else 'value'}"
            )
        return cls(option, _unquoted(form[1]), relation, values)

    def __str__(self) -> str:
        return f"{self.option} {self.name}{self.relation}{','.join(self.values)}"

    @property
    def orders(self) -> bool:
        return self.relation in _ORDERS

    def holds(self, spellings: Sequence[Value]) -> bool:
        """Test a value, given as it was read and then as it was written. An unknown one meets only ``=n/a``."""
        if not spellings:
            return self.relation == "=" and any(map(is_missing, self.values))
        if self.orders:
            value = as_number(spellings[0])
            bound = as_number(self.values[0])
            return value is not None and bound is not None and _ORDERS[self.relation](value, bound)
        listed = any(is_same(value, spelling) for value in self.values for spelling in spellings)
        return listed if self.relation == "=" else not listed

    def breach(self, spellings: Sequence[Value]) -> str | None:
        """Return the reason to leave out a run with this value, if there is one."""
        if self.holds(spellings):
            return None
        return (f"does not meet {self}" if spellings else f"has no value for {self}").replace(";", ",")


def as_number(value: Value) -> float | None:
    if not isinstance(value, str):
        return value
    return parse_iso_date(value) if number(value) is None else number(value)


def is_same(wanted: str, value: Value) -> bool:
    """Compare without regard to letter case, a BIDS prefix, or the way that a number is written."""
    texts = [re.sub(r"^(sub|ses|run|task|acq)-", "", str(each).casefold()) for each in (wanted, value)]
    return texts[0] == texts[1] or as_number(texts[0]) == as_number(texts[1]) is not None


def _unquoted(text: str) -> str:
    return re.sub(r"""^(["'`])(.*)\1$""", r"\2", text.strip())
