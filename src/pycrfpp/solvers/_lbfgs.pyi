from pycrfpp.support.arrays import Doubles, Floats, Longs, Reals

def inner(a: Reals, b: Reals) -> float: ...
def penalty(
    weights: Reals,
    offsets: Longs | None,
    labels: int,
    l2: Floats,
    l1: float,
    gradient: Reals | None,
    start: int,
    stop: int,
) -> float: ...
def steepest(
    weights: Reals, gradient: Reals, l1: float, out: Reals, start: int, stop: int
) -> None: ...
def differences(
    weights: Reals,
    old_weights: Reals,
    gradient: Reals,
    old_gradient: Reals,
    free_only: bool,
    move: Reals,
    change: Reals,
    start: int,
    stop: int,
) -> None: ...
def history_products(
    moves: Reals,
    changes: Reals,
    diagonal: Floats,
    slope: Reals,
    change: Reals,
    start: int,
    stop: int,
) -> Doubles: ...
def combine_history(
    moves: Reals,
    changes: Reals,
    diagonal: Floats,
    slope: Reals,
    move_factors: Doubles,
    change_factors: Doubles,
    length: float,
    weights: Reals | None,
    out: Reals,
    start: int,
    stop: int,
) -> float: ...
def advance(
    weights: Reals,
    direction: Reals,
    length: float,
    stop_at_zero: bool,
    out: Reals,
    start: int,
    stop: int,
) -> None: ...
def slope_along(
    weights: Reals, gradient: Reals, l1: float, direction: Reals, start: int, stop: int
) -> float: ...
