"""Write for people to read: users' text made safe for a terminal, and logs that cannot fail."""

import contextlib
import re
from typing import TextIO

# What a terminal obeys and does not show: the control characters, the separators of lines and
# paragraphs, and the marks that reorder bidirectional text. The last range is the bytes 80 to 9f
# where they did not decode, as some terminals obey those too. The joiners that Persian and the
# Indic scripts are spelled with are not among them.
CONTROLS = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\udc80-\udc9f]"
)


def printable(text: str) -> str:
    r"""Spell out the control characters in some text, as `\x1b`, `\n` or `\u202e`."""
    return CONTROLS.sub(_spelled, text)


def _spelled(found: re.Match[str]) -> str:
    return ascii(found[0])[1:-1].replace(r"\udc", r"\x")


def log(text: str, stream: TextIO | None) -> None:
    """Print a line of progress or a warning, if the stream can still take it.

    A pipe that was closed or a disk that is full must not stop the work that the log is about.
    """
    if stream:  # a daemon may have none
        with contextlib.suppress(OSError, ValueError):
            print(text, file=stream, flush=True)
