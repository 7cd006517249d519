"""CRF++'s Model and Tagger classes. In the methods, i is a token, and y and k are label numbers."""

import math
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from CRFPP.opening import open_model
from pycrfpp import limits, migration
from pycrfpp.errors import DataError, Notice, OptionError
from pycrfpp.inference._binding import LineTagger
from pycrfpp.inference.model import Model as _Model
from pycrfpp.inference.tagging import Report
from pycrfpp.support.arrays import Doubles, Floats
from pycrfpp.text.encodings import to_text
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


class _Tables(NamedTuple):
    node: Doubles  # [tokens, labels]
    path: Doubles  # [1 or tokens, labels, labels]
    alpha: Doubles
    beta: Doubles  # without the node's own score
    best: Doubles


class Tagger(LineTagger):
    """Holds one sequence and its labels. Give each thread its own.

    add, clear, size, parse, next, y, y2, prob and Z are compiled, in the base class.
    """

    def __init__(self, arg: str) -> None:
        self._use(*open_model(arg))

    def _use(self, model: _Model, report: Report) -> None:
        assert model.template
        self._model, self._predictor = model, model.predictor
        self._names, self._encoding = model.labels, model.parameters.encoding
        self._columns = model.template.columns
        self._what = ""
        self._open(self._predictor, self._predictor.printer)
        self._set_report(report)

    def _set_report(self, report: Report) -> None:
        self._report = report
        self._set_options(report.nbest, report.verbose, report.cost_factor)

    # Settings

    def set_model(self, model: Model) -> bool:
        """Take this model and its options, and keep the rows that were added."""
        old = self._table()
        self._use(model._model, model._report)
        return sum(self.add(b"\t".join(old.row(i))) for i in range(old.tokens)) == old.tokens

    def vlevel(self) -> int:
        return self._report.verbose

    def set_vlevel(self, vlevel: int) -> None:
        self._set_report(replace(self._report, verbose=vlevel))

    def nbest(self) -> int:
        return self._report.nbest

    def set_nbest(self, nbest: int) -> None:
        self._set_report(replace(self._report, nbest=nbest))

    def cost_factor(self) -> float:
        return self._report.cost_factor

    def set_cost_factor(self, cost_factor: float) -> None:
        if cost_factor > 0:  # CRF++ ignores any other value
            self._set_report(replace(self._report, cost_factor=cost_factor))

    def dsize(self) -> int:
        return self._model.parameters.weights.rows * len(self._names)

    def what(self) -> str:
        """Say why a call last returned False or None."""
        return self._what

    # Input

    def _refuse_row(self, line: str | bytes) -> bool:
        self._what = f"the row {line!r:.60} was not added: the model needs {self._columns} columns"
        if line and line not in ("\n", "\r\n"):  # most callers do not look at the answer
            warnings.warn(self._what, Notice, stacklevel=2)
        return False

    def _refuse_text(self) -> None:
        try:
            self._table().require_columns(self._columns)
        except DataError as error:
            self._what = str(error)
        self.clear()

    def empty(self) -> bool:
        return not self.size()

    def xsize(self) -> int:
        return self._columns

    def x(self, i: int, j: int) -> str:
        return to_text(self._tokens.cell(i, j), self._encoding)

    def set_penalty(self, i: int, y: int, penalty: float) -> None:
        """Add this to the score of label y at token i, from the next parse until `clear`."""
        if not (0 <= i < self.size() and 0 <= y < len(self._names)):
            raise IndexError(f"there is no label {y} at a token {i}")
        if math.isnan(penalty):
            raise OptionError("a penalty must be a number")
        self._penalties = self._penalties or {}
        self._penalties[i, y] = float(penalty)

    def penalty(self, i: int, y: int) -> float:
        return (self._penalties or {}).get((i, y), 0.0)

    def _penalty_scores(self) -> Floats:
        assert self._penalties
        scores = np.zeros((self.size(), len(self._names)), np.float32)
        values = np.clip(list(self._penalties.values()), -limits.WEIGHT, limits.WEIGHT)
        scores[tuple(zip(*self._penalties, strict=True))] = values
        return scores

    def _table(self) -> Table:
        return Table(*self._tokens.packed())

    # Results

    result = LineTagger.y

    def answer(self, i: int) -> int:
        """CRF++ reads the right labels only in training, so this is 0 there too."""
        return 0

    def ysize(self) -> int:
        return len(self._names)

    def yname(self, y: int) -> str:
        return self._names[y]

    # The lattice. All of these are logarithms.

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

    def _tables(self, i: int) -> _Tables:
        self.y(i)  # an empty sequence has no lattice
        if self._lattice is None:
            table, size = self._table(), self._parsed_size()  # rows may have been added since
            table.rows, table.sequences = table.rows[: size + 1], np.array([0, size], np.int64)
            corpus = self._predictor.of_table(table)
            corpus.bonus = self._bonus
            self._lattice = _Tables(*self._predictor.tables(corpus, self._parsed_factor))
        tables: _Tables = self._lattice
        return tables
