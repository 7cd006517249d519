"""Is a budget of labels better spent on scattered tokens or on whole sequences?

python -m bench.partial_labels CORPUS_FOLDER   (with template, train.txt and test.txt)
"""

import argparse
import random
from pathlib import Path

import pycrfpp

UNKNOWN = b"?"


def scattered(corpus, budget, generator):
    """Keep the labels of `budget` tokens drawn at random, and hide the others."""
    kept = [True] * budget + [False] * (sum(map(len, corpus)) - budget)
    generator.shuffle(kept)
    return [[row if kept.pop() else [*row[:-1], UNKNOWN] for row in rows] for rows in corpus]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--share", type=float, default=0.5, help="of the labels to keep")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    blocks = (arguments.folder / "train.txt").read_bytes().strip().split(b"\n\n")
    corpus = [[line.split() for line in block.splitlines()] for block in blocks]
    print("seed  labels  spent on         accuracy  span F1")
    for seed in range(arguments.seeds):
        generator = random.Random(seed)
        whole = generator.sample(corpus, round(arguments.share * len(corpus)))
        budget = sum(map(len, whole))
        ways = {"whole sequences": whole, "scattered tokens": scattered(corpus, budget, generator)}
        for name, data in ways.items():
            model = pycrfpp.train(arguments.folder / "template", data, unknown=UNKNOWN.decode())
            scores = pycrfpp.evaluate(model, arguments.folder / "test.txt")
            f1 = f"{scores.spans.f1:.2%}" if scores.spans else "-"
            print(
                f"{seed:4} {budget:7}  {name:16} {scores.token_accuracy:8.2%} {f1:>8}", flush=True
            )


if __name__ == "__main__":
    main()
