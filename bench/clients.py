"""The parts of the benchmark that run inside a process of ours. Each prints one line of JSON.

python -m bench.clients NAME ARGUMENT...
"""

import json
import sys
import time

import pycrfpp
from tests.reference import Reference, read_columns


def objective(model, data, l1_ratio="0"):
    """Compute the objective again in float64, with the tests' naive code."""
    return Reference(pycrfpp.load(model)).objective(read_columns(data), 1, float(l1_ratio))


def accuracy(model, data):
    corpus = read_columns(data)
    guesses = pycrfpp.load(model).tag_many(corpus)
    hits = [
        guess.encode() == row[-1]
        for rows, labels in zip(corpus, guesses, strict=True)
        for row, guess in zip(rows, labels, strict=True)
    ]
    return sum(hits) / len(hits)


def _seconds(function):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return sorted(times)[1]


def calls(model, data):
    """Time `tag` a sentence a call, and `tag_many` of ten copies on one thread and on two."""
    model = pycrfpp.load(model)
    corpus = [[[cell.decode() for cell in row] for row in rows] for rows in read_columns(data)]
    return {
        "tag": _seconds(lambda: [model.tag(rows) for rows in corpus]),
        "one": _seconds(lambda: model.tag_many(corpus * 10, threads=1)),
        "two": _seconds(lambda: model.tag_many(corpus * 10, threads=2)),
    }


def solver(template, data, threads):
    """Time the solver alone."""
    steps = []
    pycrfpp.train(template, data, threads=int(threads), progress=steps.append)
    return steps[-1].seconds


if __name__ == "__main__":
    client = {function.__name__: function for function in (objective, accuracy, calls, solver)}
    print(json.dumps(client[sys.argv[1]](*sys.argv[2:])))
