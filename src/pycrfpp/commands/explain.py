"""Show, for each token, the features that chose its label over the likeliest other one.

The number beside a feature is its score for the label minus its score for that other one.

example: pycrfpp explain -m chunker.crf --mistakes test.txt
"""

import argparse
from collections.abc import Iterator

import numpy as np

from pycrfpp.analysis.explanation import Explainer
from pycrfpp.commands.common import Arguments, add_inputs, add_settings
from pycrfpp.commands.reports import as_json, show
from pycrfpp.inference.model import Model, load
from pycrfpp.inference.tagging import reader_for
from pycrfpp.support.arrays import arange
from pycrfpp.support.labels import Markers
from pycrfpp.support.terminal import printable
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.encodings import to_text
from pycrfpp.text.table import Table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("-m", "--model", required=True, help="a model in any format")
    parser.add_argument(
        "--top", type=int, default=5, metavar="N", help="show N features a token (default: 5)"
    )
    parser.add_argument(
        "--mistakes", action="store_true", help="only where the file has another label"
    )
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each token")
    add_settings(parser.add_argument_group("input"), Dialect)


def act(arguments: Arguments) -> None:
    dialect = Dialect.of(vars(arguments))
    model = load(arguments.model, encoding=dialect.encoding)
    reader = reader_for(model, arguments.files, dialect, "pins" if arguments.mistakes else "none")
    for piece in filter(None, reader.pieces()):
        show(_explanations(model, piece.table, arguments))


def _explanations(model: Model, table: Table, arguments: Arguments) -> Iterator[str]:
    batch = model.predictor.featurizer.of_table(table, arguments.mistakes)
    explainer, whole = Explainer(model, batch, arguments.top), table.original or table
    encoding = model.parameters.encoding
    markers = Markers.of(model.parameters.training)
    tokens = arange(table.tokens)
    if batch.labels:
        guesses = (model.labels[number] for number in explainer.labels.tolist())
        choices = (markers.choices(to_text(gold, encoding)) for gold in batch.labels)
        pairs = zip(guesses, choices, strict=True)
        tokens = np.flatnonzero([guess not in (right or [guess]) for guess, right in pairs])
    for token, explanation in zip(tokens.tolist(), explainer.explain(tokens), strict=True):
        where, row = table.where(token), [to_text(cell, encoding) for cell in whole.row(token)]
        if arguments.json:
            yield as_json({"where": where, "row": row, **vars(explanation)}, indent=None)
        else:
            yield printable(f"{where}: {' '.join(row)}") + f"\n{explanation}\n"
