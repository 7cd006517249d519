"""Write a model without the weights that matter least, in our own format.

example: pycrfpp prune --dev dev.txt chunker.crf small.crf
"""

import argparse
import os

import numpy as np

from pycrfpp import formats
from pycrfpp.analysis.columns import aligned
from pycrfpp.analysis.evaluation import score_model
from pycrfpp.analysis.pruning import Pruning, prune_model
from pycrfpp.analysis.scores import Scoring
from pycrfpp.commands.common import Arguments, add_settings, refuse_overwriting
from pycrfpp.commands.reports import show
from pycrfpp.inference.model import load
from pycrfpp.text.dialect import Dialect


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="in any format")
    parser.add_argument("output", metavar="OUTPUT", help="the file to write")
    parser.add_argument("--dev", metavar="FILE", help="labelled data to score both models on")
    add_settings(parser.add_argument_group("pruning (one target at most)"), Pruning)
    add_settings(parser.add_argument_group("input"), Dialect)


def act(arguments: Arguments) -> None:
    pruning, dialect = Pruning.of(vars(arguments)), Dialect.of(vars(arguments))
    refuse_overwriting(arguments.output, [arguments.model])  # what is pruned cannot be restored
    formats.check_target(arguments.output)
    whole = load(arguments.model, encoding=arguments.encoding)
    pruned = prune_model(whole, pruning)
    pruned.save(arguments.output)
    rows = [["megabytes", "weights", *["accuracy"] * bool(arguments.dev), "model"]]
    for model, path in ((whole, arguments.model), (pruned, arguments.output)):
        weights = np.count_nonzero(model.parameters.weights.values)
        row = [f"{os.path.getsize(path) / 1e6:.3f}", f"{weights:,}"]
        if arguments.dev:
            scores = score_model(model, arguments.dev, None, dialect, Scoring(), None)
            row.append(f"{scores.token_accuracy:.2%}")
        rows.append([*row, path])
    show([aligned(rows)])
