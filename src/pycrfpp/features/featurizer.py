"""Name the features of tokens: by a template from their columns, or as their dicts give them."""

from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.features._keys import hash_strings
from pycrfpp.features.builtin import BUILT_IN
from pycrfpp.features.chunks import Chunk
from pycrfpp.features.corpus import Batch, FeatureKeys
from pycrfpp.features.expansion import Expander
from pycrfpp.features.items import Sizes, item_batch
from pycrfpp.features.matrices import matrix_batch
from pycrfpp.features.template import Template
from pycrfpp.support.arrays import Longs, arange
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

if TYPE_CHECKING:
    from pycrfpp.context.lines import Context, View


class Featurizer:
    """Names the features of tokens, with a template or without."""

    def __init__(
        self, template: Template | None, encoding: str | None, vector_sizes: Sizes | None = None
    ) -> None:
        self.template, self.encoding = template, encoding
        self.vector_sizes = dict(vector_sizes or ())  # labelled data adds its own
        self.expander = template and Expander(template.without_context(), encoding)
        self.context: Context | None = None
        if template and template.reads_context:
            from pycrfpp.context import lines

            self.context = lines.Context(template, encoding)

    def of_table(self, table: Table, labelled: bool = False, view: "View | None" = None) -> Batch:
        """Name a table's features. If it is `labelled`, each row's last cell is its label."""
        if self.template and self.expander:
            self.check_table(table, labelled)
            batch = self.expander.expand(table)
            batch.table = table
            if self.context:
                from pycrfpp.context.lines import interleaved

                batch.states = interleaved(batch.states, self.context.features(table, view))
        elif table.values is not None:
            batch = _attributes(table, labelled)
        else:
            raise DataError(
                "this model takes feature dicts, not columns. Use it from Python, or give it files "
                "with --layout crfsuite"
            )
        batch.labels = table.column(-1) if labelled else None
        return batch

    def check_table(self, table: Table, labelled: bool = False) -> None:
        """Refuse a table that the template cannot read."""
        assert self.template
        table.require_columns(self.template.columns + labelled)
        if table.values is not None:
            _refuse_values(table, self.template.columns)

    def of_chunk(self, chunk: Chunk, vector_sizes: Sizes | None = None) -> Batch:
        """Name the features of sequences in memory. `vector_sizes` are a trained model's."""
        if self.template:
            batch = self.of_table(self.pack(chunk))
        else:
            training = chunk.labels is not None
            sizes = self.vector_sizes if training else dict(vector_sizes or ())
            batch = matrix_batch(chunk.sequences, chunk.start, sizes) or item_batch(
                chunk.sequences, self.encoding, chunk.start, training, sizes
            )
        if chunk.labels is not None:
            batch.labels = self.labels_of(chunk, batch.sequences)
        return batch

    def labels_of(self, chunk: Chunk, sequences: Longs) -> Strings:
        try:
            table = Table.of(chunk.labels or [], self.encoding, chunk.start)
            if table.tokens:
                table.uniform_width(1)
        except DataError as error:
            raise DataError(f"in the labels, {error}") from None
        if not np.array_equal(table.sequences, sequences):
            tokens, labels = np.diff(sequences), np.diff(table.sequences)
            at = int(np.argmax(tokens != labels))
            raise DataError(f"{chunk.where(at)} has {tokens[at]} tokens but {labels[at]} labels")
        return table.column(0)

    def pack(self, chunk: Chunk) -> Table:
        if self.is_for_words and any(map(isinstance, chunk.sequences, repeat(str))):
            raise DataError(
                f"the template {self.is_for_words!r} needs each sequence as a list of words, and a "
                "str would be read a character at a time. Split the text, as with text.split(), or "
                "use Model.entities"
            )
        table = Table.of(chunk.sequences, self.encoding, chunk.start)
        table.document_ends = chunk.documents
        return table

    @cached_property
    def is_for_words(self) -> str | None:
        """The name of the template, if it is a built-in one whose tokens are words."""
        if self.template and self.template.for_entities:
            return "entities"
        return "words" if str(self.template) == BUILT_IN["words"].strip() else None


def _attributes(table: Table, labelled: bool) -> Batch:
    """Take each cell for the name of a feature, as CRFsuite's data files have them."""
    assert table.values is not None
    is_name = np.ones(len(table.cells), bool)
    if labelled:
        is_name[table.rows[1:] - 1] = False
    names = Strings.from_spans(table.text, *table.cells[is_name].T)
    offsets = table.rows - arange(table.tokens + 1) * labelled
    values = table.values[is_name]
    features = FeatureKeys(
        offsets, hash_strings(names), values if (values != 1).any() else None, names.take
    )
    return Batch(table.sequences, features, has_text=table.has_text)


def _refuse_values(table: Table, columns: int) -> None:
    """A template reads attributes as columns, and has no place for their values."""
    assert table.values is not None
    values = table.values[table.rows[:-1, None] + arange(columns)]
    if (has_value := (values != 1).any(axis=1)).any():
        raise DataError(
            f"{table.where(int(has_value.argmax()))}: the template reads an attribute that has a "
            "value, which would be lost. Train with the template none (None in Python)"
        )
