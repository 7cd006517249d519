from typing import Self, final

from pycrfpp.features.corpus import Corpus
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Doubles, Longs

@final
class MistakePass:
    def __new__(
        cls, corpus: Corpus, weights: Weights, history: Weights | None, most_firings: int
    ) -> Self: ...
    @property
    def seen(self) -> int: ...
    def run(self, order: Longs, budgets: Doubles | None, errors: Longs) -> tuple[int, float]: ...
