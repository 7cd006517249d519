"""Small made-up corpora and models, and a way to run the commands."""

import ctypes
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np

from pycrfpp import Model, Template
from pycrfpp.parameters import Parameters
from pycrfpp.parameters.weights import Weights
from pycrfpp.text.strings import Strings
from tests import reference

TEMPLATE = "U0:%x[0,0]\nU1:%x[-1,0]\nU2:%x[0,1]\nU3:%x[0,1]/%x[1,1]\nB\n"
UNDER_WINE = os.name == "nt" and hasattr(ctypes.windll.ntdll, "wine_get_version")
PLACES = [[["New York", "B"], ["is", "O"]], [["is", "O"]]]


def make_corpus(sequences=60, labels=3, longest=10, words=40, noise=0.1, seed=0):
    """Return rows of [word, class, label], where a label depends on the word and the last label."""
    generator = random.Random(seed)
    corpus = []
    for _ in range(sequences):
        rows, label = [], 0
        for _ in range(generator.randint(1, longest)):
            word = int(words ** generator.random())
            label = label if word % 4 == 0 else word % labels
            shown = generator.randrange(labels) if generator.random() < noise else label
            rows.append([f"w{word}", f"c{word % 5}", f"L{shown}"])
        corpus.append(rows)
    return corpus


def as_text(corpus, separator="\t"):
    return "".join("".join(separator.join(row) + "\n" for row in rows) + "\n" for rows in corpus)


def random_model(template, corpus, labels, scale=1.0, seed=0):
    """Return a model with normal weights for every feature that fires in the corpus."""
    template = Template(template)
    fired = [
        name
        for rows in corpus
        for names in reference.expand(bytes(template), reference.as_bytes(rows))
        for name in names
    ]
    states, edges = (sorted({name for name in fired if name[:1] == kind}) for kind in (b"U", b"B"))
    shape = (len(edges) * labels + len(states), labels)
    weights = Weights.of(np.random.default_rng(seed).normal(0, scale, shape))
    names = tuple(b"L%d" % label for label in range(labels))
    return Model(Parameters(names, template, Strings.of(states), Strings.of(edges), weights))


def command(name):
    """Return the path of one of our installed commands."""
    return Path(sys.executable).with_name(name)


def run(program, *arguments, stdin=b"", check=True):
    """Run one of our commands by its name, or any program by its path."""
    program = command(program) if isinstance(program, str) else program
    words = [program, *map(str, arguments)]
    environment = dict(os.environ)
    ours = Path(program).parent == Path(sys.executable).parent or Path(program).name == "sh"
    if not ours:  # CRF++ has a CRFPP module of its own
        environment |= {"PYTHONPATH": "", "LD_PRELOAD": ""}
    result = subprocess.run(words, input=stdin, capture_output=True, timeout=600, env=environment)
    assert not (check and result.returncode), result.stderr.decode(errors="replace")
    return result
