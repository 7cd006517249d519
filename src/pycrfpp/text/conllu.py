"""CoNLL-U (https://universaldependencies.org/format.html) as columns.

A word's columns are its fields from FORM to MISC, then the label field once more. Comments,
multiword tokens and empty nodes are not words.
"""

import re

import numpy as np

from pycrfpp.support.arrays import Bytes
from pycrfpp.text import _conllu
from pycrfpp.text.blocks import Block
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

FIELDS = ("form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_WORD = re.compile(rb"^\d++(?:\t[^\t\n]*+){%d}$" % len(FIELDS), re.MULTILINE)


def has_words(block: Block) -> bool:
    return _WORD.search(block.text) is not None


def table(block: Block, field: str) -> Table:
    cells, rows, sequences, lines = _conllu.split(block, FIELDS.index(field))
    text = np.frombuffer(block.text, np.uint8)
    return Table(text, cells, rows, sequences, source=block.source, start=block.line, lines=lines)


def relabel(words: Table, labels: Strings) -> Bytes:
    """Return the text of a table with new labels, and all else as it was."""
    old, new = words.cells[words.rows[1:] - 1], len(words.text) + labels.offsets
    spans = np.empty((2 * words.tokens + 1, 2), np.int64)  # of what is kept, and labels between
    spans[::2] = np.concatenate([[0], old.reshape(-1), [len(words.text)]]).reshape(-1, 2)
    spans[1::2, 0], spans[1::2, 1] = new[:-1], new[1:]
    return Strings.from_spans(np.concatenate([words.text, labels.text]), *spans.T).text
