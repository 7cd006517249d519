"""Get gold and predicted labels from a model and its data, from tagged output, or from lists."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pycrfpp import limits
from pycrfpp.analysis.comparisons import Comparison, compare_examples, page_of
from pycrfpp.analysis.scores import Scores, Scoring
from pycrfpp.entities.page import Page
from pycrfpp.errors import DataError, warn
from pycrfpp.features._keys import hash_strings
from pycrfpp.features.chunks import paired_labels, paths_in
from pycrfpp.features.corpus import Batch
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.features.index import Index
from pycrfpp.features.labelled import batches_of, labelled_batches, require_files
from pycrfpp.inference.model import Model, require_model
from pycrfpp.inference.tagging import reader_for
from pycrfpp.support.arrays import offsets_of
from pycrfpp.support.labels import Markers
from pycrfpp.support.settings import refuse_unknown
from pycrfpp.support.threads import Workers
from pycrfpp.text.annotations import are_examples
from pycrfpp.text.diagnostics import check_score
from pycrfpp.text.dialect import Dialect, Needs
from pycrfpp.text.encodings import for_cells, to_text
from pycrfpp.text.files import Path
from pycrfpp.text.reader import Reader
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table


def evaluate(
    model: Model,
    data: Any,
    labels: Iterable[Any] | None = None,
    *,
    threads: int | None = None,
    **options: Any,
) -> Scores:
    """Tag labelled data, which is given as for `train`, and score the result.

    A label that the model does not have counts as an error. The options are `scheme`, `strict`
    and those for reading files.
    """
    require_model(model)
    dialect, scoring = Dialect.take(options), Scoring.take(options)
    refuse_unknown(options)
    return score_model(model, data, labels, dialect, scoring, threads)


def highlight(
    model: Model,
    data: Any,
    labels: Iterable[Any] | None = None,
    *,
    threads: int | None = None,
    **options: Any,
) -> Page:
    """Return a page of the data's text with the model's spans, and its mistakes marked.

    A notebook shows the page, and its `save` writes it to a file. The arguments are as for
    `evaluate`.
    """
    require_model(model)
    dialect, scoring, kept = Dialect.take(options), Scoring.take(options), list[Comparison]()
    refuse_unknown(options)
    scores = score_model(model, data, labels, dialect, scoring, threads, kept)
    return page_of(kept, scores, model.parameters.encoding)


def score_model(
    model: Model,
    data: Any,
    labels: Iterable[Any] | None,
    dialect: Dialect,
    scoring: Scoring,
    threads: int | None,
    kept: list[Comparison] | None = None,
) -> Scores:
    """Do the work of `evaluate`, with options that are already checked.

    What is compared is also added to the list `kept`, for a page to be made of it.
    """
    if model.template and labels is None and not dialect.layout and are_examples(data):
        dialect = replace(dialect, layout="spans")
    if dialect.layout == "spans":
        with Workers(threads) as workers:
            compared = compare_examples(model, data, labels, dialect, workers)
            return _score(compared, None, scoring, kept)
    predictor, names = model.predictor, Strings.of(model.parameters.shown_labels)
    # Reading labelled data changes a featurizer, so the model's own will not do.
    featurizer = Featurizer(model.template, model.parameters.encoding, model.vector_sizes)

    def tag(batch: Batch) -> Comparison:
        assert batch.labels is not None
        predicted = predictor.decode(predictor.encode(batch)).labels[0]
        return Comparison(batch.labels, names.take(predicted), batch.sequences, batch.table)

    require_files(dialect, data)
    paths = paths_in(data) if labels is None else None
    reader = reader_for(model, paths or (), dialect, "gold")
    with Workers(threads) as workers:
        if paths:
            batches = batches_of(featurizer, reader.pieces(), workers)
        else:
            batches = labelled_batches(featurizer, data, labels, dialect, workers)
        scores = _score(workers.stream(tag, batches), model.parameters.encoding, scoring, kept)
    check_score(reader.other_labels, scores.token_accuracy, "-" in reader.paths)
    markers = Markers.of(model.parameters.training)
    for label in scores.labels:
        if markers.choices(label) != [label]:
            raise DataError(
                f"the gold label {label!r} is a partial one, and spans and sequences need whole "
                "labels. Partly labelled data can be the dev set of train or tune"
            )
    if not any(scores.labels[label].gold for label in model.labels if label in scores.labels):
        message = "the model has none of the data's labels. Are they in the last column?"
        warn(message)
    return scores


def evaluate_tagged(paths: Path | Sequence[Path], **options: Any) -> Scores:
    """Score files whose last two columns are the gold label and the predicted one.

    They may have the probabilities of `-v`. Of the lists of `-n`, the first labelling counts.
    The options are `scheme`, `strict` and those for reading files.
    """
    dialect, scoring = Dialect.take(options), Scoring.take(options)
    refuse_unknown(options)
    return score_tagged(paths, dialect, scoring)


def score_tagged(
    paths: Path | Sequence[Path],
    dialect: Dialect,
    scoring: Scoring,
    kept: list[Comparison] | None = None,
) -> Scores:
    """Do the work of `evaluate_tagged`, with options that are already checked."""
    files = paths_in(paths)
    if not files:
        raise DataError(f"expected a path or a list of paths, not {type(paths).__name__}")
    tables = (piece.table for piece in Reader(files, dialect, Needs("tagged")).pieces() if piece)
    parts = (Comparison(t.column(-2), t.column(-1), t.sequences, t) for t in tables if t.tokens)
    scores = _score(parts, for_cells(dialect.encoding), scoring, kept)
    if not any(counts.gold and counts.predicted for counts in scores.labels.values()):
        message = "the last two columns share no label. Is this tagged output, with gold labels?"
        warn(message)
    return scores


def evaluate_labels(
    gold: Iterable[Sequence[str]],
    predicted: Iterable[Sequence[str]],
    *,
    scheme: str | None = None,
    strict: bool = False,
) -> Scores:
    """Score lists of labels, one list for each sequence."""
    tables = [Table.of(side) for side in paired_labels(gold, predicted)]
    for table in tables:
        if table.tokens:
            table.uniform_width(1)
    compared = Comparison(tables[0].column(0), tables[1].column(0), tables[0].sequences)
    return _score([compared], None, Scoring(scheme, strict))


def _score(
    parts: Iterable[Comparison],
    encoding: str | None,
    scoring: Scoring,
    kept: list[Comparison] | None = None,
) -> Scores:
    if kept is not None:
        kept += parts
        parts = kept
    index, names = Index(), list[str]()

    def number(labels: Strings) -> Any:
        numbers, firsts = index.add(hash_strings(labels))
        limits.check(index.size, 2 * limits.LABELS, "labels (are they in the last column?)")
        names.extend(to_text(label, encoding) for label in labels.take(firsts))
        return numbers

    numbered = [(number(p.gold), number(p.predicted), np.diff(p.sequences)) for p in parts]
    if not names:
        raise DataError("there are no tokens to score")
    gold, predicted, lengths = map(np.concatenate, zip(*numbered, strict=True))
    return Scores.of(names, gold, predicted, offsets_of(lengths[lengths > 0]), scoring)
