from typing import Self, final

from pycrfpp.features.corpus import Firings
from pycrfpp.solvers._barrier import Barrier
from pycrfpp.solvers.dual_state import DualState, ProximalWeights
from pycrfpp.support.arrays import Floats, Longs

LARGEST_TEAM: int

@final
class Portion:
    def __new__(cls, state: DualState, summed: list[range]) -> Self: ...
    def prepare(self, size: int, blocks: int, firings: int) -> None: ...

def move_centres(
    state: ProximalWeights, rate: float, growth: float, first: int, last: int
) -> float: ...
def sum_steps(firings: Firings, steps: Floats, least: float, out: Floats) -> None: ...
def run(
    portions: list[Portion], thread: int, barrier: Barrier, order: Longs, bounds: Longs
) -> int: ...
