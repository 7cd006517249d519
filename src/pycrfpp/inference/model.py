"""The Model that users hold."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

import numpy as np

from pycrfpp import formats, migration
from pycrfpp.errors import DataError, ModelError, OptionError
from pycrfpp.features.chunks import Chunk, chunks_of
from pycrfpp.features.corpus import Batch, Corpus
from pycrfpp.features.items import Sizes
from pycrfpp.features.template import Template
from pycrfpp.formats import native
from pycrfpp.inference.predictor import Predictor
from pycrfpp.parameters import Parameters
from pycrfpp.support.arrays import Floats, arange
from pycrfpp.support.labels import allowed_labels, as_scores, number_of, permitted_by
from pycrfpp.support.settings import require_count
from pycrfpp.support.threads import Workers
from pycrfpp.text._cells import name_labels
from pycrfpp.text.encodings import for_cells, shown
from pycrfpp.text.files import Path

if TYPE_CHECKING:  # these are imported on first use, so that a program that only tags starts sooner
    from pycrfpp.entities.finder import Finder
    from pycrfpp.entities.results import Entities
    from pycrfpp.inference._segmenter import Segmenter, WordList

Result = TypeVar("Result")
By = Literal["path", "marginal"]
Words: TypeAlias = "WordList | Iterable[str] | None"
Ranking = list[tuple[list[str], float]]


class Model:
    """A trained CRF. It never changes, so threads may share it, and it can be pickled.

    With a template, a sequence is a list of rows of columns, as str or bytes. If the template
    reads one column it may also be a list of strings, or a string of characters. Without a
    template, it is a list of feature dicts or of lists of feature names, or a dense or sparse
    matrix with a row for each token.

    `allowed` pins or limits labels: it is a dict from a token's position to a label or a
    collection of labels, or a list with such a choice, or None, for each token.
    """

    def __init__(self, parameters: Parameters) -> None:
        if migration.is_released(parameters):
            parameters = native.parameters_of(*migration.model_contents(parameters))
        self._parameters = parameters
        self._labels = parameters.label_names
        sizes = parameters.training.get("vector_sizes")
        self._vector_sizes: Sizes = sizes if isinstance(sizes, dict) else {}

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (native.to_bytes(self._parameters),)

    def __repr__(self) -> str:
        features = len(self._parameters.states) + len(self._parameters.edges)
        return f"<pycrfpp.Model: {len(self.labels)} labels, {features:,} features>"

    @property
    def labels(self) -> tuple[str, ...]:
        return self._labels

    @property
    def template(self) -> Template | None:
        return self._parameters.template

    @property
    def training(self) -> dict[str, Any]:
        """How the model was trained. It is empty for a model in another tool's format."""
        return copy.deepcopy(dict(self._parameters.training))

    @property
    def parameters(self) -> Parameters:
        """The model's arrays, for the package's other modules."""
        return self._parameters

    @property
    def vector_sizes(self) -> Sizes:
        """The sizes of the vectors that it was trained on, for the package's other modules."""
        return dict(self._vector_sizes)

    @cached_property
    def predictor(self) -> Predictor:
        """The model's index and decoders, for the package's other modules."""
        return Predictor(self._parameters)

    def save(self, path: Path, format: str = "pycrfpp") -> None:
        """Write the model, replacing the file atomically.

        The other formats are "crfpp", "crfpp-text", "crfsuite" and "wapiti". One that cannot hold
        this model raises a ModelError.
        """
        formats.write(self._parameters, path, format)

    def tag(self, sequence: Any, *, allowed: Any = None, by: By = "path") -> list[str]:
        """Return the best labelling, or with by="marginal" each token's most likely label."""
        if allowed is None and by == "path":
            labels = self.predictor.tag(sequence)
            if labels is not None:
                return labels
        return self._tag(Chunk([sequence]), None if allowed is None else [allowed], by)[0]

    def tag_many(
        self,
        sequences: Iterable[Any],
        *,
        allowed: Iterable[Any] | None = None,
        by: By = "path",
        threads: int | None = None,
    ) -> list[list[str]]:
        """Tag in batches, on all CPUs unless `threads` is given."""
        return _in_chunks(partial(self._tag, by=by), sequences, allowed, threads)

    def segment(self, text: str, *, words: Words = None, offsets: bool = False) -> list[Any]:
        """Cut a text into words, with a model that labels characters, as in B, M, E and S.

        White space always parts words, and is dropped. Every other character is kept as it is,
        and emoji sequences and combining marks are never split. `words` are kept whole wherever
        they occur; for many calls, make them a `WordList` once. With `offsets`, each word comes
        as (word, start, stop), where text[start:stop] == word.
        """
        return self._segmenter.segment(self.predictor, [text], _listed(words), offsets, 0)[0]

    def segment_many(
        self,
        texts: Iterable[str],
        *,
        words: Words = None,
        offsets: bool = False,
        threads: int | None = None,
    ) -> list[list[Any]]:
        """Segment in batches, on all CPUs unless `threads` is given."""
        segment, listed = self._segmenter.segment, _listed(words)

        def run(chunk: Chunk, _: object) -> list[list[Any]]:
            return segment(self.predictor, list(chunk.sequences), listed, offsets, chunk.start)

        return _in_chunks(run, texts, None, threads)

    @cached_property
    def _segmenter(self) -> "Segmenter":
        from pycrfpp.inference.segmentation import segmenter_for

        return segmenter_for(self._parameters, self.predictor.takes_str)

    def entities(self, text: str) -> "Entities":
        """Find the entities of a raw text, each with its offsets, its type and its probability.

        The text is one document. The model splits it into sentences and tokens by the conventions
        of its training data. Its labels must mark spans, and its template read only column 0.
        """
        return self.finder.find([text])[0]

    def entities_many(
        self, texts: Iterable[str], *, threads: int | None = None
    ) -> list["Entities"]:
        """Find entities in batches, on all CPUs unless `threads` is given."""
        return list(self.finder.find_many(texts, threads))

    @cached_property
    def finder(self) -> "Finder":
        """The model's tokenizer and reader of spans, for the package's other modules."""
        from pycrfpp.entities.finder import Finder

        return Finder(self.predictor)

    def with_recall(self, bonus: float) -> "Model":
        """Return a model that adds `bonus` to the score of each span.

        Above 0 it finds more entities, and below 0 fewer and surer ones. Try steps of 0.5.
        """
        from pycrfpp.entities import balance

        return Model(balance.with_recall(self._parameters, bonus)) if bonus != 0 else self

    def marginals(self, sequence: Any, *, allowed: Any = None) -> Floats:
        """Return each label's probability at each token, as [tokens, len(labels)]."""
        if allowed is None and (found := self.predictor.tag(sequence, True)) is not None:
            return found
        return self._marginals(Chunk([sequence]), None if allowed is None else [allowed])[0]

    def marginals_many(
        self,
        sequences: Iterable[Any],
        *,
        allowed: Iterable[Any] | None = None,
        threads: int | None = None,
    ) -> list[Floats]:
        return _in_chunks(self._marginals, sequences, allowed, threads)

    def nbest(self, sequence: Any, n: int, *, allowed: Any = None) -> Ranking:
        """Return up to `n` labellings, best first, each with its probability."""
        require_count("n", n, least=1)
        return self._nbest(Chunk([sequence]), None if allowed is None else [allowed], n)[0]

    def nbest_many(
        self,
        sequences: Iterable[Any],
        n: int,
        *,
        allowed: Iterable[Any] | None = None,
        threads: int | None = None,
    ) -> list[Ranking]:
        require_count("n", n, least=1)
        return _in_chunks(partial(self._nbest, n=n), sequences, allowed, threads, int(n))

    def log_probability(
        self, sequence: Any, labels: Iterable[str], *, allowed: Any = None
    ) -> float:
        """Return the log-probability of one labelling; minus infinity if it is forbidden."""
        corpus = self._encode(Chunk([sequence]), None if allowed is None else [allowed])
        corpus.labels = np.array([number_of(self._labels, label) for label in labels], np.int32)
        if len(corpus.labels) != corpus.tokens:
            raise DataError(f"there are {corpus.tokens} tokens but {len(corpus.labels)} labels")
        return float(self.predictor.decode(corpus, 0, normalise=True).log_probabilities()[0, 0])

    def constrained(
        self,
        scheme: str | None = None,
        *,
        forbid: Iterable[tuple[str, str]] = (),
        forbid_start: Iterable[str] = (),
        forbid_end: Iterable[str] = (),
    ) -> "Model":
        """Return a model that also never gives these transitions, first labels or last labels.

        `scheme`, such as "BIO" or "BMES", forbids all that is ill-formed in it. It is refused if
        the model was trained on labels in another scheme.
        """
        from pycrfpp.parameters.transitions import training_tagset
        from pycrfpp.support.schemes import Tagset

        permitted = permitted_by(self._labels, scheme, forbid, forbid_start, forbid_end)
        if scheme and (trained := training_tagset(self._parameters)):
            Tagset.named(self._labels, scheme).require_compatible(trained)
        if self._parameters.permitted is not None:
            permitted &= self._parameters.permitted
        return self if permitted.all() else Model(replace(self._parameters, permitted=permitted))

    def _encode(self, chunk: Chunk, allowed: list[Any] | None) -> Corpus:
        if self.template:
            corpus = self.predictor.of_rows(chunk)
        else:
            batch = self.predictor.featurizer.of_chunk(chunk, self._vector_sizes)
            corpus = self.predictor.encode(batch)
            if corpus.vector_rows is not None and "" not in self._vector_sizes:
                self._refuse_nameless_columns(batch, corpus)
        if allowed is not None:
            parts, lengths = [], np.diff(corpus.sequences).tolist()
            for number, (given, length) in enumerate(zip(allowed, lengths, strict=True)):
                choices = {} if given is None else given
                try:
                    parts.append(allowed_labels(self._labels, choices, length))
                except DataError as error:
                    raise DataError(f"{chunk.where(number)}: {error}") from None
            corpus.bonus = as_scores(np.concatenate(parts))
        return corpus

    def _refuse_nameless_columns(self, batch: Batch, corpus: Corpus) -> None:
        """A bare matrix matches nothing in a model of named features, such as a data frame's."""
        assert batch.vector_names is not None
        numbered = batch.vector_names[0] == b"0" and not len(corpus.states.rows)
        if numbered and np.all(corpus.vector_rows == -1) and len(self._parameters.states):
            example = shown(self._parameters.states[0])
            raise DataError(
                f"the model's features have names, such as {example}, but these columns have only "
                "numbers. Pass a data frame or dicts, as in training"
            )

    def _tag(self, chunk: Chunk, allowed: list[Any] | None, by: By) -> list[list[str]]:
        if by not in ("path", "marginal"):
            raise OptionError(f"by must be 'path' or 'marginal', not {by!r}")
        corpus = self._encode(chunk, allowed)
        decoded = self.predictor.decode(corpus, marginals=by == "marginal", where=chunk.where)
        labels = decoded.labels[0]
        if by == "marginal":
            labels = self.predictor.most_likely_labels(corpus, decoded.marginals)
        return name_labels(labels, corpus.sequences, self._labels)

    def _marginals(self, chunk: Chunk, allowed: list[Any] | None) -> list[Floats]:
        corpus = self._encode(chunk, allowed)
        found = self.predictor.decode(corpus, 0, normalise=True, marginals=True, where=chunk.where)
        return [found.marginals[start:stop] for start, stop in pairwise(corpus.sequences.tolist())]

    def _nbest(self, chunk: Chunk, allowed: list[Any] | None, n: int) -> list[Ranking]:
        corpus = self._encode(chunk, allowed)
        decoded = self.predictor.decode(corpus, int(n), normalise=True, where=chunk.where)
        rankings = []
        spans = pairwise(corpus.sequences.tolist())
        for (start, stop), logs in zip(spans, decoded.log_probabilities(), strict=True):
            probabilities = np.exp(logs[np.isfinite(logs)]).tolist()
            labels = decoded.labels[: len(probabilities), start:stop].reshape(-1)
            offsets = arange(len(probabilities) + 1) * (stop - start)
            labellings = name_labels(np.ascontiguousarray(labels), offsets, self._labels)
            rankings.append(list(zip(labellings, probabilities, strict=True)))
        return rankings


def _listed(words: Words) -> "WordList | None":
    if words is None:
        return None
    from pycrfpp.inference._segmenter import WordList

    return words if isinstance(words, WordList) else WordList(words)


def _in_chunks(
    function: Callable[[Chunk, list[Any] | None], list[Result]],
    sequences: Iterable[Any],
    allowed: Iterable[Any] | None,
    threads: int | None,
    ranks: int = 1,
) -> list[Result]:
    def run(chunk: Chunk) -> list[Result]:
        return function(replace(chunk, labels=None), chunk.labels)

    with Workers(threads) as workers:
        parts = workers.stream(run, chunks_of(sequences, allowed, "allowed", ranks))
        return [result for part in parts for result in part]


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        remedy = "pass its model_" if hasattr(type(model), "model_") else "open files with load"
        raise OptionError(f"expected a Model, not {type(model).__name__}; {remedy}")


def load(
    path: formats.Source,
    *,
    encoding: str | None = None,
    threads: int | None = None,
    mmap: bool = False,
) -> Model:
    """Read a model from a path, from bytes or from an open binary file, in any known format.

    The model is held in memory, so nothing that later happens to its file affects it. With
    `mmap=True` a file in our own format is mapped instead, and processes share its weights.
    The file must then not be overwritten in place or truncated while the model is in use.

    `encoding` is that of the model's text. It is needed only if the file does not record it,
    it is not UTF-8, and you pass str. CRF++'s formats are unpacked on all CPUs, unless `threads`
    is given.
    """
    encoding = for_cells(encoding)
    parameters = formats.read(path, threads, mmap)
    return Model(with_encoding(parameters, encoding, formats.name_of(path)))


load.__module__ = "pycrfpp"  # so that pickles use the public name


def with_encoding(parameters: Parameters, encoding: str | None, source: str) -> Parameters:
    """Give an encoding to a model that records none.

    The model stays UTF-8, and its input is recoded, if it holds UTF-8 text beyond ASCII. So does
    one with macros that read characters, since they read its training data as UTF-8.
    """
    if not encoding or parameters.encoding:
        return parameters
    if encoding != "utf-8":
        reads_characters = parameters.template and parameters.template.reads_characters
        texts = parameters.states.text.data, parameters.edges.text.data, b"".join(parameters.labels)
        try:
            beyond_ascii = [len(str(text, "utf-8")) < len(text) for text in texts]
            encoding = "utf-8" if reads_characters or any(beyond_ascii) else encoding
        except UnicodeError:
            if reads_characters:
                raise ModelError(
                    f"{source} was trained with no encoding, so its macros cannot read {encoding}. "
                    "Leave the encoding out and pass bytes, or train again with --encoding "
                    "(encoding=)"
                ) from None
    return replace(parameters, encoding=encoding)
