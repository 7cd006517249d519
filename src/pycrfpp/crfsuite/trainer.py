"""python-crfsuite's Trainer, over `train_model`."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pycrfpp.crfsuite.items import tokens_of
from pycrfpp.crfsuite.log import Reporter, TrainLogParser
from pycrfpp.crfsuite.parameters import DEFAULTS, Hyperparameters
from pycrfpp.errors import OptionError, file_errors, warn
from pycrfpp.features.examples import Examples
from pycrfpp.formats import crfsuite
from pycrfpp.formats.atomic import check_writable, replacing
from pycrfpp.inference.model import Model
from pycrfpp.support.terminal import printable
from pycrfpp.text.encodings import shown
from pycrfpp.text.files import Path

if TYPE_CHECKING:
    from pycrfpp.training.train import Inputs


class BaseTrainer:
    """Holds labelled sequences and parameters, and trains on them.

    `algorithm` is "lbfgs" (the default), "l2sgd", "ap", "pa" or "arow". The first two name an
    objective, which our own solvers minimise. Set the attribute `threads` to use fewer than all
    the CPUs.
    """

    verbose = False
    threads: int | None = None
    _parameters = Hyperparameters()
    _examples: Examples
    _groups: list[int]

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        trainer = super().__new__(cls)  # not in __init__, which a subclass need not call
        trainer._examples, trainer._groups = Examples(), []
        return trainer

    def __init__(
        self,
        algorithm: str | None = None,
        params: Mapping[str, Any] | None = None,
        verbose: bool = True,
    ) -> None:
        if algorithm is not None:
            self.select(algorithm)
        if params is not None:
            self.set_params(params)
        self.verbose = verbose

    def append(self, xseq: Any, yseq: Iterable[str | bytes], group: int = 0) -> None:
        """Add a sequence and its labels. `train` can hold out a group."""
        group = int(group)
        self._examples.add(tokens_of(xseq), yseq)
        self._groups.append(group)

    def clear(self) -> None:
        """Forget the sequences, and keep the parameters."""
        self._examples, self._groups = Examples(), []

    def select(self, algorithm: str, type: str = "crf1d") -> None:
        """Choose the algorithm, and put all parameters back to its defaults."""
        if type != "crf1d":
            raise OptionError(f"the only type of model is 'crf1d', not {type!r}")
        self._parameters = Hyperparameters(algorithm)

    def params(self) -> list[str]:
        """Return the names of the algorithm's parameters."""
        return list(DEFAULTS[self._parameters.algorithm])

    def get(self, name: str) -> Any:
        self._parameters.field_of(name)
        return self._parameters.in_effect()[name]

    def set(self, name: str, value: Any) -> None:
        """Set a parameter. A number may be given as a string."""
        self._parameters = self._parameters.with_value(name, value)

    def get_params(self) -> dict[str, Any]:
        return self._parameters.in_effect()

    def set_params(self, params: Mapping[str, Any]) -> None:
        for name, value in params.items():
            self.set(name, value)

    def help(self, name: str) -> str:
        return str(self._parameters.field_of(name).metadata["help"])

    def message(self, message: str) -> None:
        """Receive the next piece of the log. Override this to keep it."""
        if self.verbose:
            _show(message)

    def train(self, model: Path | bytes, holdout: int = -1) -> None:
        """Train, and write the model in CRFsuite's format, unless its path is empty.

        The sequences of the group `holdout` are not trained on, but scored after each iteration.
        """
        from pycrfpp.training.train import Inputs  # a program that only tags never needs it

        path = os.fsdecode(model)
        if path:
            check_writable(path)
        held = np.array(self._groups, np.int64) == holdout
        inputs = Inputs(None, self._examples.named())
        if holdout >= 0 and held.any():
            inputs = Inputs(None, self._examples.named(~held), dev=self._examples.named(held))
        self._fit(inputs, path, holdout=holdout)

    def _fit(
        self,
        inputs: "Inputs",
        path: str = "",
        *,
        holdout: int = -1,
        warm_start: Model | None = None,
    ) -> Model:
        """Train with these parameters and this log on any data. `sklearn.CRF` calls it too."""
        from pycrfpp.training.train import train_model

        options = self._parameters.options(self.threads)
        self._before_train()
        reporter = Reporter(self.message, self._parameters)
        reporter.start(holdout)
        model = train_model(
            inputs,
            options,
            warm_start=warm_start,
            progress=reporter.iteration,
            count_errors=False,
            warn_at_limit=not options.max_iterations,  # CRFsuite's users set it as a budget
        )
        reporter.finish(lambda: _save(model, path) if path else None)
        return model

    def _before_train(self) -> None:
        """A hook that python-crfsuite's subclasses override."""


class Trainer(BaseTrainer):
    """A trainer whose `logparser` keeps the figures of the last training.

    If it is verbose, it calls an `on_` method for each part of the log, with that part's text.
    They print it, and may be overridden.
    """

    logparser: TrainLogParser | None = None

    def _before_train(self) -> None:
        self.logparser = TrainLogParser()

    def message(self, message: str) -> None:
        parser = self.logparser = self.logparser or TrainLogParser()
        event = parser.feed(message)
        if event and self.verbose:
            extra = {"featgen_progress": parser.featgen_percent, "iteration": parser.last_iteration}
            arguments = [parser.last_log, extra[event]] if event in extra else [parser.last_log]
            getattr(self, f"on_{event}")(*arguments)

    def on_start(self, log: str) -> None:
        _show(log)

    def on_featgen_progress(self, log: str, percent: int) -> None:
        _show(log)

    def on_iteration(self, log: str, info: dict[str, Any]) -> None:
        _show(log)

    # on_prepare_error is never called: a failure raises an exception.
    on_featgen_end = on_prepared = on_prepare_error = on_optimization_end = on_end = on_start


def _show(text: str) -> None:
    with contextlib.suppress(OSError, ValueError):  # a closed pipe must not stop the training
        print("\n".join(map(printable, text.split("\n"))), end="", flush=True)


def _save(model: Model, path: str) -> None:
    if name := crfsuite.first_with_nul(model.parameters):
        warn(f"{shown(name)} holds a NUL. pycrfpp reads the model whole, but CRFsuite will not")
    if os.path.isfile(path) and not os.path.getsize(path):
        # The caller may hold this file open, as with NamedTemporaryFile, and read it afterwards.
        # It would not see a new file of the same name, and there is no old model to protect.
        with file_errors("write", path), open(path, "wb") as file:
            crfsuite.write(model.parameters, file)
    else:
        with replacing(path) as new:
            crfsuite.write(model.parameters, new)
