"""The log of training, in CRFsuite's words, and python-crfsuite's parser for it.

The text is an interface: users override `Trainer.message` and look for lines such as "Loss: ".
"""

import re
import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pycrfpp.crfsuite.parameters import Hyperparameters

if TYPE_CHECKING:
    from pycrfpp.training.fitting import Progress
    from pycrfpp.training.held_out import Tagging

_TITLES = {
    "lbfgs": "L-BFGS optimization",
    "l2sgd": "Stochastic Gradient Descent (SGD)",
    "ap": "Averaged perceptron",
    "pa": "Passive Aggressive",
    "arow": "Adaptive Regularization of Weights (AROW)",
}
_PROGRESS_BAR = [*"....".join("0123456789"), *"....", "10"]  # a message for every 2 per cent
_NO_SCORE = "******"


class LabelScore(NamedTuple):
    """The last three are None for a label that the held-out data does not have."""

    match: int
    model: int
    ref: int
    precision: float | None
    recall: float | None
    f1: float | None


class Reporter:
    """Sends the log of one training to `send`, a line at a time."""

    def __init__(self, send: Callable[[str], object], parameters: Hyperparameters) -> None:
        self._send, self._parameters = send, parameters
        self._began, self._seconds = time.monotonic(), 0.0

    def _say(self, *lines: str) -> None:
        for line in lines:
            self._send(line + "\n")

    def _settings(self, of_features: bool) -> Iterator[str]:
        for name, value in self._parameters.in_effect().items():
            if name.startswith("feature.") == of_features:
                shown = f"{value:f}" if isinstance(value, float) else value
                yield f"{name}: {int(value) if isinstance(value, bool) else shown}"

    def start(self, holdout: int) -> None:
        if holdout >= 0:
            self._say(f"Holdout group: {holdout + 1}", "")
        self._say("Feature generation", "type: CRF1d", *self._settings(of_features=True))

    def iteration(self, progress: "Progress") -> None:
        if progress.iteration == 1:  # only now is the number of weights known
            for piece in _PROGRESS_BAR:
                self._send(piece)
            seconds = time.monotonic() - self._began - progress.seconds
            self._say("", f"Number of features: {progress.weights}")
            self._say(f"Seconds required: {seconds:.3f}", "", _TITLES[self._parameters.algorithm])
            self._say(*self._settings(of_features=False), "")
        self._say(
            f"***** Iteration #{progress.iteration} *****",
            f"Loss: {progress.details.get('loss', progress.objective):f}",
            f"Feature norm: {progress.weight_norm:f}",
            f"Active features: {progress.active_weights}",
            f"Seconds required for this iteration: {progress.seconds - self._seconds:.3f}",
        )
        self._seconds = progress.seconds
        if progress.dev_tagging:
            self._say(*_score_lines(progress.dev_tagging))
        self._say("")

    def finish(self, store: Callable[[], object]) -> None:
        self._say(f"Total seconds required for training: {self._seconds:.3f}", "")
        self._say("Storing the model")
        began = time.monotonic()
        store()
        self._say(f"Seconds required: {time.monotonic() - began:.3f}", "")


def _score_lines(tagging: "Tagging") -> Iterator[str]:
    """As in CRFsuite, a label that the held-out data lacks counts as 0 in the macro averages."""
    gold, predicted, count = tagging.gold, tagging.predicted, len(tagging.labels)
    right = gold == predicted
    matches, models, references = (
        np.bincount(labels, minlength=count) for labels in (gold[right], predicted, gold)
    )
    scores = np.array([matches, matches, 2 * matches]) / np.maximum(
        [models, references, models + references], 1
    )
    yield "Performance by label (#match, #model, #ref) (precision, recall, F1):"
    for i, label in enumerate(tagging.labels):
        shown = [f"{score:.4f}" if references[i] else _NO_SCORE for score in scores[:, i]]
        yield f"    {label}: ({matches[i]}, {models[i]}, {references[i]}) ({', '.join(shown)})"
    yield "Macro-average precision, recall, F1: ({:f}, {:f}, {:f})".format(*scores.mean(axis=1))
    starts = np.unique(tagging.sequences)[:-1]  # without the empty sequences
    for unit, hits in (("Item", right), ("Instance", np.logical_and.reduceat(right, starts))):
        yield f"{unit} accuracy: {hits.sum()} / {len(hits)} ({hits.mean():.4f})"


_ITERATION = re.compile(r"\*{5} (?:Iteration|Epoch) #(\d+) \*{5}\n")  # CRFsuite's SGD has epochs
_LABEL_SCORE = re.compile(r"    (.*): \((\d+), (\d+), (\d+)\) \((\S+), (\S+), (\S+)\)\n", re.DOTALL)
_FIGURES: dict[str, tuple[str, type]] = {  # the key and type of each line of an iteration
    "Loss": ("loss", float),
    "Feature norm": ("feature_norm", float),
    "Active features": ("active_features", int),
    "Seconds required for this iteration": ("time", float),
}
_ACCURACIES = {"Item accuracy": "item_accuracy", "Instance accuracy": "instance_accuracy"}


class TrainLogParser:
    """Turns the messages of one training into events and figures.

    `iterations` has a dict for each iteration, with "num", "loss", "feature_norm",
    "active_features", "time" and "scores". Held-out data fills "scores" with a `LabelScore` for
    each label, and adds "avg_precision", "avg_recall", "avg_f1", "item_accuracy" and
    "instance_accuracy". The last two are fractions, and also come with the suffix "_float".
    """

    def __init__(self) -> None:
        self.log: list[str] = []
        self.events: list[tuple[str, int, int]] = []  # each with its start and stop in `log`
        self.iterations: list[dict[str, Any]] = []
        self.featgen_percent = -2
        self.featgen_num_features: int | None = None
        self.featgen_seconds: float | None = None
        self.training_seconds: float | None = None
        self.storing_seconds: float | None = None
        self._in_iteration = False

    @property
    def last_iteration(self) -> dict[str, Any] | None:
        return self.iterations[-1] if self.iterations else None

    @property
    def last_log(self) -> str:
        """The text of the last event."""
        _, start, stop = self.events[-1]
        return "".join(self.log[start:stop])

    def feed(self, line: str) -> str | None:
        """Take a message. Return the event that it completes, if any."""
        self.log.append(line)
        event = self._read(line) if self.events else "start"
        if event:
            # These two are noticed only when the first line of the next part has come.
            stop = len(self.log) - (event in ("prepared", "optimization_end"))
            self.events.append((event, self.events[-1][2] if self.events else 0, stop))
        return event

    def _read(self, line: str) -> str | None:
        name, _, value = line.rstrip("\n").partition(": ")
        if self._in_iteration:
            self._in_iteration = line != "\n"
            self._read_figure(line, name, value)
            return None if self._in_iteration else "iteration"
        if found := _ITERATION.fullmatch(line):
            self._in_iteration = True
            self.iterations.append({"num": int(found[1]), "scores": {}})
            return "prepared" if len(self.iterations) == 1 else None
        if line in _PROGRESS_BAR:
            self.featgen_percent += 2
            return "featgen_progress"
        if name == "Number of features":
            self.featgen_num_features = int(value)
        elif name == "Total seconds required for training":
            self.training_seconds = float(value)
        elif name == "Seconds required" and self.iterations:
            self.storing_seconds = float(value)
        elif name == "Seconds required":
            self.featgen_seconds = float(value)
            return "featgen_end"
        elif name == "Storing the model":
            return "optimization_end"
        return "end" if line == "\n" and self.storing_seconds is not None else None

    def _read_figure(self, line: str, name: str, value: str) -> None:
        figures = self.iterations[-1]
        if found := _LABEL_SCORE.fullmatch(line):
            counts = [int(text) for text in found.group(2, 3, 4)]
            shares = [None if text == _NO_SCORE else float(text) for text in found.group(5, 6, 7)]
            figures["scores"][found[1]] = LabelScore._make([*counts, *shares])
        elif name in _FIGURES:
            key, kind = _FIGURES[name]
            figures[key] = kind(value)
        elif name in _ACCURACIES:
            right, _, total, _ = value.split()
            accuracy = Fraction(int(right), int(total))
            figures |= {_ACCURACIES[name]: accuracy, f"{_ACCURACIES[name]}_float": float(accuracy)}
        elif name.startswith("Macro-average"):
            averages = map(float, value.strip("()").split(", "))
            figures.update(zip(("avg_precision", "avg_recall", "avg_f1"), averages, strict=True))
