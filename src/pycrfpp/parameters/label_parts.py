"""Labels with parts, such as the case and the number in `subst:sg:nom:f`.

With L labels and P parts, each row of weights has L + P columns. Its score for a label is the
label's own weight plus the weights of the label's parts.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from pycrfpp import limits
from pycrfpp.errors import ModelError
from pycrfpp.support.arrays import Bools, Floats

CHARACTERS = "characters"
_FEWEST_PARTS = 4  # labels with fewer count as having so many, or each part would weigh too much


def parts_of(label: str, separator: str) -> set[str]:
    """Split a label. A character's part is named by its position too: `Nc` has `1:N` and `2:c`."""
    if separator == CHARACTERS:
        return {f"{place}:{character}" for place, character in enumerate(label, 1)}
    return set(label.split(separator)) - {""}


@dataclass(frozen=True, eq=False)
class LabelParts:
    separator: str
    names: tuple[str, ...]  # those that more labels have come first
    table: Bools  # [P, L] whether each label has each part

    @classmethod
    def of(cls, labels: Sequence[str], separator: str) -> Self:
        """Find the parts that some labels share. One that all have could not tell them apart."""
        split = [parts_of(label, separator) for label in labels]
        counts = Counter(part for parts in split for part in parts)
        shared = (name for name, count in counts.items() if 1 < count < len(labels))
        names = sorted(shared, key=lambda name: (-counts[name], name))
        limits.check(len(labels) + len(names), limits.LABELS, "labels and their parts")
        numbers = {name: number for number, name in enumerate(names)}
        table = np.zeros((len(names), len(labels)), bool)
        for label, parts in enumerate(split):
            table[[numbers[part] for part in parts if part in numbers], label] = True
        return cls(separator, tuple(names), table)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def members(self) -> Floats:
        return self.table.astype(np.float32)

    def distances(self) -> Floats:
        """Return [L, L]: in how many parts two labels differ, over the mean number of parts."""
        sizes = self.members.sum(axis=0)
        shared = np.stack([self.members[has].sum(axis=0) for has in self.table.T])
        distances: Floats = np.maximum(np.maximum.outer(sizes, sizes) - shared, 1)
        np.fill_diagonal(distances, 0)
        return distances / max(float(sizes.mean()), _FEWEST_PARTS)

    def scores(self, rows: Floats) -> Floats:
        """Return the labels' scores [n, L] for some rows of weights [n, L + P]."""
        labels = self.table.shape[1]
        scores: Floats = rows[:, :labels] + np.einsum("np,pl->nl", rows[:, labels:], self.members)
        return scores

    def contents(self) -> Mapping[str, Any]:
        table = self.table.reshape(-1).view(np.uint8)
        return {"separator": self.separator, "names": list(self.names), "table": table}

    @classmethod
    def from_contents(cls, contents: dict[str, Any]) -> Self:
        separator, names, table = contents["separator"], tuple(contents["names"]), contents["table"]
        if not names or not all(isinstance(text, str) for text in (separator, *names)):
            raise ModelError("the names of the labels' parts are missing")
        if len(set(names)) < len(names) or not isinstance(table, np.ndarray):
            raise ModelError("the table of the labels' parts is malformed")
        return cls(separator, names, table.reshape(len(names), -1) != 0)
