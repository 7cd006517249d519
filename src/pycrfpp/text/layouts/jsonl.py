"""JSON lines: an object for each sequence, with lists of tokens and of labels under some keys.

Tagging adds a list of labels under the key "predicted".
"""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.support.arrays import offsets_of
from pycrfpp.text.encodings import shown, to_text
from pycrfpp.text.files import FileChunk
from pycrfpp.text.layouts import skipping
from pycrfpp.text.layouts.base import Layout, grid_table
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

PREDICTED = "predicted"
_PREDICTED_KEY = json.dumps(PREDICTED).encode()
_TOKEN_KEYS = ("tokens", "words", "token", "word", "text", "sentence")
_LABEL_KEY = re.compile(r"(?i)label|tag|ner|pos")


class JsonLines(Layout):
    def begin(self, head: FileChunk) -> None:
        """Settle the keys by the first object that has any list."""
        dialect, needs = self.dialect, self.needs
        number, first = next(
            (each for each in objects_of(head, self.encoding) if _lists(each[1])), (0, {})
        )
        where, lists = f"{head.source}:{head.line + number}", _lists(first)
        offered = f"Its lists are {', '.join(map(repr, lists)) or 'none'}"
        self._keys = dialect.column_names or [key for key in _TOKEN_KEYS if key in lists][:1]
        if not self._keys and not head.text.isspace():
            raise DataError(f"{where}: name the key of the tokens with --columns. {offered}")
        self._label = dialect.label
        if not self._label and first:
            others = [key for key in lists if key not in (*self._keys, PREDICTED)]
            likely = [key for key in others if _LABEL_KEY.search(key)] or others
            if len(likely) == 1:
                self._label = likely[0]
            elif needs.labelled:
                raise DataError(f"{where}: name the key of the labels with --label. {offered}")
        gold = first.get(self._label or "")
        self._has_numbers = isinstance(gold, list) and all(type(each) is int for each in gold[:1])
        if needs.labelled:
            self._keys += [self._label or "labels"] + [PREDICTED] * (needs.labels == "tagged")

    def table(self, chunk: FileChunk) -> Table:
        objects = list(objects_of(chunk, self.encoding))
        lists: list[list[Any]] = [[value.get(key) for _, value in objects] for key in self._keys]
        are_lists = all(set(map(type, each)) <= {list} for each in lists)
        sizes = [list(map(len, each)) for each in lists] if are_lists else []
        if not are_lists or any(each != sizes[0] for each in sizes):
            raise self._uneven(chunk, objects)
        lengths = np.array(sizes[0] if sizes else [0] * len(objects), np.int64)
        lines = np.repeat(np.array([number for number, _ in objects], np.int32), lengths)
        columns = [list(chain.from_iterable(each)) for each in lists]
        try:
            packed = Table.of(columns, self.encoding)
        except DataError:
            packed = None
        if packed is None or packed.tokens != len(packed.cells) or b"\\u0000" in chunk.text:
            spelled = [self._spelled(column, lines, chunk) for column in columns]
            packed = Table.of(spelled, self.encoding)
        cells = packed.cells.reshape(len(self._keys), len(lines), 2).swapaxes(0, 1)
        text = np.append(packed.text, np.uint8(ord("\n")))
        table = grid_table(text, cells, offsets_of(lengths[lengths > 0]), lines, chunk)
        return skipping.without_docstart(chunk, table)

    def _uneven(self, chunk: FileChunk, objects: list[tuple[int, dict[str, Any]]]) -> DataError:
        """Make the error for the first object whose lists are missing or differ in length."""
        number, value, key = next(
            (number, value, key)
            for number, value in objects
            for key in self._keys
            if not isinstance(value.get(key), list) or len(value[key]) != len(value[self._keys[0]])
        )
        fault = f"has {len(value[key])} items" if key in _lists(value) else "is no list"
        return DataError(
            f"{chunk.source}:{chunk.line + number}: {key!r} {fault}, and it must have one item for "
            f"each token. The keys are {', '.join(map(repr, value))}"
        )

    def _spelled(self, column: list[Any], lines: Any, chunk: FileChunk) -> list[bytes]:
        """Spell numbers, which Hugging Face writes for labels, and refuse what is no cell."""
        spelling: dict[Any, bytes] = {}
        if set(map(type, column)) == {int}:
            spelling = {number: b"%d" % number for number in set(column)}
            return list(map(spelling.__getitem__, column))
        cells = []
        for token, value in enumerate(column):
            try:
                if isinstance(value, list | dict | None) or "\0" in str(value):
                    raise ValueError
                cells.append(str(value).encode(self.encoding or "utf-8"))
            except ValueError:
                raise DataError(
                    f"{chunk.source}:{chunk.line + lines[token]}: {value!r:.60} is not a number, "
                    f"or a string in {self.encoding or 'utf-8'}. Name the lists of tokens and of "
                    "labels with --columns and --label"
                ) from None
        return cells

    def write(self, chunk: FileChunk, table: Table, labels: Strings) -> bytes:
        assert table.lines is not None
        cells = list(labels)
        spelling = {cell: self._dumped(self._value_of(cell)) for cell in set(cells)}
        predicted: dict[int, list[bytes]] = {}
        numbers = table.lines[table.sequences[:-1]].tolist()
        for number, some in zip(numbers, table.split([spelling[c] for c in cells]), strict=True):
            predicted.setdefault(number, []).extend(some)
        lines = chunk.text.split(b"\n")
        for number, line in enumerate(lines):
            if (end := line.rfind(b"}")) >= 0:
                some = predicted.get(number, [])
                if _PREDICTED_KEY in line or b"-DOCSTART-" in line:
                    lines[number] = self._rewritten(line, some)
                else:  # all else stays as it was, to the byte
                    lines[number] = b"%s, %s: [%s]}" % (
                        line[:end],
                        _PREDICTED_KEY,
                        b", ".join(some),
                    )
        return b"\n".join(lines)

    def _rewritten(self, line: bytes, labels: list[bytes]) -> bytes:
        """Replace an earlier prediction, and keep the lists in step across a -DOCSTART-."""
        value = json.loads(to_text(line, self.encoding).strip())
        some = [json.loads(to_text(label, self.encoding)) for label in labels]
        gold = value.get(self._label)
        for at, token in enumerate(value[self._keys[0]]):
            if str(token).startswith("-DOCSTART-"):
                some.insert(at, gold[at] if isinstance(gold, list) and gold[at:] else "O")
        return self._dumped(value | {PREDICTED: some})

    def _value_of(self, label: bytes) -> str | int:
        is_number = self._has_numbers and re.fullmatch(rb"-?[1-9]\d{,17}|0", label)
        return int(label) if is_number else to_text(label, self.encoding)

    def _dumped(self, value: Any) -> bytes:
        try:
            return json.dumps(value, ensure_ascii=False).encode(self.encoding or "utf-8")
        except UnicodeError:
            return json.dumps(value).encode()


def _lists(value: dict[str, Any]) -> list[str]:
    return [key for key, each in value.items() if isinstance(each, list)]


def objects_of(chunk: FileChunk, encoding: str | None) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each object, with its line's number within the chunk."""
    decode = json.JSONDecoder().raw_decode
    for number, line in enumerate(chunk.decoded(encoding or "utf-8").split("\n")):
        if line := line.strip():
            try:
                value, end = decode(line)
            except (ValueError, RecursionError):
                value, end = None, 0
            if end < len(line) or not isinstance(value, dict):
                raise DataError(
                    f"{chunk.source}:{chunk.line + number}: {shown(line.encode())} is not a "
                    "JSON object. Each line must be a whole one"
                )
            yield number, value
