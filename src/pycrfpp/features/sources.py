"""Turn whatever a user passes as data into batches, a piece at a time."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.features.corpus import Batch
from pycrfpp.features.expansion import Expander
from pycrfpp.features.items import item_batch
from pycrfpp.features.template import Template
from pycrfpp.text import conllu
from pycrfpp.text.blocks import Block, Path
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table
from pycrfpp.threads import Workers

CHUNK_TOKENS = 1 << 13


@dataclass(slots=True)
class Chunk:
    """Some sequences in memory, the first of which has the number `start`."""

    sequences: list[Any]
    start: int = 0
    labels: list[Any] | None = None


def paths_in(data: Any) -> list[Path] | None:
    """Return the files that `data` names, or None if it is sequences in memory."""
    items = data if isinstance(data, list | tuple) else [data]
    return list(items) if items and all(isinstance(i, str | os.PathLike) for i in items) else None


def chunks_of(sequences: Iterable[Any], labels: Iterable[Any] | None = None) -> Iterator[Chunk]:
    if isinstance(sequences, str | bytes) or not isinstance(sequences, Iterable):
        raise DataError(f"expected a list of sequences, not {type(sequences).__name__}")
    label_lists = None if labels is None else iter(labels)
    chunk, tokens = Chunk([]), 0

    def finished() -> Chunk:
        if label_lists is not None:
            chunk.labels = list(islice(label_lists, len(chunk.sequences)))
            if len(chunk.labels) < len(chunk.sequences):
                raise DataError(f"sequence {chunk.start + len(chunk.labels)} has no list of labels")
        return chunk

    for sequence in sequences:
        chunk.sequences.append(sequence)
        tokens += len(sequence) if hasattr(sequence, "__len__") else 1
        if tokens >= CHUNK_TOKENS:
            yield finished()
            chunk, tokens = Chunk([], chunk.start + len(chunk.sequences)), 0
    if chunk.sequences:
        yield finished()
    if label_lists is not None and next(label_lists, None) is not None:
        raise DataError("there are more lists of labels than sequences")


class Featurizer:
    """Names the features of tokens, with a template or without."""

    def __init__(self, template: Template | None, encoding: str | None) -> None:
        self.template, self.encoding = template, encoding
        self._expander = template and Expander(template, encoding)

    def of_table(self, table: Table) -> Batch:
        if not (self.template and self._expander):
            raise DataError("this model takes feature dicts, not columns; use it from Python")
        table.require_columns(self.template.columns)
        return self._expander.expand(table)

    def of_chunk(self, chunk: Chunk) -> Batch:
        if self.template:
            batch = self.of_table(Table.of(chunk.sequences, self.encoding, chunk.start))
        else:
            batch = item_batch(chunk.sequences, self.encoding, chunk.start)
        if chunk.labels is not None:
            batch.labels = self._labels(chunk, batch)
        return batch

    def _labels(self, chunk: Chunk, batch: Batch) -> Strings:
        try:
            table = Table.of(chunk.labels or [], self.encoding, chunk.start)
            table.uniform_width(1)
        except DataError as error:
            raise DataError(f"in the labels, {error}") from None
        for wrong in np.flatnonzero(table.sequences != batch.sequences)[:1].tolist():
            tokens, labels = (
                np.diff(batch.sequences)[wrong - 1],
                np.diff(table.sequences)[wrong - 1],
            )
            number = chunk.start + wrong - 1
            raise DataError(f"sequence {number} has {tokens} tokens but {labels} labels")
        return table.column(0)

    def labelled(
        self, data: Any, labels: Any, dialect: Dialect, workers: Workers
    ) -> Iterator[Batch]:
        """Read labelled data. Without `labels`, each row's last column is its label."""
        if labels is not None:
            return workers.stream(self.of_chunk, chunks_of(data, labels))
        if not self.template:
            raise DataError("without a template, pass the labels: train(None, sequences, labels)")
        paths = paths_in(data)
        pieces = dialect.blocks(paths, self.encoding) if paths else chunks_of(data)
        return self.of_pieces(pieces, dialect, workers)

    def of_pieces(
        self, pieces: Iterable[Block | Chunk | None], dialect: Dialect, workers: Workers
    ) -> Iterator[Batch]:
        """Read rows that end with their label, and that must all have the same width."""

        def tabulate(piece: Block | Chunk) -> Table:
            if isinstance(piece, Block):
                return dialect.table(piece)
            return Table.of(piece.sequences, self.encoding, piece.start)

        def checked() -> Iterator[Table]:
            width = None
            for table in workers.stream(tabulate, pieces):
                if table.tokens and not width:
                    width = self._check_first(table, dialect)
                if table.tokens:
                    table.uniform_width(width)
                yield table

        def name(table: Table) -> Batch:
            assert self._expander
            batch = self._expander.expand(table)
            batch.labels = table.column(-1)
            return batch

        return workers.stream(name, checked())

    def _check_first(self, table: Table, dialect: Dialect) -> int:
        assert self.template
        width = table.uniform_width()
        if width < 2 and (self.template.columns or not width):
            raise table.refusal(0, "training needs a token and its label", width)
        labels = [width - 1] + ([conllu.FIELDS.index(dialect.conllu)] if dialect.conllu else [])
        self.template.check_columns(width, labels, table.source or "the data")
        return width
