"""Why a file looks wrong, and the options that would read it. Every such guess is made here.

A guess only ever raises an error or a notice: it never changes how a file is read. The checks look
at a sample of each file, or run once a row has been found odd, so a clean file does not pay for
them. With `verbatim`, nothing is refused on a guess about the file alone.

This file has the checks that the reader calls. `signs.py` finds what is wrong, and `advice.py` the
options that would put it right. They are imported on first use, as crf_test seldom needs them.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from pycrfpp.errors import DataError, OptionError, warn
from pycrfpp.text import _cells, _rows
from pycrfpp.text.dialect import Dialect, Needs, flag
from pycrfpp.text.files import FileChunk
from pycrfpp.text.layouts.base import Layout
from pycrfpp.text.layouts.columns import Columns
from pycrfpp.text.sample import ROWS, Sample, lines_of
from pycrfpp.text.table import Table, WidthError

_SPACED_TOKEN = re.compile(rb"^(?!# |-DOCSTART-|<)[^ \n]*+ ", re.MULTILINE)
_ESCAPE = "If the file is right as it is, use --verbatim"


class OtherLabels(NamedTuple):
    """A column of a model's labels, beside the one that is taken for the gold label."""

    source: str
    column: int
    disagreement: float  # the share of the sample's rows in which the two differ


def check_text(head: FileChunk, dialect: Dialect, needs: Needs) -> None:
    """Before a file is parsed, check it against how a model's training files were read."""
    record = needs.record
    if dialect.conllu and record.get("conllu", dialect.conllu).lower() != dialect.conllu.lower():
        message = f"the model was trained with --conllu {record['conllu']}, not {dialect.conllu}"
        warn(message)
    if record and dialect.layout_name == "columns":
        from pycrfpp.text.diagnostics.signs import needs_record

        if needs_record(head, dialect, needs):
            raise _forgotten(head, 0, needs)


def _forgotten(chunk: FileChunk, offset: int, needs: Needs) -> DataError:
    options = [
        flag(name) + f" {value}" * (value is not True) for name, value in needs.record.items()
    ]
    return chunk.error(
        offset,
        f"the model was trained with {' '.join(options)}, and this input seems to need that too. "
        "If it has plain columns, use --delimiter space",
    )


def _check_spaces(layout: Layout, chunk: FileChunk) -> None:
    """A model that was trained with --delimiter tab may meet a space in a cell, in any chunk."""
    if layout.needs.record.get("delimiter") == "tab" and isinstance(layout, Columns):
        is_doubtful = not layout.dialect.delimiter and b" " in chunk.text
        if is_doubtful and (found := _SPACED_TOKEN.search(chunk.text)):
            raise _forgotten(chunk, found.start(), layout.needs)


def examine(layout: Layout, chunk: FileChunk, table: Table, is_first: bool) -> OtherLabels | None:
    """Check a file's first tokens. `is_first` says that no other file came before it."""
    dialect, needs, found = layout.dialect, layout.needs, None
    if dialect.verbatim and not needs.labelled:
        return None
    from pycrfpp.text.diagnostics import signs

    is_bare = needs.labels == "gold" and needs.columns != () and table.rows[1] == 1
    if is_bare and table.values is None:
        with remedies(layout, chunk):
            raise table.width_error(0, "labelled data needs a token and its label")
    if not isinstance(layout, Columns):
        cause = None if dialect.verbatim else signs.other_layout(layout, chunk, table)
    elif dialect.verbatim:
        cause = None
    else:
        sample = Sample(chunk, table.original or table, layout.label)
        cause = (
            signs.not_columns(layout, sample)
            or signs.first_row(layout, sample)
            or signs.header_below_title(layout, sample)
            or signs.wrong_word(layout, sample)
            or signs.no_sequences(layout, sample)
            or signs.wrong_label(layout, sample, is_first)
        )
        if other := signs.other_labels(layout, sample):
            found = OtherLabels(chunk.source, *other)
    if cause:
        raise DataError(f"{table.where(0)}: {cause}. {_advice(layout, chunk)}{_ESCAPE}")
    if isinstance(layout, Columns):
        signs.notice_first_label(layout, table)
    return found


def check_rows(layout: Layout, chunk: FileChunk, table: Table) -> None:
    """Where rows may be ragged, refuse one that white space splits otherwise than its tabs do."""
    _check_spaces(layout, chunk)
    whole = table.original or table
    if not isinstance(layout, Columns) or layout.dialect.separator or not table.tokens:
        return
    fewest, most = _cells.width_range(whole.rows)
    if fewest == most or (layout.needs.labels == "tagged" and layout.label < 0):
        return
    widths, starts = np.diff(whole.rows), whole.cells[whole.rows[:-1], 0]
    # A first cell that is a space, or empty, leaves a short and indented row.
    is_short = (widths < most) & (starts > 0) & (whole.text[starts - 1] != ord("\n"))
    if is_short.any() and (table.original is None or b"\t" in chunk.text):
        raise whole.width_error(int(is_short.argmax()), f"others have {most}")
    if layout.dialect.verbatim or layout.dialect.delimiter or b"\t" not in chunk.text:
        return
    from pycrfpp.text.diagnostics.signs import used_columns

    usual = int(np.bincount(widths).argmax())
    odd = np.flatnonzero(widths != usual)[: 10 * ROWS]
    used = used_columns(layout, usual) | ({layout.label} if layout.needs.labelled else set())
    lines = lines_of(chunk, whole, odd)
    for token, row, line in zip(odd.tolist(), _rows.rows_of(whole, odd), lines, strict=True):
        cells = [cell.strip() for cell in line.split(b"\t")]
        if len(cells) == usual > 1 and any(row[at:][:1] != cells[at:][:1] for at in used):
            raise whole.width_error(token, f"the other rows have {usual}")


def check_score(found: OtherLabels | None, accuracy: float, is_piped: bool) -> None:
    """Refuse to score a model against tagged output.

    That has two columns of labels. It comes through a pipe, or else the model matches the last
    ten times as well as the other does.
    """
    if found and (is_piped or 1 - accuracy <= found.disagreement / 10):
        raise DataError(
            f"{found.source}: the last column seems to hold predictions, as column "
            f"{found.column} has labels too. Score tagged output without a model, "
            "or name the gold column with --label"
        )
    if is_piped and accuracy == 1:
        warn(
            "every label is the predicted one. If this is the model's output, it has no gold labels"
        )


def notice_many_labels(labels: int, tokens: int) -> None:
    """Words, taken for labels, are slow to train on and give a useless model."""
    if labels > max(100, tokens / 5):
        warn(f"there are {labels:,} labels in {tokens:,} tokens. Are they in the last column?")


@contextmanager
def remedies(layout: Layout, chunk: FileChunk) -> Iterator[None]:
    """Add the likely remedy to the error for a row of the wrong width, or a missing column."""
    try:
        yield
    except WidthError as error:
        _check_spaces(layout, chunk)
        raise DataError(f"{error}. {_remedy(layout, chunk, error)}".rstrip(". ")) from None
    except OptionError as error:
        advice = _advice(layout, chunk) * isinstance(layout, Columns)
        raise OptionError(f"{error}. {advice}".rstrip(". ")) from None


def _advice(layout: Layout, chunk: FileChunk) -> str:
    from pycrfpp.text.diagnostics.advice import advice_for

    return advice_for(chunk, layout.dialect, layout.needs)


def _remedy(layout: Layout, chunk: FileChunk, error: WidthError) -> str:
    if not isinstance(layout, Columns):
        return ""
    dialect, table, token = layout.dialect, error.table, error.token
    table = table.original or table
    row, line = table.row(token), lines_of(chunk, table, np.array([token], np.int64))[0]
    usual, is_spaced = layout.width or Sample(chunk, table).width, not dialect.separator
    advice = _advice(layout, chunk) if chunk.line == 1 else ""
    if "--layout" in advice or "--conllu" in advice:
        return advice
    if is_spaced and len(row) < usual and line[:1].isspace():
        return "If its token is a space, use --delimiter tab"
    if token == 0 and chunk.line == 1 and len(row) < usual and not (layout.header or advice):
        return "If it is a title, remove it or use --header"
    if is_spaced and len(row) != usual == line.count(b"\t") + 1 > 1:
        return "If a cell holds a space or is empty, use --delimiter tab. " + advice
    if advice:
        return advice
    if row[0].startswith(b"#") and len(row) != usual:
        return "If it is a comment, remove it"
    if layout.header and token == 0 and len(row) == 1 and dialect.verbatim:
        return "If it is a title, remove it"
    if len(row) == usual:
        return "Add the missing columns"
    if token == 0 and chunk.line == 1 and not layout.header:
        return "If it is a title, remove it or use --header"
    ragged = "" if dialect.verbatim else ". If rows do differ in width, choose with --columns"
    if is_spaced:
        return "Mend the row, or use --delimiter tab if cells hold spaces or are empty" + ragged
    return "Mend the row. Empty cells at the end of a row do not count" + ragged
