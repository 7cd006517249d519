"""What `train` and `tune` share: the files to train on, lexicons, clusters and weights."""

import argparse

from pycrfpp.commands.common import Arguments
from pycrfpp.errors import DataError, OptionError, file_errors
from pycrfpp.text.dialect import Dialect
from pycrfpp.training.train import Inputs


def add_side_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--lexicon",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="a list of names, one a line, for the template's %%lexicon; may be repeated",
    )
    parser.add_argument(
        "--clusters", metavar="FILE", help="Brown clusters, for the template's %%cluster"
    )
    parser.add_argument("--weights", metavar="FILE", help="a weight a line, for each sequence")


def inputs_of(arguments: Arguments) -> Inputs:
    has_attributes = arguments.layout == "crfsuite" and arguments.template.lower() in ("none", "-")
    return Inputs(
        None if has_attributes else arguments.template,
        arguments.data,
        weights=_read_weights(arguments.weights) if arguments.weights else None,
        dev=arguments.dev,
        dialect=Dialect.of(vars(arguments)),
        lexicons=_lexicons(arguments.lexicon),
        clusters=arguments.clusters,
    )


def _lexicons(given: list[str]) -> dict[str, str]:
    paths: dict[str, str] = {}
    for each in given:
        name, _, path = each.partition("=")
        if not (name and path):
            raise OptionError(f"--lexicon takes NAME=FILE, as in cities=cities.txt, not {each!r}")
        if name in paths:
            raise OptionError(f"two lexicons have the name {name!r}")
        paths[name] = path
    return paths


def _read_weights(path: str) -> list[float]:
    weights = []
    with file_errors("read", path), open(path, encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            try:
                weights += [float(line)] if line.strip() else []
            except ValueError:
                raise DataError(f"{path}:{number}: {line.strip()!r:.60} is not a number") from None
    return weights
