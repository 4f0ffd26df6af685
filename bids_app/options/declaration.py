"""How an option is declared."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any


def option(topic: str, default: Any, kind: type, text: str, *aliases: str, **argparse: Any) -> Any:
    """Declare an option. A tuple as its default makes it take several values."""
    return field(
        default=default, metadata={"topic": topic, "kind": kind, "help": text, "aliases": aliases, "argparse": argparse}
    )


def plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(plain, value))
    return str(value) if isinstance(value, Path) else value


@dataclass(frozen=True)
class OptionGroup:
    def settings[Settings](self, kind: type[Settings]) -> Settings:
        """Fill one of the library's settings classes from the options of the same names."""
        return kind(**{f.name: getattr(self, f.name) for f in fields(kind) if hasattr(self, f.name)})  # type: ignore[arg-type]

    def as_plain(self, names: list[str]) -> dict[str, Any]:
        """Return those of the named options that are set, as TOML and JSON hold them."""
        return {name: plain(value) for name in names if (value := getattr(self, name)) not in (None, ())}
