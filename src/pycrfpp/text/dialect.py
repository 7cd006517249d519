"""The one reader of column files: how a file is laid out, and the table that a block holds."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pycrfpp.errors import DataError, OptionError
from pycrfpp.support.settings import Settings, option
from pycrfpp.text import _cells, _delimited, conllu, encodings
from pycrfpp.text.blocks import BLOCK_BYTES, GZIP_MAGIC, Block, Path, read_blocks
from pycrfpp.text.encodings import shown
from pycrfpp.text.table import Table

DELIMITERS = {"tab": "\t", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Dialect(Settings):
    encoding: str | None = option(
        None,
        "the text encoding; needed for UTF-16, and for other text than UTF-8 if macros read its "
        "characters or the model is in another encoding",
        metavar="NAME",
    )
    delimiter: str | None = option(
        None,
        "split columns at this, and read quoted cells; the default, space, is runs of white space",
        choices=(*DELIMITERS, "space"),
    )
    header: bool = option(False, "skip the first row of each file")
    conllu: str | None = option(
        None,
        "read CoNLL-U, with this field as the label; the columns are the fields from FORM on",
        choices=conllu.FIELDS,
    )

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
    def separator(self) -> bytes:
        """The one byte between cells, or nothing if white space parts them."""
        return DELIMITERS.get(self.delimiter or "", "").encode()

    @property
    def filler(self) -> bytes:
        """The bytes of a line that is sure to end a sequence."""
        return self.separator or b" \t\r"

    @property
    def record(self) -> dict[str, str | bool]:
        """What a model keeps of how its training files were read."""
        options = {"delimiter": self.delimiter, "conllu": self.conllu, "header": self.header}
        return {name: value for name, value in options.items() if value}

    def forgotten(self, record: Mapping[str, Any], block: Block) -> str | None:
        """Name an option of a model's record that this lacks, and that the block seems to need."""
        if self.delimiter or self.conllu:
            return None
        if block.line == 1 and record.get("conllu") in conllu.FIELDS and conllu.has_words(block):
            return f"--conllu {record['conllu']}"
        for name, symbol in DELIMITERS.items():
            unlike = b" " if name == "tab" else symbol.encode()  # white space splits at tabs too
            if record.get("delimiter") == name and unlike in block.text:
                return f"--delimiter {name}" + " --header" * bool(record.get("header"))
        return None

    def recoding(self, model_encoding: str | None) -> tuple[str, str] | None:
        target = model_encoding or encodings.for_cells(self.encoding)
        return (self.encoding, target) if target and self.encoding not in (None, target) else None

    def _assumed(self, model_encoding: str | None) -> str:
        return encodings.for_cells(self.encoding or model_encoding) or "utf-8"

    def can_divide(self, head: bytes, model_encoding: str | None) -> bool:
        """Whether the parts of a file that starts with `head` can be read without that start."""
        disputed = head.startswith(BOM_UTF8) and self._assumed(model_encoding) != "utf-8"
        return not (head.startswith(GZIP_MAGIC) or self.recoding(model_encoding) or disputed)

    def blocks(
        self, paths: Iterable[Path], model_encoding: str | None = None, size: int = BLOCK_BYTES
    ) -> Iterator[Block | None]:
        assumed = self._assumed(model_encoding)
        for path in paths:
            for block in read_blocks(path, self.filler, self.recoding(model_encoding), size):
                if block and block.marked and assumed != "utf-8" and not block.text.isascii():
                    raise DataError(
                        f"{block.source}:1: it starts with UTF-8's byte-order mark, but would be "
                        f"read as {assumed}. Use --encoding utf-8"
                    )
                yield block

    def table(self, block: Block, columns: int = 0) -> Table:
        """`columns` is how many a model reads, if the rows need not end with a label."""
        table = self._table(block, columns)
        table.has_text = self.encoding is not None and not block.text.isascii()
        return table

    def _table(self, block: Block, columns: int) -> Table:
        if self.conllu:
            return conllu.table(block, self.conllu)
        if block.line > 1:
            return self._split(block, columns)
        if self.separator and block.text.startswith(b"sep=%s\n" % self.separator):  # Excel's hint
            block = _without_line(block, 0)
        table = self._split(block, 0 if self.header else columns)
        if not (self.header and table.tokens):
            return table
        assert table.lines is not None
        number = int(table.lines[0])
        padded = block.text.split(b"\n", number + 1)[number].endswith(self.separator)
        if self.separator and table.rows[1] == 1 and (padded or len(table.cells) > table.tokens):
            if table.apparent_delimiter():
                raise table.refusal(0, "it seems to hold several", 1)
            raise DataError(
                f"{table.where(0)}: {shown(table.row(0)[0])} has one column, so it is a title and "
                "not the header. Remove it"
            )
        return replace(self._split(_without_line(block, number), columns), header=table.row(0))

    def _split(self, block: Block, columns: int) -> Table:
        if self.separator:
            text, cells, rows, sequences, lines = _delimited.split(
                block, self.separator[0], columns
            )
        else:
            text = np.frombuffer(block.text, np.uint8)
            cells, rows, sequences, lines = _cells.split(text)
        return Table(
            text, cells, rows, sequences, False, block.source, block.line, lines, not self.separator
        )


def _without_line(block: Block, number: int) -> Block:
    """Empty a line, so that the others keep their numbers."""
    lines = block.text.split(b"\n", number + 1)
    lines[number] = b""
    return replace(block, text=b"\n".join(lines))
