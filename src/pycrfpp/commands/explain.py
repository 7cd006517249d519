"""Show, for each token, the features that chose its label over the likeliest other one.

The number beside a feature is its score for the label minus its score for that other one.

example: pycrfpp explain -m chunker.crf --mistakes test.txt
"""

import argparse
from collections.abc import Iterator
from dataclasses import asdict

from pycrfpp.analysis.explanation import Explainer
from pycrfpp.commands.common import Arguments, add_inputs, add_settings
from pycrfpp.commands.reports import as_json, show
from pycrfpp.inference.model import Model, load
from pycrfpp.inference.tagging import blocks_for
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
        "--mistakes", action="store_true", help="only where the last column has another label"
    )
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each token")
    add_settings(parser.add_argument_group("input"), Dialect)


def act(arguments: Arguments) -> None:
    dialect = Dialect.of(vars(arguments))
    model = load(arguments.model, encoding=dialect.encoding)
    for block in blocks_for(model, arguments.files, dialect):
        if block:
            show(_explanations(model, dialect.table(block), arguments))


def _explanations(model: Model, table: Table, arguments: Arguments) -> Iterator[str]:
    explainer = Explainer(model, model.predictor.featurizer.of_table(table), arguments.top)
    if arguments.mistakes and model.template:
        table.require_columns(model.template.columns + 1)
    markers = Markers.of(model.parameters.training)
    for token, label in enumerate(model.labels[number] for number in explainer.labels.tolist()):
        row = [to_text(cell, model.parameters.encoding) for cell in table.row(token)]
        if arguments.mistakes and label in (markers.choices(row[-1]) or [label]):
            continue
        where, explanation = table.where(token), explainer.explain(token)
        if arguments.json:
            yield as_json({"where": where, "row": row, **asdict(explanation)}, indent=None)
        else:
            yield printable(f"{where}: {' '.join(row)}") + f"\n{explanation}\n"
