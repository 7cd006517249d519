"""What a file seems to be, from its lines alone, and the options that would read that."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

from pycrfpp.text.dialect import DELIMITERS, Dialect, Needs
from pycrfpp.text.files import FileChunk
from pycrfpp.text.sample import MANY_ROWS, ROWS, are_span_labels

Cells = Sequence[bytes]
_JSON = re.compile(rb'\s*+\[?\s*+\{\s*+"[^"\n]*+"\s*+:')
# A first line with a raw text, and with no list of tokens that are plain strings.
_RAW_TEXT = re.compile(
    rb'\s*+(?=[^\n]*"text"\s*+:\s*+")(?![^\n]*"(?:tokens|words)"\s*+:\s*+\[\s*+")'
)
CONLLU_WORD = re.compile(rb"\d++(?:[-.]\d++)?(?:\t[^\t]*+){9}")
NUMBER = re.compile(rb"[-+$]?\d[\d.,]*+%?")
_SLASHED = re.compile(rb".+/[^/\d][^/]*+")
_ATTRIBUTE = re.compile(rb".[=:]|^__")
_JOINED_TAG = re.compile(rb".+[_|][A-Z][^_|]*+")  # word_TAG, which no layout reads
_POSITION = re.compile(rb"(?:\d++[-._:])*(\d{1,18})")  # 7, or 2-7
WORD_NAME = re.compile(rb"(?i)(?:word|token|form|text|char|character|term)s?")
_LABEL_NAME = re.compile(rb"(?i).*(?:label|tag|class|entity|chunk)s?|[ux]?pos|ner?|bio|iob2?")
_HEAD_BYTES = 1 << 15  # ROWS lines of any usual length
FEW_ROWS = 3  # fewer cannot show a pattern


def advice_for(chunk: FileChunk, dialect: Dialect, needs: Needs) -> str:
    """Return a sentence with the options that would read the file, if they are not those given."""
    if layout := apparent_layout(chunk):
        is_offered = layout.startswith("--conllu") or not dialect.verbatim
        return f"To read it, use {layout}. " * (is_offered and dialect.layout_name not in layout)
    lines = first_lines(chunk)
    delimiter = apparent_delimiter(lines, dialect) or dialect.delimiter
    options = [f"--delimiter {delimiter}"] * (delimiter != dialect.delimiter)
    symbol = DELIMITERS.get(delimiter or "")
    rows = [[cell.strip(b'"') or cell for cell in line.split()] for line in lines]
    if symbol:
        texts = (line[:999].replace(b"\r", b" ").decode("latin-1") for line in lines)
        split = (next(csv.reader([text], delimiter=symbol)) for text in texts)
        rows = [[cell.encode("latin-1") for cell in row] for row in split]
    rows = [row for row in rows if any(row)]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    rows = [row for row in rows if len(row) == width and any(row[1:])]
    if len(rows) > 1 and not dialect.verbatim and needs.labels != "tagged":
        headers = [row for row in rows[:FEW_ROWS] if is_header(row)]
        is_title = are_span_labels(row[-1] for row in rows[1:]) and len(rows[0][-1]) > 1
        is_title &= not are_span_labels(row[-1] for row in rows)
        options += ["--header"] * (bool(headers or is_title) and not dialect.header)
        rows = rows[rows.index(headers[0]) + 1 :] if headers else rows[is_title or dialect.header :]
        rows = [row for row in rows if row not in headers]
        options += _roles([list(column) for column in zip(*rows, strict=True)], chunk, dialect)
    elif len(rows) > 1 and needs.labels == "tagged":
        predicted = {row[-1] for row in rows}
        golds = [at for at in range(width - 1) if most(row[at] in predicted for row in rows)]
        options += [f"--label {at}" for at in golds[:1] if at != width - 2]
    return f"To read it, use {' '.join(options)}. " * bool(options)


def _roles(columns: list[list[bytes]], chunk: FileChunk, dialect: Dialect) -> list[str]:
    """Return the options that name the word, the label and the sequences, where they need it."""
    if len(columns) < 2:
        return []
    last = len(columns) - 1
    spans = [at for at, cells in enumerate(columns) if are_span_labels(cells)]
    label = last if last in spans or not spans else spans[0]
    if not spans and len(set(columns[last])) > max(ROWS / 4, 3 * len(set(columns[0]))):
        label = 0
    others = [at for at in range(len(columns)) if at != label]
    words = [at for at in others if not is_numbering(columns[at])]
    options = [f"--columns {at}" for at in words[:1] if at and not dialect.columns]
    options += [f"--label {label}"] * (label != last and not dialect.label)
    if not (dialect.sequence_id or re.search(rb"\n[ \t,;]*+\n[^\n]", chunk.text)):
        ids = [at for at in (*others, label) if at not in spans and counts_sequences(columns[at])]
        options += [f"--sequence-id {at}" for at in ids[:1]]
    return options


def first_lines(chunk: FileChunk) -> list[bytes]:
    """Return the first lines that are neither empty nor likely to be skipped."""
    *lines, rest = chunk.text[:_HEAD_BYTES].split(b"\n", ROWS)
    lines = lines or [rest]
    skipped = b"# ", b"-DOCSTART-", b"sep="
    return [line for line in lines if line.strip() and not line.startswith(skipped)]


def apparent_layout(chunk: FileChunk) -> str | None:
    lines = first_lines(chunk)
    if _JSON.match(chunk.text):
        return "--layout spans" if _RAW_TEXT.match(chunk.text) else "--layout jsonl"
    if chunk.text.startswith(b"# global.columns") or most(map(CONLLU_WORD.match, lines)):
        return "--conllu FIELD"
    rows = [line.split() for line in lines]
    items = [item for row in rows[:20] for item in row[:20]]
    if len(items) > len(rows[:20]) and most(map(_SLASHED.fullmatch, items), 0.9):
        return "--layout slashed"
    if len(rows) >= FEW_ROWS and most(b"\t" in line.strip() for line in lines):
        firsts = [row[0] for row in rows]
        are_labels = are_span_labels(firsts) or len(set(firsts)) < len(rows) / 5
        has_attributes = most((len(row) > 1 and b"=" in row[1][1:] for row in rows), 0.9)
        has_attributes &= most(_ATTRIBUTE.search(row[-1]) for row in rows)  # and no label is last
        return "--layout crfsuite" if are_labels and has_attributes else None
    widths = Counter(map(len, rows))
    if len(widths) > FEW_ROWS - (len(rows) == FEW_ROWS) and max(widths.values()) <= len(rows) / 2:
        has_tags = are_span_labels(row[-1] for row in rows) or most(map(_JOINED_TAG.match, items))
        return None if has_tags else "--layout segmented"
    return None


def apparent_delimiter(lines: Cells, dialect: Dialect) -> str | None:
    """Name the delimiter that the lines hold, if white space does not part them into columns."""
    if dialect.separator and most(dialect.separator in line for line in lines):
        return None
    for name in ("semicolon", "comma"):  # a comma may be a decimal one
        symbol = DELIMITERS[name].encode()
        if most((symbol in line and b"\t" not in line for line in lines), 0.9):
            rows = [line.split() for line in lines]
            is_joined = most(len(row) == 1 or row[0].endswith(symbol) for row in rows)
            is_a_list = all(NUMBER.fullmatch(line) or len(line) == 1 for line in lines)
            if is_joined and not is_a_list:
                return name
    return None


def is_header(row: Cells) -> bool:
    names = [cell for cell in row if WORD_NAME.fullmatch(cell)]
    return bool(names) and any(_LABEL_NAME.fullmatch(cell) for cell in row)


def is_numbering(cells: Cells) -> bool:
    return counts_tokens(cells) or counts_sequences(cells)


def counts_tokens(cells: Cells) -> bool:
    """Whether the cells go up by one, but where they start again. Many may rise by more."""
    positions = [int(found[1]) for cell in cells if (found := _POSITION.fullmatch(cell))]
    if len(positions) < max(FEW_ROWS, 0.8 * len(cells)):
        return False
    steps = list(pairwise(positions))
    if len(steps) >= 2 * MANY_ROWS and most((b > a for a, b in steps), 0.8):
        return True
    return all(b == a + 1 or b <= 1 for a, b in steps) and most(b == a + 1 for a, b in steps)


def counts_sequences(cells: Cells) -> bool:
    """Whether the cells are runs of numbers that never recur. An empty cell continues a run."""
    runs = [cell for cell, _ in groupby(filter(None, cells))]
    has_numbers = all(re.search(rb"\d", cell) for cell in runs)
    return 1 < len(runs) == len(set(runs)) <= len(cells) / 2 and has_numbers


def names_sequences(cells: Cells, words: Cells) -> bool:
    """Whether the cells are one name for many words, as a document's is."""
    return len(set(cells)) == 1 and len(cells) >= MANY_ROWS and len(set(words)) >= MANY_ROWS / 2


def most(conditions: Iterable[object], share: float = 0.5) -> bool:
    truths = list(map(bool, conditions))
    return sum(truths) > share * len(truths)
