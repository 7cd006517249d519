"""Choose C. The data is read once, and each fit starts from the one with the next smaller C."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pycrfpp.datasets.dataset import Dataset, notice_many_labels
from pycrfpp.errors import OptionError, warn
from pycrfpp.features.template import Template
from pycrfpp.inference.model import Model
from pycrfpp.support.arrays import Floats
from pycrfpp.support.settings import refuse_unknown, require_count, require_function
from pycrfpp.support.threads import Workers
from pycrfpp.text.blocks import Path
from pycrfpp.text.dialect import Dialect
from pycrfpp.training.fitting import Fit
from pycrfpp.training.folds import count_right, folds_of
from pycrfpp.training.held_out import HeldOut
from pycrfpp.training.options import Options
from pycrfpp.training.train import Inputs

CANDIDATES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
FOLDS = 5
NOT_FOR_TUNING = ("c", "checkpoint", "checkpoint_seconds")


@dataclass(frozen=True)
class Trial:
    """What the `progress` callback of `tune` gets after each fit."""

    c: float
    fold: int | None  # from 1, or None on a dev set
    accuracy: float


@dataclass(frozen=True)
class Tuning:
    c: float  # the best, and of equals the smallest
    accuracies: dict[float, float]  # the share of held-out tokens that each C tags right
    model: Model  # trained on all the training data with the best C


def tune(
    template: Template | Path | None,
    data: Any,
    labels: Iterable[Any] | None = None,
    *,
    candidates: Iterable[float] = CANDIDATES,
    dev: Any = None,
    dev_labels: Iterable[Any] | None = None,
    folds: int | None = None,
    weights: Iterable[float] | None = None,
    progress: Callable[[Trial], object] | None = None,
    **options: Any,
) -> Tuning:
    """Find which of the `candidates` for C tags held-out tokens best.

    They are scored on `dev` or, without it, by cross-validation in `folds` (by default 5) parts.
    The other arguments and options are those of `train`, without `c` and checkpoints.
    """
    refuse_unknown({name: None for name in NOT_FOR_TUNING if name in options})
    dialect, settings = Dialect.take(options), Options.take(options)
    refuse_unknown(options)
    inputs = Inputs(template, data, labels, weights, dev, dev_labels, dialect)
    return tune_model(inputs, settings, candidates, folds, progress)


def tune_model(
    inputs: Inputs,
    options: Options,
    candidates: Iterable[float],
    folds: int | None,
    progress: Callable[[Trial], object] | None,
) -> Tuning:
    """Tune with options that are already checked. Every front end calls this."""
    require_function("progress", progress)
    if not isinstance(candidates, Iterable):
        raise OptionError(f"candidates is a list of values for C, not {candidates!r}")
    path = sorted({replace(options, c=c) for c in candidates}, key=lambda step: step.c)
    if not path:
        raise OptionError("there are no candidates for C")
    if options.algorithm == "perceptron":
        raise OptionError("the perceptron has no C to tune")
    if folds is not None:
        require_count("folds", folds, least=2)
        if inputs.dev is not None:
            raise OptionError("give either a dev set or a number of folds")
    report = progress or (lambda _: None)
    with Workers(options.threads) as workers:
        dataset, held_out = inputs.read(options, workers)
        notice_many_labels(dataset)
        if held_out:
            tuning = _on_dev(dataset, path, held_out, workers, report)
        else:
            tuning = _by_folds(dataset, path, folds or FOLDS, workers, report)
    _warn_at_edge(tuning)
    return tuning


def _fits(
    dataset: Dataset, path: list[Options], workers: Workers, dev: HeldOut | None = None
) -> Iterator[tuple[Fit, Floats]]:
    start = None
    for options in path:
        fit = Fit(dataset, options, dev if options.patience else None)
        values = fit.iterate(start, workers)
        yield fit, values
        # Only a run to a convex problem's minimum ends the same wherever it starts.
        convex = options.algorithm == "crf" and not (options.unknown or options.either)
        start = values if convex and not (options.patience or options.max_iterations) else None


def _on_dev(
    dataset: Dataset,
    path: list[Options],
    dev: HeldOut,
    workers: Workers,
    report: Callable[[Trial], object],
) -> Tuning:
    accuracies: dict[float, float] = {}
    for fit, values in _fits(dataset, path, workers, dev):
        c, accuracy = fit.options.c, dev.accuracy(fit.parameters(values))
        if accuracy > max(accuracies.values(), default=-1):
            best = Tuning(c, accuracies, fit.model())
        accuracies[c] = accuracy
        report(Trial(c, None, accuracy))
    return best


def _by_folds(
    dataset: Dataset,
    path: list[Options],
    folds: int,
    workers: Workers,
    report: Callable[[Trial], object],
) -> Tuning:
    totals = np.zeros((len(path), 2))
    for fold, (rest, held) in enumerate(folds_of(dataset, folds, path[0], workers), 1):
        for step, (fit, values) in enumerate(_fits(rest, path, workers)):
            right, scored = count_right(held, rest.layout.with_values(values), fit.permitted)
            totals[step] += right, scored
            report(Trial(fit.options.c, fold, right / (scored or 1)))
    shares = [right / (scored or 1) for right, scored in totals.tolist()]
    best = path[int(np.argmax(shares))]
    accuracies = {options.c: share for options, share in zip(path, shares, strict=True)}
    return Tuning(best.c, accuracies, Fit(dataset, best).run(None, workers))


def _warn_at_edge(tuning: Tuning) -> None:
    tried, accuracies = list(tuning.accuracies), list(tuning.accuracies.values())
    alone = accuracies.count(max(accuracies)) == 1
    if len(tried) > 2 and alone and tuning.c in (tried[0], tried[-1]):
        beyond = "smaller" if tuning.c == tried[0] else "larger"
        message = f"the best C, {tuning.c:g}, is at the end of those tried; a {beyond} one may win"
        warn(message)
