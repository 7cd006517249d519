"""Millions of byte strings in two arrays."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pycrfpp.support.arrays import Bytes, Longs, offsets_of
from pycrfpp.text._cells import find_byte, join_spans


@dataclass(frozen=True, slots=True, eq=False)
class Strings:
    """String i is text[offsets[i]:offsets[i + 1]]."""

    text: Bytes
    offsets: Longs

    @classmethod
    def of(cls, strings: Iterable[bytes]) -> Self:
        items = list(strings)
        return cls(np.frombuffer(b"".join(items), np.uint8), offsets_of(list(map(len, items))))

    @classmethod
    def from_spans(cls, text: Bytes, starts: NDArray[Any], stops: NDArray[Any]) -> Self:
        offsets = offsets_of(stops - starts)
        return cls(join_spans(text, starts.astype(np.int64), offsets), offsets)

    @classmethod
    def joined(cls, parts: Sequence["Strings"]) -> Self:
        if len(parts) == 1:
            return cls(parts[0].text, parts[0].offsets)
        offsets, count = np.zeros(sum(map(len, parts)) + 1, np.int64), 0
        for part in parts:
            np.add(part.offsets[1:], offsets[count], out=offsets[count + 1 :][: len(part)])
            count += len(part)
        return cls(np.concatenate([part.text for part in parts]), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> bytes:
        return self.text[self.offsets[index] : self.offsets[index + 1]].tobytes()

    def __iter__(self) -> Iterator[bytes]:
        text = self.text.tobytes()
        return (text[start:stop] for start, stop in pairwise(self.offsets.tolist()))

    def lengths(self) -> Longs:
        return np.diff(self.offsets)

    def take(self, indices: NDArray[Any]) -> Self:
        return self.from_spans(self.text, self.offsets[indices], self.offsets[indices + 1])

    def first_with(self, byte: bytes) -> bytes | None:
        """Return the first string that holds this byte."""
        position = find_byte(self.text, ord(byte))
        if position < 0:
            return None
        return self[int(np.searchsorted(self.offsets, position, "right")) - 1]

    def without(self, byte: bytes) -> Self:
        """Return the strings with this byte taken out of them."""
        dropped = np.flatnonzero(self.text == ord(byte))
        offsets = self.offsets - np.searchsorted(dropped, self.offsets)
        return type(self)(np.delete(self.text, dropped), offsets)
