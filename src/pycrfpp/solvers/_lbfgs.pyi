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
    weights: Floats, gradient: Floats, l1: float, out: Floats, start: int, stop: int
) -> None: ...
def differences(
    weights: Floats,
    old_weights: Floats,
    gradient: Floats,
    old_gradient: Floats,
    free_only: bool,
    move: Floats,
    change: Floats,
    start: int,
    stop: int,
) -> None: ...
def history_products(
    moves: Floats,
    changes: Floats,
    diagonal: Floats,
    slope: Floats,
    change: Floats,
    start: int,
    stop: int,
) -> Doubles: ...
def combine_history(
    moves: Floats,
    changes: Floats,
    diagonal: Floats,
    slope: Floats,
    move_factors: Doubles,
    change_factors: Doubles,
    length: float,
    weights: Floats | None,
    out: Floats,
    start: int,
    stop: int,
) -> float: ...
def advance(
    weights: Floats,
    direction: Floats,
    length: float,
    stop_at_zero: bool,
    out: Floats,
    start: int,
    stop: int,
) -> None: ...
def slope_along(
    weights: Floats, gradient: Floats, l1: float, direction: Floats, start: int, stop: int
) -> float: ...
