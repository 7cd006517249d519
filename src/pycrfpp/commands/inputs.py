"""What `train` and `tune` share: the files to train on, and a weight for each sequence."""

import argparse

from pycrfpp.commands.common import Arguments
from pycrfpp.errors import DataError, file_errors
from pycrfpp.text.dialect import Dialect
from pycrfpp.training.train import Inputs


def add_weights(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", metavar="FILE", help="a weight a line, for each sequence")


def inputs_of(arguments: Arguments) -> Inputs:
    has_attributes = arguments.layout == "crfsuite" and arguments.template.lower() in ("none", "-")
    return Inputs(
        None if has_attributes else arguments.template,
        arguments.data,
        weights=_read_weights(arguments.weights) if arguments.weights else None,
        dev=arguments.dev,
        dialect=Dialect.of(vars(arguments)),
    )


def _read_weights(path: str) -> list[float]:
    weights = []
    with file_errors("read", path), open(path, encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            try:
                weights += [float(line)] if line.strip() else []
            except ValueError:
                raise DataError(f"{path}:{number}: {line.strip()!r:.60} is not a number") from None
    return weights
