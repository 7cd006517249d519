"""Time the reading of each layout beside that of a clean file with the same tokens.

python -m bench.layouts TRAIN   (columns, with the word first and the label last)

"tag" reads, tags with a model of the template `words`, and writes. "read" is `pycrfpp.read`.
"tables" is the reader alone. Each figure is the least CPU time of several runs on one thread, as a
multiple of the clean file's.
"""

import argparse
import bz2
import csv
import gzip
import io
import json
import lzma
import tempfile
import time
import zipfile
from pathlib import Path

import pycrfpp
from pycrfpp.inference.tagging import Report, TableTagger
from pycrfpp.text.dialect import Dialect, Needs
from pycrfpp.text.reader import Reader

SMALL_SEQUENCES = 20
CSV = {"delimiter": "comma", "header": True}


def columns(corpus, row="{word}\t{label}\n", above=""):
    return "".join(
        above.format(number=number)
        + "".join(row.format(at=at, word=w, label=label) for at, (w, label) in enumerate(rows, 1))
        + "\n"
        for number, rows in enumerate(corpus)
    ).encode()


def sheet(rows, **options):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **options).writerows(rows)
    return text.getvalue().encode()


def zipped(data):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data", data)
    return file.getvalue()


def lines(corpus, line):
    return "".join(line(rows) + "\n" for rows in corpus).encode()


def files_of(corpus):
    """Return each layout's bytes and options. The first is the clean file."""
    clean, spaced = columns(corpus), [row for rows in corpus for row in [*rows, ("", "")]]
    numbered = [(number, *row) for number, rows in enumerate(corpus) for row in rows]
    conllu = "{at}\t{word}\t_\tX\t_\t_\t0\tdep\t_\t"
    escaped = [
        [(w.replace("\\", "\\\\").replace(":", "\\:"), y) for w, y in rows] for rows in corpus
    ]
    return {
        "clean": (clean, {}),
        "comments": (columns(corpus, above="# sent_id = {number}\n"), {}),
        "comments as wide as rows": (columns(corpus, above="# {number}\n"), {}),
        "markup": (columns(corpus, above="<s>\n"), {}),
        "`--columns 1 --label 2`": (
            columns(corpus, "{at}\t{word}\t{label}\t-\n"),
            {"columns": 1, "label": 2},
        ),
        "CSV with a header": (sheet([("word", "tag"), *spaced]), CSV),
        "`--sequence-id`": (sheet([("id", "word", "tag"), *numbered]), CSV | {"sequence_id": "id"}),
        "quoted TSV": (sheet(spaced, delimiter="\t", quoting=csv.QUOTE_ALL), {}),
        "`--conllu misc:KEY`": (columns(corpus, conllu + "ne={label}\n"), {"conllu": "misc:ne"}),
        "slashed": (
            lines(corpus, lambda rows: " ".join(map("/".join, rows))),
            {"layout": "slashed"},
        ),
        "crfsuite": (columns(escaped, "{label}\t{word}\n"), {"layout": "crfsuite"}),
        "jsonl": (
            lines(
                corpus,
                lambda r: json.dumps({"tokens": [w for w, _ in r], "tags": [y for _, y in r]}),
            ),
            {"layout": "jsonl"},
        ),
        "gzip": (gzip.compress(clean), {}),
        "zip": (zipped(clean), {}),
        "xz": (lzma.compress(clean, preset=1), {}),
        "bz2": (bz2.compress(clean), {}),
    }


def segmented_files_of(corpus):
    def characters(word):
        return zip(word, "S" if len(word) == 1 else "B" + "M" * (len(word) - 2) + "E", strict=True)

    clean = columns([[row for word, _ in rows for row in characters(word)] for rows in corpus])
    words = lines(corpus, lambda rows: " ".join(word for word, _ in rows))
    return {"clean characters": (clean, {}), "segmented": (words, {"layout": "segmented"})}


def timings(files, template, repeats, folder):
    """Return, for each layout, the seconds of each way of reading it."""
    paths = {name: folder / str(number) for number, name in enumerate(files)}
    for name, (data, _) in files.items():
        paths[name].write_bytes(data)
    options = {"algorithm": "perceptron", "max_iterations": 1, "warn_at_limit": False}
    tagger = TableTagger(pycrfpp.train(template, folder / "0", **options), Report())
    ways = (
        lambda path, options: sum(map(len, tagger.files([path], Dialect(**options), 1))),
        lambda path, options: pycrfpp.read(path, **options),
        lambda path, options: sum(
            piece.table.tokens
            for piece in Reader([path], Dialect(**options), Needs("gold", (0,))).pieces()
        ),
    )
    best = {name: [float("inf")] * len(ways) for name in files}
    for _ in range(repeats):
        for name, (_, options) in files.items():
            for number, way in enumerate(ways):
                began = time.process_time()
                way(paths[name], options)
                best[name][number] = min(best[name][number], time.process_time() - began)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    sequences, labels = pycrfpp.read(parser.parse_args().train, columns=0)
    corpus = [
        [(row[0], label) for row, label in zip(*pair, strict=True)]
        for pair in zip(sequences, labels, strict=True)
    ]
    sizes = (corpus[:SMALL_SEQUENCES], 15), (corpus, 3)
    print(f"Small: {sum(map(len, sizes[0][0])):,} words. Large: {sum(map(len, corpus)):,} words.\n")
    ways = [f"{way}, {size}" for size in ("small", "large") for way in ("tag", "read", "tables")]
    print("| Layout |", " | ".join(ways), "|")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for make, template in ((files_of, "words"), (segmented_files_of, "characters")):
            small, large = (timings(make(some), template, n, Path(folder)) for some, n in sizes)
            (name, clean), *others = ((name, small[name] + large[name]) for name in small)
            print(
                f"| {name} |",
                " | ".join(f"{1000 * seconds:.{int(seconds < 0.01)}f} ms" for seconds in clean),
                "|",
            )
            for name, times in others:
                ratios = (f"{ours / base:.1f}x" for ours, base in zip(times, clean, strict=True))
                print(f"| {name} |", " | ".join(ratios), "|")


if __name__ == "__main__":
    main()
