"""JSON lines of raw text with spans, as Prodigy and doccano export them.

Each text is a document, and is split into sentences and tokens, whose labels are in BIO.
"""

from dataclasses import replace

import numpy as np

from pycrfpp.errors import OptionError
from pycrfpp.text.annotations import Example, example_of, labelled_table
from pycrfpp.text.files import FileChunk
from pycrfpp.text.layouts.base import Layout
from pycrfpp.text.layouts.jsonl import objects_of
from pycrfpp.text.table import Table
from pycrfpp.text.tokenizer import Tokenizer


class Spans(Layout):
    def begin(self, head: FileChunk) -> None:
        if self.needs.labels == "tagged":
            raise OptionError(
                "--layout spans holds one set of spans, so scoring needs a model (-m)"
            )

    def table(self, chunk: FileChunk) -> Table:
        examples = examples_of(chunk, self.encoding, self.dialect.label)
        tokenizer = Tokenizer(self.dialect.tokens or self.needs.record.get("tokens", "words"))
        table, owners = labelled_table(list(examples.values()), tokenizer, self.encoding)
        lines = np.array(list(examples), np.int32)[owners]
        table = replace(table, source=chunk.source, start=chunk.line, lines=lines)
        return table if self.needs.labelled else table.select([0])

    def write(self, chunk: FileChunk, table: Table, labels: object) -> bytes:
        raise OptionError("to find the spans of raw text, use the command 'pycrfpp entities'")


def examples_of(chunk: FileChunk, encoding: str | None, key: str | None) -> dict[int, Example]:
    """Return the accepted examples, by their lines' numbers within the chunk."""
    if key and chunk.line == 1:
        _require_key(chunk, encoding, key)
    found = {
        number: example_of(value, f"{chunk.source}:{chunk.line + number}", key)
        for number, value in objects_of(chunk, encoding)
    }
    return {number: example for number, example in found.items() if example}


def _require_key(head: FileChunk, encoding: str | None, key: str) -> None:
    """A text without spans may lack the key, so only spans under another show that it is wrong."""
    if any(key in value for _, value in objects_of(head, encoding)):
        return
    if any(example.spans for example in examples_of(head, encoding, None).values()):
        raise head.error(0, f"no line has the key {key!r}. Correct --label, or leave it out")
