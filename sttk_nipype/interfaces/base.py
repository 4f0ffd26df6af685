"""What the interfaces share."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields
from pathlib import Path
from typing import Any

import xxhash
from nipype.interfaces.base import BaseInterfaceInputSpec, SimpleInterface, isdefined, traits
from nipype.utils.misc import flatten

from .. import __version__
from ..hashing import stamp
from ..numerics.threads import threads

_raised: ContextVar[list[Exception]] = ContextVar("raised")


@contextmanager
def raising_original_errors() -> Iterator[None]:
    """Raise what a stage in this process raised, where a workflow passes on only a traceback's text."""
    errors: list[Exception] = []
    token = _raised.set(errors)
    try:
        yield
    except Exception:
        if errors:
            raise errors[0] from None
        raise
    finally:
        _raised.reset(token)


class StageInputs(BaseInterfaceInputSpec):
    release = traits.Str(__version__, usedefault=True, desc="makes Nipype's cache expire with an upgrade")
    num_threads = traits.Int(1, usedefault=True, nohash=True, desc="CPUs to use")

    def get_hashval(self, hash_method: str | None = None) -> tuple[list[Any], str]:
        """Extend Nipype's cache key, which by default holds only the size and mtime of each input file."""
        items, digest = super().get_hashval(hash_method)
        values = [
            value
            for name, value in sorted(self.get_traitsfree().items())
            if not self.has_metadata(name, "nohash", True)
        ]
        files = [Path(value) for value in flatten(values) if isinstance(value, str) and Path(value).is_file()]
        key = repr((digest, list(map(stamp, files)), self._describe_implicit_inputs()))
        return items, xxhash.xxh3_128_hexdigest(key.encode())

    def _describe_implicit_inputs(self) -> object:
        """Return a key of what the stage reads although no input names it."""
        return None


class Stage(SimpleInterface):
    @abstractmethod
    def _outputs_in(self, folder: Path) -> dict[str, Any]:
        """Do the work, write the files into ``folder`` and return the outputs."""

    def _run_interface(self, runtime: Any) -> Any:
        try:
            with threads(self.inputs.num_threads):
                self._results = self._outputs_in(Path(runtime.cwd))
        except Exception as error:
            _raised.get([]).append(error)
            raise
        return runtime

    def _given(self, name: str) -> Any:
        """Return an input, or None where it is not set."""
        value = getattr(self.inputs, name)
        return value if isdefined(value) else None

    def _settings[Settings](self, kind: type[Settings]) -> Settings:
        """Fill a settings class from the inputs that have the names of its fields."""
        given = self.inputs.get_traitsfree()
        values = {field.name: given[field.name] for field in fields(kind) if field.name in given}  # type: ignore[arg-type]
        return kind(**{name: tuple(value) if isinstance(value, list) else value for name, value in values.items()})


def set_inputs(node: Any, *settings: Any) -> Any:
    """Give a node those fields of the settings that it has an input for, and return it."""
    for name, value in (item for group in settings for item in vars(group).items()):
        if value is not None and name in node.inputs.trait_names():
            setattr(node.inputs, name, list(value) if isinstance(value, tuple) else value)
    return node
