"""`pycrfpp COMMAND`. Each command's module has `add_arguments` and `act`."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from pycrfpp.version import __version__

COMMANDS = {
    "train": "train a model on labelled columns",
    "tag": "add a model's labels to columns",
    "entities": "find the entities in raw text",
    "segment": "cut lines of text into words",
    "eval": "score a model, or tagged output, against the right labels",
    "tune": "choose C on a dev set or by cross-validation",
    "inspect": "show a model's facts, strongest features and transitions",
    "explain": "show which features chose each token's label",
    "constrain": "forbid transitions, first labels or last labels in a model",
    "prune": "drop small weights, to ship a small model",
    "convert": "write a model in another format",
    "merge": "average models that share a template and labels",
}


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    chooser = argparse.ArgumentParser(
        "pycrfpp",
        description="Label sequences with linear-chain conditional random fields.",
        epilog="Each command has its own --help.",
    )
    chooser.add_argument("--version", action="version", version=f"pycrfpp {__version__}")
    choices = chooser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        choices.add_parser(name, help=summary)
    name = chooser.parse_args(words[:1]).command

    from pycrfpp.commands.common import run

    module = importlib.import_module(f"pycrfpp.commands.{name}")
    parser = argparse.ArgumentParser(
        f"pycrfpp {name}",
        description=module.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    module.add_arguments(parser)
    return run(parser, module.act, words[1:])
