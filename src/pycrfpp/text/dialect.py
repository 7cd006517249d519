"""The one reader of column files: how a file is laid out, and the table that a block holds."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from pycrfpp.errors import DataError, OptionError
from pycrfpp.settings import Settings, option
from pycrfpp.text import _cells, conllu, encodings
from pycrfpp.text.blocks import BLOCK_BYTES, Block, Path, read_blocks
from pycrfpp.text.table import Table

DELIMITERS = {"tab": "\t", "comma": ",", "semicolon": ";"}
_QUOTED = re.compile(rb'"((?:[^"]|"")+)"')

NumberedRows = Iterator[tuple[int, list[bytes]]]  # an empty row ends a sequence


@dataclass(frozen=True)
class Dialect(Settings):
    encoding: str | None = option(
        None, "the text encoding; needed only for UTF-16 files, or to give a str to a model "
        "that is not in UTF-8", metavar="NAME"
    )  # fmt: skip
    delimiter: str | None = option(
        None, "split columns at this and not at white space, and read quoted cells",
        choices=tuple(DELIMITERS)
    )  # fmt: skip
    header: bool = option(False, "skip the first line of each file")
    conllu: str | None = option(
        None, "read CoNLL-U, with this field as the label; the columns are the fields from "
        "FORM on", choices=conllu.FIELDS
    )  # fmt: skip

    def __post_init__(self) -> None:
        names = {symbol: name for name, symbol in DELIMITERS.items()}
        if isinstance(self.delimiter, str) and self.delimiter in names:
            object.__setattr__(self, "delimiter", names[self.delimiter])
        super().__post_init__()
        if self.encoding is not None:
            object.__setattr__(self, "encoding", encodings.canonical(self.encoding))
        if self.conllu and (self.delimiter or self.header):
            raise OptionError("a CoNLL-U file takes neither a delimiter nor a header")

    @property
    def filler(self) -> bytes:
        """The bytes of a line that is sure to end a sequence."""
        return DELIMITERS[self.delimiter].encode() if self.delimiter else b" \t\r"

    def recoding(self, model_encoding: str | None) -> tuple[str, str] | None:
        target = model_encoding or encodings.for_cells(self.encoding)
        return (self.encoding, target) if target and self.encoding not in (None, target) else None

    def blocks(
        self, paths: Iterable[Path], model_encoding: str | None = None, size: int = BLOCK_BYTES
    ) -> Iterator[Block | None]:
        for path in paths:
            yield from read_blocks(path, self.filler, self.recoding(model_encoding), size)

    def table(self, block: Block) -> Table:
        if self.header and block.line == 1:
            block = replace(block, text=block.text[block.text.index(b"\n") :])
        if self.conllu:
            return _table_of(conllu.rows(block, self.conllu), block)
        if self.delimiter == "tab":
            return _table_of(_tab_rows(block), block)
        if self.delimiter:
            return _table_of(_csv_rows(block, DELIMITERS[self.delimiter]), block)
        text = np.frombuffer(block.text, np.uint8)
        cells, rows, sequences, lines = _cells.split(text)
        return Table(text, cells, rows, sequences, False, block.source, block.line, lines, True)


def _tab_rows(block: Block) -> NumberedRows:
    """Split at each tab. Corpora hold bare quotes, so only a well-formed quoted cell loses them."""
    for number, line in enumerate(block.text.split(b"\n")):
        row = line.split(b"\t")
        if b'"' in line:
            matches = zip(row, map(_QUOTED.fullmatch, row), strict=True)
            row = [match[1].replace(b'""', b'"') if match else cell for cell, match in matches]
        yield number, row


def _csv_rows(block: Block, delimiter: str) -> NumberedRows:
    # Latin-1 maps bytes to characters one to one, so any encoding passes through.
    reader = csv.reader(block.text.decode("latin-1").split("\n"), delimiter=delimiter, strict=True)
    number = 0
    try:
        for row in reader:
            if reader.line_num != number + 1 or any("\t" in cell for cell in row):
                raise csv.Error("a cell holds a tab or a line break")
            yield number, [cell.encode("latin-1") for cell in row]
            number += 1
    except csv.Error as error:
        where = f"{block.source}:{block.line + number}"
        raise DataError(f'{where}: {error}. Is a quote left open? The token " is """"') from None


def _table_of(numbered: NumberedRows, block: Block) -> Table:
    rows = list(numbered)
    one_column = all(len(row) <= 1 for _, row in rows)  # only then is a line of spaces a token
    sequences: list[list[list[bytes]]] = [[]]
    lines = []
    for number, row in rows:
        content = b"".join(row)
        if content if one_column else content.strip():
            while not row[-1].strip(b" ") and len(row) > 1:
                row.pop()
            sequences[-1].append([cell.strip(b" \r") or cell for cell in row])
            lines.append(number)
        elif sequences[-1]:
            sequences.append([])
    table = Table.of(filter(None, sequences))
    return replace(table, source=block.source, start=block.line, lines=np.array(lines, np.int32))
