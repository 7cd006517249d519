"""Train or tag with python-crfsuite from a CRF++ template and a column file.

python -m bench.crfsuite_peer train TEMPLATE DATA MODEL
python -m bench.crfsuite_peer accuracy TEMPLATE DATA MODEL
"""

import gzip
import re
import sys

import pycrfsuite

MACRO = re.compile(r"%x\[(-?\d+),(\d+)\]")
REACH = 8


def read_sequences(path):
    with (gzip.open if path.endswith(".gz") else open)(path, "rb") as file:
        for block in re.split(rb"\n\s*\n", file.read()):
            rows = [line.split() for line in block.splitlines() if line.strip()]
            if rows:
                yield [[cell.decode("latin-1") for cell in row] for row in rows]


def examples(template, data):
    """Yield the feature strings and labels of each sequence."""
    with open(template, encoding="latin-1") as file:
        lines = [line.strip() for line in file if line.startswith("U")]
    plans = [
        (MACRO.sub("%s", line), [(int(row), int(column)) for row, column in MACRO.findall(line)])
        for line in lines
    ]
    before = tuple(f"_B-{distance}" for distance in range(REACH, 0, -1))
    after = tuple(f"_B+{distance}" for distance in range(1, REACH + 1))
    for rows in read_sequences(data):
        columns = [before + column + after for column in zip(*rows, strict=True)]
        by_line = []
        for pattern, macros in plans:
            shifted = [columns[column][REACH + row :][: len(rows)] for row, column in macros]
            by_line.append([pattern % cells for cells in zip(*shifted, strict=True)])
        yield [list(token) for token in zip(*by_line, strict=True)], [row[-1] for row in rows]


class Trainer(pycrfsuite.Trainer):
    def message(self, message):
        if message.startswith("Loss: "):
            print(f"obj={message.split()[1]}", flush=True)


def train(template, data, model):
    trainer = Trainer(params={"c2": 0.5})
    for features, labels in examples(template, data):
        trainer.append(features, labels)
    trainer.train(model)


def accuracy(template, data, model):
    tagger = pycrfsuite.Tagger()
    tagger.open(model)
    hits = [
        guess == label
        for features, labels in examples(template, data)
        for guess, label in zip(tagger.tag(features), labels, strict=True)
    ]
    print(sum(hits) / len(hits))


if __name__ == "__main__":
    {"train": train, "accuracy": accuracy}[sys.argv[1]](*sys.argv[2:])
