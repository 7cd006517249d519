"""python-crfsuite's ItemSequence."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pycrfpp.features._items import HashedTokens, Walker
from pycrfpp.features._snapshot import snapshot
from pycrfpp.features.items import batch_of
from pycrfpp.support.arrays import arange
from pycrfpp.text.encodings import to_text


class ItemSequence:
    """A checked copy of a sequence's features, which can be used wherever the sequence can.

    >>> ItemSequence([["bias"], {"word": "cat", "next": {"length": 3}}]).items()
    [{'bias': 1.0}, {'word:cat': 1.0, 'next:length': 3.0}]
    """

    __module__ = "pycrfpp.crfsuite"  # so that pickles use the public name

    def __init__(self, pyseq: Any) -> None:
        self._tokens = HashedTokens(pyseq)

    def items(self) -> list[dict[str, float]]:
        """Return each token's features under their full names, with their values."""
        values: list[float] = []
        walker = Walker(None, True, values)
        walker.add(self._tokens, 0)
        batch = batch_of(walker)
        names = [to_text(name, None) for name in batch.states.spell(arange(len(values)))]
        items = [
            dict(zip(names[start:stop], values[start:stop], strict=True))
            for start, stop in pairwise(batch.states.offsets.tolist())
        ]
        if batch.vectors is not None and batch.vector_names is not None:
            names = [to_text(name, None) for name in batch.vector_names]
            for item, vector in zip(items, batch.vectors.tolist(), strict=True):
                item.update(zip(names, vector, strict=True))
        return items

    def __iter__(self) -> Iterator[Any]:
        return map(snapshot, self._tokens)

    def __len__(self) -> int:
        return len(self._tokens)

    def __repr__(self) -> str:
        return f"<ItemSequence of size {len(self)}>"


def tokens_of(xseq: Any) -> Any:
    """Return what an ItemSequence holds, which needs no copy, or else `xseq` itself."""
    return xseq._tokens if type(xseq) is ItemSequence else xseq
