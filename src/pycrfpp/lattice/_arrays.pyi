from typing import Self, final

from pycrfpp._decoder import Decoder
from pycrfpp.lattice.engine import Job, Scores
from pycrfpp.support.arrays import Doubles, Reals

def first_invalid(scores: Reals, limit: float) -> int: ...

@final
class ArrayDecoder(Decoder):
    def __new__(cls, labels: int, float64: bool) -> Self: ...
    @property
    def nbytes(self) -> int: ...
    def solve(
        self, scores: Scores, job: Job, totals: Doubles | None, first: int, last: int
    ) -> None: ...
