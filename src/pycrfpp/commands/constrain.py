"""Write a model that never gives certain transitions, first labels or last labels.

The constraints that MODEL already has are kept. Only our own format can hold constraints.

example: pycrfpp constrain --scheme BIO --forbid B-PER B-PER names.crf strict.crf
"""

import argparse

from pycrfpp import formats
from pycrfpp.commands.common import Arguments, add_settings
from pycrfpp.errors import OptionError
from pycrfpp.inference.model import load
from pycrfpp.support.schemes import NO_SCHEME
from pycrfpp.text.dialect import Dialect
from pycrfpp.training.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="in any format")
    parser.add_argument("output", metavar="OUTPUT", help="the file to write; it may be MODEL")
    add_settings(parser, Options, ["scheme"])
    rules = parser.add_argument_group("rules, each of which may be given many times")
    rules.add_argument(
        "--forbid",
        action="append",
        default=[],
        nargs=2,
        metavar=("LABEL", "NEXT"),
        help="NEXT never follows LABEL",
    )
    for edge in ("start", "end"):
        rules.add_argument(
            f"--forbid-{edge}",
            action="append",
            default=[],
            metavar="LABEL",
            help=f"no sequence {edge}s with LABEL",
        )
    add_settings(parser, Dialect, ["encoding"])


def act(arguments: Arguments) -> None:
    rules = {name: getattr(arguments, name) for name in ("forbid", "forbid_start", "forbid_end")}
    scheme = None if arguments.scheme == NO_SCHEME else arguments.scheme
    if not (scheme or any(rules.values())):
        raise OptionError("nothing to forbid. Give --scheme or one of the --forbid options")
    formats.check_target(arguments.output)
    model = load(arguments.model, encoding=arguments.encoding)
    model.constrained(scheme, **rules).save(arguments.output)
