"""Training data that is ready for the solvers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pycrfpp.datasets.layout import Pairs, dense_layout, drop_zeros, seen_pairs, sparse_layout
from pycrfpp.datasets.options import DataOptions
from pycrfpp.datasets.part_layout import layout_with_parts
from pycrfpp.datasets.raw import collect, refuse_weightless
from pycrfpp.datasets.vocabulary import Vocabulary
from pycrfpp.errors import DataError
from pycrfpp.features.chunks import paths_in
from pycrfpp.features.corpus import Corpus
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.features.items import Sizes
from pycrfpp.features.labelled import labelled_batches, labelled_tables
from pycrfpp.parameters import shared_edges
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers.loss import LocalLoss
from pycrfpp.solvers.problem import Loss, Solver, value_moments
from pycrfpp.support.arrays import Floats, Ints, Longs
from pycrfpp.support.storage import Storage
from pycrfpp.support.threads import Workers
from pycrfpp.text.dialect import Dialect

if TYPE_CHECKING:
    from pycrfpp.context.learning import TrainingText
    from pycrfpp.text.tokenizer import Tokenizer


@dataclass(eq=False)
class Dataset:
    vocabulary: Vocabulary
    layout: Weights
    loss: Loss
    corpus: Corpus | None  # None if other machines hold it
    sequences: int
    tokens: int
    moments: tuple[Floats, Floats]  # [rows] the means and mean squares of the feature values
    vector_sizes: Sizes
    cluster_solver: Solver | None = None
    dialect: Dialect = field(default_factory=Dialect)
    label_sample: tuple[Ints, Longs] | None = None  # some labelled sequences, if there is no corpus
    joins: int = 0  # the data had so many more sequences, which training ran into those before them
    tokenizer: "Tokenizer | None" = None  # if one was learnt from the text
    text: "TrainingText | None" = None  # if there are context lines, which folds must name again
    temperature: float = 1  # the trained weights are divided by it; see `add_costs`

    @property
    def model_weights(self) -> int:
        """The number of weights once the groups of features are taken apart again."""
        if self.layout.offsets is None:
            return self.vocabulary.model_rows * self.layout.labels
        sizes = self.vocabulary.per_row("sizes").astype(np.int64)
        return int(sizes @ np.diff(self.layout.offsets))


def layout_of(vocabulary: Vocabulary, seen: Callable[[], Pairs], options: DataOptions) -> Weights:
    shape = vocabulary.rows, len(vocabulary.labels)
    if options.all_pairs:
        return dense_layout(*shape)
    pairs = seen()
    layout = sparse_layout(pairs, *shape, vocabulary.first_state_row, options)
    if vocabulary.label_parts:
        one_path = vocabulary.has_one_path
        layout = layout_with_parts(
            layout, pairs, vocabulary.label_parts, vocabulary.first_state_row, options, one_path
        )
    if not len(layout.values):
        raise DataError("no (feature, label) pair is left to train. Lower the cut-offs")
    return layout


def refuse_empty(tokens: int, data: Any) -> None:
    if not tokens:
        where = ", ".join(map(str, paths_in(data) or ()))
        raise DataError(f"{where}{where and ': '}the training data is empty")


def read_dataset(
    featurizer: Featurizer,
    data: Any,
    labels: Any,
    weights: Iterable[float] | None,
    dialect: Dialect,
    options: DataOptions,
    workers: Workers,
) -> Dataset:
    template = featurizer.template
    joins, tokenizer, text = 0, None, None
    if template and template.reads_context:
        from pycrfpp.context.learning import TrainingText

        tables = labelled_tables(featurizer, data, labels, dialect, workers)
        refuse_empty(sum(table.tokens for table, _ in tables), data)
        text = TrainingText(featurizer, tables, options)
        # Raw text has its sentences as the tokenizer finds them, and a weight is for one sequence.
        if template.for_entities and dialect.layout != "spans":
            tokenizer = text.tokenizer()
            joins = text.join_sentences() if weights is None else 0
        batches = text.batches(workers)
        del tables
    else:
        batches = labelled_batches(featurizer, data, labels, dialect, workers)
    raw = collect(batches, shared_edges(template), Storage(options.scratch), weights)
    refuse_empty(raw.corpus.tokens, data)
    refuse_weightless(raw.corpus.sequence_weights)
    vocabulary = Vocabulary.of(
        template, featurizer.encoding, raw.labels, raw.states, raw.edges, options
    )
    corpus = vocabulary.renumber(raw.corpus)
    del raw
    layout = layout_of(vocabulary, lambda: seen_pairs(corpus, len(vocabulary.labels)), options)
    drop_zeros(corpus.states)
    if not template:
        vocabulary.scales = corpus.raise_scales(np.zeros(layout.rows, np.float32))
    loss = LocalLoss(corpus, layout, workers)
    sizes = len(corpus.sequences) - 1, corpus.tokens
    moments = value_moments(corpus, layout.rows)
    dataset = Dataset(vocabulary, layout, loss, corpus, *sizes, moments, featurizer.vector_sizes)
    return replace(dataset, dialect=dialect, joins=joins, tokenizer=tokenizer, text=text)
