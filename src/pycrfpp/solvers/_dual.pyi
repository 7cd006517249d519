from pycrfpp.features.corpus import Firings
from pycrfpp.solvers.dual_state import ProximalWeights
from pycrfpp.support.arrays import Floats

def move_centres(
    state: ProximalWeights, rate: float, growth: float, first: int, last: int
) -> float: ...
def sum_steps(firings: Firings, steps: Floats, least: float, out: Floats) -> None: ...
