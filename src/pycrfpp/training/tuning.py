"""Choose C. The data is read once, and each fit starts from the one with the next smaller C."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from pycrfpp.context.lists import ClusterSource, LexiconSources
from pycrfpp.datasets.dataset import Dataset
from pycrfpp.errors import OptionError, warn
from pycrfpp.features.template import Template
from pycrfpp.inference.model import Model
from pycrfpp.support.arrays import Floats
from pycrfpp.support.settings import refuse_unknown, require_count, require_function
from pycrfpp.support.threads import Workers
from pycrfpp.text.diagnostics import notice_many_labels
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.files import Path
from pycrfpp.training.constraints import tagset_of
from pycrfpp.training.fitting import Fit
from pycrfpp.training.folds import folds_of, held_out_score
from pycrfpp.training.held_out import HeldOut, Score
from pycrfpp.training.options import Options
from pycrfpp.training.train import Inputs

CANDIDATES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
FOLDS = 5
NOT_FOR_TUNING = ("c", "checkpoint", "checkpoint_seconds", "megabytes", "choose_c")


@dataclass(frozen=True)
class Trial:
    """What the `progress` callback of `tune` gets after each fit."""

    c: float
    fold: int | None  # from 1, or None on a dev set
    accuracy: float  # of tokens
    f1: float | None = None  # of spans or words, if the labels mark any


@dataclass(frozen=True)
class Tuning:
    """What `tune` returns."""

    c: float  # the best by F1, or by accuracy if there is no F1; the smallest in a tie
    accuracies: dict[float, float]  # the share of held-out tokens that each C tags right
    model: Model  # trained on all the training data with the best C
    f1s: dict[float, float] | None = None  # of each C, if the labels mark spans or words


def tune(
    template: Template | Path | None,
    data: Any,
    labels: Iterable[Any] | None = None,
    *,
    candidates: Iterable[float] = CANDIDATES,
    dev: Any = None,
    dev_labels: Iterable[Any] | None = None,
    lexicons: LexiconSources | None = None,
    clusters: ClusterSource | None = None,
    folds: int | None = None,
    weights: Iterable[float] | None = None,
    progress: Callable[[Trial], object] | None = None,
    **options: Any,
) -> Tuning:
    """Find which of the `candidates` for C does best on held-out data.

    They are scored on `dev` or, without it, by cross-validation in `folds` (by default 5) parts.
    The score is the F1 of spans or words if the labels mark those, and else token accuracy.
    The other arguments and options are those of `train`, without `c`, `megabytes` and checkpoints.
    """
    refuse_unknown({name: None for name in NOT_FOR_TUNING if name in options})
    dialect, settings = Dialect.take(options), Options.take(options)
    refuse_unknown(options)
    inputs = Inputs(template, data, labels, weights, dev, dev_labels, dialect, lexicons, clusters)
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
    if options.algorithm in ("perceptron", "arow"):
        raise OptionError(f"the algorithm {options.algorithm!r} has no C to tune")
    if folds is not None:
        require_count("folds", folds, least=2)
        if inputs.dev is not None:
            raise OptionError("give either a dev set or a number of folds")
    report = progress or (lambda _: None)
    with Workers(options.threads) as workers:
        dataset, held_out = inputs.read(options, workers)
        notice_many_labels(len(dataset.vocabulary.labels), dataset.tokens)
        if held_out:
            scores, model = _on_dev(dataset, path, held_out, workers, report)
        else:
            scores, model = _by_folds(dataset, path, folds or FOLDS, workers, report)
    _warn_at_edge(scores)
    accuracies = {c: score.accuracy for c, score in scores.items()}
    f1s = {c: score.f1 for c, score in scores.items() if score.f1 is not None}
    return Tuning(_best(scores), accuracies, model, f1s or None)


def _best(scores: dict[float, Score]) -> float:
    return max(scores, key=lambda c: scores[c].merit)


def _fits(
    dataset: Dataset, path: list[Options], workers: Workers, dev: HeldOut | None = None
) -> Iterator[tuple[Fit, Floats]]:
    start = None
    for options in path:
        fit = Fit(dataset, options, dev if options.patience else None)
        values = fit.iterate(start, workers)
        yield fit, values
        # The next fit may start here only if its result does not depend on the start, that is, if
        # it runs to the minimum of a convex objective.
        convex = options.algorithm == "crf" and not (options.unknown or options.either)
        start = values if convex and not (options.patience or options.max_iterations) else None


def _on_dev(
    dataset: Dataset,
    path: list[Options],
    dev: HeldOut,
    workers: Workers,
    report: Callable[[Trial], object],
) -> tuple[dict[float, Score], Model]:
    scores: dict[float, Score] = {}
    for fit, values in _fits(dataset, path, workers, dev):
        c = fit.options.c
        scores[c] = dev.score(fit.parameters(values), fit.tagset)
        if _best(scores) == c:
            model = fit.model()
        report(Trial(c, None, scores[c].accuracy, scores[c].f1))
    return scores, model


def _by_folds(
    dataset: Dataset,
    path: list[Options],
    folds: int,
    workers: Workers,
    report: Callable[[Trial], object],
) -> tuple[dict[float, Score], Model]:
    totals = {options.c: Score() for options in path}
    tagset = tagset_of(dataset, path[0].scheme)
    for fold, (rest, held) in enumerate(folds_of(dataset, folds, path[0], workers), 1):
        for fit, values in _fits(rest, path, workers):
            score = held_out_score(held, fit, values, tagset)
            totals[fit.options.c] += score
            report(Trial(fit.options.c, fold, score.accuracy, score.f1))
    return totals, Fit(dataset, replace(path[0], c=_best(totals))).run(None, workers)


def _warn_at_edge(scores: dict[float, Score]) -> None:
    tried, best = list(scores), _best(scores)
    alone = [score.merit for score in scores.values()].count(scores[best].merit) == 1
    if len(tried) > 2 and alone and best in (tried[0], tried[-1]):
        beyond = "smaller" if best == tried[0] else "larger"
        warn(f"the best C, {best:g}, is at the end of those tried; a {beyond} one may win")
