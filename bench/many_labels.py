"""Hundreds of labels: dense weights, sparse weights and labels with parts, side by side.

python -m bench.many_labels CORPUS_FOLDER SEPARATOR [--template NAME] [--kinds KIND...]

The folder has train.txt, test.txt and, unless a built-in one is named, template. Times are CPU
time on one thread. To compare with another version, run this with that version on the path.
"""

import argparse
import tempfile
from pathlib import Path

import pycrfpp
from bench.small_models import timed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("separator", help="of the labels' parts, or 'characters'")
    parser.add_argument("--template", help="words or characters")
    parser.add_argument("--kinds", nargs="+", default=["dense", "sparse", "parts"])
    arguments = parser.parse_args()
    inputs = arguments.template or arguments.folder / "template", arguments.folder / "train.txt"
    kinds = {"dense": {}, "sparse": {"sparse": True}, "parts": {"label_parts": arguments.separator}}
    test = arguments.folder / "test.txt"
    texts = test.read_bytes().strip().split(b"\n\n")
    sequences = [[line.split()[:-1] for line in text.splitlines()] for text in texts]
    tokens = sum(map(len, sequences))
    print("kind    seconds  objective  file MB  accuracy  microseconds a token: tag  marginals")
    for kind in arguments.kinds:
        model, seconds = timed(pycrfpp.train, *inputs, threads=1, **kinds[kind])
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model"))
            size = path.stat().st_size / 1e6
        accuracy = pycrfpp.evaluate(model, test, threads=1).token_accuracy
        tagging, marginals = (
            1e6 * timed(call, sequences, threads=1)[1] / tokens
            for call in (model.tag_many, model.marginals_many)
        )
        print(
            f"{kind:6} {seconds:8.2f} {model.training['objective']:10.1f} {size:8.1f} "
            f"{accuracy:9.2%} {tagging:26.1f} {marginals:10.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
