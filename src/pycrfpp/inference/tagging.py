"""Tag column files, and give the text that crf_test prints."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pycrfpp import limits
from pycrfpp.errors import DataError, Notice, OptionError
from pycrfpp.features.corpus import Corpus
from pycrfpp.features.index import distinct
from pycrfpp.inference.model import Model
from pycrfpp.support.labels import Markers, allowed_labels, as_scores
from pycrfpp.support.settings import Settings, option
from pycrfpp.support.threads import Workers
from pycrfpp.text import conllu
from pycrfpp.text._output import format_tagged
from pycrfpp.text.blocks import BLOCK_BYTES, Block, Path
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.encodings import for_cells, shown, to_bytes, to_text
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table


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


def blocks_for(
    model: Model, paths: Iterable[Path], dialect: Dialect, size: int = BLOCK_BYTES
) -> Iterator[Block | None]:
    """Read a model's input, and refuse it if it seems to need an option that training had."""
    record = model.parameters.training
    if dialect.conllu and record.get("conllu", dialect.conllu) != dialect.conllu:
        message = f"the model was trained with --conllu {record['conllu']}, not {dialect.conllu}"
        warnings.warn(message, Notice, stacklevel=2)
    for block in dialect.blocks(paths, model.parameters.encoding, size):
        if block and (forgotten := dialect.forgotten(record, block)):
            raise DataError(
                f"{block.source}:{block.line}: the model was trained with {forgotten}, and this "
                "input seems to need it too. Give that option or, if white space parts these "
                "columns, --delimiter space"
            )
        if block and block.line == 1 and record.get("header") and not dialect.header:
            _notice_header(model, dialect.table(block))
        yield block


def _notice_header(model: Model, table: Table) -> None:
    """A header ends with the name of the label column, where the row under it has a label."""
    if table.tokens > 1:
        first, second = (table.row(token)[-1] for token in range(2))
        labels = model.parameters.shown_labels
        if first not in labels and second in labels:
            message = (
                f"{table.where(0)}: {shown(first)} is not a label, and the model's training files "
                "had a header. If this row is one, use --header (header=True)"
            )
            warnings.warn(message, Notice, stacklevel=2)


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
        if dialect.conllu and (report.nbest or report.verbose):
            raise OptionError("CoNLL-U output has no place for probabilities or an n-best list")

        template, encoding = self.model.template, self.model.parameters.encoding
        columns = max(template.columns, 1) if template and not self.choice.pinned else 0
        wanted = for_cells(dialect.encoding)

        def recoded(block: Block) -> Any:
            return to_bytes(to_text(bytes(answer(block)), encoding), wanted)

        def answer(block: Block) -> Any:
            table = dialect.table(block, columns)
            if not dialect.conllu:
                return self.text(table)
            return conllu.relabel(table, self._names.take(self.decode(table)[0][0]))

        growth = max(report.nbest, 1) * (len(self._names) if report.verbose > 1 else 1)
        size = BLOCK_BYTES * 8 // max(growth, 8) + 1
        with Workers(threads) as workers:
            blocks = blocks_for(self.model, paths, dialect, size)
            same = not encoding or wanted in (None, encoding)
            yield from workers.stream(answer if same else recoded, blocks)

    def text(self, table: Table, corpus: Corpus | None = None) -> Any:
        """Return the tagged table as an array of bytes."""
        labels, probabilities, marginals = self.decode(table, corpus)
        ranked, every_label = self.report.nbest > 0, self.report.verbose > 1
        return format_tagged(
            table, self._names, labels, probabilities, marginals, ranked, every_label
        )

    def decode(self, table: Table, corpus: Corpus | None = None) -> tuple[Any, Any, Any]:
        """Return labels [ranks, tokens], and the probabilities and marginals to print, if any."""
        report, by_marginal = self.report, self.choice.by == "marginal"
        corpus = corpus or self._encode(table)
        headed = bool(report.nbest or report.verbose)
        decoded = self.predictor.decode(
            corpus,
            max(report.nbest, 1),
            normalise=headed,
            marginals=report.verbose > 0 or by_marginal,
            factor=report.cost_factor,
            where=lambda sequence: table.where(int(table.sequences[sequence])),
        )
        labels, marginals = decoded.labels, decoded.marginals if report.verbose else None
        if by_marginal:
            corpus.labels = self.predictor.most_likely_labels(corpus, decoded.marginals)
            labels = corpus.labels[None]
            if headed:
                decoded = self.predictor.decode(
                    corpus, 0, normalise=True, factor=report.cost_factor
                )
        if not headed:
            return labels, None, None
        logs = decoded.log_probabilities()
        return labels, np.where(np.isfinite(logs), np.exp(logs), -1.0), marginals

    def _encode(self, table: Table) -> Corpus:
        corpus = self.predictor.encode(self.predictor.featurizer.of_table(table))
        if self.choice.pinned and self.model.template:
            table.require_columns(self.model.template.columns + 1)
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
