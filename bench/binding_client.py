"""Tag a column file a sentence at a time through CRFPP.Tagger, and print the loop's seconds.

It needs only the standard library, so it runs under CRF++'s Python as well as ours:

    python bench/binding_client.py "-m MODEL -v 3 -n2" test.txt
"""

import argparse
import itertools
import time

import CRFPP


def read_sentences(path):
    with open(path, encoding="utf-8") as file:
        lines = [line.strip(" \t\n") for line in file]
    return [list(rows) for is_token, rows in itertools.groupby(lines, bool) if is_token]


def tag(tagger, rows):
    tagger.clear()
    for row in rows:
        tagger.add(row)
    tagger.parse()
    return [tagger.y2(i) for i in range(tagger.size())]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("options", help="crf_test's options, as one string")
    parser.add_argument("file", help="columns in UTF-8")
    arguments = parser.parse_args()
    tagger, sentences = CRFPP.Tagger(arguments.options), read_sentences(arguments.file)
    start = time.perf_counter()
    tagged = sum(len(tag(tagger, rows)) for rows in sentences)
    seconds = time.perf_counter() - start
    if tagged != sum(map(len, sentences)):
        raise SystemExit("the tagger refused some rows")
    print(f"{seconds:.6f}")


if __name__ == "__main__":
    main()
