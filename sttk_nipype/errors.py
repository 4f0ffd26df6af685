"""Errors whose message is meant for the user, without a traceback."""


class InputError(ValueError):
    """The data or the settings cannot be used. The message names the file and the cause."""


class Excluded(InputError):
    """A run is sound as a file, but not fit to be classified."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.reason = reason

    def __str__(self) -> str:
        return ": ".join(self.args)


class NotApplicable(InputError):
    """A method cannot describe these scans, although others may."""
