from typing import Any, Self, final

from pycrfpp._decoder import Decoder
from pycrfpp.features.corpus import Corpus
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Doubles, Floats, Ints

@final
class CorpusDecoder(Decoder):
    def __new__(cls, weights: Weights, factor: float, bounds: Floats | None) -> Self: ...
    @property
    def factor(self) -> float: ...
    def decode(
        self, corpus: Corpus, ranks: int, normalise: bool, with_marginals: bool
    ) -> tuple[Ints, Doubles, Doubles | Any, Floats | Any]: ...
    def tables(self, corpus: Corpus) -> tuple[Doubles, Doubles, Doubles, Doubles, Doubles]: ...
