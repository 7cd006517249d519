"""Under an L1 penalty, train only the rows that may get a weight.

A weight stays zero while the size of its gradient is under l1, and few rows ever pass that. So the
stochastic solver runs on a smaller problem, without the others. Its rows fit the caches, and its
steps are longer, since no step is shortened for a weight that would not have moved. From time to
time all rows are checked, and the set is chosen again (as in glmnet; Friedman et al., 2010).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pycrfpp.features.corpus import Firings
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers._screening import add_gradient, bound_gradient, copy_rows, largest_in_rows
from pycrfpp.solvers.dual_state import DualState
from pycrfpp.solvers.loss import LocalLoss
from pycrfpp.solvers.problem import Problem
from pycrfpp.support.arrays import Bools, Floats, Ints, Longs, split_evenly
from pycrfpp.support.storage import Storage

_NEAR = 0.8  # a row is in the set if a gradient is over this share of l1, so it may soon pass it
_FIRST = 10  # the first set has the rows whose gradient could reach this many times l1
_LARGEST_SHARE = 0.4  # of the rows; a larger set saves too little time to be worth making
_NEGLIGIBLE = 0.02  # of the set's gap: rows that add less can wait, as a new set takes long to make
_VECTORS, _ROW_ARRAYS = 3, 6  # that a DualState has under L1, for each weight and for each row
_PIECE = 1 << 18  # firings that are renumbered at a time


class Check(NamedTuple):
    """What a check of all rows found."""

    wanted: Bools  # [rows]
    candidates: Longs  # the rows outside the set whose gradient had to be computed
    gradient: Weights  # of the stored residuals, for those rows
    gap: float  # what the rows outside the set add to the duality gap


class WorkingSet:
    """`problem` has some rows of the `whole`, in their order. All edge features are among them."""

    def __init__(self, whole: Problem, wanted: Bools | None = None) -> None:
        self.whole = whole
        self._take(wanted)

    def _take(self, wanted: Bools | None) -> None:
        self.problem = self.whole
        self.rows: Longs | slice = slice(None)
        if wanted is not None and _pays(self.whole, wanted):
            self.rows = np.flatnonzero(wanted)
            self.problem = _restricted(self.whole, self.rows)

    @classmethod
    def first(cls, whole: Problem) -> "WorkingSet":
        if not whole.l1:
            return cls(whole)
        largest = whole.counts * np.sqrt(whole.moments[1])
        return cls(whole, _with_shared_rows(whole, largest > _FIRST * whole.l1))

    def expand(self, values: Floats, out: Floats) -> None:
        """Write some values of `problem` in the whole layout."""
        if isinstance(self.rows, slice):
            out[:] = values
        else:
            out.fill(0)
            weights = self.problem.layout.with_values(values)
            copy_rows(weights, self.whole.layout.with_values(out), self.rows.astype(np.int32))

    def check(self, state: DualState) -> Check:
        """Most rows fire at few tokens, whose residuals are small. So a cheap bound on their
        gradient shows that they are not wanted, and only the others' gradient is computed."""
        whole, least = self.whole, np.float32(_NEAR * self.whole.l1)
        assert whole.corpus
        states, wanted = whole.corpus.states, np.zeros(whole.layout.rows, bool)
        if self.problem is not whole:
            wanted = bound_gradient(state.residuals, states, len(wanted)) > least
            wanted[self.rows] = False
        candidates = np.flatnonzero(wanted)
        gradient = whole.layout.zeros_of(candidates)
        if len(candidates):
            add_gradient(state.residuals, states, _places(whole, candidates), gradient)
        wanted[candidates] = largest_in_rows(gradient) > least
        entries = np.flatnonzero(np.abs(gradient.values) > whole.l1)
        excess = np.abs(gradient.values[entries], dtype=float) - whole.l1
        curvatures = whole.penalty_curvatures()[candidates[gradient.rows_of(entries)]]
        # For a row in the set, unshrunk / step is minus the gradient, with its centre's pull.
        wanted[self.rows] = largest_in_rows(state.unshrunk) > least * state.steps
        gap = float(np.sum(excess**2 / curvatures)) / 2
        return Check(_with_shared_rows(whole, wanted), candidates, gradient, gap)

    def is_outdated(self, check: Check, gap: float) -> bool:
        """Whether the rows outside the set add much to its `gap`, or it could be halved."""
        halved = 2 * int(np.count_nonzero(check.wanted)) <= self.problem.layout.rows
        return check.gap > _NEGLIGIBLE * gap or (halved and _pays(self.whole, check.wanted))

    def change(self, state: DualState, check: Check) -> None:
        """Take the rows that the check wants, and move the solver's state to them."""
        old_rows, old_layout = self.rows, self.problem.layout
        old_arrays = state.unshrunk.values, state.centres
        del state.corpus  # so that the old copy is freed before the new one is made
        self._take(check.wanted)
        state.use_rows(self.problem)
        layout, places = self.problem.layout, _places(self.whole, self.rows)
        unshrunk = layout.with_values(state.unshrunk.values)
        # A row that comes in has its centre at zero.
        if self.problem is self.whole:  # then rows come in that were not candidates
            assert self.whole.corpus
            add_gradient(state.residuals, self.whole.corpus.states, places, unshrunk)
        else:
            copy_rows(check.gradient, unshrunk, places[check.candidates])
        state.unshrunk.values[:] *= state.unshrunk.per_entry(-state.steps)
        for old, new in zip(old_arrays, (unshrunk.values, state.centres), strict=True):
            copy_rows(old_layout.with_values(old), layout.with_values(new), places[old_rows])
        state.shrink()


def _places(whole: Problem, rows: Longs | slice) -> Ints:
    """Return each row's place among some rows, or -1."""
    places = np.full(whole.layout.rows, -1, np.int32)
    places[rows] = np.arange(len(places[rows]), dtype=np.int32)
    return places


def _pays(whole: Problem, wanted: Bools) -> bool:
    # With label parts the time goes to the lattice and not to the rows. The stored residuals also
    # grow so slowly at first that nearly all rows would leave the set, and have to come back.
    share = np.count_nonzero(wanted) / len(wanted)
    if whole.has_label_parts or not 0 < share <= _LARGEST_SHARE:
        return False
    # The copy of the firings should take no more memory than the rows left out would. Where it
    # takes more, the rows are so few that they fit the caches anyway.
    saved = (1 - share) * (_VECTORS * len(whole.layout.values) + _ROW_ARRAYS * len(wanted))
    return bool(saved >= whole.counts[whole.edge_rows :].sum(where=wanted[whole.edge_rows :]))


def _with_shared_rows(whole: Problem, wanted: Bools) -> Bools:
    """Add the rows of the edge features and of the dense ones, which are always trained."""
    assert whole.corpus
    wanted[: whole.edge_rows] = True
    if (vector_rows := whole.corpus.vector_rows) is not None:
        wanted[vector_rows[vector_rows >= 0]] = True
    return wanted


def _copied(firings: Firings, places: Ints, storage: Storage) -> Firings:
    """Return the firings whose rows have a place. Only those kept take up memory."""
    offsets = storage.zeros(firings.offsets.shape, np.int64)
    rows, values = storage.spool(np.int32), storage.spool(np.float32)
    for first, last in split_evenly(firings.offsets, _PIECE):
        starts = firings.offsets[first : last + 1]
        entries = slice(starts[0], starts[-1])
        amounts = None if firings.values is None else firings.values[entries].copy()
        piece = Firings(starts - starts[0], firings.rows[entries].copy(), amounts)
        piece.renumber(places, 1, 0)
        offsets[first + 1 : last + 1] = piece.offsets[1:] + rows.size
        rows.append(piece.rows)
        values.append(() if piece.values is None else piece.values)
    return Firings(offsets, rows.finish(), values.finish() if values.size else None)


def _restricted(whole: Problem, rows: Longs) -> Problem:
    corpus = whole.corpus
    assert corpus
    places = np.append(_places(whole, rows), np.int32(-1))  # the last is for a row of -1
    corpus = replace(
        corpus,
        states=_copied(corpus.states, places, whole.storage),
        vector_rows=None if corpus.vector_rows is None else places[corpus.vector_rows],
    )
    taken = whole.layout.zeros_of(rows)
    layout = replace(
        whole.layout, values=taken.values, offsets=taken.offsets, columns=taken.columns
    )
    return replace(
        whole,
        loss=LocalLoss(corpus, layout, whole.workers),
        layout=layout,
        l2=whole.l2[rows],
        counts=whole.counts[rows],
        moments=(whole.moments[0][rows], whole.moments[1][rows]),
        corpus=corpus,
    )
