from typing import Self, final

from pycrfpp.features.corpus import Corpus
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers.packing import PackedWeights

@final
class Likelihood:
    def __new__(cls, corpus: Corpus, layout: PackedWeights) -> Self: ...
    def evaluate(
        self,
        weights: Weights,
        first: int,
        last: int,
        with_gradient: bool,
        curvature: bool,
        count_errors: bool,
    ) -> tuple[float, int, int]: ...
    def scatter(self, target: Weights, part: int, parts: int) -> None: ...
