from typing import Any

from typing_extensions import disjoint_base

from pycrfpp._decoder import Decoder
from pycrfpp.features.corpus import Corpus
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Doubles, Floats, Ints

@disjoint_base
class CorpusDecoder(Decoder):
    def __init__(
        self, weights: Weights, factor: float, bounds: Floats | None, members: Floats | None = None
    ) -> None: ...
    @property
    def factor(self) -> float: ...
    def set_factor(self, factor: float) -> int: ...
    def decode(
        self, corpus: Corpus, ranks: int, normalise: bool, with_marginals: bool
    ) -> tuple[Ints, Doubles, Doubles | Any, Floats | Any]: ...
    def tables(self, corpus: Corpus) -> tuple[Doubles, Doubles, Doubles, Doubles, Doubles]: ...
