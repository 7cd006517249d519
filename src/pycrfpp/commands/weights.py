"""The option that gives each training sequence a weight."""

import argparse

from pycrfpp.commands.common import Arguments
from pycrfpp.errors import DataError, file_errors


def add_weights(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", metavar="FILE", help="a weight a line, for each sequence")


def read_weights(arguments: Arguments) -> list[float] | None:
    if not (path := arguments.weights):
        return None
    weights = []
    with file_errors("read", path), open(path, encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            try:
                weights += [float(line)] if line.strip() else []
            except ValueError:
                raise DataError(f"{path}:{number}: {line.strip()!r:.60} is not a number") from None
    return weights
