"""Train a model and write it in CRF++'s format, with the options and output of its crf_learn."""

import argparse
import sys
import time
from collections.abc import Sequence

from pycrfpp import formats
from pycrfpp.commands.common import (
    Arguments,
    add_settings,
    refuse_overwriting,
    run,
)
from pycrfpp.commands.saving import train_and_save
from pycrfpp.errors import OptionError
from pycrfpp.inference.model import load
from pycrfpp.support.terminal import log
from pycrfpp.support.threads import thread_count
from pycrfpp.text.dialect import CRFPP_OPTIONS, Dialect
from pycrfpp.training.fitting import Progress
from pycrfpp.training.options import Options
from pycrfpp.training.train import Inputs
from pycrfpp.version import CRFPP_VERSION

_NAMES = {  # CRF++'s long names for our options
    "cutoff": "freq",
    "max_iterations": "maxiter",
    "c": "cost",
    "tolerance": "eta",
    "threads": "thread",
    "shrinking": "shrinking-size",
}
_NO_TOLERANCE = 1e-12  # stands for -e 0, which asks to train for as long as -m allows
_ALGORITHMS = {  # CRF++'s names for our algorithm and l1_ratio
    "CRF": ("crf", 0.0),
    "CRF-L2": ("crf", 0.0),
    "CRF-L1": ("crf", 1.0),
    "MIRA": ("mira", 0.0),
}


def main(words: Sequence[str] | None = None) -> int:
    usage = "%(prog)s [options] TEMPLATE TRAIN MODEL\n       %(prog)s -C TEXT_MODEL MODEL"
    parser = argparse.ArgumentParser("crf_learn", usage, description=__doc__)
    parser.add_argument("files", nargs="+", help=argparse.SUPPRESS)
    parser.add_argument(
        "-a", "--algorithm", dest="method", type=str.upper, choices=_ALGORITHMS, default="CRF-L2"
    )
    add_settings(parser, Options, only=_NAMES, renamed=_NAMES)
    parser.add_argument("-t", "--textmodel", action="store_true", help="also write MODEL.txt")
    parser.add_argument("-C", "--convert", action="store_true", help="make a text model binary")
    parser.add_argument("-v", "--version", action="version", version=CRFPP_VERSION)
    add_settings(parser.add_argument_group("input"), Dialect, CRFPP_OPTIONS)
    parser.set_defaults(verbatim=True)
    return run(parser, _act, words)


def _act(arguments: Arguments) -> None:
    if len(arguments.files) != (2 if arguments.convert else 3):
        wanted = "TEXT_MODEL MODEL" if arguments.convert else "TEMPLATE TRAIN MODEL"
        raise OptionError(f"expected the files {wanted}, but got {len(arguments.files)}")
    *inputs, model = arguments.files
    if arguments.convert:
        refuse_overwriting(model, inputs)
        formats.check_target(model)
        load(inputs[0], threads=arguments.threads).save(model, "crfpp")
        return
    began = time.monotonic()
    targets = {model: "crfpp"} | ({f"{model}.txt": "crfpp-text"} if arguments.textmodel else {})
    arguments.algorithm, arguments.l1_ratio = _ALGORITHMS[arguments.method]
    options = Options.of(vars(arguments) | {"tolerance": arguments.tolerance or _NO_TOLERANCE})
    training = Inputs(inputs[0], inputs[1:], dialect=Dialect.of(vars(arguments)))
    train_and_save(training, options, targets, _Log(arguments))
    log(f"\nDone!{time.monotonic() - began:.2f} s\n", sys.stdout)


class _Log:
    """Prints progress in the lines that CRF++ prints, as scripts parse them."""

    def __init__(self, arguments: Arguments) -> None:
        self._arguments = arguments
        self._last = 0.0

    def __call__(self, progress: Progress) -> None:
        arguments, details, objective = self._arguments, progress.details, progress.objective
        if progress.iteration == 1:
            heading = {
                "Number of sentences:": progress.sequences,
                "Number of features:": progress.weights,
                "Number of thread(s):": thread_count(arguments.threads),
                "Freq:": arguments.cutoff,
                "eta:": f"{arguments.tolerance:.5f}",
                "C:": f"{arguments.c:.5f}",
                "shrinking size:": arguments.shrinking,
            }
            log("\n".join(f"{name:20} {value}" for name, value in heading.items()), sys.stdout)
        line = f"iter={progress.iteration - 1} terr={progress.token_error:.5f}"
        line += f" serr={progress.sequence_error:.5f}"
        if details:
            line += f" act={details['visited']} uact={details['capped']}"
            line += f" obj={objective:.5f} kkt={details['violation']:.5f}"
        else:
            change = abs(1 - objective / self._last) if self._last else 1
            line += f" act={progress.active_weights} obj={objective:.5f} diff={change:.5f}"
        self._last = objective
        log(line, sys.stdout)
