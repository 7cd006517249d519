"""Time calls from Python in a folder that interfaces.py made. Print a line of JSON for each.

    python -m bench.call_client {pycrfpp,crfsuite} FOLDER

The peer is given feature strings or dicts that are ready-made, while `Model` with a template also
expands it. Calls that take one sequence go over all of test.txt.
"""

import gc
import importlib
import json
import math
import os
import pickle
import statistics
import sys
from pathlib import Path

from bench import crfsuite_peer
from bench.dict_client import TOOLS, examples, seconds, word_features


def _each(function, *lists):
    return lambda: list(map(function, *lists))


def model_calls():
    import pycrfpp
    from bench.cluster import local_client

    data, tests = (list(crfsuite_peer.read_sequences(name)) for name in ("train.txt", "test.txt"))
    model, gold = pycrfpp.load("model.crf"), [[row[-1] for row in rows] for rows in tests]
    guesses = model.tag_many(tests)
    pins = [{0: labels[0]} for labels in guesses]
    strict = model.constrained(forbid_end=model.labels[:1])
    yield "train", lambda: pycrfpp.train("template", data)
    with local_client(2) as client:
        yield (
            "train, two Dask workers",
            lambda: pycrfpp.train("template", "train.txt", client=client),
        )
    yield "load, tag", lambda: pycrfpp.load("model.crf").tag(tests[0])
    yield "load CRF++'s format, tag", lambda: pycrfpp.load("model").tag(tests[0])
    yield "load CRF++'s text, tag", lambda: pycrfpp.load("model.txt").tag(tests[0])
    yield "pickle, tag", lambda: pickle.loads(pickle.dumps(model)).tag(tests[0])
    yield "save", lambda: model.save("out")
    yield "tag", _each(model.tag, tests)
    yield "tag, allowed", _each(lambda rows, pin: model.tag(rows, allowed=pin), tests, pins)
    yield "tag, constrained", _each(strict.tag, tests)
    yield "tag_many", lambda: model.tag_many(tests)
    yield "tag_many, allowed", lambda: model.tag_many(tests, allowed=pins)
    yield "marginals", _each(model.marginals, tests)
    yield "marginals_many", lambda: model.marginals_many(tests)
    yield "nbest", _each(lambda rows: model.nbest(rows, 5), tests)
    yield "nbest_many", lambda: model.nbest_many(tests, 5)
    yield "log_probability", _each(model.log_probability, tests, guesses)
    texts = Path("test.lines").read_text(encoding="utf-8").splitlines()
    joined = [text.replace(" ", "") for text in texts]
    cutter, finder = pycrfpp.load("characters.crf"), pycrfpp.load("entities.crf")
    yield "segment", _each(cutter.segment, joined)
    yield "segment_many", lambda: cutter.segment_many(joined)
    yield "entities", _each(finder.entities, texts)
    yield "entities_many", lambda: finder.entities_many(texts)
    yield "read", lambda: pycrfpp.read("test.txt")
    yield "evaluate", lambda: pycrfpp.evaluate(model, tests)
    yield "evaluate_labels", lambda: pycrfpp.evaluate_labels(gold, guesses)
    yield "spans", _each(pycrfpp.spans, guesses)
    yield "explain", _each(lambda rows: pycrfpp.explain(model, rows), tests)
    yield "inspect", lambda: pycrfpp.inspect(model)
    yield "prune", lambda: pycrfpp.prune(model)
    yield "merge", lambda: pycrfpp.merge([model, model])


def crfsuite_calls():
    import pycrfsuite

    data, tests = (list(crfsuite_peer.examples("template", n)) for n in ("train.txt", "test.txt"))
    tests, tagger = [features for features, _ in tests], pycrfsuite.Tagger()

    def train():
        trainer = pycrfsuite.Trainer(params={"c2": 0.5}, verbose=False)
        for features, labels in data:
            trainer.append(features, labels)
        trainer.train("model.crfsuite")

    def marginals(features):
        tagger.set(features)
        return [[tagger.marginal(label, t) for label in labels] for t in range(len(features))]

    def probability(features, labels):
        tagger.set(features)
        return tagger.probability(labels)

    yield "train", train
    yield "load, tag", lambda: (tagger.open("model.crfsuite"), tagger.tag(tests[0]))
    labels, guesses = tagger.labels(), list(map(tagger.tag, tests))
    for name in ("tag", "tag_many"):
        yield name, _each(tagger.tag, tests)
    for name in ("marginals", "marginals_many"):
        yield name, _each(marginals, tests)
    yield "log_probability", _each(probability, tests, guesses)


def estimator_calls(package):
    make = importlib.import_module(package).CRF
    metrics = importlib.import_module(f"{package}.metrics")
    data, (tests, gold) = (
        examples(Path(name), word_features, math.inf) for name in ("train.txt", "test.txt")
    )
    crf, elastic = make(), make(c1=0.1, c2=0.1, max_iterations=100, all_possible_transitions=True)
    yield "CRF.fit", lambda: crf.fit(*data)
    yield "CRF.fit, elastic, 100 iterations", lambda: elastic.fit(*data)
    yield "CRF.fit, ap", lambda: make(algorithm="ap").fit(*data)
    yield "CRF.predict", lambda: crf.predict(tests)
    yield "CRF.predict_single", _each(crf.predict_single, tests)
    yield "CRF.predict_marginals", lambda: crf.predict_marginals(tests)
    yield "CRF.predict_marginals_single", _each(crf.predict_marginals_single, tests)
    yield "CRF.score", lambda: crf.score(tests, gold)
    yield "pickle, CRF.predict", lambda: pickle.loads(pickle.dumps(crf)).predict(tests[:1])
    yield "pickle, CRF.state_features_", lambda: pickle.loads(pickle.dumps(crf)).state_features_
    guesses = crf.predict(tests)
    yield "flat_f1_score", lambda: metrics.flat_f1_score(gold, guesses, average="micro")


def main(tool, folder):
    os.chdir(folder)
    own = model_calls() if tool == "pycrfpp" else crfsuite_calls()
    package = TOOLS["pycrfpp" if tool == "pycrfpp" else "sklearn-crfsuite"]
    for calls in (own, estimator_calls(package)):
        for name, call in calls:
            gc.freeze()  # or a collection that walks all the input could land in any timing
            times = [seconds(call)]
            while len(times) < 5 and sum(times) < 2:
                times.append(seconds(call))
            print(json.dumps([name, statistics.median(times)]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
