"""Puts errors about generated IR, whose lines and arguments mean nothing to users, in their terms.

A graph holds the names as a string, beside the program.
"""

import json
import re
from collections.abc import Sequence


def join_names(title: str, labels: Sequence[str]) -> str:
    """The names of a call, and of each argument of its program."""
    return json.dumps([title, *labels])


def reword(error: Exception, names: str, message: str = "") -> None:
    """Rewords `error`, or replaces it by `message`. Doing so twice changes nothing more."""
    title, *labels = json.loads(names)
    by_number = {str(number): label for number, label in enumerate(labels)}
    message = message or str(error).removeprefix(f"{title}: ")
    message = re.sub(r"^-:\d+:\d+: | of @\w+", "", message)
    message = re.sub(r"\bargument (\d+)", lambda match: by_number.get(match[1], match[0]), message)
    error.args = (f"{title}: {message}",)
