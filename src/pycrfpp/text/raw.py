"""Read the raw texts in which entities are to be found."""

from collections.abc import Iterable, Iterator
from typing import Any

from pycrfpp.text.annotations import text_of
from pycrfpp.text.dialect import Dialect, Needs
from pycrfpp.text.files import FileChunk, Path, check_sequence_bytes
from pycrfpp.text.layouts.jsonl import objects_of
from pycrfpp.text.reader import Reader

Record = dict[str, Any]  # has a "text"


def read_texts(
    paths: Iterable[Path], layout: str | None, encoding: str | None
) -> Iterator[list[Record] | None]:
    """Yield texts a few at a time, and None before waiting on a pipe.

    Each file is one text, unless the layout is "lines" or "spans". Its line ends become Unix's.
    """
    cutter = Reader([], Dialect(encoding, layout="spans"), Needs(encoding="utf-8")).cutter
    for path in paths:
        if layout:
            yield from (_records(chunk, layout) if chunk else None for chunk in cutter.read(path))
            continue
        whole = bytearray()
        for chunk in filter(None, cutter.read(path)):
            whole += chunk.text
            check_sequence_bytes(len(whole), chunk.source, 1)
        yield [{"text": whole.decode()}]


def _records(chunk: FileChunk, layout: str) -> list[Record]:
    if layout == "lines":
        return [{"text": line} for line in chunk.text.decode().split("\n")[:-1]]
    return [
        value | {"text": text_of(value, f"{chunk.source}:{chunk.line + number}")}
        for number, value in objects_of(chunk, "utf-8")
    ]
