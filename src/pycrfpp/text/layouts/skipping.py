"""Find the rows of a column file that are not tokens: comments, markup and marks of documents.

Skipping must never lose a token, so a row that could be either is taken for a token. If that is
wrong, its width or its label will cause an error.
"""

import re

import numpy as np

from pycrfpp.support.arrays import Bools, Bytes, Longs, arange, offsets_of
from pycrfpp.text import _rows
from pycrfpp.text._rows import Kind
from pycrfpp.text.files import FileChunk
from pycrfpp.text.sample import Sample, lines_of
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Skipped, Table

# What is done with a row. Each from SKIP on skips it, and does all that those before it do.
KEEP, SKIP, END_SEQUENCE, END_DOCUMENT = range(4)
_ACTIONS = np.zeros(len(Kind), np.uint8)
_ACTIONS[[Kind.DOCSTART, Kind.NEWDOC, Kind.METADATA]] = END_DOCUMENT, END_DOCUMENT, SKIP

_MARKUP = re.compile(rb"(?:<[/?!]?[-A-Za-z][^<>\t]*+>)++")
_DOCUMENT_MARK = re.compile(rb"(?i)</?(?:doc|document|text)[ >]|# ?(?:newdoc|begin document)\b")
_SENTENCE_MARK = re.compile(rb"(?i)</?(?:s|sent|sentence|p)[ >]")
_COMMENT = re.compile(rb"(?i)#+ (?:id|sent|sent_?id|sentence|doc|doc_?id|document|text|comment)\b")
_JOINED_COMMENT = re.compile(rb"#[A-Za-z][\w.]*+=.|###|#[-=*_]{3}")  # such as #FORMAT=3


def actions_for(
    chunk: FileChunk, table: Table, word: int, label: int, head: Sample | None, is_spaced: bool
) -> Bytes | None:
    """Return what to do with each row, or None if all are tokens.

    `word` and `label` are columns. `head` has the file's first tokens, for a chunk with no sure
    one. `is_spaced` says that the cells were split at white space.
    """
    kinds = _rows.classify(table, word)
    if kinds is None:
        return None
    actions, plain = _ACTIONS[kinds], np.flatnonzero(kinds == Kind.TOKEN)
    if _is_one_column(table, plain, head):
        # A line of several cells cannot be a token here, and that of "# key = value" is none.
        actions[(kinds != Kind.DOCSTART) & (np.diff(table.rows) == 1)] = KEEP
        return actions
    angles, hashes = np.flatnonzero(kinds == Kind.ANGLE), np.flatnonzero(kinds == Kind.HASH)
    if len(angles) and (len(plain) or (head and head.rows)):
        if is_spaced:
            lines = lines_of(chunk, table, angles)
        else:
            lines = [b"" if any(row[1:]) else row[0] for row in _rows.rows_of(table, angles)]
        found = {line: _markup_action(line.strip()) for line in set(lines)}
        actions[angles] = [found[line] for line in lines]
    if len(hashes):
        sample = Sample(chunk, table, label, plain) if len(plain) else head
        # For each: the next sure token, and whether none is before it in its sequence.
        places, bounded = np.searchsorted(plain, hashes), np.concatenate([[-1], plain, [0]])
        firsts = table.sequences[np.searchsorted(table.sequences, hashes, "right") - 1]
        leads = (bounded[places] < firsts).tolist()
        widths = (table.rows[bounded[places + 1] + 1] - table.rows[bounded[places + 1]]).tolist()
        rows = _rows.rows_of(table, hashes)
        lines = lines_of(chunk, table, hashes) if is_spaced else [row[0] for row in rows]
        each = zip(hashes.tolist(), rows, lines, leads, widths, strict=True)
        for at, row, line, leading, width in each:
            if row == [b"#"]:  # an empty comment, but only among others
                actions[at] = leading and at > 0 and actions[at - 1] == SKIP
            elif _is_comment(line := line.strip(), row, leading, width, sample, is_spaced, word):
                actions[at] = END_DOCUMENT if _DOCUMENT_MARK.match(line) else SKIP
    return actions


def _markup_action(line: bytes) -> int:
    if not _MARKUP.fullmatch(line):
        return KEEP
    if _DOCUMENT_MARK.match(line):
        return END_DOCUMENT
    return END_SEQUENCE if _SENTENCE_MARK.match(line) else SKIP


def _is_one_column(table: Table, plain: Longs, head: Sample | None) -> bool:
    if not len(plain):
        return head.width == 1 if head and head.rows else len(table.cells) == table.tokens
    singles = int(np.count_nonzero(table.rows[plain + 1] - table.rows[plain] == 1))
    return 2 * singles > len(plain)


def _is_comment(
    line: bytes,
    row: list[bytes],
    leading: bool,
    width: int,
    sample: Sample | None,
    is_spaced: bool,
    word: int,
) -> bool:
    """Judge a row that starts with "#". `width` is that of the next token."""
    if not (sample and sample.rows):
        return len(row) > 2 and bool(_COMMENT.match(line))
    if len(row) == 1:  # it may be a hashtag that lacks its label
        return b" " in line or (leading and bool(_JOINED_COMMENT.match(line)))
    fits = len(row) == width or len(row) in sample.widths
    parted_otherwise = is_spaced and sample.has_tabs == (b"\t" not in line)
    label, is_set_off = sample.label_of(row), line.lstrip(b"#")[:1] in (b" ", b"\t", b"")
    if sample.is_numbered and word and leading and not row[0][1:].isdigit():
        return True  # a token's row starts with its number
    if sample.could_be_label(label):
        return parted_otherwise and not fits and b"\t" not in line
    if parted_otherwise and (not fits or (leading and is_set_off) or sample.is_foreign(label)):
        return True
    if leading and _JOINED_COMMENT.match(line) and (parted_otherwise or not fits):
        return True
    if not fits:
        return (leading and is_set_off) or len(row) > 2 or sample.is_foreign(label, 0)
    if is_spaced and sample.has_tabs:
        return False
    return leading and b"# " in line[:3] and bool(_COMMENT.match(line) or sample.is_foreign(label))


def skip(chunk: FileChunk, table: Table, actions: Bytes, echoed: Bools | None) -> Table:
    """Take the actions. Of the rows that are skipped, those `echoed` are kept for printing."""
    dropped = actions >= SKIP
    if not dropped.any():
        return table
    kept = table.without(dropped, actions >= END_SEQUENCE)
    rows = np.flatnonzero(dropped)
    before = rows - arange(len(rows))  # how many tokens are before each
    if len(ends := before[actions[rows] == END_DOCUMENT]):
        kept.document_ends = np.unique(np.searchsorted(kept.sequences, ends))
    if echoed is not None and echoed[rows].any():
        kept.skipped = _skipped(chunk, table, rows, before, echoed[rows])
    return kept


def _skipped(chunk: FileChunk, table: Table, rows: Longs, before: Longs, echoed: Bools) -> Skipped:
    # Here a sequence is all the rows between two empty lines.
    sequence = np.searchsorted(table.sequences, rows, "right")
    first, stop = table.sequences[sequence - 1], table.sequences[sequence]
    leads = first - np.searchsorted(rows, first) == before
    trails = stop - np.searchsorted(rows, stop) == before
    spans = _rows.line_spans(chunk.text, table.cells[table.rows[rows], 0])
    is_before_empty = (rows + 1 == stop) & (spans[:, 1] < len(chunk.text))
    pieces = np.zeros((len(rows), 2, 2), np.int64)  # the line, and an empty one if it stands alone
    pieces[:, 0] = spans
    pieces[:, 1, 0] = spans[:, 1] - (leads & trails & is_before_empty)
    pieces[:, 1, 1] = spans[:, 1]
    text = Strings.from_spans(np.frombuffer(chunk.text, np.uint8), *pieces[echoed].reshape(-1, 2).T)
    places = 2 * before - (trails & ~leads)
    return Skipped(Strings(text.text, offsets_of(np.diff(text.offsets[::2]))), places[echoed])


def without_docstart(chunk: FileChunk, table: Table) -> Table:
    """Skip only -DOCSTART-, for a layout that has no comments."""
    kinds = _rows.classify(table, 0) if b"-DOCSTART-" in chunk.text else None
    if kinds is None:
        return table
    return skip(chunk, table, np.where(kinds == Kind.DOCSTART, _ACTIONS[kinds], KEEP), None)
