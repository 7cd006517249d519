"""Train with several values of C, and print how each does on held-out data.

That is the --dev file or, without one, each of some folds of DATA in turn. The best C has the
best F1 if the labels mark spans or words, and else the best token accuracy.

example: pycrfpp tune template train.txt --dev dev.txt -o chunker.crf
"""

import argparse
import dataclasses
import sys

from pycrfpp import formats
from pycrfpp.analysis.columns import aligned
from pycrfpp.commands.common import Arguments, add_settings
from pycrfpp.commands.inputs import add_side_files, inputs_of
from pycrfpp.commands.reports import as_json, show
from pycrfpp.support.terminal import log
from pycrfpp.text.dialect import Dialect
from pycrfpp.training.options import Options
from pycrfpp.training.tuning import CANDIDATES, FOLDS, NOT_FOR_TUNING, Trial, tune_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("template", metavar="TEMPLATE", help="as for pycrfpp train")
    parser.add_argument("data", nargs="+", metavar="DATA", help="labelled columns")
    parser.add_argument("-o", "--output", metavar="MODEL", help="save the model with the best C")
    parser.add_argument(
        "-c",
        "--candidates",
        type=numbers,
        action="extend",
        metavar="C,C,...",
        help=f"the values to try (default: {','.join(f'{c:g}' for c in CANDIDATES)})",
    )
    parser.add_argument("--dev", metavar="FILE", help="labelled data to score on")
    parser.add_argument("--folds", type=int, metavar="N", help=f"without --dev (default: {FOLDS})")
    add_side_files(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    names = [field.name for field in dataclasses.fields(Options)]
    names = [name for name in names if name not in NOT_FOR_TUNING]
    add_settings(parser.add_argument_group("training"), Options, names)
    add_settings(parser.add_argument_group("input"), Dialect)


def numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def act(arguments: Arguments) -> None:
    if arguments.output:
        formats.check_target(arguments.output)
    tuning = tune_model(
        inputs_of(arguments),
        Options.of(vars(arguments)),
        arguments.candidates or CANDIDATES,
        arguments.folds,
        None if arguments.quiet else _report,
    )
    if arguments.output:
        tuning.model.save(arguments.output)
    trials = [{"c": c, "accuracy": accuracy} for c, accuracy in tuning.accuracies.items()]
    if tuning.f1s:
        trials = [trial | {"f1": tuning.f1s[trial["c"]]} for trial in trials]
    if arguments.json:
        show([as_json({"c": tuning.c, "trials": trials})])
        return
    rows = [["C", "accuracy", *["F1"] * bool(tuning.f1s), ""]]
    for c, *scores in map(dict.values, trials):
        rows.append([f"{c:g}", *(f"{score:.2%}" for score in scores), "best" * (c == tuning.c)])
    show([aligned(rows)])


def _report(trial: Trial) -> None:
    fold = f"fold {trial.fold}, " if trial.fold else ""
    f1 = "" if trial.f1 is None else f", F1 {trial.f1:.2%}"
    log(f"{fold}C {trial.c:g}: {trial.accuracy:.2%}{f1}", sys.stderr)
