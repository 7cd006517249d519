"""Under an L1 penalty, train only the rows that may get a weight.

A weight stays zero while the size of its gradient is under l1, and few rows ever pass that. So the
stochastic solver runs on a smaller problem, without the others. Its rows fit the caches, and its
steps are longer, since no step is shortened for a weight that would not have moved. From time to
time all rows are checked, and the set is chosen again (as in glmnet; Friedman et al., 2010).
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pycrfpp.features.corpus import Firings
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers._dual import add_stored
from pycrfpp.solvers.dual_state import DualState
from pycrfpp.solvers.loss import LocalLoss
from pycrfpp.solvers.problem import Problem
from pycrfpp.support.arrays import Bools, Floats, Ints, Longs, arange, spans, split_evenly
from pycrfpp.support.storage import Storage

_NEAR = 0.8  # a row is in the set if a gradient is over this share of l1, so it may soon pass it
_FIRST = 10  # the first set has the rows whose gradient could reach this many times l1
_LARGEST_SHARE = 0.4  # of the rows; a larger set saves too little time to be worth making
_VECTORS, _ROW_ARRAYS = 3, 6  # that a DualState has under L1, for each weight and for each row
_PIECE = 1 << 18  # firings that are renumbered at a time


class Check(NamedTuple):
    """What a check of all rows found."""

    wanted: Bools  # [rows]
    gradient: Floats | None  # of the stored residuals, in the whole layout, if it was needed
    gap: float  # what the rows outside the set add to the duality gap


class WorkingSet:
    """`problem` has some rows of the `whole`, in their order. All edge features are among them."""

    def __init__(self, whole: Problem, wanted: Bools | None = None) -> None:
        self.whole = whole
        self._take(wanted)

    def _take(self, wanted: Bools | None) -> None:
        self.problem = self.whole
        self.rows: Longs | slice = slice(None)
        self.entries: Longs | slice = slice(None)  # where its values are in the whole layout
        if wanted is not None and _pays(self.whole, wanted):
            self.rows = np.flatnonzero(wanted)
            self.entries = _entries_of(self.whole.layout, self.rows)
            self.problem = _restricted(self.whole, self.rows)

    @classmethod
    def first(cls, whole: Problem) -> "WorkingSet":
        if not whole.l1:
            return cls(whole)
        largest = whole.counts * np.sqrt(whole.moments[1])
        return cls(whole, _with_shared_rows(whole, largest > _FIRST * whole.l1))

    def expand(self, values: Floats, out: Floats) -> None:
        """Write some values of `problem` in the whole layout."""
        if self.problem is not self.whole:
            out.fill(0)
        out[self.entries] = values

    def check(self, state: DualState) -> Check:
        whole, least = self.whole, _NEAR * self.whole.l1
        wanted, gradient, gap = np.zeros(whole.layout.rows, bool), None, 0.0
        if self.problem is not whole:
            gradient = np.zeros(len(whole.layout.values), np.float32)
            outside = np.arange(whole.layout.rows, dtype=np.int32)
            outside[self.rows] = -1
            assert whole.corpus
            for tokens, firings in _renumbered(whole.corpus.states, outside):
                stored, target = state.residuals[tokens], whole.layout.with_values(gradient)
                add_stored(state.weights, stored, firings, target)
            entries = np.flatnonzero((gradient > least) | (gradient < -least))
            rows = whole.layout.rows_of(entries)
            excess = np.maximum(np.abs(gradient[entries], dtype=float) - whole.l1, 0)
            wanted[rows], gap = True, np.sum(excess**2 / whole.penalty_curvatures()[rows]) / 2
        # For a row in the set, unshrunk / step is minus the gradient, with its centre's pull.
        unshrunk = state.unshrunk
        near = np.abs(unshrunk.values) > unshrunk.per_entry(least * state.steps)
        inside = np.zeros(unshrunk.rows, bool)
        inside[unshrunk.rows_of(np.flatnonzero(near))] = True
        wanted[self.rows] = inside
        return Check(_with_shared_rows(whole, wanted), gradient, float(gap))

    def is_outdated(self, check: Check) -> bool:
        """Whether a row outside the set should have a weight, or the set could be halved."""
        halved = 2 * int(np.count_nonzero(check.wanted)) <= self.problem.layout.rows
        return check.gap > 0 or (halved and _pays(self.whole, check.wanted))

    def change(self, state: DualState, check: Check) -> None:
        """Take the rows that the check wants, and move the solver's state to them."""
        layout, old_entries = self.whole.layout, self.entries
        unshrunk, centres = state.unshrunk.values, state.centres
        del state.corpus  # so that the old copy is freed before the new one is made
        self._take(check.wanted)
        state.use_rows(self.problem)
        spare = check.gradient
        if spare is None:
            spare = np.empty(len(layout.values), np.float32)
        else:  # a row that comes in has its centre at zero
            state.unshrunk.values[:] = spare[self.entries] * -state.weights.per_entry(state.steps)
        for old, new in ((unshrunk, state.unshrunk.values), (centres, state.centres)):
            spare[self.entries] = new
            spare[old_entries] = old
            new[:] = spare[self.entries]
        state.shrink()


def _pays(whole: Problem, wanted: Bools) -> bool:
    # With label parts the time goes to the lattice and not to the rows. The stored residuals also
    # grow so slowly at first that nearly all rows would leave the set, and have to come back.
    share = np.count_nonzero(wanted) / len(wanted)
    if whole.has_label_parts or not 0 < share <= _LARGEST_SHARE:
        return False
    # The copy of the firings should take no more memory than the rows left out would. Where it
    # takes more, the rows are so few that they fit the caches anyway.
    assert whole.corpus
    saved = (1 - share) * (_VECTORS * len(whole.layout.values) + _ROW_ARRAYS * len(wanted))
    return bool(saved >= len(whole.corpus.states.rows))


def _with_shared_rows(whole: Problem, wanted: Bools) -> Bools:
    """Add the rows of the edge features and of the dense ones, which are always trained."""
    assert whole.corpus
    wanted[: whole.edge_rows] = True
    if (vector_rows := whole.corpus.vector_rows) is not None:
        wanted[vector_rows[vector_rows >= 0]] = True
    return wanted


def _entries_of(layout: Weights, rows: Longs) -> Longs:
    if layout.offsets is None:
        return (rows[:, None] * layout.labels + arange(layout.labels)).reshape(-1)
    return spans(layout.offsets[rows], layout.offsets[rows + 1] - layout.offsets[rows])


def _renumbered(firings: Firings, places: Ints) -> Iterator[tuple[slice, Firings]]:
    """Yield some tokens at a time, with a copy of their firings whose rows have a place."""
    for first, last in split_evenly(firings.offsets, _PIECE):
        offsets = firings.offsets[first : last + 1]
        entries = slice(offsets[0], offsets[-1])
        values = None if firings.values is None else firings.values[entries].copy()
        piece = Firings(offsets - offsets[0], firings.rows[entries].copy(), values)
        yield slice(first, last), piece.renumber(places, 1, 0)


def _copied(firings: Firings, places: Ints, storage: Storage) -> Firings:
    """Return the firings whose rows have a place. Only those kept take up memory."""
    offsets = storage.zeros(firings.offsets.shape, np.int64)
    rows, values = storage.spool(np.int32), storage.spool(np.float32)
    for tokens, piece in _renumbered(firings, places):
        offsets[1:][tokens] = piece.offsets[1:] + rows.size
        rows.append(piece.rows)
        values.append(() if piece.values is None else piece.values)
    return Firings(offsets, rows.finish(), values.finish() if values.size else None)


def _restricted(whole: Problem, rows: Longs) -> Problem:
    corpus = whole.corpus
    assert corpus
    places = np.full(whole.layout.rows + 1, -1, np.int32)  # the last is for a row of -1
    places[rows] = arange(len(rows))
    corpus = replace(
        corpus,
        states=_copied(corpus.states, places, whole.storage),
        vector_rows=None if corpus.vector_rows is None else places[corpus.vector_rows],
    )
    taken = whole.layout.take(rows)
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
