"""Find a model's labels in the cells of the label column, some of which may allow several."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pycrfpp import limits
from pycrfpp.errors import DataError
from pycrfpp.support.arrays import Floats, Ints
from pycrfpp.support.labels import Markers, as_scores
from pycrfpp.text.encodings import to_bytes, to_text
from pycrfpp.text.strings import Strings


@dataclass(frozen=True, eq=False)
class Labelling:
    labels: tuple[bytes, ...]
    mapping: Ints  # [cells] a label, or -1 - k for row k of `sets`
    sets: Floats | None  # [sets, labels] 0 where allowed, else minus infinity

    @classmethod
    def of(cls, cells: Strings, encoding: str | None, markers: Markers, sort: bool) -> Self:
        """The first label wins a tie. CRF++ sorts them, and CRFsuite keeps the order first seen."""
        if not markers.either:
            what = "labels (is the label in the last column?)"
            limits.check(len(cells) - bool(markers.unknown), limits.LABELS, what)
        choices = [markers.choices(to_text(cell, encoding)) for cell in cells]
        seen = dict.fromkeys(to_bytes(label, encoding) for some in choices for label in some or ())
        labels = sorted(seen) if sort else list(seen)
        if not labels:
            raise DataError("every label of the training data is unknown")
        limits.check(len(labels), limits.LABELS, "labels")
        numbers = {to_text(label, encoding): number for number, label in enumerate(labels)}
        mapping, sets = [], []
        for some in choices:
            allowed = [numbers[label] for label in some or numbers]
            if some and len(some) == 1:
                mapping.append(allowed[0])
            else:
                sets.append(np.isin(range(len(labels)), allowed))
                mapping.append(-len(sets))
        scores = as_scores(np.array(sets)) if sets else None
        return cls(tuple(labels), np.array(mapping, np.int32), scores)

    def take(self, cells: Ints) -> Self:
        return replace(self, mapping=self.mapping[cells])
