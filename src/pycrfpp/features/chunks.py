"""Take sequences that are in memory a chunk at a time, so that a generator is never held whole."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.features._snapshot import snapshots
from pycrfpp.features.frames import is_frame
from pycrfpp.features.matrices import Stacked, is_matrix, is_sparse
from pycrfpp.support.arrays import Longs, offsets_of, split_evenly
from pycrfpp.text.files import Path

CHUNK_TOKENS = 1 << 13  # enough to hide the cost of a call, and few enough to stay in the cache
_FULL_CHUNK_RANKS = 64  # longer n-best lists get smaller chunks, so that results take no more room


@dataclass(slots=True)
class Chunk:
    """Some sequences in memory. `start` is the first one's number in all the data."""

    sequences: Sequence[Any]
    start: int = 0
    labels: list[Any] | None = None
    documents: Longs | None = None  # the first sequence of each, if the caller marked any

    def where(self, sequence: int) -> str:
        return f"sequence {self.start + sequence}"


class Documents(Sequence[Any]):
    """Sequences that belong to documents, made from a list of lists of sequences.

    It may stand wherever a list of sequences may, and labels and results still have one entry for
    each sequence. A template with `%elsewhere` then sees a token's whole document.
    """

    __module__ = "pycrfpp"  # so that pickles use the public name

    def __init__(self, documents: Iterable[Iterable[Any]]) -> None:
        parts = []
        for document in settled(documents):
            if isinstance(document, str | bytes) or not isinstance(document, Iterable):
                raise DataError(f"a document is a list of sequences, not {type(document).__name__}")
            parts.append(list(settled(document)))
        self._sequences = [sequence for part in parts for sequence in part]
        self.offsets = offsets_of([len(part) for part in parts if part])  # [documents + 1]

    def __len__(self) -> int:
        return len(self._sequences)

    def __getitem__(self, index: Any) -> Any:
        return self._sequences[index]


def paths_in(data: Any) -> list[Path] | None:
    """Return the files that `data` names, or None if it is sequences in memory."""
    items = data if isinstance(data, list | tuple) else [data]
    return list(items) if items and all(isinstance(i, str | os.PathLike) for i in items) else None


def chunks_of(
    sequences: Iterable[Any],
    labels: Iterable[Any] | None = None,
    name: str = "labels",
    ranks: int = 1,
) -> Iterator[Chunk]:
    """Yield chunks that stay as they are, whatever a generator later does to what it yielded.

    `labels` has an entry for each sequence, and `name` is what errors call it. `ranks` is the
    size of the n-best list that each sequence will get.
    """
    if isinstance(sequences, str | bytes) or not isinstance(sequences, Iterable):
        raise DataError(f"expected a list of sequences, not {type(sequences).__name__}")
    if is_matrix(sequences) or is_frame(sequences):
        raise DataError(
            "one matrix or data frame for all sequences needs their lengths: Stacked(rows, lengths)"
        )
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable | None):
        raise DataError(
            f"{name} must be a list with an entry for each sequence, not {type(labels).__name__}"
        )
    size = max(1, CHUNK_TOKENS * _FULL_CHUNK_RANKS // max(ranks, _FULL_CHUNK_RANKS))
    entries, start = iter(settled(() if labels is None else labels)), 0
    for part, own in _parts_of(sequences, entries, size):
        chunk = Chunk(part, start, None if labels is None else own)
        if isinstance(sequences, Documents):
            first, last = np.searchsorted(sequences.offsets, [start, start + len(part)])
            chunk.documents = sequences.offsets[first:last] - start
        if labels is not None and len(own) < len(part):
            raise DataError(f"sequence {start + len(own)} has no entry in {name}")
        if name == "labels":
            _require_label_lists(chunk)
        yield chunk
        start += len(part)
    if list(islice(entries, 1)):
        raise DataError(f"there are more entries in {name} than sequences")


def settled(items: Iterable[Any]) -> Iterable[Any]:
    """Copy each item as it is made, since making the next may refill it.

    A list holds all its items at once, so they need no copy, unless they are generators.
    """
    if isinstance(items, list | tuple | np.ndarray) or hasattr(items, "iloc"):  # or a pandas Series
        if not any(issubclass(kind, Iterator) for kind in set(map(type, items))):
            return items
    elif isinstance(items, Stacked):
        return items
    return snapshots(items)


def _parts_of(
    sequences: Iterable[Any], entries: Iterator[Any], size: int
) -> Iterator[tuple[Sequence[Any], list[Any]]]:
    """Yield runs of sequences that have about `size` tokens, each with its entries."""
    if isinstance(sequences, Stacked):
        for start, stop in split_evenly(sequences.offsets, size):
            yield sequences[start:stop], list(islice(entries, stop - start))
        return
    if isinstance(sequences, Documents):
        ends = offsets_of([_length(each) or 1 for each in sequences])[sequences.offsets]
        for first, last in split_evenly(ends, size):
            start, stop = sequences.offsets[[first, last]].tolist()
            yield sequences[start:stop], list(islice(entries, stop - start))
        return
    if type(sequences) is list and set(map(type, sequences)) <= {list, tuple, str}:  # in bulk
        lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
        for start, stop in split_evenly(offsets_of(np.maximum(lengths, 1)), size):
            yield sequences[start:stop], list(islice(entries, stop - start))
        return
    part, own, tokens = [], [], 0
    for sequence in settled(sequences):
        part.append(sequence)
        for entry in entries:  # at once, since one generator may be refilling both
            own.append(entry)
            break
        try:
            tokens += len(sequence) or 1
        except TypeError:
            if isinstance(sequence, os.PathLike):
                raise DataError(
                    "give several files as a list of paths, as sorted(paths) makes"
                ) from None
            tokens += _length(sequence) or 1
        if tokens >= size:
            yield part, own
            part, own, tokens = [], [], 0
    if part:
        yield part, own


def _length(sequence: Any) -> int | None:
    """Count a sequence's tokens, or return None if it is not a collection of tokens."""
    if is_sparse(sequence):
        return int(sequence.shape[0])
    is_collection = hasattr(sequence, "__len__") and not isinstance(sequence, str | Mapping)
    return len(sequence) if is_collection else None


def _require_label_lists(chunk: Chunk) -> None:
    """Refuse one label in place of a list. A string may hold a one-letter label for each token."""
    for number, labels in enumerate(chunk.labels or ()):
        if type(labels) is list or (tokens := _length(chunk.sequences[number])) is None:
            continue
        if len(labels) != tokens if isinstance(labels, str) else not isinstance(labels, Iterable):
            raise DataError(
                f"{chunk.where(number)} has the one label {labels!r:.60}, but needs a list with a "
                f"label for each of its {tokens} tokens. The labels are a list of such lists"
            )


def paired_labels(gold: Iterable[Any], predicted: Iterable[Any]) -> tuple[list[Any], list[Any]]:
    """Return both as lists of equally long lists of labels.

    A gold labelling may be a string of one-letter labels. A predicted one may not, or else two
    flat lists of labels would be scored letter by letter.
    """
    truths, guesses, missing = list[Any](), list[Any](), object()
    for truth, guess in zip_longest(settled(gold), settled(predicted), fillvalue=missing):
        if truth is not missing:
            truths.append(truth)
        if guess is not missing:
            guesses.append(guess)
    for number, (truth, guess) in enumerate(zip(truths, guesses, strict=False)):
        if type(truth) is not list or type(guess) is not list:
            letters = isinstance(truth, str) and len(truth) == _length(guess)
            truths[number] = list(truth) if letters else _label_list(truth, "gold", number)
            guesses[number] = _label_list(guess, "predicted", number)
    if len(truths) != len(guesses):
        raise DataError(f"there are {len(truths)} gold sequences but {len(guesses)} predicted")
    for number, (wanted, given) in enumerate(zip(map(len, truths), map(len, guesses), strict=True)):
        if wanted != given:
            raise DataError(f"sequence {number} has {wanted} gold labels but {given} predicted")
    return truths, guesses


def _label_list(labels: Any, side: str, number: int) -> list[Any]:
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        raise DataError(
            f"the {side} labels need a list for each sequence, but entry {number} is the one label "
            f"{labels!r:.60}. For a single sequence, put its list inside another list"
        )
    return np.asarray(labels).reshape(-1).tolist() if is_frame(labels) else list(labels)
