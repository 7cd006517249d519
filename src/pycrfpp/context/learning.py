"""Prepare the training data of a template that has context lines.

%seen and %known say what the training data holds. If a training token could see itself there, no
word would ever look new, and the model would not learn what to do with new ones. So training
leaves it out. It also hides some documents, and runs some sentences together, so that the model
does well on lone sentences and on raw text. docs/entities.md says what each of these gains.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from pycrfpp.context.lines import Context, View, begins_document
from pycrfpp.context.lists import lowered
from pycrfpp.context.resources import MOST_COUNTED, Counts, Known
from pycrfpp.features._keys import hash_strings
from pycrfpp.features.chunks import CHUNK_TOKENS
from pycrfpp.features.corpus import Batch
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.features.index import distinct
from pycrfpp.support.arrays import Bools, Ints, Longs, arange, offsets_of, split_evenly
from pycrfpp.support.labels import Markers
from pycrfpp.support.schemes import detect
from pycrfpp.support.threads import Workers
from pycrfpp.text.breaks import Class, class_of
from pycrfpp.text.encodings import to_bytes, to_text
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table
from pycrfpp.text.tokenizer import Tokenizer

_HIDDEN_EVERY = 4  # documents
_JOINED_SHARE = 0.75  # of the sentence ends that raw text would not show
# A longer document counts as several, or one mark atop a file would hide or leave out all of it.
_LONGEST_DOCUMENT = 200  # sequences
# Neighbours in a file without marks often share names, so %known leaves out a run of them.
_UNMARKED_RUN = 20  # sequences
_FEWEST_RUNS = 20  # in small data both lengths shrink, so that most words are still known
# Consecutive sentences of news share rare words some 80 times as often as by chance.
_ABOVE_CHANCE = 5
_MANY_DOCUMENTS = 3  # from this count on, %known says "many"


class TrainingText:
    """The whole training corpus. Nothing here depends on how it was cut into tables."""

    def __init__(
        self, featurizer: Featurizer, labelled: Sequence[tuple[Table, Strings]], markers: Markers
    ) -> None:
        assert featurizer.template and featurizer.expander
        self._featurizer, self._encoding = featurizer, featurizer.encoding or "utf-8"
        tables = [table for table, _ in labelled]
        for table in () if featurizer.encoding else tables:
            if "\ufffd" in str(table.text.data, "utf-8", "replace"):
                featurizer.expander.expand(table)  # warns now, while the file and line are known
        lengths = np.concatenate([np.diff(table.sequences) for table in tables])
        self._sequences = offsets_of(lengths)
        self._begins = np.concatenate(list(map(begins_document, tables)))
        # A column is kept as its distinct cells, and each token's place among them.
        self._columns = [
            distinct(Strings.joined([table.column(column) for table in tables]))
            for column in range(featurizer.template.columns)
        ]
        self._labels = distinct(Strings.joined([labels for _, labels in labelled]))
        self._read_labels(markers)
        self._joins = np.zeros(len(lengths), bool)  # whether each continues the sequence before it

    def _read_labels(self, markers: Markers) -> None:
        """Number the labels, with -1 for a partial one, and find out how they mark spans."""
        cells, places = self._labels
        choices = [markers.choices(to_text(cell, self._encoding)) or [] for cell in cells]
        names = sorted({each[0] for each in choices if len(each) == 1})
        numbers = {name: number for number, name in enumerate(names)}
        self._gold = np.array([numbers[c[0]] if len(c) == 1 else -1 for c in choices])[places]
        self._names, self._tagset = names, detect(names, self._gold, self._sequences)

    def tokenizer(self) -> Tokenizer:
        """Return the tokenizer that would give words like those of column 0."""
        cells, places = self._columns[0]
        words = (cell.decode(self._encoding, "replace") for cell in cells)
        return Tokenizer.learned(dict(zip(words, np.bincount(places).tolist(), strict=True)))

    def join_sentences(self) -> int:
        """Run together some sentences of a document, as the tokenizer would with no line ends.

        Running text without marks counts as one document. Return how many fewer sequences there
        then are.
        """
        assert self._featurizer.template
        if not self._tagset:
            return 0
        column, bounds = self._featurizer.template.word_column, self._sequences
        is_filled = bounds[1:] > bounds[:-1]
        continues = ~self._begins | (self._begins.all() and self._is_running_text(column))
        later = np.flatnonzero(continues[1:] & is_filled[1:] & is_filled[:-1]) + 1
        # RandomState, unlike the newer generators, gives the same numbers in every NumPy.
        later = later[np.random.RandomState(0).random_sample(len(later)) < _JOINED_SHARE]
        starts = bounds[later]
        first, last = self._classes(column, starts), self._classes(column, starts - 1)
        inner = self._classes(column, np.maximum(starts - 2, bounds[later - 1]))
        has_ended = np.where(last & Class.CLOSE, inner, last) & Class.TERMINAL != 0
        before, after = self._gold[starts - 1], self._gold[starts]
        # In a scheme such as IO, two spans would become one.
        is_safe = (
            (before >= 0) & (after >= 0) & (self._tagset.continuations()[1][before, after] == 0)
        )
        self._joins[later[is_safe & (~has_ended | (first & Class.LOWER != 0))]] = True
        return int(self._joins.sum())

    def _is_running_text(self, column: int) -> bool:
        """Tell whether the words that occur just twice tend to be in consecutive sequences."""
        words, count = self._columns[column][1], len(self._begins)
        tokens = np.flatnonzero((np.bincount(words) == 2)[words])
        pairs = tokens[np.argsort(words[tokens], kind="stable")].reshape(-1, 2)
        gaps = np.diff(np.searchsorted(self._sequences, pairs, "right"))
        by_chance = max(2 * len(pairs) / count, 1)
        return bool(np.sum(gaps == 1) > _ABOVE_CHANCE * by_chance)

    def _classes(self, column: int, tokens: Longs) -> Ints:
        """Return the class of the first character of each of some tokens."""
        cells, places = self._columns[column]
        numbers, chosen = np.unique(places[tokens], return_inverse=True)
        firsts = [cell.decode(self._encoding, "replace")[:1] or " " for cell in cells.take(numbers)]
        classes = {first: class_of(first) for first in set(firsts)}
        return np.array([classes[first] for first in firsts], np.int32)[chosen]

    def batches(self, workers: Workers, held: Bools | None = None) -> Iterator[Batch]:
        """Record in the template what its macros must know. Then name the features.

        For cross-validation, `held` marks the tokens that %seen and %known must not count. The
        template then keeps what an earlier call recorded.
        """
        featurizer = self._featurizer
        assert featurizer.template and featurizer.context
        sources = featurizer.context.plan.numbers
        resources = replace(featurizer.context.resources, documents=not self._begins.all())
        given: dict[tuple[int, str], Ints] = {}
        words = cache(self._words)
        counted = np.ones(len(self._gold), bool) if held is None else ~held
        if columns := [column for column, function in sources if function.name == "seen"]:
            counts, own = _count_words(list(map(words, columns)), counted)
            resources = replace(resources, counts=counts)
            given |= {(column, "seen"): each for column, each in zip(columns, own, strict=True)}
        for column in (column for column, function in sources if function.name == "known"):
            known, given[column, "known"] = self._find_known(*words(column)[:2], counted)
            resources = replace(resources, known=known)
        if held is None:
            featurizer.template.resources = resources
            featurizer.context = Context(featurizer.template, featurizer.encoding)
        plan = featurizer.context.plan
        constants = {
            source: (given[column, function.name] + plan.first_constants[source]).astype(np.int32)
            for (column, function), source in plan.numbers.items()
            if (column, function.name) in given
        }
        return workers.stream(self._batch, self._views(constants))

    def _views(self, constants: dict[int, Ints]) -> Iterator[tuple[Table, Strings, View]]:
        """Cut the corpus into tables of whole documents, each with its labels and its view."""
        runs = self._runs(_LONGEST_DOCUMENT)
        numbers = np.cumsum(runs) - 1
        is_hidden = numbers % _HIDDEN_EVERY == _HIDDEN_EVERY - 1
        begins = (runs | is_hidden) & ~self._joins
        horizons = self._sequences[np.maximum.accumulate(arange(len(begins)) * begins)]
        firsts = np.flatnonzero(np.append(begins, True))
        for first, last in split_evenly(self._sequences[firsts], CHUNK_TOKENS):
            kept = firsts[first] + np.flatnonzero(~self._joins[firsts[first] : firsts[last]])
            start, stop = self._sequences[firsts[[first, last]]]
            labels, *columns = (
                cells.take(places[start:stop]) for cells, places in (self._labels, *self._columns)
            )
            table = _table_of(columns, np.append(self._sequences[kept], stop) - start)
            given = {source: each[start:stop] for source, each in constants.items()}
            yield table, labels, View(horizons[kept] - start, given)

    def _batch(self, piece: tuple[Table, Strings, View]) -> Batch:
        table, labels, view = piece
        batch = self._featurizer.of_table(table, view=view)
        batch.labels = labels
        return batch

    def _runs(self, longest: int) -> Bools:
        """Return which sequences begin a document, where a long one counts as several."""
        numbers = arange(len(self._begins))
        result: Bools = (numbers - np.maximum.accumulate(numbers * self._begins)) % longest == 0
        return result

    def _words(self, column: int) -> tuple[Strings, Ints, Bools]:
        """Return a column's distinct words in lower case, each token's, and which were so."""
        cells, places = self._columns[column]
        lower = lowered(cells, self._encoding)
        words, numbers = distinct(lower)
        return words, numbers[places], (hash_strings(cells) == hash_strings(lower))[places]

    def _find_known(self, words: Strings, tokens: Ints, counted: Bools) -> tuple[Known, Ints]:
        """Return what each word was labelled, and the same for each token without its document."""
        names, of_label = self._names, np.arange(len(self._names), dtype=np.int32)
        if self._tagset:
            names, of_label = ["O", *self._tagset.types], self._tagset.continuations()[0] + 1
        kinds = np.where(counted, np.append(of_label, -1)[self._gold], -1)
        documents = np.repeat(self._documents(), np.diff(self._sequences))
        pairs, places = np.unique(documents * len(words) + tokens, return_inverse=True)
        owners = pairs % len(words)  # a pair is a word in a document
        everywhere, elsewhere = _Tally(len(words)), _Tally(len(pairs))
        for kind in range(len(names)):
            is_so = np.zeros(len(pairs), bool)
            is_so[places[kinds == kind]] = True
            counts = np.bincount(owners[is_so], minlength=len(words))
            everywhere.add(kind, counts)
            elsewhere.add(kind, counts[owners] - is_so)
        values = [b""] + [
            to_bytes(f"{name}:{share}:{count}", self._encoding)
            for name in names
            for share in ("mostly", "always")
            for count in ("few", "many")
        ]
        numbers = everywhere.values()
        kept = np.flatnonzero(numbers)
        known = Known(words.take(kept), Strings.of(values), numbers[kept].astype(np.uint32))
        return known, elsewhere.values()[places]

    def _documents(self) -> Longs:
        """Return for each sequence the number of the run that %known leaves out with it."""
        count = len(self._begins)
        short = max(count // _FEWEST_RUNS, 1)
        if self._begins.all():
            return arange(count) // min(_UNMARKED_RUN, short)
        return np.cumsum(self._runs(min(_LONGEST_DOCUMENT, short)), dtype=np.int64)


def _table_of(columns: list[Strings], sequences: Longs) -> Table:
    cells, width = Strings.joined(columns), len(columns)
    order = arange(len(cells)).reshape(width, -1).T.ravel()  # row by row
    spans = np.column_stack([cells.offsets[order], cells.offsets[order + 1]]).astype(np.int32)
    return Table(
        cells.text, spans, np.arange(len(cells) + 1, step=width, dtype=np.int32), sequences
    )


def _count_words(
    found: list[tuple[Strings, Ints, Bools]], counted: Bools
) -> tuple[Counts, list[Ints]]:
    """Return the counts in some columns, and for each column each token's count without itself."""
    words, places = distinct(Strings.joined([each[0] for each in found]))
    firsts = offsets_of([len(each[0]) for each in found])
    tokens = [places[firsts[n] + each[1]] for n, each in enumerate(found)]
    are_lower = [each[2] & counted for each in found]
    counts = np.bincount(np.concatenate(tokens)[np.concatenate(are_lower)], None, len(words))
    counts = np.minimum(counts, MOST_COUNTED)
    seen = np.flatnonzero(counts)
    own = [counts[each] - is_lower for each, is_lower in zip(tokens, are_lower, strict=True)]
    return Counts(words.take(seen), counts[seen].astype(np.uint8)), own


class _Tally:
    """For each of some words, the kind of label that it has in the most documents."""

    def __init__(self, size: int) -> None:
        self._best, self._highest, self._total = np.zeros((3, size), np.int32)

    def add(self, kind: int, counts: Longs) -> None:
        self._best[counts > self._highest] = kind
        np.maximum(self._highest, counts, out=self._highest, casting="unsafe")
        self._total += counts

    def values(self) -> Ints:
        """Return numbers in the list of values that `_find_known` spells."""
        is_sure, is_common = self._highest == self._total, self._total >= _MANY_DOCUMENTS
        return np.where(self._total, 1 + 4 * self._best + 2 * is_sure + is_common, 0)
