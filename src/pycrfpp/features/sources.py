"""Turn whatever a user passes as data into batches, a piece at a time."""

import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import repeat
from typing import Any

import numpy as np

from pycrfpp.errors import DataError, Notice
from pycrfpp.features._keys import hash_strings
from pycrfpp.features.builtin import BUILT_IN
from pycrfpp.features.chunks import Chunk, chunks_of, paths_in
from pycrfpp.features.corpus import Batch
from pycrfpp.features.expansion import Expander
from pycrfpp.features.items import Sizes, item_batch
from pycrfpp.features.matrices import matrix_batch
from pycrfpp.features.template import Template
from pycrfpp.support.threads import Workers
from pycrfpp.text import conllu
from pycrfpp.text.blocks import Block
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.encodings import shown
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table


class Featurizer:
    """Names the features of tokens, with a template or without."""

    def __init__(
        self, template: Template | None, encoding: str | None, vector_sizes: Sizes | None = None
    ) -> None:
        self.template, self.encoding = template, encoding
        self.vector_sizes = dict(vector_sizes or ())  # labelled data adds its own
        self._expander = template and Expander(template, encoding)

    def of_table(self, table: Table) -> Batch:
        if not (self.template and self._expander):
            raise DataError("this model takes feature dicts, not columns; use it from Python")
        table.require_columns(self.template.columns)
        return self._expander.expand(table)

    def of_chunk(self, chunk: Chunk, vector_sizes: Sizes | None = None) -> Batch:
        """`vector_sizes` are those that a model was trained on."""
        if self.template:
            batch = self.of_table(self._packed(chunk))
        else:
            training = chunk.labels is not None
            sizes = self.vector_sizes if training else dict(vector_sizes or ())
            batch = matrix_batch(chunk.sequences, chunk.start, sizes) or item_batch(
                chunk.sequences, self.encoding, chunk.start, training, sizes
            )
        if chunk.labels is not None:
            batch.labels = self._labels(chunk, batch)
        return batch

    def _labels(self, chunk: Chunk, batch: Batch) -> Strings:
        try:
            table = Table.of(chunk.labels or [], self.encoding, chunk.start)
            if table.tokens:
                table.uniform_width(1)
        except DataError as error:
            raise DataError(f"in the labels, {error}") from None
        if not np.array_equal(table.sequences, batch.sequences):
            tokens, labels = np.diff(batch.sequences), np.diff(table.sequences)
            at = int(np.argmax(tokens != labels))
            raise DataError(f"{chunk.where(at)} has {tokens[at]} tokens but {labels[at]} labels")
        return table.column(0)

    def labelled(
        self, data: Any, labels: Any, dialect: Dialect, workers: Workers
    ) -> Iterator[Batch]:
        """Read labelled data. Without `labels`, each row's last column is its label."""
        if labels is not None:
            return workers.stream(self.of_chunk, chunks_of(data, labels))
        self.require_template()
        paths = paths_in(data)
        pieces = dialect.blocks(paths, self.encoding) if paths else chunks_of(data)
        return self.of_pieces(pieces, dialect, workers)

    def of_pieces(
        self,
        pieces: Iterable[Block | Chunk | None],
        dialect: Dialect,
        workers: Workers,
        width: int = 0,
    ) -> Iterator[Batch]:
        """Read rows that end with their label. All must have this `width`, or else the first's."""

        def checked(width: int) -> Iterator[Table]:
            for table in workers.stream(partial(self.table_of, dialect=dialect), pieces):
                if table.tokens:
                    width = width or self.training_width(table, dialect)
                    table.uniform_width(width)
                yield table

        def name(table: Table) -> Batch:
            assert self._expander
            batch = self._expander.expand(table)
            batch.labels = table.column(-1)
            return batch

        return workers.stream(name, checked(width))

    def table_of(self, piece: Block | Chunk, dialect: Dialect) -> Table:
        return dialect.table(piece) if isinstance(piece, Block) else self._packed(piece)

    def _packed(self, chunk: Chunk) -> Table:
        if self._is_for_words and any(map(isinstance, chunk.sequences, repeat(str))):
            raise DataError(
                "the template 'words' needs each sequence as a list of words, and a str would be "
                "read a character at a time. Split the text, as with text.split()"
            )
        return Table.of(chunk.sequences, self.encoding, chunk.start)

    @cached_property
    def _is_for_words(self) -> bool:
        return self.template == Template(BUILT_IN["words"])

    def require_template(self) -> None:
        if not self.template:
            raise DataError("without a template, pass the labels: train(None, sequences, labels)")

    def training_width(self, table: Table, dialect: Dialect) -> int:
        """Check the first rows of labelled data against the template, and return their width."""
        assert self.template
        width = table.uniform_width()
        if width < 2 and (self.template.columns or not width):
            raise table.refusal(0, "labelled data needs a token and its label", width)
        labels = [width - 1] + ([conllu.FIELDS.index(dialect.conllu)] if dialect.conllu else [])
        self.template.check_columns(width, labels, table.source or "the data")
        _notice_odd_columns(table, width, self.template.columns)
        return width


def _notice_odd_columns(table: Table, width: int, read: int) -> None:
    """Point out two layouts of spreadsheets that would quietly give a useless model."""
    if len(table.header) > width:
        last, taken = shown(table.header[-1]), shown(table.header[width - 1])
        message = f"{table.source}: the column {last} is empty, so {taken} is taken for the label"
        warnings.warn(message, Notice, stacklevel=2)
    if table.source and read == 1 and width > 2 and table.tokens >= 30:
        keys = hash_strings(table.column(0))
        if np.mean(keys[1:] == keys[:-1]) > 0.5:
            message = (
                f"{table.source}: the template reads only the first column, which mostly repeats "
                "as a sentence's number does. Put the tokens first, and an empty row after each "
                "sequence"
            )
            warnings.warn(message, Notice, stacklevel=2)
