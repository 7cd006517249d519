from typing import Self, final

from pycrfpp.solvers.dual_state import DualState

@final
class BatchSums:
    def __new__(cls, state: DualState, features: list[range]) -> Self: ...
