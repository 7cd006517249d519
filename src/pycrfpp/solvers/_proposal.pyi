# A proposal's methods are for Cython, and _proposal.pxd declares them.

from typing import Self, final

from pycrfpp.solvers.dual_state import DualState

@final
class Proposal:
    def __new__(
        cls, state: DualState, room: dict[str, object], sibling: Proposal | None = ...
    ) -> Self: ...
