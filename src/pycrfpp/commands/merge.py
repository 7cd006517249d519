"""Average models that share a template and labels. A feature that one lacks counts as zero in it.

TARGET must be a new file, so that a forgotten last argument cannot cost you a model.

example: pycrfpp merge part1.crf part2.crf merged.crf
"""

import argparse
import os

from pycrfpp.analysis.merging import merge
from pycrfpp.commands.common import Arguments
from pycrfpp.commands.convert import add_target
from pycrfpp.errors import FileError, OptionError
from pycrfpp.formats.atomic import check_writable
from pycrfpp.inference.model import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="MODEL", help="two or more, in any format")
    add_target(parser)


def act(arguments: Arguments) -> None:
    if len(arguments.models) < 2:
        raise OptionError("expected two or more models, and then the file to write")
    if os.path.isfile(arguments.target) and os.path.getsize(arguments.target):
        raise FileError(f"cannot write {arguments.target}: it exists. Remove it first")
    check_writable(arguments.target)
    models = [load(path, encoding=arguments.encoding) for path in arguments.models]
    merge(models).save(arguments.target, arguments.format)
