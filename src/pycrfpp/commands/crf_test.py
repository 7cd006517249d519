"""Tag columns with a model, with the options and output of CRF++'s crf_test."""

import argparse
from collections.abc import Sequence

from pycrfpp.commands import tag
from pycrfpp.commands.common import run
from pycrfpp.version import CRFPP_VERSION


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("crf_test", description=__doc__)
    tag.add_core_arguments(parser)
    parser.add_argument("--version", action="version", version=CRFPP_VERSION)
    return run(parser, tag.act, words)
