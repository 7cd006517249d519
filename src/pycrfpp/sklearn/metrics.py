"""scikit-learn's metrics over the tokens of sequences, under sklearn-crfsuite's names."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn import metrics

from pycrfpp.features.chunks import paired_labels
from pycrfpp.sklearn.utils import flatten
from pycrfpp.text.encodings import to_text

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
    pairs = zip(*paired_labels(y_true, y_pred), strict=True)
    hits = [truth == guess or _as_text(truth) == _as_text(guess) for truth, guess in pairs]
    return sum(hits) / max(len(hits), 1)


def _over_tokens(
    metric: Callable[..., Any],
    y_true: Labellings,
    y_pred: Labellings,
    sample_weight: Any = None,
    **options: Any,
) -> Any:
    """`sample_weight` has a weight for each sequence, as in `fit`, or for each token."""
    truths, guesses = paired_labels(y_true, y_pred)
    if sample_weight is not None and len(sample_weight) == len(truths):
        sample_weight = np.repeat(sample_weight, list(map(len, truths)))
    if options.get("labels") is not None:
        options["labels"] = _as_text(list(options["labels"]))
    if "pos_label" in options:
        (options["pos_label"],) = _as_text([options["pos_label"]])
    # Given lists, scikit-learn would convert them to arrays several times.
    sides = [np.array(_as_text(flatten(side))) for side in (truths, guesses)]
    return metric(*sides, sample_weight=sample_weight, **options)


def _as_text(labels: list[Any]) -> list[Any]:
    """A model gives its labels as str, even if it was trained on bytes."""
    texts = {label: to_text(label, None) for label in set(labels) if isinstance(label, bytes)}
    return list(map(texts.get, labels, labels)) if texts else labels
