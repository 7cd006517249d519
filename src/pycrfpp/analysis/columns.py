"""Lay out reports as plain text."""

from collections.abc import Iterable, Sequence

from pycrfpp.support.terminal import printable


def aligned(rows: Iterable[Sequence[str]]) -> str:
    """Return a table whose columns are aligned to the right, except for the last.

    Put names in the last column, as the width of text in some scripts is not its length.
    """
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([*map(str.rjust, row[:-1], widths), row[-1]]).rstrip() for row in rows
    )
