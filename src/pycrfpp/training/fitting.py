"""Run a solver: report progress, watch the dev set, save checkpoints, and finish the model."""

import copy
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from pycrfpp import formats
from pycrfpp.datasets.dataset import Dataset
from pycrfpp.entities.balance import with_recall
from pycrfpp.errors import ConvergenceWarning, FileError, OptionError, warn
from pycrfpp.inference.model import Model
from pycrfpp.parameters import Parameters
from pycrfpp.solvers._lbfgs import penalty
from pycrfpp.solvers.problem import Step
from pycrfpp.support.arrays import Floats
from pycrfpp.support.threads import Workers
from pycrfpp.training.constraints import constraints_for, tagset_of
from pycrfpp.training.held_out import HeldOut, Score, Tagging
from pycrfpp.training.options import Options
from pycrfpp.training.solving import solve
from pycrfpp.version import __version__

if TYPE_CHECKING:
    from pycrfpp.text.tokenizer import Tokenizer

# A model records the options that it was trained with, except those that only concern the machine.
_NOT_RECORDED = ("checkpoint", "checkpoint_seconds", "scratch", "threads")


@dataclass(frozen=True)
class Progress:
    """What the `progress` callback gets after each iteration."""

    iteration: int  # from 1
    objective: float  # for a mistake-driven trainer, the squared norm of the weights
    token_error: float  # the share of the training tokens that are tagged wrong
    sequence_error: float
    dev_accuracy: float | None
    fraction: float  # a guess at how much of the training is done
    seconds: float
    sequences: int
    tokens: int
    weights: int
    active_weights: int  # under L1 those that are not zero, else all
    details: Mapping[str, float]  # MIRA's "visited", "capped" and "violation", or "loss"
    dev_f1: float | None = None  # of spans or words, if the dev set's labels mark any
    dev_tagging: Tagging | None = field(default=None, repr=False, compare=False)
    weight_norm: float = 0.0  # the Euclidean norm of the weights


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training. `model` has the weights of the last whole iteration."""

    def __init__(self, model: Model) -> None:
        super().__init__("training was interrupted")
        self.model = model


class Fit:
    """One run of a solver on a dataset."""

    def __init__(
        self,
        dataset: Dataset,
        options: Options,
        dev: HeldOut | None = None,
        warn_at_limit: bool = True,
        warm_start: Parameters | None = None,
        count_errors: bool = True,
    ) -> None:
        if options.patience and not dev:
            raise OptionError("patience needs a dev set")
        self.dataset, self.options, self.dev = dataset, options, dev
        self.warn_at_limit, self.count_errors = warn_at_limit, count_errors
        self.tagset = tagset_of(dataset, options.scheme)
        self.permitted = constraints_for(dataset, self.tagset, options.scheme, warm_start)
        self.temperature = dataset.temperature
        self._reset()

    def again(self, dataset: Dataset, options: Options) -> "Fit":
        """Return a new run with the same dev set, constraints and vocabulary."""
        other = copy.copy(self)
        other.dataset, other.options = dataset, options
        other._reset()
        return other

    def _reset(self) -> None:
        self.ending = "interrupted"  # until the solver is done
        self.objectives: list[float] = []
        self.dev_scores: list[Score] = []
        self.waited = 0  # the iterations that count against `patience`
        self.kept: tuple[Floats, int] | None = None  # the weights to return, and their iteration

    def run(
        self,
        start: Floats | None,
        workers: Workers,
        progress: Callable[[Progress], object] | None = None,
    ) -> Model:
        """Train from the weights `start`, or from zero, and return the model."""
        try:
            self.iterate(start, workers, progress)
            return self.model()
        except KeyboardInterrupt:
            if self.kept is None:
                raise
            raise Interrupted(self.model()) from None

    def iterate(
        self,
        start: Floats | None,
        workers: Workers,
        progress: Callable[[Progress], object] | None = None,
    ) -> Floats:
        """Run the solver, which may overwrite `start`, and return the weights to keep."""
        self.ending = self._iterate(start, workers, progress)
        if self.ending == "stalled" or (self.ending == "limit" and self.warn_at_limit):
            count = len(self.objectives)
            message = f"training stopped after {count} iterations, before it converged"
            warn(message, ConvergenceWarning)
        assert self.kept
        return self.kept[0]

    def model(self) -> Model:
        return Model(self._finished(self.ending))

    def _iterate(
        self, start: Floats | None, workers: Workers, progress: Callable[[Progress], object] | None
    ) -> str:
        options = self.options
        began = saved = time.monotonic()
        count_errors = self.count_errors and progress is not None
        for step in solve(self.dataset, start, options, workers, count_errors):
            self._record(step)
            if options.checkpoint and time.monotonic() - saved >= options.checkpoint_seconds:
                self._save_checkpoint(options.checkpoint)
                saved = time.monotonic()
            if progress:
                progress(self._progress(step, time.monotonic() - began))
            if step.converged:
                return "converged"
            if options.patience and self.waited >= options.patience:
                return "patience"
            if len(self.objectives) >= options.iteration_limit:
                return "limit"
        return "stalled"

    def _save_checkpoint(self, path: str) -> None:
        try:
            formats.write(self._finished("checkpoint"), path, "pycrfpp")
        except FileError as error:  # stopping would lose the work that checkpoints are to protect
            warn(f"training goes on without a checkpoint: {error}")

    def _record(self, step: Step) -> None:
        self.objectives.append(step.evaluation.value)
        if not self.options.patience:
            self.kept = step.values, len(self.objectives)
        if self.dev:
            score = self.dev.score(self.parameters(step.values), self.tagset)
            if self.options.patience:
                self._keep_if_best(step, score)
            self.dev_scores.append(score)

    def _keep_if_best(self, step: Step, score: Score) -> None:
        if self.kept is None or score.merit > self.dev_scores[self.kept[1] - 1].merit:
            self.kept, self.waited = (step.values.copy(), len(self.objectives)), 0
        elif not score.finds_almost_nothing:
            self.waited += 1

    def _progress(self, step: Step, seconds: float) -> Progress:
        dataset = self.dataset
        active = weights = dataset.model_weights
        if self.options.l1_ratio:
            sizes = dataset.vocabulary.per_row("sizes")
            rows = dataset.layout.rows_of(np.flatnonzero(step.values != 0))
            active = int(sizes[rows].sum(dtype=np.float64))
        return Progress(
            iteration=len(self.objectives),
            objective=step.evaluation.value,
            token_error=step.evaluation.token_errors / dataset.tokens,
            sequence_error=step.evaluation.sequence_errors / dataset.sequences,
            dev_accuracy=self.dev_scores[-1].accuracy if self.dev else None,
            dev_f1=self.dev_scores[-1].f1 if self.dev else None,
            dev_tagging=self.dev.last if self.dev else None,
            weight_norm=self._norm(step.values),
            fraction=max(step.fraction, len(self.objectives) / self.options.iteration_limit),
            seconds=seconds,
            sequences=dataset.sequences + dataset.joins,
            tokens=dataset.tokens,
            weights=weights,
            active_weights=active,
            details=step.details,
        )

    def _norm(self, values: Floats) -> float:
        """A group of n features shares its value equally, so the squares sum to value^2 / n."""
        layout = self.dataset.layout
        factors = np.float32(2) / self.dataset.vocabulary.per_row("sizes")
        squares = penalty(values, layout.offsets, layout.labels, factors, 0, None, 0, layout.rows)
        return math.sqrt(squares)

    def parameters(self, values: Floats) -> Parameters:
        """Return a model with every feature, even those whose weights are zero."""
        weights = self.dataset.layout.with_values(values)
        return self.dataset.vocabulary.parameters(weights, self.permitted)

    def _finished(self, ending: str) -> Parameters:
        assert self.kept
        values, iteration = self.kept
        values = values if self.temperature == 1 else values / self.temperature
        vocabulary, weights = self.dataset.vocabulary, self.dataset.layout.with_values(values)
        has_zeros = self.options.l1_ratio or self.options.algorithm != "crf"
        # The tokenizer of a model for entities is settled from all its words.
        if has_zeros and not (vocabulary.template and vocabulary.template.for_entities):
            vocabulary = vocabulary.in_use(weights)
        parameters = vocabulary.parameters(weights, self.permitted)
        tokenizer = self.tokenizer(parameters)
        if has_zeros:
            parameters = parameters.without_zeros()
        options = {
            key: value for key, value in asdict(self.options).items() if key not in _NOT_RECORDED
        }
        record: dict[str, object] = {
            "version": __version__,
            "options": options,
            "sequences": self.dataset.sequences + self.dataset.joins,
            "tokens": self.dataset.tokens,
            "ending": ending,
            "iterations": iteration,
            "objective": self.objectives[iteration - 1],
            "objectives": self.objectives[:],
            "dev_accuracies": [score.accuracy for score in self.dev_scores],
            **self.dataset.dialect.record,
        }
        record |= {name: options[name] for name in ("unknown", "either") if options[name]}
        if self.dev_scores and self.dev_scores[0].f1 is not None:
            record["dev_f1s"] = [score.f1 for score in self.dev_scores]
        if self.tagset:  # `Model.constrained` checks a scheme against it
            record["label_scheme"] = self.tagset.scheme.name
        if self.dataset.vector_sizes:  # tagging checks its input against them
            record["vector_sizes"] = dict(self.dataset.vector_sizes)
        if tokenizer:
            record["tokenizer"] = tokenizer.record
        parameters = replace(parameters, training=record)
        return with_recall(parameters, self.options.recall) if self.options.recall else parameters

    def tokenizer(self, parameters: Parameters) -> "Tokenizer | None":
        """Settle how raw text will be split, while the model still has all its words."""
        dialect, template = self.dataset.dialect, parameters.template
        if dialect.layout == "spans":
            from pycrfpp.text.tokenizer import Tokenizer

            return Tokenizer(dialect.tokens or "words")
        if template and template.for_entities:
            from pycrfpp.entities.finder import tokenizer_of

            return self.dataset.tokenizer or tokenizer_of(parameters)
        return None
