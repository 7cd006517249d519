"""The public lattice. It checks the caller's arrays, and leaves all recursions to the engine."""

import copy
import sys
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pycrfpp import limits
from pycrfpp.errors import DataError, OptionError
from pycrfpp.lattice._arrays import first_invalid
from pycrfpp.lattice.engine import Job, Scores, run
from pycrfpp.lattice.layouts import Array, layout_of, numbers, shaped
from pycrfpp.support.arrays import Bools, Doubles, Ints, Reals, arange
from pycrfpp.support.settings import require_count

UNKNOWN = -1  # the label of padding, and of a token whose label is not given


class ScoreError(DataError):
    """A score is NaN, plus infinity, or above `limits.SCORE`."""


class Labellings(NamedTuple):
    labels: Any  # -1 in padding, and throughout a labelling that does not exist
    scores: Any  # before normalisation; minus infinity for a labelling that does not exist


class Gradient(NamedTuple):
    """Each sequence's value, and the derivatives of their weighted sum, shaped as the scores."""

    value: Any
    node: Any
    path: Any
    start: Reals
    end: Reals


class Lattice:
    """The distribution over the labellings of one sequence, or of each in a batch.

    A labelling y of T tokens has a probability in proportion to the exponential of its score,

        start[y[0]] + sum of node[t, y[t]] + sum of path[y[t - 1], y[t]] + end[y[T - 1]]

    Minus infinity forbids a label or a transition. Results are arranged as `node` is. A lattice
    copies its scores and never changes, so threads may share it.

    Args:
        node: the scores of L labels at each token, as one of
            [T, L], one sequence;
            [B, T, L], a padded batch, with `lengths` or `mask` unless it is full;
            [N, L] with `lengths`, a batch packed end to end;
            a list with an array [T, L] for each sequence.
        path: [L, L], the score of the row's label followed by the column's. Or a table for each
            token, arranged as `node` is, for the step into that token. A sequence's first table
            is then ignored.
        start, end: [L], the scores of being the first and the last label.
        lengths: the number of tokens in each sequence.
        mask: [B, T], true at the tokens. It may have gaps, which the chain steps over.
        dtype: float32 or float64. By default it is float32 if `node` is float32 or float16.
        threads: the most threads to use; by default, all CPUs. No result depends on it.
    """

    def __init__(
        self,
        node: Any,
        path: Any,
        *,
        start: ArrayLike | None = None,
        end: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
        threads: int | None = None,
    ) -> None:
        if threads is not None:
            require_count("threads", threads)
        self._layout, self._threads = layout_of(node, lengths, mask), threads
        sequences = self._layout.sequences
        path = self._packed_path(path)
        labels = path.shape[-1]
        if not labels:
            raise DataError("a lattice needs at least one label")
        limits.check(labels, limits.LABELS, "labels")
        node = self._layout.pack("node", node, (labels,))
        self.dtype = _precision(dtype, node)
        self._count = len(sequences) - 1
        node, path = self._checked("node", node, True), self._checked("path", path, path.ndim == 3)
        if start is not None:
            start = self._checked("start", shaped("start", start, (labels,)).copy())
        if end is not None:
            end = self._checked("end", shaped("end", end, (labels,)).copy())
        self._scores = Scores(sequences, node, path, start, end)

    def __repr__(self) -> str:
        tokens, labels = self._scores.node.shape
        return f"<Lattice: {self._count} sequences, {tokens} tokens, {labels} labels, {self.dtype}>"

    @property
    def lengths(self) -> Any:
        """The number of tokens in each sequence."""
        sequences = self._scores.sequences
        return self._layout.per_sequence(sequences[1:] - sequences[:-1])

    # Sums over labellings

    def log_partition(self) -> Any:
        """Return log Z of each sequence: minus infinity if all its labellings are forbidden."""
        return self._layout.per_sequence(self._log_z())

    def marginals(self) -> Any:
        """Return P(label j at token t), shaped as `node`."""
        marginals = np.empty_like(self._scores.node)
        self._run(Job(marginals=marginals))
        return self._layout.unpack(marginals, 0)

    def pair_marginals(self) -> Any:
        """Return [..., T, L, L]: P(label i at the token before t, and label j at t).

        A sequence's first table is zero. For their sum alone, `gradient().path` is much faster.
        """
        pairs = self._differentiate(np.ones(self._count), None, per_token=True).path
        return self._layout.unpack(pairs, 0)

    def score(self, labels: Any) -> Any:
        """Return the score of each sequence's labelling, before normalisation."""
        given, allowed = self._labelling(labels)
        if allowed is not None:
            raise DataError("score needs one label for every token; log_probability does not")
        scores = np.empty(self._count)
        self._run(Job(given=given, scores=scores))
        return self._layout.per_sequence(scores)

    def log_probability(self, labels: Any) -> Any:
        """Return the log-probability of each sequence's labels.

        They may be partial: -1 for a token that may have any label, or booleans shaped as `node`
        for the labels that each token may have. All labellings that agree are then summed.
        """
        given, allowed = self._labelling(labels)
        if allowed is None:
            scores, log_z = np.empty(self._count), np.empty(self._count)
            self._run(Job(log_z, given, scores=scores))
        else:
            scores, log_z = self._restricted(allowed)._log_z(), self._log_z()
        return self._layout.per_sequence(_log_ratio(scores, log_z))

    def gradient(self, labels: Any = None, weights: ArrayLike | None = None) -> Gradient:
        """Return `log_probability(labels)` with its gradient, for training.

        Without labels, return `log_partition()` with its gradient, the expected counts. Each
        sequence counts in the gradient by its weight, and not at all if its value is -inf.
        """
        factors = np.ones(self._count)
        if weights is not None:
            weights = numbers("weights", weights)
            factors[:] = shaped("weights", weights, factors.shape) if weights.ndim else weights
        given, allowed = (None, None) if labels is None else self._labelling(labels)
        per_token = self._scores.path.ndim == 3
        if allowed is None:
            value, node, path, start, end = self._differentiate(factors, given, per_token)
        else:
            part = self._restricted(allowed)._differentiate(factors, None, per_token)
            factors[part.value == -np.inf] = 0
            whole = self._differentiate(factors, None, per_token)
            value = _log_ratio(part.value, whole.value)
            node, path, start, end = (a - b for a, b in zip(part[1:], whole[1:], strict=True))
        layout = self._layout
        path = layout.unpack(path, 0) if per_token else path
        return Gradient(layout.per_sequence(value), layout.unpack(node, 0), path, start, end)

    def given(self, labels: Any) -> Self:
        """Return the lattice of the labellings that agree with some partial labels."""
        given, allowed = self._labelling(labels)
        return self._restricted(self._agreeing(given) if allowed is None else allowed)

    # Labellings

    def viterbi(self) -> Labellings:
        """Return the best labelling of each sequence. The lowest label wins a tie."""
        best, scores = self._best(1)
        layout = self._layout
        return Labellings(layout.unpack(best[0], UNKNOWN), layout.per_sequence(scores[:, 0]))

    def nbest(self, n: int) -> Labellings:
        """Return each sequence's n best labellings [..., n, T] and their scores, best first."""
        require_count("n", n, 1)
        limits.check(n, limits.RANKS, "size of an n-best list")
        self._check_size(n, "n-best size times sequence length")
        best, scores = self._best(n)
        return Labellings(self._layout.unpack_labellings(best), self._layout.per_sequence(scores))

    def sample(self, n: int = 1, *, seed: "int | np.random.Generator | None" = None) -> Any:
        """Draw n independent labellings [..., n, T] of each sequence, each by its probability."""
        require_count("n", n)
        self._check_size(n, "samples times sequence length")
        uniform = np.random.default_rng(seed).random((n, len(self._scores.node)))
        samples = np.empty(uniform.shape, np.int32)
        self._run(Job(np.empty(self._count), uniform=uniform, samples=samples))
        return self._layout.unpack_labellings(samples)

    # On packed arrays

    def _run(self, job: Job) -> Any:
        return run(self._scores, job, self._threads)

    def _log_z(self) -> Doubles:
        log_z = np.empty(self._count)
        self._run(Job(log_z))
        return log_z

    def _best(self, ranks: int) -> tuple[Ints, Doubles]:
        best = np.empty((ranks, len(self._scores.node)), np.int32)
        scores = np.empty((self._count, ranks))
        self._run(Job(best=best, scores=scores))
        return best, scores

    def _differentiate(self, weights: Doubles, given: Ints | None, per_token: bool) -> Gradient:
        node, log_z = np.empty_like(self._scores.node), np.empty(self._count)
        scores = None if given is None else np.empty(self._count)
        pairs = np.zeros((*node.shape, node.shape[1]), self.dtype) if per_token else None
        job = Job(log_z, given, scores=scores, marginals=node, weights=weights, pairs=pairs)
        totals = self._run(job).astype(self.dtype)
        value = log_z if scores is None else _log_ratio(scores, log_z)
        return Gradient(value, node, pairs if per_token else totals[:-2], totals[-2], totals[-1])

    def _restricted(self, allowed: Bools) -> Self:
        node = np.where(allowed, self._scores.node, self.dtype.type(-np.inf))
        lattice = copy.copy(self)
        lattice._scores = self._scores._replace(node=node)
        return lattice

    def _agreeing(self, labels: Any) -> Bools:
        column = labels[:, None]
        allowed: Bools = (column == arange(self._scores.node.shape[1])) | (column == UNKNOWN)
        return allowed

    # Checks

    def _packed_path(self, path: Any) -> Array:
        """Return a copy of the path scores, as [L, L] or [tokens, L, L]."""
        if isinstance(path, list | tuple):
            shapes = [numbers("path", part).shape for part in path]
            shape = (len(path), *max(shapes, key=len, default=()))
        else:
            shape = numbers("path", path).shape
        if len(shape) < 2:
            raise DataError(f"path must be [labels, labels] or one such table a token, not {shape}")
        table = (shape[-1], shape[-1])
        if len(shape) == 2:
            return shaped("path", path, table).copy()
        name = "path (with a table for every token, the first too)"
        tables = self._layout.pack(name, path, table)
        firsts = self._layout.sequences
        tables[firsts[firsts < len(tables)]] = 0  # no step leads into these
        return tables

    def _checked(self, name: str, array: Array, per_token: bool = False) -> Reals:
        scores = array
        if array.dtype != self.dtype:
            if array.dtype.kind == "b" and array.size:
                raise DataError(f"{name} must hold scores, not booleans: -inf is what forbids")
            with np.errstate(over="ignore"):
                scores = array.astype(self.dtype)
        if (found := first_invalid(scores, limits.SCORE)) >= 0:
            index = [int(i) for i in np.unravel_index(found, array.shape)]
            place = f"{self._layout.place(index[0])}, {index[1:]}" if per_token else index
            raise ScoreError(
                f"{name} has the score {array.flat[found]} at {place}. A score must be -inf, or a "
                f"number up to the limit of {limits.SCORE:g}"
            )
        return scores

    def _labelling(self, labels: Any) -> tuple[Ints, None] | tuple[None, Bools]:
        """Return the label of each token, or if they are partial, which labels each may have."""
        count = self._scores.node.shape[1]
        as_sets = self._layout.item_axes("labels", labels) > 0
        packed = self._layout.pack("labels", labels, (count,) if as_sets else ())
        if not packed.size:
            return np.zeros(0, np.int32), None
        if packed.dtype.kind not in ("b" if as_sets else "iu"):
            raise DataError(
                f"labels must be whole numbers, one for each token, or booleans shaped as the node "
                f"scores. These are {packed.dtype}"
            )
        if as_sets:
            return None, packed
        lowest = packed.min()
        if lowest < UNKNOWN or packed.max() >= count:
            row = int(np.argmax((packed < UNKNOWN) | (packed >= count)))
            raise DataError(
                f"the label {packed[row]} at {self._layout.place(row)} is not from 0 to {count - 1}"
            )
        return (None, self._agreeing(packed)) if lowest < 0 else (packed.astype(np.int32), None)

    def _check_size(self, n: int, what: str) -> None:
        longest = int(np.max(self.lengths, initial=1))
        limits.check(int(n) * longest, limits.RANKED_TOKENS, what)


def _precision(dtype: DTypeLike | None, node: Array) -> np.dtype[Any]:
    if dtype is None:
        return np.dtype(np.float32 if node.dtype.char in "ef" else np.float64)
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise OptionError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
    return np.dtype(dtype)


def _log_ratio(part: Doubles, whole: Doubles) -> Doubles:
    """Return part - whole, but -inf where both are, and never above 0 through rounding."""
    ratio: Doubles = np.minimum(part - np.maximum(whole, -sys.float_info.max), 0)
    return ratio
