"""Train and tag with an installed package, through each front end. It needs no test tools."""

import importlib.resources
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import CRFPP
import pycrfpp
from pycrfpp import kernels

ROOT = Path(__file__).resolve().parents[1]
TEMPLATE, TRAIN = ROOT / "examples/recipes/template", ROOT / "examples/recipes/train.txt"
TOKENS = ["2", "cloves", "garlic"]
LABELS = ["B-AMOUNT", "B-UNIT", "B-NAME"]


def command(name, *arguments):
    program = Path(sys.executable).with_name(name)
    text = "\n".join(TOKENS)
    return subprocess.check_output([program, *arguments], input=text, text=True).split()


def main(folder):
    assert ROOT / "src" not in Path(pycrfpp.__file__).parents, "this is the checkout"
    assert importlib.resources.files(pycrfpp).joinpath("py.typed").is_file()
    native, classic = os.path.join(folder, "native"), os.path.join(folder, "classic")

    command("pycrfpp", "train", TEMPLATE, TRAIN, native)
    command("crf_learn", TEMPLATE, TRAIN, classic)
    assert command("pycrfpp", "tag", "-m", native)[1::2] == LABELS
    assert command("crf_test", "-m", classic)[1::2] == LABELS

    tagger = CRFPP.Tagger(f"-m {classic}")
    for token in TOKENS:
        tagger.add(token)
    tagger.parse()
    assert [tagger.y2(position) for position in range(len(TOKENS))] == LABELS

    for kernel in kernels.AVAILABLE:
        os.environ["PYCRFPP_KERNEL"] = kernel
        assert pycrfpp.train(TEMPLATE, TRAIN).tag(TOKENS) == LABELS

    # NumPy 1 turns float32 into float64 beside an int over 65,535, such as a count of tokens.
    rows = [list(pair) for pair in zip(TOKENS, LABELS, strict=True)]
    for l1_ratio in (0, 0.5):
        assert pycrfpp.train(TEMPLATE, [rows] * 22_000, l1_ratio=l1_ratio).tag(TOKENS) == LABELS
    versions = f"Python {sys.version.split()[0]}, NumPy {np.__version__}"
    print(f"{versions}: trained and tagged with {', '.join(kernels.AVAILABLE)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
