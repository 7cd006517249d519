"""Naive versions of the model, in float64 and with real strings. They share no code with it."""

import gzip
import itertools
import re

import numpy as np

MACRO = re.compile(rb"%x\[(-?\d+),(\d+)\]")


def as_bytes(rows):
    return [[cell.encode() if isinstance(cell, str) else cell for cell in row] for row in rows]


def read_columns(path):
    with (gzip.open if str(path).endswith(".gz") else open)(path, "rb") as file:
        rows = [line.split() for line in file]
    return [list(group) for is_token, group in itertools.groupby(rows, bool) if is_token]


def expand(template, rows):
    """Return the feature strings of each token."""

    def shifted(row, column):
        for at in range(row, row + len(rows)):
            if 0 <= at < len(rows):
                yield rows[at][column]
            else:
                yield b"_B%+d" % (at if at < 0 else at - len(rows) + 1)

    names = [[] for _ in rows]
    for line in template.split(b"\n"):
        pattern = MACRO.sub(b"%s", line)
        columns = [shifted(int(row), int(column)) for row, column in MACRO.findall(line)]
        for token, *cells in zip(range(len(rows)), *columns, strict=True):
            if line.startswith(b"U") or (line.startswith(b"B") and token):
                names[token].append(pattern % tuple(cells))
    return names


class Reference:
    """A template model's weights by name."""

    def __init__(self, model):
        parameters = model.parameters
        self.template = bytes(parameters.template)
        self.labels = list(parameters.shown_labels)
        count = len(self.labels)
        self.weights = parameters.weights.matrix().astype(np.float64)
        self.edges = self.weights[: len(parameters.edges) * count].reshape(-1, count, count)
        self.states = self.weights[len(parameters.edges) * count :]
        self.edge_ids = {name: number for number, name in enumerate(parameters.edges)}
        self.state_ids = {name: number for number, name in enumerate(parameters.states)}

    def scores(self, rows):
        """Return node[T, L], and a list of T path matrices, the first of which is not used."""
        node, path, sums = [], [], {}
        for names in expand(self.template, as_bytes(rows)):
            states = [self.state_ids[name] for name in names if name in self.state_ids]
            edges = tuple(self.edge_ids[name] for name in names if name in self.edge_ids)
            if edges not in sums:
                sums[edges] = self.edges[list(edges)].sum(axis=0)
            node.append(self.states[states].sum(axis=0))
            path.append(sums[edges])
        return np.array(node), path

    def labellings(self, rows):
        """Return every labelling, as a tuple of label numbers, with its score."""
        node, path = self.scores(rows)
        every = itertools.product(range(len(self.labels)), repeat=len(rows))
        return {labels: score(node, path, labels) for labels in every}

    def loss(self, rows):
        """Return the negative log-likelihood of rows that end with their label."""
        node, path = self.scores(rows)
        gold = [self.labels.index(row[-1]) for row in as_bytes(rows)]
        return log_partition(node, path) - score(node, path, gold)

    def objective(self, corpus, c=1.0, l1_ratio=0.0):
        l1, l2 = np.abs(self.weights).sum(), np.square(self.weights).sum() / 2
        return sum(map(self.loss, corpus)) + (l1_ratio * l1 + (1 - l1_ratio) * l2) / c


def score(node, path, labels):
    steps = sum(path[t][labels[t - 1], labels[t]] for t in range(1, len(labels)))
    return steps + sum(node[t, label] for t, label in enumerate(labels))


def log_partition(node, path):
    alpha = node[0]
    for t in range(1, len(node)):
        terms = alpha[:, None] + path[t]
        peak = terms.max(axis=0)
        alpha = node[t] + peak + np.log(np.exp(terms - peak).sum(axis=0))
    return np.logaddexp.reduce(alpha)
