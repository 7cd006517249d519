"""From labelled data, in files or in memory, to batches of named features."""

from collections.abc import Iterable, Iterator
from typing import Any

from pycrfpp.errors import DataError, OptionError
from pycrfpp.features.chunks import Chunk, chunks_of, paths_in
from pycrfpp.features.corpus import Batch
from pycrfpp.features.examples import Named
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.support.threads import Workers
from pycrfpp.text import diagnostics
from pycrfpp.text.dialect import Dialect, Needs
from pycrfpp.text.reader import FilePiece, Reader
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

Piece = FilePiece | Chunk | Table  # some sequences, whose rows end with their labels


def labelled_batches(
    featurizer: Featurizer, data: Any, labels: Any, dialect: Dialect, workers: Workers
) -> Iterator[Batch]:
    """Read labelled data. Without `labels`, the rows hold their own."""
    if isinstance(data, Named):
        featurizer.vector_sizes.update(data.vector_sizes)
        return iter(data.batches)
    pieces = _pieces(featurizer, data, labels, dialect)
    if labels is not None:
        return workers.stream(featurizer.of_chunk, pieces)
    return batches_of(featurizer, pieces, workers)


def labelled_tables(
    featurizer: Featurizer, data: Any, labels: Any, dialect: Dialect, workers: Workers
) -> list[tuple[Table, Strings]]:
    """Read all of a template's labelled data, as tables that are checked, and their labels."""

    def with_labels(chunk: Chunk) -> tuple[Table, Strings]:
        featurizer.check_table(table := featurizer.pack(chunk))
        return table, featurizer.labels_of(chunk, table.sequences)

    pieces = _pieces(featurizer, data, labels, dialect)
    if labels is not None:
        return list(workers.stream(with_labels, pieces))
    tables = list(_tables(featurizer, pieces, workers))
    for table in tables:
        featurizer.check_table(table, True)
    return [(table, table.column(-1)) for table in tables]


def _pieces(featurizer: Featurizer, data: Any, labels: Any, dialect: Dialect) -> Iterable[Any]:
    if labels is None:
        require_template(featurizer, dialect)
        if paths := paths_in(data):
            return Reader(paths, dialect, needs_of(featurizer)).pieces()
    if dialect.layout != "spans":
        return chunks_of(data, labels)
    from pycrfpp.text.annotations import example_groups, labelled_table
    from pycrfpp.text.tokenizer import Tokenizer

    tokenizer = Tokenizer(dialect.tokens or "words")
    groups = example_groups(data, labels, dialect.label)
    return (labelled_table(each, tokenizer, featurizer.encoding)[0] for each in groups)


def _tables(
    featurizer: Featurizer, pieces: Iterable[Any], workers: Workers, width: int = 0
) -> Iterator[Table]:
    """Yield labelled tables, whose rows all have one width."""
    for piece, table in workers.stream(lambda p: (p, table_of(featurizer, p)), pieces):
        width = checked_width(featurizer, piece, table, width)
        yield table


def needs_of(featurizer: Featurizer) -> Needs:
    """Tell the reader which columns will be read, and in which encoding."""
    lines = featurizer.template.lines if featurizer.template else ()
    columns = tuple(macro.column for line in lines for macro in line.macros)
    documents = bool(featurizer.template and featurizer.template.uses("elsewhere"))
    return Needs("gold", columns, featurizer.encoding, documents=documents)


def require_template(featurizer: Featurizer, dialect: Dialect) -> None:
    if not featurizer.template and dialect.layout != "crfsuite":
        raise DataError(
            "without a template, pass the labels, as in train(None, sequences, labels), or files "
            "with --layout crfsuite"
        )


def require_files(dialect: Dialect, *data: Any) -> None:
    """Refuse a choice of columns that nothing would follow."""
    is_chosen = dialect.layout != "spans" and dialect.choices
    if is_chosen and not any(map(paths_in, data)):
        raise OptionError(
            "columns, label and sequence_id are for files, and this data is in memory"
        )


def batches_of(
    featurizer: Featurizer, pieces: Iterable[Piece | None], workers: Workers, width: int = 0
) -> Iterator[Batch]:
    """All rows must have this `width`, or else the first's."""
    tables = _tables(featurizer, pieces, workers, width)
    return workers.stream(lambda table: featurizer.of_table(table, True), tables)


def table_of(featurizer: Featurizer, piece: Piece) -> Table:
    if isinstance(piece, Table):
        return piece
    return piece.table if isinstance(piece, FilePiece) else featurizer.pack(piece)


def checked_width(featurizer: Featurizer, piece: Piece, table: Table, width: int = 0) -> int:
    """Return the rows' width. Unless it is given, check that the template fits it."""
    template = featurizer.template
    if not (table.tokens and template) or table.values is not None:
        return width
    if isinstance(piece, FilePiece):
        with diagnostics.remedies(piece.layout, piece.chunk):
            found = table.uniform_width(width or None)
    elif (found := table.uniform_width(width or None)) < 1 + bool(template.columns):
        raise table.width_error(0, "labelled data needs a token and its label")
    if not width:
        labels = [found - 1, *table.label_columns]
        template.check_columns(found, labels, table.source or "the data")
    return found
