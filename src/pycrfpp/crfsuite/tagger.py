"""python-crfsuite's Tagger, over a Model."""

import contextlib
import math
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from pycrfpp.crfsuite.items import ItemSequence
from pycrfpp.errors import DataError, Error
from pycrfpp.features._snapshot import snapshot
from pycrfpp.inference.model import Model, load
from pycrfpp.support.arrays import Floats
from pycrfpp.text.encodings import to_text
from pycrfpp.text.files import Path

if TYPE_CHECKING:
    from pycrfpp.crfsuite.dump import ParsedDump


class CRFSuiteError(Error, ValueError, RuntimeError):
    """The tagger is closed, or lacks a label. python-crfsuite's callers catch either base."""


class Tagger:
    """Tags with a model in any format. It can be pickled, with its model.

    Threads may share one for `tag(xseq)`. `probability` and `marginal` are about the sequence that
    was given last, so for those each thread needs its own: `Tagger(other.model)`.
    """

    __module__ = "pycrfpp.crfsuite"  # so that pickles use the public name

    # These are set here because a subclass need not call __init__.
    _model: Model | None = None
    _sequence: Any = ()
    # Once asked for, the marginals of `_sequence`, and each label's column in them.
    _marginals: tuple[Floats, dict[Any, int]] | None = None

    def __init__(self, model: Model | None = None) -> None:
        self._model = model

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_marginals"}

    @property
    def model(self) -> Model:
        """The open model, which also has n-best lists, constraints and `tag_many`."""
        if self._model is None:
            raise _closed()
        return self._model

    def open(self, name: Path | bytes) -> "contextlib.closing[Self]":
        """Open a model file, in place of any other. `with` closes the tagger afterwards."""
        with open(name, "rb"):  # callers catch FileNotFoundError and its like
            return self._use(load(os.fsdecode(name)))

    def open_inmemory(self, value: bytes) -> "contextlib.closing[Self]":
        """Open the bytes of a model file. They need not be kept."""
        return self._use(load(memoryview(value)))

    def _use(self, model: Model) -> "contextlib.closing[Self]":
        self.close()
        self._model = model
        return contextlib.closing(self)

    def close(self) -> None:
        self._model, self._sequence, self._marginals = None, (), None

    def labels(self) -> list[str]:
        return list(self.model.labels)

    def set(self, xseq: Any) -> None:
        """Choose the sequence for `tag()`, `probability` and `marginal`."""
        if self._model is None:
            raise _closed()
        # The caller may change its sequence before it asks for probabilities.
        self._sequence = xseq._tokens if type(xseq) is ItemSequence else snapshot(xseq)
        self._marginals = None

    def tag(self, xseq: Any = None) -> list[str]:
        """Return the best labelling of `xseq`, which is also `set`, or of the last sequence."""
        # A short sequence takes only a few times as long as a call in Python, so this makes none.
        model = self._model
        if model is None:
            raise _closed()
        if xseq is None:
            return model.predictor.tag(self._sequence) or model.tag(self._sequence)
        sequence = xseq._tokens if type(xseq) is ItemSequence else snapshot(xseq)
        labels = model.predictor.tag(sequence) or model.tag(sequence)  # for vectors and frames
        self._sequence, self._marginals = sequence, None
        return labels

    def probability(self, yseq: Iterable[str | bytes]) -> float:
        """Return the probability of a labelling of the sequence."""
        labels = [self._known(label) for label in yseq]
        return math.exp(self.model.log_probability(self._sequence, labels))

    def marginal(self, y: str | bytes, pos: int) -> float:
        """Return the probability that the sequence's token at `pos` has the label `y`."""
        if self._marginals is None:
            columns: dict[Any, int] = {label: at for at, label in enumerate(self.model.labels)}
            self._marginals = self.model.marginals(self._sequence), columns
        table, columns = self._marginals
        if not 0 <= pos < len(table):
            raise DataError(f"there is no position {pos} in a sequence of {len(table)} tokens")
        return table.item(pos, columns[y if y in columns else self._known(y)])

    def _known(self, label: str | bytes) -> str:
        model = self.model
        name = to_text(label, model.parameters.encoding) if isinstance(label, bytes) else label
        if name not in model.labels:
            raise CRFSuiteError(f"the model has no label {name!r:.60}")
        return name

    def info(self) -> "ParsedDump":
        """Return the model's labels, attributes and weights, in dicts."""
        from pycrfpp.crfsuite.dump import parsed_dump

        return parsed_dump(self.model)

    def dump(self, filename: Path | None = None) -> None:
        """Write the model as `crfsuite dump` does, to a file or to standard output."""
        from pycrfpp.crfsuite.dump import dump_lines

        lines = dump_lines(self.info())
        if filename is None:
            sys.stdout.writelines(lines)
        else:
            with open(filename, "w", encoding="utf-8", errors="surrogateescape") as file:
                file.writelines(lines)


def _closed() -> CRFSuiteError:
    return CRFSuiteError("the tagger is not opened. Call open or open_inmemory first")
