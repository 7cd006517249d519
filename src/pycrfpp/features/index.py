"""The feature index: from the key of a name to its number, in the order first seen."""

from typing import Self

import numpy as np

from pycrfpp import limits
from pycrfpp.features._keys import hash_strings
from pycrfpp.features._table import KeyTable
from pycrfpp.support.arrays import Ints, Keys, Longs
from pycrfpp.text.strings import Strings

_STRIDE = 1 << 16  # keys inserted between checks for room


class Index:
    def __init__(self, expected: int = 0) -> None:
        self.table = KeyTable(1, expected)

    @property
    def size(self) -> int:
        return self.table.size

    @classmethod
    def of(cls, names: Strings) -> Self:
        """Index some names. If they are distinct, each one's number is its position."""
        index = cls(len(names))
        for start in range(0, len(names), _STRIDE):  # all the keys would double the memory
            index.add(hash_strings(Strings(names.text, names.offsets[start:][: _STRIDE + 1])))
        return index

    def find(self, keys: Keys) -> Ints:
        """Return each key's number, or -1."""
        return self.table.find(keys)

    def find_names(self, names: Strings) -> Ints:
        return self.find(hash_strings(names))

    def add(self, keys: Keys) -> tuple[Ints, Longs]:
        """Return each key's number, and the indices at which new keys first stand."""
        numbers = np.empty(len(keys), np.int32)
        firsts = [np.empty(0, np.int64)]
        for start in range(0, len(keys), _STRIDE):
            part = slice(start, start + _STRIDE)
            limits.check(self.size + len(keys[part]), limits.ROWS // 2, "distinct features")
            firsts.append(self.table.number(keys[part], numbers[part]) + start)
        return numbers, np.concatenate(firsts)


def distinct(strings: Strings) -> tuple[Strings, Ints]:
    """Return the distinct strings, and each string's place among them."""
    numbers, firsts = Index().add(hash_strings(strings))
    return strings.take(firsts), numbers
