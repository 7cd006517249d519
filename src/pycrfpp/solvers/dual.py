"""The default solver: stochastic dual coordinate ascent inside a proximal point method.

Each block of tokens stores its residuals: the marginals that it last settled on, less its labels.
With G the gradient that the stored residuals would give, the weights are always the minimum of

    G.w + l1 |w| + l2 w^2 / 2 + proximal weight * (w - centre)^2 / 2.

A visit moves a block's residuals towards what the model now predicts, by the step that is best for
the dual objective, so there is no learning rate (Shalev-Shwartz and Zhang, 2013). Frequent
features would make those steps tiny, so their rows get a large proximal weight. The centres keep
moving to the weights, which removes the last term in the end.

The duality gap has one part from stale residuals, which larger proximal weights shrink faster, and
one from the pull of the centres, which smaller ones do. They are rescaled to keep the two level.

With partial labels, the marginals of the labellings that agree with the data stand in for the
labels, and are found again at each visit. That makes it an incremental EM (Neal and Hinton, 1998).
"""

import copy
import math
from collections.abc import Generator

import numpy as np

from pycrfpp.features.corpus import Corpus
from pycrfpp.solvers import _edge_moves
from pycrfpp.solvers._lbfgs import inner, steepest
from pycrfpp.solvers.cycles import Cycles
from pycrfpp.solvers.dual_state import DualState, ProximalWeights, needs_all_centres
from pycrfpp.solvers.problem import TINY, Evaluation, Problem, Step, fraction_done
from pycrfpp.solvers.stopping import StoppingRule
from pycrfpp.solvers.team import Team
from pycrfpp.solvers.working_set import WorkingSet
from pycrfpp.support.arrays import Floats, arange

VECTORS = 4  # arrays as large as the weights, which this solver allocates
_CHECK_FALL = 12  # under L1, all rows are checked each time that the gap has fallen by this factor
_DOUBTS = 4  # further cycles for the true gap to close; L-BFGS would cost about as much
_WEAKEST = 1e-5  # the least penalty, since the dual's steps shrink with it
_LARGEST_SQUARE = 1e4  # with values beyond about 100, rounding parts the weights from the residuals


def applies_to(problem: Problem, corpus: Corpus) -> bool:
    """Whether this solver can be used. The penalty must not be nearly zero.

    With B macros, the labels must all be known, and not be too many.
    """
    too_many = problem.layout.labels > _edge_moves.MOST_LABELS
    if corpus.edges and (too_many or corpus.label_sets is not None):
        return False
    return bool(problem.l1 + problem.l2.max() > _WEAKEST)


def stored_floats(corpus: Corpus, labels: int) -> int:
    """About how many residuals are stored: of labels, and of pairs of labels."""
    return corpus.tokens * (labels + (_edge_moves.TOKEN_FLOATS if corpus.edges else labels))


def _start_from(problem: Problem, state: DualState, start: Floats) -> None:
    """Set the residuals and centres for which these are the weights."""
    layout, values = state.weights, state.weights.values
    values[:] = start
    # A pass with tiny steps into a spare array stores the residuals, and leaves G there.
    probe, tiny = copy.copy(state), np.float32(2**-50)
    probe.l1, probe.unshrunk = 0, layout.with_values(np.zeros_like(start))
    probe.steps = np.full_like(state.steps, tiny)
    for _ in range(2 if state.blocks.cuts.max() >= 0 else 1):
        Team(problem, probe).sweep(arange(len(state.blocks)), 0)
    sums = probe.unshrunk.values / -tiny
    # Residuals from another C or other data would move the rare rows' weights far. So scale them
    # all by the factor, from 0 to 1, that best explains those weights.
    slopes = layout.per_entry(state.l2) * values
    rare = slice(layout.start_of(state.frequent_rows), None)
    active = sums[rare] * (values[rare] != 0)
    explained = -np.einsum("i,i", active, slopes[rare] + state.l1 * np.sign(values[rare]))
    share = np.float32(np.clip(explained / (inner(active, active) + TINY), 0, 1))
    for array in (sums, state.residuals, state.pair_residuals):
        array *= share
    if state.edge_residuals:
        state.edge_residuals.scale(float(share))
    slopes += sums
    steepest(values, slopes, state.l1, state.centres, 0, len(values))
    if state.l1:
        state.unshrunk.values[:] = values + (state.centres - slopes) * layout.per_entry(state.steps)
    state.centres /= layout.per_entry(state.proximal_weights)
    state.centres += values


def is_certain(problem: Problem, state: ProximalWeights, value: float) -> bool:
    """Whether the rows with values over 1 pass the test of the true duality gap.

    The running estimate discounts their part, which is wrong if they are nearly collinear.
    """
    squares = problem.moments[1]
    if squares.max() <= 1:
        return True
    rows = np.flatnonzero(squares > 1)
    weights, centres = state.weights.take(rows), state.weights.with_values(state.centres).take(rows)
    pulls = (weights.values - centres.values) * weights.per_entry(state.proximal_weights[rows])
    gap = inner(pulls, pulls / weights.per_entry(problem.penalty_curvatures()[rows])) / 2
    return bool(squares.max() <= _LARGEST_SQUARE) and gap <= problem.allowed_gap * value


def minimise(problem: Problem, start: Floats | None) -> Generator[Step, None, tuple[Floats, bool]]:
    """Yield the best weights so far. If progress stalls, or the end is in doubt, return them for
    another solver, and whether any were yielded.

    Each iteration ends with the exact objective, which costs a pass. So unless the problem is
    `watched`, one lasts until the gap has fallen tenfold.
    """
    working = WorkingSet.first(problem) if start is None else WorkingSet(problem)
    # Weights to start from are held by centres. The choice must be the same for every working set.
    state = DualState(working.problem, start is not None or needs_all_centres(problem))
    best, lowest = np.zeros(len(problem.layout.values), np.float32), Evaluation(math.inf, 0, 0)
    if start is not None:
        best, lowest = start, problem.evaluate(start)
        _start_from(problem, state, start)
    team, cycles = Team(working.problem, state), Cycles(start is None)
    rule = StoppingRule(problem, state.blocks.cut_share)
    yielded, doubts, checked_gap = False, 0, math.inf
    while True:
        gap = cycles.run(team, rule.enough)
        due = rule.is_due(gap)
        if rule.stalled:
            break
        check = None
        if problem.l1 and (due or gap <= checked_gap / _CHECK_FALL):
            check, checked_gap = working.check(state), gap
        if due or problem.watched:
            found = working.problem.evaluate(state.weights.values)
            if not math.isfinite(found.value):
                break
            if found.value < lowest.value:
                working.expand(state.weights.values, best)
                lowest = found
            if due:
                unseen = check.gap + state.gap_of_outliers() if check else 0
                rule.compare(gap + unseen, found.value)
            done = fraction_done(rule.distance, rule.tolerance)
            near = rule.distance <= rule.tolerance
            certain = near and is_certain(working.problem, state, lowest.value)
            yield Step(best, lowest, done, converged=certain)
            yielded, doubts = True, doubts + near
            if doubts > _DOUBTS or (near and problem.moments[1].max() > _LARGEST_SQUARE):
                break
        if check and working.is_outdated(check, gap):
            del team  # it holds the old copy of the corpus
            working.change(state, check)
            team = Team(working.problem, state)
    return best, yielded
