"""Time sklearn-crfsuite, or pycrfpp.sklearn, on feature dicts. Print one line of JSON.

python -m bench.dict_client TOOL TASK CORPUS_FOLDER [--threads N] [--tokens N]

The folder has train.txt and test.txt, with the word first and the label last. Building the dicts
is not timed. Both tools fit the same model, to their own default tolerance. Memory is read from
/proc, so it is NaN except on Linux: "input" is what the dicts take, and "fit" what `fit` adds.

The vectors task uses the first sentences of train.txt, up to VECTOR_TOKENS. A token has a few
plain features and a synthetic embedding: an array for pycrfpp, and 300 dict entries for the peer.
It lowers min_freq, or CRFsuite would drop every weight whose values have a negative sum.
"""

import argparse
import gc
import importlib
import json
import math
import re
import statistics
import time
import zlib
from functools import cache, partial
from pathlib import Path

import numpy as np

from bench.crfsuite_peer import read_sequences

TOOLS = {"pycrfpp": "pycrfpp.sklearn", "sklearn-crfsuite": "sklearn_crfsuite"}
TASKS = {"l2": {}, "elastic": {"c1": 0.1, "c2": 0.1}, "vectors": {"min_freq": -1e30}}
DIMENSIONS = 300
VECTOR_TOKENS = 25_000
SHORT = 10  # the most tokens in a short sequence
STATUS = Path("/proc/self/status")
NAMES = [str(dimension) for dimension in range(DIMENSIONS)]


def shape(word):
    for pattern, symbol in (("[A-Z]+", "X"), ("[a-z]+", "x"), ("[0-9]+", "d")):
        word = re.sub(pattern, symbol, word)
    return word


def word_features(rows, t):
    word, *columns, _ = rows[t]
    features = {
        "bias": 1.0,
        "lower": word.lower(),
        "suffix3": word[-3:],
        "suffix2": word[-2:],
        "shape": shape(word),
        "upper": word.isupper(),
        "title": word.istitle(),
        "digit": word.isdigit(),
    }
    features.update(zip(keys_of("column", len(columns)), columns, strict=True))
    for offset, side, edge in ((-1, "previous", "first"), (1, "next", "last")):
        if not 0 <= t + offset < len(rows):
            features[edge] = True
            continue
        word, *columns, _ = rows[t + offset]
        values = [word.lower(), shape(word), word.istitle(), word.isupper(), *columns]
        features.update(zip(keys_of(side, len(values)), values, strict=True))
    return features


@cache
def keys_of(stem, count):
    """Share the key objects among tokens, as the literals in a feature function do."""
    return [f"{stem}{number}" for number in range(count)]


@cache
def random_vector(text):
    return np.random.default_rng(zlib.crc32(text.encode())).normal(0, 0.2, DIMENSIONS)


def vector_features(rows, t, as_array):
    """Words of one shape, suffix or second column lie close, as in a trained embedding."""
    word = rows[t][0]
    parts = [
        f"word {word.lower()}",
        f"suffix {word[-2:]}",
        f"shape {shape(word)}",
        *rows[t][1:-1][:1],
    ]
    vector = sum(map(random_vector, parts)).astype(np.float32)
    embedding = vector if as_array else dict(zip(NAMES, vector.tolist(), strict=True))
    return {"bias": 1.0, "lower": word.lower(), "title": word.istitle(), "embedding": embedding}


def examples(path, features, tokens):
    sequences, labels = [], []
    for rows in read_sequences(str(path if path.exists() else path.with_suffix(".txt.gz"))):
        if (tokens := tokens - len(rows)) < 0:
            break
        sequences.append([features(rows, t) for t in range(len(rows))])
        labels.append([row[-1] for row in rows])
    return sequences, labels


def megabytes(field):
    if not STATUS.exists():
        return math.nan
    return int(re.search(rf"{field}:\s*(\d+)", STATUS.read_text())[1]) / 1024


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_fit(crf, read_examples):
    empty = megabytes("VmRSS")
    sequences, labels = read_examples()
    gc.freeze()  # or a collection that walks all the dicts could land in any timing
    if STATUS.exists():
        STATUS.with_name("clear_refs").write_text("5")  # resets this process's peak to its size
    before = megabytes("VmRSS")
    return {
        "sequences": len(sequences),
        "tokens": sum(map(len, labels)),
        "fit_seconds": seconds(lambda: crf.fit(sequences, labels)),
        "fit_megabytes": megabytes("VmHWM") - before,
        "input_megabytes": before - empty,
        "peak_megabytes": megabytes("VmHWM"),
    }


def measure(tool, task, folder, threads=None, tokens=None):
    features, limit = word_features, tokens or math.inf
    if task == "vectors":
        features = partial(vector_features, as_array=tool == "pycrfpp")
        limit = tokens or VECTOR_TOKENS
    extra = {"n_jobs": threads} if tool == "pycrfpp" else {}
    crf = importlib.import_module(TOOLS[tool]).CRF(**TASKS[task], **extra)
    result = {"tool": tool, "task": task, "corpus": folder.name}
    result |= measure_fit(crf, lambda: examples(folder / "train.txt", features, limit))
    tests, truths = examples(folder / "test.txt", features, limit)
    shorts = [sequence for sequence in tests if len(sequence) <= SHORT] or [tests[0][:SHORT]]
    gc.freeze()
    result["objective"] = crf.training_log_.last_iteration["loss"]
    result["iterations"] = len(crf.training_log_.iterations)
    result["accuracy"] = crf.score(tests, truths)

    def typical(function):
        return statistics.median(seconds(function) for _ in range(5))

    result["predict_seconds"] = typical(lambda: crf.predict(tests))
    result["single_seconds"] = typical(lambda: list(map(crf.predict_single, shorts))) / len(shorts)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, help="for pycrfpp (default: all CPUs)")
    parser.add_argument("--tokens", type=int, help="use only the first sentences of each file")
    print(json.dumps(measure(**vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
