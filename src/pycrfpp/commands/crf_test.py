"""Tag columns with a model, with the options and output of CRF++'s crf_test."""

import argparse
from collections.abc import Sequence

from pycrfpp.commands import tag
from pycrfpp.commands.common import add_settings, run
from pycrfpp.text.dialect import CRFPP_OPTIONS, Dialect
from pycrfpp.version import CRFPP_VERSION


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("crf_test", description=__doc__)
    tag.add_core_arguments(parser)
    add_settings(parser.add_argument_group("input"), Dialect, CRFPP_OPTIONS)
    parser.set_defaults(verbatim=True)
    parser.add_argument("--version", action="version", version=CRFPP_VERSION)
    return run(parser, tag.act, words)
