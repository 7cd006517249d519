"""Time CRFPP's calls over a column file in UTF-8, a sentence at a time. Print a line of JSON each.

It needs only the standard library, so it runs under CRF++'s Python as well as ours:

    python bench/binding_client.py MODEL test.txt
"""

import itertools
import json
import statistics
import sys
import time

import CRFPP


def read_sentences(path):
    with open(path, encoding="utf-8") as file:
        lines = [line.strip(" \t\n") for line in file]
    return [list(rows) for is_token, rows in itertools.groupby(lines, bool) if is_token]


def labels(tagger, rows):
    tagger.clear()
    for row in rows:
        if not tagger.add(row):
            raise SystemExit(f"the tagger refused {row!r}")
    tagger.parse()
    return [tagger.y2(i) for i in range(tagger.size())]


def probabilities(tagger, rows):
    return labels(tagger, rows), [tagger.prob(i) for i in range(tagger.size())]


def five_best(tagger, rows):
    labels(tagger, rows)
    return [
        ([tagger.y2(i) for i in range(tagger.size())], tagger.prob())
        for _ in range(5)
        if tagger.next()
    ]


def text(tagger, rows):
    return tagger.parse("\n".join(rows))


def main(model, path):
    sentences = read_sentences(path)
    for name, options, work in [
        ("Tagger.y2", "", labels),
        ("Tagger.y2, -v 3 -n2", "-v 3 -n2", labels),
        ("Tagger.prob, -v1", "-v1", probabilities),
        ("Tagger.next, -n5", "-n5", five_best),
        ("Tagger.parse(text)", "", text),
    ]:
        tagger, times = CRFPP.Tagger(f"-m {model} {options}"), []
        for _ in range(3):
            start = time.perf_counter()
            for rows in sentences:
                work(tagger, rows)
            times.append(time.perf_counter() - start)
        print(json.dumps([name, statistics.median(times)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
