"""A sentence a line, of items word/TAG, as in the Brown corpus and People's Daily.

The tag follows the last slash. Tagging adds the prediction after one more: word/TAG/PREDICTED.
"""

import re

import numpy as np

from pycrfpp.support.arrays import Bytes, Ints
from pycrfpp.text import _cells, _rows
from pycrfpp.text.encodings import shown
from pycrfpp.text.files import FileChunk
from pycrfpp.text.layouts import skipping
from pycrfpp.text.layouts.base import Layout, grid_table, repeated, splice
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

# People's Daily groups words as [a/n b/n]nt, or as [a/n b/n]/nt. The group is no token.
_GROUP_END = re.compile(rb"(/[A-Za-z]++\d?(?:/[A-Za-z]++\d?)?)\]/?[A-Za-z]++(?=\s)")
# An ideographic space after a tag separates items. Before a slash, it is a word.
_WIDE_SPACE = "\u3000".encode()
_WIDE_GAP = re.compile(rb"(/[A-Za-z][^\s/\x80-\xff]*+)(?:%s(?!/))+" % _WIDE_SPACE)


class Slashed(Layout):
    def table(self, chunk: FileChunk) -> Table:
        spaced = chunk.text
        if not spaced.isascii() and _WIDE_SPACE in spaced:  # every byte keeps its place
            spaced = _WIDE_GAP.sub(lambda found: found[1].ljust(len(found[0])), spaced)
        text = np.frombuffer(spaced, np.uint8)
        items, firsts, _, lines = _cells.split(text)
        if b"]" in spaced:
            _ungroup(spaced, items, firsts)
        tags = 1 + (self.needs.labels == "tagged")
        if not self.needs.labelled and not self._has_tags(text, items):
            tags = 0
        cells = np.empty((len(items), tags + 1, 2), np.int32)
        cells[:, 0] = items
        for column in range(tags, 0, -1):
            word = cells[:, 0]
            slashes = _rows.find_last(text, word, ord("/"))
            is_bare = (slashes <= word[:, 0]) | (slashes + 1 == word[:, 1])
            if is_bare.any():
                is_mark = np.zeros_like(is_bare)
                is_mark[is_bare] = [b"-DOCSTART-" in bytes(text[a:b]) for a, b in word[is_bare]]
                if self.needs.labelled and (is_bare & ~is_mark).any():
                    start, stop = items[(is_bare & ~is_mark).argmax()]
                    form = "word/TAG" + "/PREDICTED" * (tags - 1)
                    raise chunk.error(start, f"{shown(chunk.text[start:stop])} is not {form}")
                slashes[is_bare] = word[is_bare, 1]
            cells[:, column, 0] = np.minimum(slashes + 1, word[:, 1])
            cells[:, column, 1] = word[:, 1]
            word[:, 1] = slashes
        token_lines = np.repeat(lines, np.diff(firsts))
        table = grid_table(text, cells, firsts.astype(np.int64), token_lines, chunk)
        return skipping.without_docstart(chunk, table)

    def _has_tags(self, text: Bytes, items: Ints) -> bool:
        """Text to tag may be words alone, of which only a few hold a slash."""
        slashes = _rows.find_last(text, items, ord("/"))
        return 2 * int(np.count_nonzero(slashes > items[:, 0])) > len(items)

    def write(self, chunk: FileChunk, table: Table, labels: Strings) -> Bytes:
        ends = table.cells[table.rows[1:] - 1, 1]
        return splice(chunk.text, ends, ends, repeated(b"/", table.tokens), labels)


def _ungroup(text: bytes, items: Ints, firsts: Ints) -> None:
    """Take the brackets of groups out of the items. `firsts` has each line's first item."""
    openings = np.flatnonzero(np.frombuffer(text, np.uint8)[items[:, 0]] == ord("["))
    openings = np.array([at for at in openings if text[items[at, 0] + 1] not in b"/ \t\n"], int)
    ends = np.array([end.end(1) for end in _GROUP_END.finditer(text)] if len(openings) else [], int)
    closings = np.searchsorted(items[:, 0], ends, "right") - 1
    nearest = np.searchsorted(openings, closings, "right") - 1
    line_starts = firsts[np.searchsorted(firsts, closings, "right") - 1]
    is_group = (nearest >= 0) & (openings[nearest] >= line_starts)
    items[openings[nearest[is_group]], 0] += 1
    items[closings[is_group], 1] = ends[is_group]
