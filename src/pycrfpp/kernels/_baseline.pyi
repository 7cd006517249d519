# _engine.pyx, as compiled for any CPU. The other variants have the same interface.

from typing import Any, Self, final

from pycrfpp.features.corpus import Corpus
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Doubles, Floats, Ints, Longs

@final
class Decoder:
    def __new__(cls, weights: Weights, factor: float, bounds: Floats | None) -> Self: ...
    @property
    def factor(self) -> float: ...
    def decode(
        self, corpus: Corpus, ranks: int, normalise: bool, with_marginals: bool
    ) -> tuple[Ints, Doubles, Doubles | None, Floats | None]: ...
    def tables(self, corpus: Corpus) -> tuple[Doubles, Doubles, Doubles, Doubles, Doubles]: ...

@final
class Likelihood:
    def __new__(cls, corpus: Corpus, labels: int) -> Self: ...
    def evaluate(
        self,
        weights: Weights,
        first: int,
        last: int,
        target: Weights | None = None,
        curvature: bool = False,
        count_errors: bool = False,
    ) -> tuple[float, int, int]: ...

@final
class MistakePass:
    def __new__(
        cls, corpus: Corpus, weights: Weights, history: Weights | None, most_firings: int
    ) -> Self: ...
    @property
    def seen(self) -> int: ...
    def run(self, order: Longs, budgets: Doubles | None, errors: Longs) -> tuple[int, float]: ...

@final
class Barrier:
    def __new__(cls, team: int) -> Self: ...
    def cancel(self) -> None: ...

@final
class DualWorker:
    def __new__(cls, state: Any) -> Self: ...
    def prepare(self, team: list[DualWorker], size: int, blocks: int, firings: int) -> None: ...
    def run(self, rank: int, barrier: Barrier, order: Longs, parts: Longs) -> None: ...

def drift(state: Any, rate: float, growth: float, start: int, stop: int) -> float: ...
def squared_norm(values: Floats) -> float: ...
def penalty(
    weights: Weights, l2: Floats, l1: float, gradient: Floats | None, start: int, stop: int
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
