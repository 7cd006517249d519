from typing import final

from pycrfpp.features.corpus import Corpus
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Doubles

@final
class PreciseLikelihood:
    def __init__(self, corpus: Corpus, weights: Weights, gradient: Doubles | None) -> None: ...
    def evaluate(self, first: int, last: int, marginals: Doubles | None = None) -> float: ...
    def multiply(self, first: int, last: int, along: PreciseLikelihood) -> None: ...
