"""Write a model in another format. What the new format cannot hold is refused, with the reason.

example: pycrfpp convert --format crfpp chunker.crf model
"""

import argparse

from pycrfpp import formats
from pycrfpp.commands.common import Arguments, add_settings
from pycrfpp.inference.model import load
from pycrfpp.text.dialect import Dialect


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model in any format")
    add_target(parser)


def add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help="the file to write")
    parser.add_argument(
        "--format", choices=formats.WRITERS, default="pycrfpp", help="of TARGET (default: pycrfpp)"
    )
    add_settings(parser, Dialect, only=["encoding"])


def act(arguments: Arguments) -> None:
    formats.check_target(arguments.target)
    load(arguments.model, encoding=arguments.encoding).save(arguments.target, arguments.format)
