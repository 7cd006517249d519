"""Choose the solver for a problem, and pass from one solver to the next."""

from collections.abc import Callable

import numpy as np

from pycrfpp.errors import LimitError
from pycrfpp.solvers import dual, lbfgs, precise
from pycrfpp.solvers.problem import Problem, Steps
from pycrfpp.support.arrays import Floats


def minimise(
    problem: Problem,
    start: Floats | None = None,
    stochastic: bool = True,
    reserve: Callable[[int], object] = lambda floats: None,
) -> Steps:
    """Run the stochastic solver where it applies, then L-BFGS, and then Newton's method.

    Each goes on from where the last gave up. The caller stops at a step that has converged.

    `start` is overwritten. `reserve` is told how many floats a solver is about to allocate, and
    may refuse with a LimitError.
    """
    size, has_result = len(problem.layout.values), False
    if stochastic and problem.corpus and dual.applies_to(problem, problem.corpus):
        stored = dual.stored_floats(problem.corpus, problem.layout.labels)
        reserve(dual.VECTORS * size + (0 if problem.storage.folder else stored))
        start, has_result = yield from dual.minimise(problem, start)
    elif stochastic and problem.cluster_solver and start is None:
        reserve(dual.VECTORS * size)
        start, has_result = yield from problem.cluster_solver(problem)
    values = np.zeros(size, np.float32) if start is None else start
    paths = precise.path_floats(problem.corpus, problem.layout.labels)
    try:
        reserve(lbfgs.VECTORS * size + (paths if len(problem.large_rows) else 0))
        values, has_result = (yield from lbfgs.minimise(problem, values)), True
        from pycrfpp.solvers import newton  # few problems get this far

        reserve(newton.VECTORS * size + (0 if problem.has_label_parts else paths))
    except LimitError:
        if has_result:
            return  # with the best weights so far, and a warning that training stopped short
        raise
    yield from newton.minimise(problem, values)
