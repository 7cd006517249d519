"""Train a model on files with a token a line and an empty line after each sequence.

The last column is the label. Ctrl-C keeps the model so far, under another name.

example: pycrfpp train -c 4 template train.txt chunker.crf
"""

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterator

from pycrfpp import formats
from pycrfpp.commands.common import Arguments, add_settings
from pycrfpp.commands.inputs import add_side_files, inputs_of
from pycrfpp.commands.saving import train_and_save
from pycrfpp.support.terminal import log
from pycrfpp.text.dialect import Dialect
from pycrfpp.training.fitting import Progress
from pycrfpp.training.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "template",
        metavar="TEMPLATE",
        help="a file of templates, or the built-in 'words', 'characters' or 'entities'",
    )
    parser.add_argument(
        "data", nargs="+", metavar="DATA", help="may be gzipped; - is standard input"
    )
    parser.add_argument("model", metavar="MODEL", help="the file to write")
    parser.add_argument(
        "--format",
        choices=formats.WRITERS,
        default="pycrfpp",
        help="the format of MODEL (default: pycrfpp)",
    )
    parser.add_argument("--dev", metavar="FILE", help="labelled data to score as training goes")
    parser.add_argument("--warm-start", metavar="MODEL", help="start from this model's weights")
    add_side_files(parser)
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="train on this Dask cluster, whose workers read DATA"
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    add_settings(parser.add_argument_group("training"), Options)
    add_settings(parser.add_argument_group("input"), Dialect)


def act(arguments: Arguments) -> None:
    inputs, options = inputs_of(arguments), Options.of(vars(arguments))
    targets = {arguments.model: arguments.format}
    with _client(arguments.scheduler) as client, _reporter(arguments) as progress:
        train_and_save(inputs, options, targets, progress, arguments.warm_start, client)


def _client(address: str | None) -> contextlib.AbstractContextManager[object]:
    if address is None:
        return contextlib.nullcontext()
    from pycrfpp.distributed.cluster import connect

    return connect(address)


def _describe(progress: Progress) -> str:
    text = f"iteration {progress.iteration}, objective {progress.objective:.2f}"
    text += f", train {1 - progress.token_error:.2%}"
    text += "" if progress.dev_accuracy is None else f", dev {progress.dev_accuracy:.2%}"
    return text + ("" if progress.dev_f1 is None else f", dev F1 {progress.dev_f1:.2%}")


@contextlib.contextmanager
def _reporter(arguments: Arguments) -> Iterator[Callable[[Progress], object] | None]:
    """Show a progress bar on a terminal. Elsewhere, log each iteration if there is a dev set."""
    if arguments.quiet or not sys.stderr or not (sys.stderr.isatty() or arguments.dev):
        yield None
    elif not sys.stderr.isatty():
        yield lambda progress: log(_describe(progress), sys.stderr)
    else:
        from tqdm import tqdm
        from tqdm.contrib import DummyTqdmFile

        with tqdm(total=1.0, desc="reading", bar_format="{bar:10} {elapsed} {desc}") as bar:

            def show(progress: Progress) -> None:
                bar.n = max(bar.n, progress.fraction)
                bar.set_description_str(_describe(progress))

            with contextlib.redirect_stderr(DummyTqdmFile(sys.stderr)):  # warnings go above the bar
                yield show
