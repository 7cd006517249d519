"""Labelled sequences of feature dicts that arrive one at a time, as in CRFsuite's trainer."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from pycrfpp import limits
from pycrfpp.errors import DataError
from pycrfpp.features._items import Walker
from pycrfpp.features._snapshot import snapshot
from pycrfpp.features.chunks import CHUNK_TOKENS
from pycrfpp.features.corpus import Batch, FeatureKeys
from pycrfpp.features.items import Sizes, batch_of, item_batch
from pycrfpp.support.arrays import Bools, Longs, offsets_of, spans
from pycrfpp.text.encodings import to_bytes
from pycrfpp.text.strings import Strings


@dataclass(frozen=True)
class Named:
    """Labelled data whose features are named already. Training takes it in place of raw data."""

    batches: list[Batch]
    vector_sizes: Sizes


class Examples:
    """Each sequence is read when it is added, so the caller may change or drop it afterwards.

    A sequence that is refused leaves no trace.
    """

    def __init__(self) -> None:
        self._batches: list[Batch] = []
        self._sizes: Sizes = {}
        self._count = 0
        # The sequences that are not yet in a batch, and their labels.
        self._walker, self._waiting = Walker(None, True), 0
        self._labels: list[bytes] = []

    def add(self, sequence: Any, labels: Iterable[str | bytes]) -> None:
        try:
            names = list(map(_encoded, labels))
        except TypeError as error:
            raise TypeError(f"sequence {self._count}: labels must be strings: {error}") from None
        if type(sequence) is not list and isinstance(sequence, Iterator):  # it may be read twice
            sequence = snapshot(sequence)
        try:
            if (tokens := self._walker.add(sequence, self._count)) != len(names):
                raise DataError(
                    f"sequence {self._count} has {tokens} tokens but {len(names)} labels"
                )
        except BaseException:
            self._walker.keep_first(self._waiting)
            raise
        if self._walker.vectors:  # a walker does not copy these, so they get a batch at once
            self._walker.keep_first(self._waiting)
            self._close_batch()
            sizes = dict(self._sizes)
            batch = item_batch([sequence], None, self._count, True, sizes)
            batch.labels, self._sizes = Strings.of(names), sizes
            self._batches.append(batch)
        else:
            self._labels += names
            self._waiting += 1
            if len(self._labels) >= CHUNK_TOKENS:
                self._close_batch()
        self._count += 1

    def _close_batch(self) -> None:
        if self._waiting:
            batch = batch_of(self._walker)
            batch.labels = Strings.of(self._labels)
            self._batches.append(batch)
            self._walker, self._waiting, self._labels = Walker(None, True), 0, []

    def named(self, chosen: Bools | None = None) -> Named:
        """Return all the sequences, or a copy of those chosen."""
        self._close_batch()
        if chosen is None:
            return Named(list(self._batches), dict(self._sizes))
        ends = np.cumsum([len(batch.sequences) - 1 for batch in self._batches], dtype=np.int64)
        parts = zip(self._batches, np.split(chosen, ends), strict=False)
        batches = [_part_of(batch, np.flatnonzero(part)) for batch, part in parts if part.any()]
        return Named(batches, dict(self._sizes))


@lru_cache(maxsize=limits.LABELS)
def _encoded(label: str | bytes) -> bytes:
    if not isinstance(label, str | bytes):
        raise TypeError(f"{label!r:.60} is not one")
    return to_bytes(label, None) if isinstance(label, str) else label


def _part_of(batch: Batch, sequences: Longs) -> Batch:
    assert batch.labels is not None
    states = batch.states
    lengths = np.diff(batch.sequences)[sequences]
    tokens = spans(batch.sequences[sequences], lengths)
    counts = np.diff(states.offsets)[tokens]
    entries = spans(states.offsets[tokens], counts)
    features = FeatureKeys(
        offsets_of(counts),
        states.keys[entries],
        None if states.values is None else states.values[entries],
        lambda indices: states.spell(entries[indices]),
    )
    return Batch(
        offsets_of(lengths),
        features,
        vectors=None if batch.vectors is None else batch.vectors[tokens],
        vector_names=batch.vector_names,
        labels=batch.labels.take(tokens),
        has_text=batch.has_text,
    )
