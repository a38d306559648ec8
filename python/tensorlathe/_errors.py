import sys
import warnings
from types import FrameType


class Error(Exception):
    """The model or the data is bad or unsupported."""


class UsageError(Error, ValueError):
    """The call itself is wrong, such as an unknown option."""


class MismatchError(Error):
    """The result differs from its source, or misses its budget."""


class ConversionWarning(UserWarning):
    """Something was given up, or an option is not honoured."""


def error_for(status: int, message: bytes) -> Error:
    kind = {2: UsageError, 3: MismatchError}.get(status, Error)
    return kind(message.decode(errors="backslashreplace"))


def warn(message: str | bytes) -> None:
    """Warns in the name of the first caller outside this package."""
    if isinstance(message, bytes):
        message = message.decode(errors="backslashreplace")
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, ConversionWarning, stacklevel=level)
