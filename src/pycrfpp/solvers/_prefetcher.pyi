from typing import Self, final

from pycrfpp.solvers.dual_state import DualState

@final
class Prefetcher:
    def __new__(cls, state: DualState) -> Self: ...
