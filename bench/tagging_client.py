"""Time one way of tagging in a new process, and print the seconds as a line of JSON each.

    python bench/tagging_client.py WAY MODEL test.txt

"first pass" is over text that the process has not seen, after one call on a few other characters.
"later" is the median of five more passes. The ways that 0.1.0 has also run under that release.
"""

import gc
import itertools
import json
import statistics
import sys
import time
from pathlib import Path


def read_tokens(path):
    lines = Path(path).read_text(encoding="utf-8").split("\n")
    groups = itertools.groupby(map(str.split, lines), bool)
    return [[row[0] for row in rows] for is_token, rows in groups if is_token]


def seconds(call):
    gc.collect()
    gc.freeze()  # or a collection that walks all the input could land in any timing
    start = time.perf_counter()
    result = call()
    elapsed = time.perf_counter() - start
    del result
    return elapsed


def call_for(way, path, sentences):
    texts = ["".join(tokens) for tokens in sentences]
    if way == "vaporetto":
        import vaporetto

        cut = vaporetto.Vaporetto(Path(path).read_bytes()).tokenize_to_string
        cut("你好")
        return lambda: [cut(text).split(" ") for text in texts]
    from pycrfpp import load

    if way == "load":
        return lambda: load(path).tag(sentences[0])
    model, starts = load(path), [tokens[:3] for tokens in sentences if len(tokens) > 2]
    if way.startswith("segment"):
        model.segment("你好")
    else:
        model.tag(["Hello"])
    return {
        "segment_many": lambda: model.segment_many(texts, threads=1),
        "segment": lambda: [model.segment(text) for text in texts],
        "tag_many": lambda: model.tag_many(sentences, threads=1),
        "tag": lambda: [model.tag(tokens) for tokens in sentences],
        "tag_three": lambda: [model.tag(tokens) for tokens in starts],
    }[way]


def main(way, path, test):
    call = call_for(way, path, read_tokens(test))
    print(json.dumps(["first pass", seconds(call)]))
    print(json.dumps(["later", statistics.median(seconds(call) for _ in range(5))]))


if __name__ == "__main__":
    main(*sys.argv[1:])
