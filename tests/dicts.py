"""Made-up feature dicts, and a way to see what a batch holds."""

from itertools import pairwise

from pycrfpp.support.arrays import arange
from tests.helpers import make_corpus


def make_dicts(sequences=60, seed=0, **options):
    """Return X and y, with strings, booleans, nesting, and values of both signs."""
    corpus = make_corpus(sequences, seed=seed, **options)

    def features(rows, t):
        word, kind, _ = rows[t]
        number = int(word[1:])
        before = {"word": rows[t - 1][0], "tags": [rows[t - 1][1]]} if t else {"none": True}
        return {
            "bias": 1.0, "word": word, "class": kind, "even": number % 2 == 0, "one": number == 1,
            "signed": (number % 3 - 1.25) / 2, "before": before,
        }  # fmt: skip

    sequences = [[features(rows, t) for t in range(len(rows))] for rows in corpus]
    return sequences, [[row[-1] for row in rows] for rows in corpus]


def named_values(batch):
    """Return for each token a list of its features' names and values."""
    states = batch.states
    names = [name.decode() for name in states.spell(arange(len(states.keys)))]
    values = [1.0] * len(names) if states.values is None else states.values.tolist()
    pairs = list(zip(names, values, strict=True))
    return [pairs[start:stop] for start, stop in pairwise(states.offsets.tolist())]


def weights_by_name(model):
    parameters = model.parameters
    rows = parameters.weights.matrix()[parameters.first_state_row :]
    names = [name.decode() for name in parameters.states]
    return dict(zip(names, rows, strict=True))
