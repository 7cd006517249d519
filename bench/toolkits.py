"""Time `pycrfpp.crfsuite` beside python-crfsuite, through the same calls.

    python -m bench.toolkits CORPUS [--sequences N] [--only train tag usaddress]

CORPUS is a folder with `template`, `train.txt` and `test.txt`. Features are made beforehand, as
lists of strings from the template and as dicts in the manner of sklearn-crfsuite's tutorial.
"""

import argparse
import random
import tempfile
import time
from itertools import islice
from pathlib import Path

import pycrfsuite

import pycrfpp.crfsuite
from bench.crfsuite_peer import examples, read_sequences
from bench.dict_client import word_features

MODULES = pycrfsuite, pycrfpp.crfsuite
ROUNDS = 9  # of tagging, of which the fastest counts
STREETS = ["Main St.", "South Woodlawn Avenue", "N Lake Shore Dr", "Route 66", "5th Ave Apt 3B"]
PLACES = ["Chicago, IL", "New York, NY", "Salt Lake City, Utah", "Austin TX"]


def read(folder, name, kind, count):
    path = str(next(folder.glob(f"{name}.txt*")))
    if kind == "lists":
        return list(islice(examples(folder / "template", path), count))
    return [
        ([word_features(rows, t) for t in range(len(rows))], [row[-1] for row in rows])
        for rows in islice(read_sequences(path), count)
    ]


def report(work, seconds, unit="s", note=""):
    theirs, ours = (each * {"s": 1, "us": 1e6}[unit] for each in seconds)
    print(f"| {work} | {theirs:.3g} {unit} | {ours:.3g} {unit} | {theirs / ours:.1f}x | {note} |")


def train(module, data, path, algorithm, threads=1):
    """Return the seconds from the first append to the saved file, and the last loss.

    On one thread they are CPU seconds, which depend less on the machine's load.
    """
    clock = time.process_time if threads == 1 else time.perf_counter
    began = clock()
    trainer = module.Trainer(algorithm, verbose=False)
    trainer.threads = threads
    for tokens, labels in data:
        trainer.append(tokens, labels)
    trainer.train(path)
    return clock() - began, trainer.logparser.last_iteration["loss"]


def accuracy(module, path, data):
    with module.Tagger().open(path) as tagger:
        hits = [a == b for x, y in data for a, b in zip(tagger.tag(x), y, strict=True)]
    return sum(hits) / len(hits)


def per_call(functions, inputs):
    """Return each function's CPU seconds a call, once they are seen to give the same results.

    `inputs` has a list of arguments for each function.
    """
    pairs = list(zip(functions, inputs, strict=True))
    first, second = (list(map(function, arguments)) for function, arguments in pairs)
    assert first == second
    best = [float("inf")] * len(functions)
    for _ in range(ROUNDS):
        for number, (function, arguments) in enumerate(pairs):
            began = time.process_time()
            for each in arguments:
                function(each)
            best[number] = min(best[number], (time.process_time() - began) / len(arguments))
    return best


def time_training(data, test, kind, algorithm, path):
    seconds, notes = [], []
    for module in MODULES:
        elapsed, loss = train(module, data, path, algorithm)
        seconds.append(elapsed)
        notes.append(f"loss {loss:.1f}, {accuracy(module, path, test):.2%}")
    tokens = sum(len(labels) for _, labels in data)
    work = f"`{algorithm}`, {tokens:,} tokens as {kind}"
    report(f"{work}, one thread", seconds, note="; ".join(notes))
    if algorithm == "lbfgs":  # CRFsuite has only one thread
        seconds[1], _ = train(pycrfpp.crfsuite, data, path, algorithm, threads=None)
        report(f"{work}, all CPUs", seconds)


def time_tagging(data, test, kind, path):
    train(pycrfpp.crfsuite, data, path, "lbfgs")
    taggers = [module.Tagger() for module in MODULES]
    for tagger in taggers:
        tagger.open(path)
    for name, length in (("3 tokens", 3), ("8 tokens", 8), ("a sentence", None)):
        plain = [x[:length] for x, _ in test]
        wrapped = [list(map(module.ItemSequence, plain)) for module in MODULES]
        for form, inputs in ((kind, [plain] * 2), (f"`ItemSequence` of {kind}", wrapped)):
            seconds = per_call([tagger.tag for tagger in taggers], inputs)
            report(f"`tag`, {name} as {form}", seconds, "us")
            seconds = per_call(list(map(set_and_tag, taggers)), inputs)
            report(f"`set` and `tag`, {name} as {form}", seconds, "us")


def set_and_tag(tagger):
    def call(sequence):
        tagger.set(sequence)
        return tagger.tag()

    return call


def time_usaddress():
    import usaddress

    generator = random.Random(0)
    addresses = [
        f"{generator.randint(1, 9999)} {generator.choice(STREETS)}, {generator.choice(PLACES)} "
        f"{generator.randint(10000, 99999)}"
        for _ in range(500)
    ]

    def parser(tagger):
        def parse(address):
            usaddress.TAGGER = tagger
            return usaddress.parse(address)

        return parse

    taggers = [module.Tagger() for module in MODULES]
    for tagger in taggers:
        tagger.open(usaddress.MODEL_PATH)
    features = [usaddress.tokens2features(usaddress.tokenize(text)) for text in addresses]
    seconds = per_call([tagger.tag for tagger in taggers], [features] * 2)
    report("usaddress: `tag`", seconds, "us")
    report("usaddress: whole `parse`", per_call(list(map(parser, taggers)), [addresses] * 2), "us")


def main():
    parts = ["train", "tag", "usaddress"]
    parser = argparse.ArgumentParser("python -m bench.toolkits", description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--sequences", type=int, help="train on only so many")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--features", nargs="+", choices=["lists", "dicts"])
    parser.add_argument("--algorithms", nargs="+", default=["lbfgs"])
    arguments = parser.parse_args()
    print("| Work | python-crfsuite | pycrfpp | Ratio | Their result; ours |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/model"
        for kind in arguments.features or ["lists", "dicts"]:
            data = read(arguments.corpus, "train", kind, arguments.sequences)
            test = read(arguments.corpus, "test", kind, 1000)
            for algorithm in arguments.algorithms if "train" in arguments.only else ():
                time_training(data, test, kind, algorithm, path)
            if "tag" in arguments.only:
                time_tagging(data, test, kind, path)
    if "usaddress" in arguments.only:
        time_usaddress()


if __name__ == "__main__":
    main()
