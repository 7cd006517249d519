"""Signs that a file would be misread. Most functions here return the cause in words, or None."""

import re
from collections import Counter

import numpy as np

from pycrfpp.errors import warn
from pycrfpp.support.arrays import arange
from pycrfpp.text import _cells, _rows
from pycrfpp.text.diagnostics.advice import (
    CONLLU_WORD,
    FEW_ROWS,
    NUMBER,
    WORD_NAME,
    apparent_delimiter,
    apparent_layout,
    counts_sequences,
    counts_tokens,
    first_lines,
    is_header,
    is_numbering,
    most,
    names_sequences,
)
from pycrfpp.text.dialect import DELIMITERS, Dialect, Needs
from pycrfpp.text.encodings import shown
from pycrfpp.text.files import FileChunk
from pycrfpp.text.layouts.base import Layout
from pycrfpp.text.layouts.columns import Columns
from pycrfpp.text.sample import ROWS, Sample, are_span_labels
from pycrfpp.text.table import Table

_CONLLU_ONLY = re.compile(rb"^# global\.columns|^\d++[-.]\d++(?:\t[^\t\n]*+){9}", re.MULTILINE)
_FRACTION = re.compile(rb"-?\d++[.,]\d++(?:[eE]-?\d++)?")
_COLUMNS = 16  # the most that are searched for words or labels; corpora put those early
_BLANKS = {b"-", b"_", b"*", b"--"}  # what corpora put in a column that says nothing


def needs_record(head: FileChunk, dialect: Dialect, needs: Needs) -> bool:
    record, lines = needs.record, first_lines(head)
    rows = [line.split(dialect.separator or None) for line in lines]
    if not rows or dialect.delimiter == "space" or dialect.layout:
        return False
    if not dialect.delimiter:
        if "conllu" in record and any(map(CONLLU_WORD.match, lines)):
            return True
        symbol = DELIMITERS.get(record.get("delimiter", ""), "").encode()
        if symbol and most(symbol in row[0] for row in rows):  # a few tokens may hold a comma
            return not all(NUMBER.fullmatch(row[0]) for row in rows)
    if record.get("layout") == "segmented":
        encoding = needs.encoding or "utf-8"
        return most(
            len(row[0].decode(encoding, "replace")) > 1 or len(row) > 2 for row in rows if row
        )
    if record.get("layout") in ("slashed", "crfsuite", "jsonl", "spans"):
        return apparent_layout(head) == f"--layout {record['layout']}"
    # A file that is as wide as the training files were has their other columns too.
    lacking = [
        name for name in ("columns", "label") if name in record and not getattr(dialect, name)
    ]
    if not needs.labelled and "columns" in record:
        lacking = [name for name in lacking if name != "label"]
    names = [name.strip() for option in lacking for name in record[option].split(",")]
    numbers = [int(name) for name in names if name.isdecimal()]
    used = len(record.get("columns", "").split(",")) if "columns" in record else needs.width
    is_moved = numbers != list(range(len(numbers))) or ("label" in lacking and needs.labelled)
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if lacking == ["label"]:
        return bool(numbers) and width > numbers[0] + 1 and (needs.labelled or numbers[0] < used)
    has_labels = needs.labelled or most(row[-1] in needs.known_labels for row in rows)
    return bool(numbers) and is_moved and width > max(*numbers, used + has_labels)


def other_layout(layout: Layout, chunk: FileChunk, table: Table) -> str | None:
    name, apparent = layout.dialect.layout_name, apparent_layout(chunk)
    sample = (
        Sample(chunk, table) if table.values is None and layout.needs.labels == "gold" else None
    )
    if name == "segmented" and apparent in ("--layout slashed", "--layout jsonl", "--layout spans"):
        return "these are not plain words"
    if name in ("segmented", "crfsuite"):
        rows = [line.split() for line in first_lines(chunk)]
        if len(rows) >= FEW_ROWS and len({len(row) for row in rows}) == 1 and len(rows[0]) > 1:
            firsts, lasts = [row[0] for row in rows], [row[-1] for row in rows]
            if (
                are_span_labels(lasts)
                and not are_span_labels(firsts)
                and layout.needs.labels != "tagged"
            ):
                return f"this is a column file with its labels last, and not --layout {name}"
    if name == "slashed" and sample and len(sample.rows) >= FEW_ROWS:
        labels = sample.labels | layout.needs.known_labels
        if most(b"/" in row[0] and row[0].rpartition(b"/")[2] in labels for row in sample.rows):
            return "its words have two tags, so this is tagged output. Score it without a model"
    return None


def not_columns(layout: Columns, sample: Sample) -> str | None:
    dialect, chunk = layout.dialect, sample.chunk
    if dialect.layout or dialect.delimiter == "space" or layout.needs.labels == "tagged":
        return None
    apparent = apparent_layout(chunk)
    if apparent == "--conllu FIELD":  # its columns may be read as any others, but not its ranges
        return "this is CoNLL-U" if _CONLLU_ONLY.search(chunk.text) and _has_ranges(chunk) else None
    if apparent and layout.chosen is None:
        is_labelled = most(cell in layout.needs.known_labels for cell in sample.column(-1))
        return None if is_labelled else "its lines do not seem to be tokens with columns"
    delimiter = apparent_delimiter(first_lines(chunk), dialect)
    if delimiter and delimiter != dialect.delimiter and len(sample.rows) >= FEW_ROWS:
        return f"{delimiter}s seem to part its columns"
    return None


def _has_ranges(chunk: FileChunk) -> bool:
    return re.search(rb"(?m)^\d++[-.]\d++\t", chunk.text) is not None


def first_row(layout: Columns, sample: Sample) -> str | None:
    """Find a header or a title that is read as a token, or a token that is read as a header."""
    needs, table = layout.needs, sample.table
    if layout.header:
        label = sample.label_of([*layout.header])
        if sample.has_spans and sample.could_be_label(label):
            return f"the row above it ends with the label {shown(label)}, so it is no header"
        is_wider = layout.dialect.separator and len(layout.header) > sample.width
        if needs.labels == "gold" and layout.chosen is None and is_wider:
            last, taken = shown(layout.header[-1]), shown(layout.header[sample.width - 1])
            return f"the column {last} is empty, so {taken} would be the label. Use --label"
        return None
    first, label = sample.rows[0], sample.label_of(sample.rows[0])
    if len(first) < 2 or label in needs.known_labels or sample.chunk.line > 1:
        return None
    if any(row != first and sample.label_of(row) == label for row in sample.rows):
        return None  # the usual case: other tokens have the same label
    copies = _rows.find_rows(table, first, b"")
    rest = Sample(sample.chunk, table, sample.label, np.setdiff1d(sample.tokens, copies))
    if not rest.rows or rest.could_be_label(label):
        return None
    if is_header(first):
        return f"{shown(b' '.join(first))} seems to be a header"
    is_labelled = needs.labels in ("gold", "tagged") or rest.has_spans
    is_labelled |= most(cell in needs.known_labels for cell in rest.column(rest.label))
    stands_out = rest.is_foreign(label, ROWS // 2) or (
        table.sequences[1] == 1 and len(table.sequences) > FEW_ROWS and rest.is_foreign(label, 0)
    )
    if WORD_NAME.fullmatch(first[0]):  # as in TOKEN NE-COARSE, whose last cell looks like a label
        stands_out |= rest.has_spans or (first[0].isupper() and len(rest.rows) >= ROWS // 2)
    is_alone = len(copies) == 1 and is_labelled and stands_out and _count(table, sample) == 1
    if is_alone or (needs.record.get("header") and is_labelled and rest.is_foreign(label, 0)):
        return (
            f"{shown(label)} is not a label, so this row seems to be a title or a header, "
            "which --header skips"
        )
    return None


def header_below_title(layout: Columns, sample: Sample) -> str | None:
    """Rows to be tagged may differ in width, so nothing else shows that a title is no token."""
    if layout.header or sample.chunk.line > 1:
        return None
    for at, row in enumerate(sample.rows[1:FEW_ROWS], 1):
        if is_header(row) and row[-1] not in layout.needs.known_labels:
            rest = Sample(sample.chunk, sample.table, -1, sample.tokens[at + 1 :])
            if rest.rows and rest.is_foreign(row[-1]):
                return f"this seems to be a title, above the header {shown(b' '.join(row))}"
    return None


def _count(table: Table, sample: Sample) -> int:
    """Count the first row's label in the whole table."""
    labels = list(
        table.column(sample.label if _cells.width_range(table.rows)[0] > sample.label else -1)
    )
    return labels.count(labels[0])


def notice_first_label(layout: Columns, table: Table) -> None:
    """A header's last cell becomes a label that no token has. Among few labels, that stands out."""
    if layout.header or layout.needs.labels != "gold" or layout.needs.known_labels:
        return
    sample = [row[-1] for row in _rows.rows_of(table, arange(min(table.tokens, ROWS)))]
    if sample.count(sample[0]) == 1:
        labels = list(table.column(-1))
        if labels.count(labels[0]) == 1 and len(labels) >= 50 * len(set(labels)):
            message = (
                f"{table.source}: only its first row has the label {shown(labels[0])}. "
                "If that row is a header, use --header (header=True)"
            )
            warn(message)


def used_columns(layout: Columns, width: int) -> set[int]:
    """Return the file's columns that the caller will read."""
    chosen = range(width) if layout.chosen is None else layout.chosen
    read = range(len(chosen)) if layout.needs.columns is None else layout.needs.columns
    return {chosen[column] for column in read if column < len(chosen)}


def wrong_word(layout: Columns, sample: Sample) -> str | None:
    """The word is the column that the template reads most. Numbers in others are features."""
    needs, width = layout.needs, sample.width
    if layout.dialect.columns or needs.labels == "tagged" or needs.columns == ():
        return None
    chosen = range(width) if layout.chosen is None else layout.chosen
    most_read = Counter(needs.columns or [0]).most_common(2)
    if most_read[0][0] >= len(chosen) or most_read[0][1] in dict(most_read[1:]).values():
        return None
    word = chosen[most_read[0][0]]
    cells = sample.column(word)
    if set(needs.columns or ()) == {word} == {0} and _starts_with_labels(sample, needs):
        return "column 0 has labels, and would be read as the word"
    numbers_tokens, numbers_sequences = counts_tokens(cells), counts_sequences(cells)
    if not (numbers_tokens or numbers_sequences or len(set(cells)) == 1):
        return None
    used = used_columns(layout, width) if needs.columns else {word}
    for column in set(range(min(width, _COLUMNS))) - used - {layout.sequence_id}:
        others = sample.column(column)
        is_label = column == layout.label % width and needs.labelled
        if is_label or set(others) <= needs.known_labels or are_span_labels(others):
            continue
        if not is_numbering(others) and len(set(others)) > 1:
            if numbers_tokens:
                return f"column {word} numbers the tokens, and would be read as the word"
            if numbers_sequences or names_sequences(cells, others):
                return f"column {word} numbers the sequences, and would be read as the word"
    return None


def _starts_with_labels(sample: Sample, needs: Needs) -> bool:
    """For rows to be tagged. In labelled ones, `wrong_label` finds this."""
    if needs.labelled or sample.width < 2 or len(sample.rows) < FEW_ROWS:
        return False
    known, firsts = needs.known_labels, sample.column(0)
    # Some tagsets label each punctuation mark with itself, so those are words too.
    has_labels = most((cell in known and cell[:1].isalpha() for cell in firsts), 0.7)
    return has_labels and not most(cell in known for cell in sample.column(-1))


def no_sequences(layout: Columns, sample: Sample) -> str | None:
    """Find a column that numbers the sequences of a file without empty rows, and is not read."""
    is_ended = sample.chunk.text.endswith((b"\n\n", b",\n", b";\n", b"\t\n"))
    if layout.sequence_id is not None or len(sample.table.sequences) > 2 or is_ended:
        return None
    # A plain file may well be one long sequence, so it takes more runs to doubt that.
    is_table = layout.header or layout.dialect.columns or layout.dialect.label
    are_ids = counts_sequences if is_table else _numbers_runs
    used = used_columns(layout, sample.width) if layout.needs.columns or layout.chosen else set()
    if layout.needs.labelled or layout.dialect.label:
        used.add(layout.label % sample.width)
    for column in set(range(min(sample.width, _COLUMNS))) - used:
        cells = sample.column(column)
        if are_ids(cells) and not set(cells) <= layout.needs.known_labels:
            return f"no empty row ends a sequence, and column {column} seems to number them"
    return None


def wrong_label(layout: Columns, sample: Sample, is_first: bool) -> str | None:
    needs, width = layout.needs, sample.width
    if layout.dialect.label or needs.labels not in ("gold", "tagged") or width < 2:
        return None
    known, label, used = needs.known_labels, width - 1, set[int]()
    if needs.labels == "tagged":
        if b"/" in sample.rows[0][-1]:
            return None  # probabilities, so the columns are not where this expects them
        known, label = frozenset(sample.column(-1)), width - 2
    elif needs.columns:
        used = used_columns(layout, width)
    cells = sample.column(label - width)

    def are_labels(column: list[bytes]) -> bool:
        return most(cell in known for cell in column) if known else are_span_labels(column)

    rivals = [at for at in range(min(label, _COLUMNS)) if are_labels(sample.column(at))]
    if len(cells) < FEW_ROWS:
        return None
    if not are_labels(cells) and (0 in rivals or (known and set(rivals) - used)):
        return f"its labels seem to be in column {rivals[0]}, and not in column {label}"
    firsts = len(set(sample.column(0)))
    if (
        not known
        and 0 in used_columns(layout, width)
        and len(set(cells)) > max(ROWS / 4, 3 * firsts)
    ):
        return "its last column has too many values for labels, and its first too few for words"
    rivals = [at for at in rivals if at not in used and len(set(sample.column(at))) > 1]
    is_blank = most(cell in _BLANKS for cell in cells)
    if rivals and is_blank and not are_labels(cells):
        return f"column {label} is mostly {shown(cells[0])}, and column {rivals[0]} has labels"
    if rivals and not known and len(set(cells)) > ROWS / 3:
        return f"column {label} has too many values for labels, and column {rivals[0]} has labels"
    if rivals and not known and (most(map(_FRACTION.fullmatch, cells)) or _numbers_runs(cells)):
        return f"column {label} has scores or ids, and column {rivals[0]} has labels"
    if not known and _numbers_runs(cells) and (tags := _unread_tags(sample, used or {0})):
        return f"column {label} numbers the sequences. If column {tags} has labels, use --label"
    is_suspect = is_first and (rivals or (is_blank and width > 2 and not known))
    if not known and len(cells) == ROWS and (tags := _unread_tags(sample, used)):
        values = set(cells)
        are_scores = len(values) > ROWS / 10 and all(map(_FRACTION.fullmatch, values))
        if are_scores or (len(values) > ROWS / 2 and counts_tokens(cells)):
            return f"column {label} has scores or offsets. If column {tags} has labels, use --label"
        is_suspect = is_suspect or is_first
    if is_suspect and len(set(cells)) == 1 and not _rows.changes(sample.table, label - width).any():
        return f"every label would be {shown(cells[0])}, from column {label}. --label chooses it"
    return None


def _unread_tags(sample: Sample, used: set[int]) -> int | None:
    """Find a column that the template does not read, and that could hold labels of any kind."""
    for at in range(1, min(sample.width - 1, _COLUMNS)):
        cells = sample.column(at)
        are_few = 1 < len(set(cells)) < len(cells) / 3
        if used and at not in used and are_few and most(cell[:1].isalpha() for cell in cells):
            return at
    return None


def _numbers_runs(cells: list[bytes]) -> bool:
    """Whether the cells number several sequences. Two or three runs could as well be classes."""
    return counts_sequences(cells) and len(set(cells)) > FEW_ROWS and not are_span_labels(cells)


def other_labels(layout: Columns, sample: Sample) -> tuple[int, float] | None:
    """Find a second column of the model's labels, and the share of rows in which it differs."""
    known = layout.needs.known_labels
    if not known or layout.needs.labels != "gold" or layout.dialect.label:
        return None
    used = used_columns(layout, sample.width)
    for back in range(2, min(sample.width, _COLUMNS) + 1):
        pairs = [(row[-back], row[-1]) for row in sample.rows if len(row) >= back]
        if sample.width - back not in used and most(cell in known for cell, _ in pairs):
            disagreement = sum(cell != last for cell, last in pairs) / len(pairs)
            return sample.width - back, disagreement
    return None
