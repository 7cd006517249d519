"""Tag files. A column file gives the text that crf_test prints; other layouts write themselves."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pycrfpp import limits
from pycrfpp.errors import DataError, OptionError
from pycrfpp.features.corpus import Corpus
from pycrfpp.features.index import distinct
from pycrfpp.inference.model import Model
from pycrfpp.inference.predictor import Decoded
from pycrfpp.support.labels import Markers, allowed_labels, as_scores
from pycrfpp.support.settings import Settings, option
from pycrfpp.support.threads import Workers
from pycrfpp.text.dialect import Dialect, recorded
from pycrfpp.text.encodings import for_cells, to_bytes, to_text
from pycrfpp.text.files import CHUNK_BYTES, Path
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

if TYPE_CHECKING:
    from pycrfpp.text.reader import FilePiece, Reader

_GROWTH = 8  # output up to this many times the input is made from chunks of the full size


@dataclass(frozen=True)
class Report(Settings):
    """What to decode, and how much of it to print."""

    nbest: int = option(
        0, "print the N best labellings of each sequence", least=0, most=limits.RANKS, flag="-n"
    )
    verbose: int = option(
        0,
        "1 adds probabilities of sequences and labels; 2 also those of the other labels",
        least=0,
        flag="-v",
        metavar="LEVEL",
    )
    cost_factor: float = option(
        1.0, "multiply every score by this", above=0, most=limits.COST_FACTOR, flag="-c"
    )


@dataclass(frozen=True)
class Choice(Markers):
    """How labels are chosen, beyond what CRF++ offers."""

    by: str = option(
        "path",
        "give the best whole labelling, or each token's most likely label",
        choices=("path", "marginal"),
    )
    pinned: bool = option(
        False, "keep the labels in the last column; see --unknown and --either for open ones"
    )


def reader_for(
    model: Model, paths: Iterable[Path], dialect: Dialect, labels: Literal["none", "pins", "gold"]
) -> "Reader":
    """Return a reader of a model's input, which knows the model's labels and how it was trained."""
    from pycrfpp.features.labelled import needs_of
    from pycrfpp.text.reader import Reader

    needs = replace(
        needs_of(model.predictor.featurizer),
        labels=labels,
        known_labels=frozenset(model.parameters.shown_labels),
        record=recorded(model.parameters.training),
    )
    return Reader(list(paths), dialect, needs)


class TableTagger:
    def __init__(self, model: Model, report: Report, choice: Choice | None = None) -> None:
        self.model, self.report, self.choice = model, report, choice or Choice()
        self.predictor = model.predictor
        self._names = Strings.of(model.parameters.shown_labels)
        if self.choice.by == "marginal" and report.nbest:
            raise OptionError("an n-best list is of whole labellings, so it cannot go by marginal")
        if (self.choice.unknown or self.choice.either) and not self.choice.pinned:
            raise OptionError("--unknown and --either describe the column that --pinned reads")

    def files(self, paths: Iterable[Path], dialect: Dialect, threads: int | None) -> Iterator[Any]:
        """Yield the output in pieces. A pipe's sequences are answered before more is awaited."""
        report = self.report
        has_columns = dialect.layout_name == "columns"
        if not has_columns and (report.nbest or report.verbose):
            name = "CoNLL-U" if dialect.conllu else dialect.layout
            raise OptionError(f"{name} output has no place for probabilities or an n-best list")
        encoding, wanted = self.model.parameters.encoding, for_cells(dialect.encoding)

        def answer(piece: "FilePiece") -> Any:
            if has_columns:
                text = self.text(piece.table)
            else:
                labels = self._names.take(self.decode(piece.table).labels[0])
                text = piece.layout.write(piece.chunk, piece.table, labels)
            if encoding and wanted not in (None, encoding):
                return to_bytes(to_text(bytes(text), encoding), wanted)
            return text

        reader = reader_for(self.model, paths, dialect, "pins" if self.choice.pinned else "none")
        # Where the output is many times the input, smaller chunks keep it in the caches too.
        growth = max(report.nbest, 1) * (len(self._names) if report.verbose > 1 else 1)
        reader.chunk_bytes = CHUNK_BYTES * _GROWTH // max(growth, _GROWTH) + 1
        with Workers(threads) as workers:
            yield from workers.stream(answer, reader.pieces())

    def text(self, table: Table) -> Any:
        """Return the tagged table, with all the columns that it came with, as an array of bytes."""
        report, decoded = self.report, self.decode(table)
        return self.predictor.printer.text(
            table.original or table,
            decoded.labels,
            decoded.scores,
            decoded.log_z,
            decoded.marginals if report.verbose else None,
            report.nbest > 0,
            report.verbose > 1,
        )

    def decode(self, table: Table) -> Decoded:
        """Find what the report prints."""
        report, by_marginal = self.report, self.choice.by == "marginal"
        corpus = self._encode(table)
        headed = bool(report.nbest or report.verbose)
        decoded = self.predictor.decode(
            corpus,
            max(report.nbest, 1),
            normalise=headed,
            marginals=report.verbose > 0 or by_marginal,
            factor=report.cost_factor,
            where=lambda sequence: table.where(int(table.sequences[sequence])),
        )
        if by_marginal:
            corpus.labels = self.predictor.most_likely_labels(corpus, decoded.marginals)
            decoded.labels = corpus.labels[None]
            if headed:
                scored = self.predictor.decode(corpus, 0, normalise=True, factor=report.cost_factor)
                decoded.scores = scored.scores
        return decoded

    def _encode(self, table: Table) -> Corpus:
        corpus = self.predictor.of_table(table, self.choice.pinned)
        if self.choice.pinned:
            cells, numbers = distinct(table.column(-1))
            allowed = np.empty((len(cells), len(self._names)), bool)
            for number, cell in enumerate(cells):
                choices = self.choice.choices(to_text(cell, self.model.parameters.encoding))
                try:
                    allowed[number] = allowed_labels(self.model.labels, [choices], 1)
                except DataError as error:
                    where = table.where(int(np.argmax(numbers == number)))
                    raise DataError(f"{where}: {error}") from None
            corpus.bonus = as_scores(allowed)[numbers]
        return corpus
