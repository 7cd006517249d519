from typing import Self, final

from pycrfpp.solvers.dual_state import DualState

@final
class BatchSums:
    def __new__(cls, state: DualState, edge_rows: range, node_rows: range) -> Self: ...
