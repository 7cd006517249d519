"""CRF++'s Model and Tagger classes. In the methods, i is a token, and y and k are label numbers."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from CRFPP.opening import open_model
from CRFPP.result import Result, Tables
from pycrfpp import limits, migration
from pycrfpp.errors import DataError, Notice, OptionError
from pycrfpp.features.corpus import Corpus
from pycrfpp.inference.model import Model as _Model
from pycrfpp.inference.tagging import Report, TableTagger
from pycrfpp.text._cells import Lines, split
from pycrfpp.text.encodings import to_bytes, to_text
from pycrfpp.text.files import unix_lines
from pycrfpp.text.table import Table

_PICKLED_OPTIONS = "nbest", "verbose", "cost_factor"


class Model:
    """A model and options, as in Model("-m model -v 3 -n2"). Threads may share it."""

    __module__ = "CRFPP"  # so that pickles use the public name

    def __init__(self, arg: str) -> None:
        self._model, self._report = open_model(arg)

    def __getstate__(self) -> dict[str, Any]:
        options = {name: getattr(self._report, name) for name in _PICKLED_OPTIONS}
        return vars(self) | {"_report": options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        options = state["_report"]
        options = options if isinstance(options, dict) else migration.state_of(options)
        vars(self).update(state, _report=Report(**options))

    def createTagger(self) -> "Tagger":
        tagger = Tagger.__new__(Tagger)
        tagger._use(self._model, self._report)
        return tagger

    def getTemplate(self) -> str:
        assert self._model.template
        return to_text(bytes(self._model.template), self._model.parameters.encoding) + "\n"

    def what(self) -> str:
        return ""


class Tagger:
    """Holds one sequence and its labels. Give each thread its own."""

    def __init__(self, arg: str) -> None:
        self._use(*open_model(arg))

    def _use(self, model: _Model, report: Report) -> None:
        assert model.template
        self._model, self._report, self._predictor = model, report, model.predictor
        self._names, self._encoding = model.labels, model.parameters.encoding
        self._columns = model.template.columns
        self._lines = Lines(self._columns, self._encoding)
        self._printer: TableTagger | None = None
        self._what = ""
        self.clear()

    # Settings

    def set_model(self, model: Model) -> bool:
        """Take this model and its options, and keep the rows that were added."""
        old = self._table()
        self._use(model._model, model._report)
        return sum(self.add(b"\t".join(old.row(i))) for i in range(old.tokens)) == old.tokens

    def vlevel(self) -> int:
        return self._report.verbose

    def set_vlevel(self, vlevel: int) -> None:
        self._report = replace(self._report, verbose=vlevel)

    def nbest(self) -> int:
        return self._report.nbest

    def set_nbest(self, nbest: int) -> None:
        self._report = replace(self._report, nbest=nbest)

    def cost_factor(self) -> float:
        return self._report.cost_factor

    def set_cost_factor(self, cost_factor: float) -> None:
        if cost_factor > 0:  # CRF++ ignores any other value
            self._report = replace(self._report, cost_factor=cost_factor)

    def dsize(self) -> int:
        return self._model.parameters.weights.rows * len(self._names)

    def what(self) -> str:
        """Say why a call last returned False or None."""
        return self._what

    # Input

    def add(self, line: str | bytes) -> bool:
        """Add a token's columns. A row with too few is not added, and gives False."""
        try:
            if self._lines.add(line):
                return True
        except UnicodeError as error:
            raise DataError(f"token {self.size()}: {error}") from None
        self._what = f"the row {line!r:.60} was not added: the model needs {self._columns} columns"
        if line and line not in ("\n", "\r\n"):  # most callers do not look at the answer
            warnings.warn(self._what, Notice, stacklevel=2)
        return False

    def clear(self) -> bool:
        self._lines.clear()
        self._penalties: dict[tuple[int, int], float] = {}
        self._result: Result | None = None
        self._labels: list[int] = []
        self._rank = self._next_rank = 0
        return True

    def empty(self) -> bool:
        return not self._lines

    def size(self) -> int:
        return len(self._lines)

    def xsize(self) -> int:
        return self._columns

    def x(self, i: int, j: int) -> str:
        return to_text(self._lines.cell(i, j), self._encoding)

    def set_penalty(self, i: int, y: int, penalty: float) -> None:
        """Add this to the score of label y at token i, from the next parse until `clear`."""
        if not (0 <= i < len(self._lines) and 0 <= y < len(self._names)):
            raise IndexError(f"there is no label {y} at a token {i}")
        if math.isnan(penalty):
            raise OptionError("a penalty must be a number")
        self._penalties[i, y] = float(penalty)

    def penalty(self, i: int, y: int) -> float:
        return self._penalties.get((i, y), 0.0)

    def _table(self) -> Table:
        return Table(*self._lines.packed())

    def _encode(self, table: Table) -> Corpus:
        return self._predictor.encode(self._predictor.featurizer.of_table(table))

    # Running

    def parse(self, text: str | None = None) -> bool | str | None:
        """Label the rows that were added or, given a text, return what crf_test prints for it."""
        if text is not None:
            return self._parse_text(text)
        corpus = self._encode(self._table())
        if self._penalties:
            corpus.bonus = np.zeros((corpus.tokens, len(self._names)), np.float32)
            values = np.clip(list(self._penalties.values()), -limits.WEIGHT, limits.WEIGHT)
            corpus.bonus[tuple(zip(*self._penalties, strict=True))] = values
        self._decode(corpus)
        return True

    def _decode(self, corpus: Corpus) -> None:
        self._result = Result(self._predictor, corpus, self._report.cost_factor)
        self._labels = self._result.labels(0) or []
        self._rank = self._next_rank = 0

    def _parse_text(self, text: str) -> str | None:
        """The tagger is left with the text's first sequence, at the last rank printed."""
        self.clear()
        data = unix_lines(to_bytes(text, self._encoding)) + b"\n"
        codes = np.frombuffer(data, np.uint8)
        table = Table(codes, *split(codes)[:3], len(text.encode(errors="ignore")) > len(text))
        try:
            table.require_columns(self._columns)
        except DataError as error:
            self._what = str(error)
            return None
        if not self._printer or self._printer.report is not self._report:
            self._printer = TableTagger(self._model, self._report)
        corpus = self._encode(table)
        for line in data.lstrip(b" \t\r\n").split(b"\n"):
            if not self._lines.add(line):
                break
        self._decode(corpus if len(table.sequences) == 2 else self._encode(self._table()))
        for _ in range(self._report.nbest):
            self.next()
        return to_text(self._printer.text(table, corpus).tobytes(), self._encoding)

    def next(self) -> bool:
        """Move to the next-best labelling. The first call after `parse` gives the best."""
        labels = self._labels and self._parsed().labels(self._next_rank)
        if not labels:
            return False
        self._labels, self._rank, self._next_rank = labels, self._next_rank, self._next_rank + 1
        return True

    def _parsed(self) -> Result:
        if self._result is None:
            raise IndexError("nothing has been parsed. Call parse() first")
        return self._result

    # Results

    def y(self, i: int) -> int:
        try:
            return self._labels[i]
        except IndexError:
            raise IndexError(f"token {i} is not among those that were parsed") from None

    result = y

    def y2(self, i: int) -> str:
        return self._names[self.y(i)]

    def answer(self, i: int) -> int:
        """CRF++ reads the right labels only in training, so this is 0 there too."""
        return 0

    def ysize(self) -> int:
        return len(self._names)

    def yname(self, y: int) -> str:
        return self._names[y]

    def prob(self, i: int | None = None, y: int | None = None) -> float:
        """The probability of the labelling, of token i's label in it, or of label y at token i."""
        if i is None:
            return math.exp(min(self._parsed().score(self._rank) - self.Z(), 0))
        return self._parsed().normalised.marginals.item(i, self.y(i) if y is None else y)

    # The lattice. All of these are logarithms.

    def Z(self) -> float:
        return self._parsed().normalised.log_z.item(0)

    def alpha(self, i: int, y: int) -> float:
        return self._tables(i).alpha.item(i, y)

    def beta(self, i: int, y: int) -> float:
        """Like alpha, this includes the node's own score."""
        return self._tables(i).beta.item(i, y) + self.emission_cost(i, y)

    def best_cost(self, i: int, y: int) -> float:
        return self._tables(i).best.item(i, y)

    def emission_cost(self, i: int, y: int) -> float:
        return self._tables(i).node.item(i, y)

    def next_transition_cost(self, i: int, y: int, k: int) -> float:
        """The score of label y at token i followed by label k."""
        return self.prev_transition_cost(i + 1, k, y)

    def prev_transition_cost(self, i: int, y: int, k: int) -> float:
        """The score of label k followed by label y at token i."""
        if i < 1:
            raise IndexError("no transition leads into the first token")
        path = self._tables(i).path
        return path.item(min(i, len(path) - 1), k, y)

    def _tables(self, i: int) -> Tables:
        self.y(i)  # an empty sequence has no lattice
        return self._parsed().tables
