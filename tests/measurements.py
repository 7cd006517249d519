"""Random problems with raw measurements, and their minima by Newton's method in float64.

Sequences are so short that every labelling can be listed. So nothing here shares a recursion, or a
solver, with the code under test.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import logsumexp

import pycrfpp

LENGTH, WORDS = 3, 8
KINDS = ("offset", "scale", "pair", "partly", "outlier", "skewed", "tiny")
FORMS = ("dicts", "vectors", "dense", "sparse")


def measurement(kind, labels, random):
    """Return one or two columns that say something about the labels."""
    size = len(labels)
    signal = random.normal(size=labels.max() + 1)[labels] * 1.5 + random.normal(size=size)
    large = 10 ** random.uniform(1, 5)
    if kind == "offset":
        return [(signal + large) * 10 ** random.uniform(-2, 4)]
    if kind == "scale":
        return [signal * 10 ** random.uniform(1, 10)]
    if kind in ("pair", "partly"):
        start, fires = random.uniform(0, large, size), random.random(size) < 0.2
        return [column * (fires | (kind == "pair")) for column in (start, start + signal)]
    if kind == "outlier":
        signal[random.integers(size, size=random.integers(1, 4))] = 10 ** random.uniform(4, 9)
        return [signal]
    return [np.exp(2 * signal) if kind == "skewed" else signal / large]


@dataclass
class Case:
    columns: np.ndarray  # [tokens, features], as float32 stores them
    labels: np.ndarray  # [sequences, LENGTH]
    weights: np.ndarray  # [sequences]
    known: np.ndarray  # [sequences, LENGTH]
    form: str
    options: dict

    @classmethod
    def of(cls, seed, kinds=None, sequences=150, heaviest=None, unknown=0, **options):
        random = np.random.default_rng(seed)
        count = random.integers(2, 4)
        labels = random.integers(count, size=(sequences, LENGTH))
        labels[:, 1] = np.where(random.random(sequences) < 0.6, labels[:, 0], labels[:, 1])
        flat = labels.reshape(-1)
        words = (flat + random.integers(WORDS - 2, size=len(flat))) % WORDS
        columns = [*np.eye(WORDS)[words].T, *[np.ones(len(flat))] * random.integers(2)]
        drawn = random.choice(KINDS, random.integers(1, 4))
        for kind in drawn if kinds is None else kinds:
            columns += measurement(kind, flat, random)
        weights = np.ones(sequences)
        weights[random.integers(sequences)] = heaviest or random.choice([1, 1, 1, 1e3, 1e6, 1e9])
        options = {
            "c": float(random.choice([0.01, 1, 1, 30, 1e4, 1e7])),
            "l1_ratio": float(random.choice([0, 0, 0.5, 1])),
            "sparse": bool(random.integers(2)),
            "solver": str(random.choice(["auto", "lbfgs"])),
            **options,
        }
        known = random.random(labels.shape) >= unknown
        columns = np.array(columns, np.float32).T
        return cls(columns, labels, weights, known, random.choice(FORMS), options)

    def train(self, **options):
        """Feature j is named str(j), or in a vector "v:j"."""
        lengths, rows = [LENGTH] * len(self.labels), self.columns
        if self.form == "dicts":
            rows = [{str(j): float(x) for j, x in enumerate(row) if x} for row in rows]
        elif self.form == "vectors":
            rows = [{"v": row} for row in rows]
        data = pycrfpp.Stacked(csr_matrix(rows) if self.form == "sparse" else rows, lengths)
        labels = np.where(self.known, self.labels.astype(str), "?").tolist()
        options = self.options | options | ({} if self.known.all() else {"unknown": "?"})
        return pycrfpp.train(None, data, labels, weights=self.weights, threads=1, **options)

    def excess(self, model):
        """Return how far the model is above the minimum, as a share of that."""
        objective = Objective(self, model)
        return objective.value(objective.start) / objective.minimum() - 1


class Objective:
    """Over the weights of the case's layout, among [features + labels, labels]."""

    def __init__(self, case, model):
        count, features = len(model.labels), case.columns.shape[1]
        paths = np.array(list(itertools.product(range(count), repeat=LENGTH)))
        hot, x = np.eye(count)[paths], case.columns.astype(float).reshape(-1, LENGTH, features)
        pairs = np.einsum("pti,ptj->pij", hot[:, :-1], hot[:, 1:])
        pairs = np.broadcast_to(pairs, (len(x), *pairs.shape))
        counts = np.concatenate([np.einsum("ntf,ptj->npfj", x, hot), pairs], axis=2)
        self.agrees = ((paths == case.labels[:, None]) | ~case.known[:, None]).all(axis=2)
        exists = np.ones(counts.shape[2:], bool)
        if case.options["sparse"]:
            exists = counts[self.agrees].any(axis=0)
            exists[:features] |= case.form in ("vectors", "dense")
        right = counts[np.arange(len(x)), self.agrees.argmax(axis=1)]
        self.counts = (counts - right[:, None])[:, :, exists]
        self.weights, share = case.weights, case.options["l1_ratio"]
        self.l1, self.l2 = share / case.options["c"], (1 - share) / case.options["c"]

        parameters, order = model.parameters, [int(label) for label in model.labels]
        rows = [features + label for label in order][: parameters.first_state_row]
        rows += [int(name.removeprefix(b"v:")) for name in parameters.states]
        start = np.zeros(exists.shape)
        start[np.ix_(rows, order)] = parameters.weights.matrix()
        assert not start[~exists].any()
        self.start = start[exists]

    def value(self, w, smoothing=0):
        scores = self.counts @ w
        loss = logsumexp(scores, axis=1) - logsumexp(np.where(self.agrees, scores, -np.inf), axis=1)
        return self.weights @ loss + self.l1 * np.hypot(w, smoothing).sum() + self.l2 * w @ w / 2

    def _expect(self, scores):
        chances = np.exp(scores - logsumexp(scores, axis=1, keepdims=True))
        return chances, np.einsum("np,npw->nw", chances, self.counts)

    def _newton_step(self, w, smoothing):
        """QR of the Hessian's square root keeps twice the digits that its Cholesky factor would."""
        scores, sizes = self.counts @ w, np.hypot(w, smoothing)
        chances, means = self._expect(scores)
        gradient = self.weights @ (means - self._expect(np.where(self.agrees, scores, -np.inf))[1])
        gradient += self.l2 * w + self.l1 * w / sizes
        root = (self.counts - means[:, None]) * np.sqrt(chances * self.weights[:, None])[..., None]
        root = root.reshape(-1, len(w))
        penalty = np.sqrt(self.l2 + self.l1 * smoothing / sizes**2) + 1e-14 * abs(root).max(axis=0)
        root = np.linalg.qr(np.vstack([root, np.diag(penalty)]), mode="r")
        return -np.linalg.solve(root, np.linalg.solve(root.T, gradient))

    def minimum(self):
        """|w| is smoothed less and less. Each step is the best of lengths from 2^-50 to 2^8."""
        w = self.start
        lowest = self.value(w)
        for smoothing in (1e-2, 1e-4, 1e-6) if self.l1 else (1,):
            value, idle = self.value(w, smoothing), 0
            for _ in range(80):
                step, before = self._newton_step(w, smoothing), value
                length = 1.0
                while not self.value(w + length * step, smoothing) <= value and length > 2**-50:
                    length /= 2
                if length == 2**-50:
                    break
                value = self.value(w + length * step, smoothing)
                while (
                    length < 2**8 and (on := self.value(w + 2 * length * step, smoothing)) < value
                ):
                    length, value = 2 * length, on
                w = w + length * step
                lowest = min(lowest, self.value(w))
                idle = idle + 1 if before - value < 1e-9 * value else 0
                if idle == 3:
                    break
        return lowest
