"""What can be asked about one parsed sequence. Each part is computed on its first use."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pycrfpp import limits
from pycrfpp.features.corpus import Corpus
from pycrfpp.inference.predictor import Decoded, Predictor
from pycrfpp.support.arrays import Doubles


class Tables(NamedTuple):
    node: Doubles  # [tokens, labels]
    path: Doubles  # [1 or tokens, labels, labels]
    alpha: Doubles
    beta: Doubles  # without the node's own score
    best: Doubles


class Result:
    def __init__(self, predictor: Predictor, corpus: Corpus, factor: float) -> None:
        self._predictor, self.corpus, self._factor = predictor, corpus, factor
        self._ranked = predictor.decode(corpus, factor=factor)

    def labels(self, rank: int) -> list[int] | None:
        """Return the labelling of this rank, if there are so many."""
        if rank >= len(self._ranked.labels):
            most = min(limits.RANKS, limits.RANKED_TOKENS // self.corpus.tokens)
            ranks = max(rank + 1, min(10 * rank, most))
            self._ranked = self._predictor.decode(self.corpus, ranks, factor=self._factor)
        if rank and self.score(rank) == -np.inf:
            return None
        labels: list[int] = self._ranked.labels[rank].tolist()
        return labels

    def score(self, rank: int) -> float:
        return self._ranked.scores.item(rank)

    @cached_property
    def normalised(self) -> Decoded:
        return self._predictor.decode(
            self.corpus, normalise=True, marginals=True, factor=self._factor
        )

    @cached_property
    def tables(self) -> Tables:
        return Tables(*self._predictor.decoder(self._factor).tables(self.corpus))
