"""Errors that point at the line of the user's code that is being traced."""

import sys
from contextvars import ContextVar
from types import FrameType

_LIBRARIES = {"torch", "jagged", "concurrent", "contextlib", "threading"}

# The line that called `map_rows`. It stands in where the body is all PyTorch's code.
CALLER: ContextVar[tuple[str, int] | None] = ContextVar("caller", default=None)


def is_users(frame: FrameType) -> bool:
    """Whether `frame` runs code that is not PyTorch's, ours or Python's own."""
    return frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES


def users_line() -> tuple[str, int] | None:
    frame: FrameType | None = sys._getframe(1)
    while frame and not is_users(frame):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else None


class TraceError(RuntimeError):
    """The body of a `map_rows` does something that cannot be compiled."""

    __module__ = "jagged.torch"


def refusal(message: str, line: tuple[str, int] | None = None) -> TraceError:
    line = line or users_line() or CALLER.get()
    return TraceError(f"{line[0]}:{line[1]}: {message}" if line else message)
