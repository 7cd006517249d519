"""What the commands that report on a model share: text, JSON and pictures."""

import argparse
import json
import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from pycrfpp.analysis.plots import new_figure
from pycrfpp.commands.common import refuse_overwriting, write_pieces
from pycrfpp.errors import OptionError
from pycrfpp.formats.atomic import check_writable, replacing
from pycrfpp.support.terminal import CONTROLS
from pycrfpp.text.encodings import to_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURES = ("png", "svg", "pdf")


def show(texts: Iterable[str]) -> None:
    """Print in UTF-8. Bytes that did not decode, for want of an encoding, pass through."""
    write_pieces((to_bytes(text + "\n", None) for text in texts), None)


def as_json(value: Any, indent: int | None = 2) -> str:
    """Return JSON that is safe on a terminal.

    JSON cannot hold a byte that does not decode, so such a byte is spelled in hex.
    """
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    text = re.sub("[\udc80-\udcff]", lambda byte: rf"\\x{ord(byte[0]) & 0xFF:02x}", text)
    # json.dumps escapes only the controls below 32, so each line end that is left is its own.
    lines = (CONTROLS.sub(lambda c: rf"\u{ord(c[0]):04x}", line) for line in text.split("\n"))
    return "\n".join(lines)


def add_span_options(parser: argparse.ArgumentParser, page_help: str) -> None:
    parser.add_argument("--html", metavar="FILE", help=page_help)
    parser.add_argument(
        "--recall",
        type=float,
        default=0.0,
        metavar="BONUS",
        help="add this to the score of each span: above 0 finds more of them, and below 0 fewer",
    )


def check_page_target(path: str | None, inputs: Iterable[str]) -> None:
    """Fail before the work is done, if the page could not be saved or would replace data."""
    if path is None:
        return
    refuse_overwriting(path, inputs)
    if os.path.isfile(path) and _kind(path) not in ("html", "htm"):  # as in "--html test.txt"
        raise OptionError(f"--html would replace {path}, which is no .html file. Remove it first")
    check_writable(path)


def check_picture_target(path: str, inputs: Iterable[str]) -> None:
    """Fail before the work is done, if the picture could not be drawn or saved."""
    if _kind(path) not in _PICTURES:
        raise OptionError(f"{path}: a picture's name must end in .{', .'.join(_PICTURES)}")
    refuse_overwriting(path, inputs)
    check_writable(path)
    new_figure()


def save_picture(figure: "Figure", path: str) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=_kind(path))


def _kind(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()
