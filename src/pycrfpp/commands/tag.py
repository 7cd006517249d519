"""Print each row of the input with its label, separated by tabs. Other layouts keep their form.

On a pipe, each sequence is answered as soon as its empty line arrives.

example: pycrfpp tag -m chunker.crf test.txt
"""

import argparse

from pycrfpp import formats
from pycrfpp.commands.common import (
    Arguments,
    add_inputs,
    add_settings,
    add_threads,
    refuse_overwriting,
    write_pieces,
)
from pycrfpp.errors import FileError
from pycrfpp.formats.atomic import would_replace
from pycrfpp.inference.model import load
from pycrfpp.inference.tagging import Choice, Report, TableTagger
from pycrfpp.text.dialect import Dialect


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """Add what any command needs that runs a model over files."""
    add_inputs(parser)
    parser.add_argument("-m", "--model", required=True, help="a model in any format")
    parser.add_argument("-o", "--output", metavar="FILE", help="write here, not to standard output")
    parser.add_argument(
        "--mmap",
        action="store_true",
        help="map the model's file, so that processes share it; never overwrite it in place then",
    )
    add_threads(parser)


def check_output(arguments: Arguments, *other_inputs: str) -> None:
    if (target := arguments.output) and would_replace(target):
        refuse_overwriting(target, [arguments.model, *arguments.files, *other_inputs])
        if formats.format_of(target):
            raise FileError(f"cannot write {target}: it is a model. Remove it first")


def add_core_arguments(parser: argparse.ArgumentParser) -> None:
    """Add what crf_test has too."""
    add_model_arguments(parser)
    add_settings(parser, Report)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_core_arguments(parser)
    add_settings(parser.add_argument_group("input"), Dialect)
    add_settings(parser.add_argument_group("choice of labels"), Choice)


def act(arguments: Arguments) -> None:
    values = vars(arguments)
    dialect, report, choice = Dialect.of(values), Report.of(values), Choice.of(values)
    check_output(arguments)
    model = load(
        arguments.model, encoding=dialect.encoding, threads=arguments.threads, mmap=arguments.mmap
    )
    tagger = TableTagger(model, report, choice)
    write_pieces(tagger.files(arguments.files, dialect, arguments.threads), arguments.output)
