from typing import final

from pycrfpp.features.corpus import Corpus
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Doubles

@final
class PreciseMatrix:
    def __init__(self, corpus: Corpus, layout: Weights, values: Doubles, scatter: bool) -> None: ...

@final
class PreciseScorer:
    def __init__(self, corpus: Corpus, weights: Weights) -> None: ...

@final
class PreciseLikelihood:
    def __init__(self, corpus: Corpus, weights: Weights, gradient: Doubles | None) -> None: ...
    def evaluate(self, first: int, last: int) -> float: ...
    def find_marginals(self, first: int, last: int, out: Doubles) -> None: ...
    def multiply(self, first: int, last: int, vector: Weights) -> None: ...
