"""Compile the Cython example of docs/lattice.md against the installed package, and run it."""

import importlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import pycrfpp.lattice

ROOT = Path(__file__).resolve().parents[1]


def main(folder):
    assert ROOT / "src" not in Path(pycrfpp.__file__).parents, "this is the checkout"
    page = (ROOT / "docs/lattice.md").read_text(encoding="utf-8")
    (source,) = re.findall(r"^```cython\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    Path(folder, "tagger.pyx").write_text(source, encoding="utf-8")
    subprocess.run(
        [Path(sys.executable).with_name("cythonize"), "-q", "-i", "tagger.pyx"],
        cwd=folder,
        env=os.environ | {"CFLAGS": "-O0"},  # which compiles several times faster
        stdout=subprocess.DEVNULL,
        check=True,
    )
    sys.path.insert(0, folder)
    generator = np.random.default_rng(0)
    node, path = (generator.normal(size=(rows, 5)).astype(np.float32) for rows in (30, 5))
    labels, log_probability = importlib.import_module("tagger").best_labelling(node, path)
    lattice = pycrfpp.lattice.Lattice(node, path)
    assert labels.tolist() == lattice.viterbi().labels.tolist()
    assert log_probability == lattice.log_probability(labels)
    print("compiled and ran a module that cimports the lattice")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
