"""CoNLL-U (https://universaldependencies.org/format.html) as columns.

A word's columns are its fields from FORM to MISC, then the label field once more. Comments,
multiword tokens and empty nodes are not words.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.text.blocks import Block
from pycrfpp.text.encodings import shown
from pycrfpp.text.table import Table

FIELDS = ("form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_WORD = re.compile(rb"^\d++(?:\t[^\t\n]*+){%d}$" % len(FIELDS), re.MULTILINE)
_NOT_A_WORD = re.compile(rb"#|\d+[-.]\d+\t")


def has_words(block: Block) -> bool:
    return _WORD.search(block.text) is not None


def table(block: Block, field: str) -> Table:
    label = FIELDS.index(field)
    sentences: list[list[list[bytes]]] = [[]]
    lines = []
    for number, line in enumerate(block.text.split(b"\n")):
        identifier, *fields = line.strip().split(b"\t")
        if len(fields) == len(FIELDS) and identifier.isdigit():
            sentences[-1].append([*fields, fields[label]])
            lines.append(number)
        elif not identifier:
            sentences.append([])
        elif not _NOT_A_WORD.match(line.lstrip()):
            raise DataError(
                f"{block.source}:{block.line + number}: {shown(line)} is not CoNLL-U. "
                "A word has a number and nine more fields, with tabs between them"
            )
    words = Table.of(filter(None, sentences))
    return replace(words, source=block.source, start=block.line, lines=np.array(lines, np.int32))


def relabel(block: Block, field: str, numbers: Sequence[int], labels: Sequence[bytes]) -> bytes:
    """Return the block with new labels on the given lines, and all else as it was."""
    lines = block.text.split(b"\n")
    for number, label in zip(numbers, labels, strict=True):
        fields = lines[number].strip().split(b"\t")
        fields[1 + FIELDS.index(field)] = label
        lines[number] = b"\t".join(fields)
    return b"\n".join(lines)
