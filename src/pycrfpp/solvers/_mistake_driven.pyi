from typing import Self, final

from pycrfpp.features.corpus import Corpus
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers.options import SolverOptions
from pycrfpp.support.arrays import Longs

@final
class MistakePass:
    loss: float
    capped: int
    violation: float
    def __new__(
        cls,
        corpus: Corpus,
        weights: Weights,
        history: Weights | None,
        most_firings: int,
        options: SolverOptions,
    ) -> Self: ...
    @property
    def seen(self) -> int: ...
    def run(self, order: Longs, errors: Longs) -> None: ...
