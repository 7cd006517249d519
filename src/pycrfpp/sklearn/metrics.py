"""scikit-learn's metrics over the tokens of sequences, under sklearn-crfsuite's names."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn import metrics

from pycrfpp.errors import DataError
from pycrfpp.sklearn.utils import flatten

Labellings = Iterable[Iterable[str]]


def flat_accuracy_score(y_true: Labellings, y_pred: Labellings, **options: Any) -> Any:
    return _over_tokens(metrics.accuracy_score, y_true, y_pred, **options)


def flat_precision_score(y_true: Labellings, y_pred: Labellings, **options: Any) -> Any:
    return _over_tokens(metrics.precision_score, y_true, y_pred, **options)


def flat_recall_score(y_true: Labellings, y_pred: Labellings, **options: Any) -> Any:
    return _over_tokens(metrics.recall_score, y_true, y_pred, **options)


def flat_f1_score(y_true: Labellings, y_pred: Labellings, **options: Any) -> Any:
    return _over_tokens(metrics.f1_score, y_true, y_pred, **options)


def flat_fbeta_score(y_true: Labellings, y_pred: Labellings, beta: float, **options: Any) -> Any:
    return _over_tokens(metrics.fbeta_score, y_true, y_pred, beta=beta, **options)


def flat_classification_report(
    y_true: Labellings, y_pred: Labellings, labels: Iterable[str] | None = None, **options: Any
) -> Any:
    return _over_tokens(metrics.classification_report, y_true, y_pred, labels=labels, **options)


def sequence_accuracy_score(y_true: Labellings, y_pred: Labellings) -> float:
    """Return the share of the sequences whose labels are all right."""
    hits = [truth == guess for truth, guess in zip(*_aligned(y_true, y_pred), strict=True)]
    return sum(hits) / max(len(hits), 1)


def _over_tokens(
    metric: Callable[..., Any],
    y_true: Labellings,
    y_pred: Labellings,
    sample_weight: Any = None,
    **options: Any,
) -> Any:
    """`sample_weight` has a weight for each sequence, as in `fit`, or for each token."""
    truths, guesses = _aligned(y_true, y_pred)
    if sample_weight is not None and len(sample_weight) == len(truths):
        sample_weight = np.repeat(sample_weight, list(map(len, truths)))
    return metric(flatten(truths), flatten(guesses), sample_weight=sample_weight, **options)


def _aligned(y_true: Labellings, y_pred: Labellings) -> tuple[list[list[str]], list[list[str]]]:
    truths, guesses = list(map(list, y_true)), list(map(list, y_pred))
    if len(truths) != len(guesses):
        raise DataError(f"there are {len(truths)} true sequences but {len(guesses)} predicted")
    for number, (truth, guess) in enumerate(zip(truths, guesses, strict=True)):
        if len(truth) != len(guess):
            raise DataError(f"sequence {number} has {len(guess)} tokens but {len(truth)} labels")
    return truths, guesses
