# These methods are for Cython, and _agreeing.pxd declares them.

from typing import Self, final

from pycrfpp.features.corpus import Corpus
from pycrfpp.solvers.packing import PackedWeights

@final
class AgreeingLabellings:
    def __new__(cls, corpus: Corpus, weights: PackedWeights) -> Self: ...
