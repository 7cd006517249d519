"""A model as sklearn-crfsuite shows it: weights in dicts, a tagger, a file and a log."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from functools import cached_property
from itertools import repeat

from pycrfpp.crfsuite import Tagger, dump
from pycrfpp.crfsuite.log import TrainLogParser
from pycrfpp.formats import crfsuite, native
from pycrfpp.inference.model import Model
from pycrfpp.support.arrays import Floats


class ModelFile:
    """`name` is a temporary file with the model in CRFsuite's format, unless it is given.

    It is written when `name` is first read. Unless it is to be kept, it is removed with this
    object, which its estimator holds until it gets another model.
    """

    def __init__(self, model: Model | None, keep: bool = False, name: str | None = None) -> None:
        self._model, self._keep, self._name = model, keep, name

    @cached_property
    def name(self) -> str | None:
        if self._model is None:
            return self._name
        crfsuite.refuse_unfit(self._model.parameters)
        folder = tempfile.mkdtemp(prefix="pycrfpp-")
        if not self._keep:
            weakref.finalize(self, _remove, folder, os.getpid())
        path = os.path.join(folder, "model.crfsuite")
        self._model.save(path, "crfsuite")
        return path


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked process must leave its parent's file alone
        shutil.rmtree(folder, ignore_errors=True)


class Attributes:
    """The fitted attributes of a `CRF`. The dicts are large, so they are built on first use."""

    def __init__(self, model: Model, messages: Iterable[str], keep_tempfiles: bool) -> None:
        self.model, self._messages = model, messages
        self.file = ModelFile(model, keep_tempfiles)
        self.tagger = Tagger(model)

    def by_label(self, marginals: Floats) -> list[dict[str, float]]:
        return list(map(dict, map(zip, repeat(self.model.labels), marginals.tolist())))

    @cached_property
    def states(self) -> dump.PairWeights:
        return dump.state_features(self.model)

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.states))

    @cached_property
    def transitions(self) -> dump.PairWeights:
        return dump.transitions(self.model)

    @cached_property
    def size(self) -> int:
        parameters = self.model.parameters
        if parameters.template is None:
            return int(crfsuite.Contents(parameters).size)
        return len(native.to_bytes(parameters))

    @cached_property
    def log(self) -> TrainLogParser:
        """Parse the messages of `fit`. Without any, use what the model records of its training."""
        parser = TrainLogParser()
        for message in self._messages:
            parser.feed(message)
        if not parser.iterations:
            record = self.model.training
            losses, accuracies = record.get("objectives", ()), record.get("dev_accuracies", ())
            parser.iterations = [{"num": n, "loss": loss} for n, loss in enumerate(losses, 1)]
            for iteration, accuracy in zip(parser.iterations, accuracies, strict=False):
                iteration["item_accuracy_float"] = accuracy
        return parser
