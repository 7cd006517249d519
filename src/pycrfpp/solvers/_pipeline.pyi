from typing import Self, final

from pycrfpp.solvers._batch_sums import BatchSums
from pycrfpp.solvers.dual_state import DualState
from pycrfpp.support.arrays import Longs

GREATEST_DEPTH: int

@final
class Pipeline:
    def __new__(cls, state: DualState, sums: BatchSums, depth: int, threads: int) -> Self: ...
    @property
    def turns(self) -> int: ...
    def start(self, order: Longs, bounds: Longs, size: int, ends_sweep: bool) -> None: ...
    def run(self, thread: int, stop: int, pace: float = ...) -> None: ...
