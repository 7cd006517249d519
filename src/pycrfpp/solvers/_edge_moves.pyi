# The methods of EdgeMoves are for Cython, and _edge_moves.pxd declares them.

from typing import Any, Self, final

from pycrfpp._scorer import Scorer
from pycrfpp.support.arrays import Longs
from pycrfpp.support.storage import Storage

MOST_LABELS: int
TOKEN_FLOATS: int

@final
class EdgeResiduals:
    def __new__(cls, starts: Longs, labels: int, storage: Storage) -> Self: ...
    def scale(self, factor: float) -> None: ...

@final
class EdgeMoves:
    def __new__(cls, scorer: Scorer, state: Any, room: dict[str, object]) -> Self: ...
