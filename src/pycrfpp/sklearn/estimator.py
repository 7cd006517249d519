"""The estimator. It only translates: `train` and `Model` do the work."""

import numbers
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from pycrfpp import formats, migration
from pycrfpp.errors import OptionError
from pycrfpp.features.chunks import chunks_of
from pycrfpp.features.template import Template
from pycrfpp.formats import native
from pycrfpp.inference.model import Model, Ranking, load
from pycrfpp.sklearn.attributes import Attributes, PairWeights, TrainingLog
from pycrfpp.sklearn.metrics import flat_accuracy_score
from pycrfpp.sklearn.translation import options_for, refuse_foreign
from pycrfpp.support.terminal import log
from pycrfpp.support.threads import usable_cpus
from pycrfpp.text.blocks import Path
from pycrfpp.training.fitting import Progress
from pycrfpp.training.train import Inputs, train_model


class CRF(BaseEstimator):  # type: ignore[misc]  # scikit-learn has no annotations
    """A linear-chain CRF with the parameters of sklearn-crfsuite. None means the default.

    X is a list of sequences, in any form that `Model` takes, and y has their lists of labels.

    Parameters
    ----------
    algorithm : {"lbfgs", "l2sgd", "ap"}, default "lbfgs"
        The first two name an objective, which our own solvers minimise. "ap" is the averaged
        perceptron.
    min_freq : float, default none
        Drop the (attribute, label) and (label, label) pairs whose values sum to less than this.
        By default no pair is dropped, where CRFsuite drops those with a negative sum.
    all_possible_states, all_possible_transitions : bool, default False
        Also give weights to the pairs that training never sees.
    c1, c2 : float, default 0 and 1
        The penalty on a weight w is c1 |w| + c2 w^2.
    max_iterations : int, default none, or 100 for "ap"
    delta : float
        Stop when the objective seems to be within about this share of its minimum.
    verbose : bool
        Print a line for each iteration.
    model_filename : path
        A model to use without `fit`, in any format that `load` reads. `fit` replaces the file
        with the new model, in our own format.
    n_jobs : int, default all CPUs
        The number of threads. -1 is all, and -2 all but one.
    warm_start : bool
        Start `fit` from the weights that the estimator has.
    template : Template or path
        Expand tokens that are rows of columns, in place of feature dicts.

    Attributes
    ----------
    model_ : Model
        The fitted model, which can also be saved, constrained and used without scikit-learn.
    """

    __module__ = "pycrfpp.sklearn"  # so that pickles use the public name

    _model: Model | None = None
    _model_filename: Path | None = None  # what model_filename was when `_model` was made or read
    _attributes: Attributes | None = None

    def __init__(
        self,
        algorithm: str | None = None,
        min_freq: float | None = None,
        all_possible_states: bool | None = None,
        all_possible_transitions: bool | None = None,
        c1: float | None = None,
        c2: float | None = None,
        max_iterations: int | None = None,
        *,
        delta: float | None = None,
        verbose: bool = False,
        model_filename: Path | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        template: Template | Path | None = None,
        **crfsuite_only: Any,
    ) -> None:
        refuse_foreign(crfsuite_only)
        self.algorithm, self.min_freq = algorithm, min_freq
        self.all_possible_states = all_possible_states
        self.all_possible_transitions = all_possible_transitions
        self.c1, self.c2, self.max_iterations, self.delta = c1, c2, max_iterations, delta
        self.verbose, self.model_filename = verbose, model_filename
        self.n_jobs, self.warm_start, self.template = n_jobs, warm_start, template

    def set_params(self, **parameters: Any) -> Self:
        """As in scikit-learn, but CRFsuite's other parameters may be set to their defaults."""
        own = self.get_params()
        refuse_foreign({name: value for name, value in parameters.items() if name not in own})
        super().set_params(**{name: value for name, value in parameters.items() if name in own})
        if "model_filename" in parameters and self._has_file():
            self._model_filename = None  # the name may be the same, and the file new
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {k: value for k, value in super().__getstate__().items() if k != "_attributes"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migration.estimator_state(state))

    def fit(
        self,
        X: Any,
        y: Iterable[Any],
        X_dev: Any = None,
        y_dev: Iterable[Any] | None = None,
        sample_weight: Iterable[float] | None = None,
    ) -> Self:
        """Train. The dev set is scored after each iteration; `sample_weight` is by sequence."""
        if (X_dev is None) != (y_dev is None):
            raise OptionError("pass both X_dev and y_dev, or neither")
        # Not get_params, as a subclass's may leave some out.
        options = options_for(vars(self), self._threads())
        if self.model_filename is not None:
            formats.check_target(self.model_filename)
        start = None
        if self.warm_start:
            start = self.model_ if self._has_file() else self._model
        model = train_model(
            Inputs(self.template, X, y, sample_weight, X_dev, y_dev),
            options,
            warm_start=start,
            progress=_print_progress if self.verbose else None,
            warn_at_limit=not self.max_iterations,  # CRFsuite's users set it as a budget
        )
        self._model, self._model_filename = model, self.model_filename
        if self.model_filename is not None:
            model.save(self.model_filename)
        return self

    def predict(self, X: Any) -> NDArray[np.object_]:
        """Return each sequence's best labelling, in a 1-D array of lists."""
        return _array_of(self.model_.tag_many(X, threads=self._threads()))

    def predict_single(self, xseq: Any) -> list[str]:
        return self.model_.tag(xseq)

    def predict_marginals(self, X: Any) -> NDArray[np.object_]:
        """Return a 1-D array of lists, with a dict from label to probability for each token."""
        tables = self.model_.marginals_many(X, threads=self._threads())
        return _array_of(list(map(self._fitted().by_label, tables)))

    def predict_marginals_single(self, xseq: Any) -> list[dict[str, float]]:
        return self._fitted().by_label(self.model_.marginals(xseq))

    def predict_nbest(self, X: Any, n: int) -> list[Ranking]:
        """Return up to `n` labellings of each sequence, best first, with their probabilities."""
        return self.model_.nbest_many(X, n, threads=self._threads())

    def predict_nbest_single(self, xseq: Any, n: int) -> Ranking:
        return self.model_.nbest(xseq, n)

    def score(self, X: Any, y: Iterable[Any], sample_weight: Any = None) -> float:
        """Return the share of the tokens that are tagged right."""
        if isinstance(X, Iterator):  # read both in step, as one generator may be refilling them
            chunks = list(chunks_of(X, y))
            X = [sequence for chunk in chunks for sequence in chunk.sequences]
            y = [labels for chunk in chunks for labels in chunk.labels or ()]
        return float(flat_accuracy_score(y, self.predict(X), sample_weight=sample_weight))

    @property
    def model_(self) -> Model:
        if not self._holds_model():
            if self.model_filename is None:
                raise NotFittedError("this CRF is not fitted yet: call fit")
            if not self._has_file():
                raise NotFittedError(
                    f"this CRF is not fitted: {self.model_filename} does not exist"
                )
            self._model, self._model_filename = load(self.model_filename), self.model_filename
        assert self._model
        return self._model

    @property
    def classes_(self) -> list[str]:
        """The labels in the order first seen or, with a template, sorted."""
        return list(self.model_.labels)

    @property
    def attributes_(self) -> list[str]:
        """The names of the features that have a weight other than zero."""
        return self._fitted().names

    @property
    def num_attributes_(self) -> int:
        return len(self.attributes_)

    @property
    def state_features_(self) -> PairWeights:
        """{(attribute, label): weight}, without the zeros."""
        return self._fitted().states

    @property
    def transition_features_(self) -> PairWeights:
        """{(label, next label): weight}, without the zeros or the weights that read the input."""
        return self._fitted().transitions

    @property
    def size_(self) -> int:
        """The bytes that the model takes in a file."""
        return len(native.to_bytes(self.model_.parameters))

    @property
    def training_log_(self) -> TrainingLog:
        return self._fitted().log

    def __sklearn_is_fitted__(self) -> bool:
        return self._holds_model() or self._has_file()

    def __sklearn_tags__(self) -> Any:
        """It is not tagged as a classifier, or cross-validation would stratify lists of labels."""
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.target_tags.required = False, True
        return tags

    def _holds_model(self) -> bool:
        """Whether there is a model in memory, and model_filename has not named another since."""
        return self._model is not None and self.model_filename in (None, self._model_filename)

    def _has_file(self) -> bool:
        return self.model_filename is not None and os.path.exists(self.model_filename)

    def _fitted(self) -> Attributes:
        model = self.model_
        if self._attributes is None or self._attributes.model is not model:
            self._attributes = Attributes(model)
        return self._attributes

    def _threads(self) -> int | None:
        jobs = self.n_jobs
        if jobs is not None and (not isinstance(jobs, numbers.Integral) or jobs == 0):
            raise OptionError(f"n_jobs must be None or a whole number other than 0, not {jobs!r}")
        if jobs is None or jobs == -1:
            return None
        return int(jobs) if jobs > 0 else max(1, usable_cpus() + 1 + int(jobs))


def _array_of(lists: list[Any]) -> NDArray[np.object_]:
    """`np.array` would make a 2-D array of lists that happen to be equally long."""
    return np.fromiter(lists, object, len(lists))


def _print_progress(step: Progress) -> None:
    line = f"Iter {step.iteration:<3} time={step.seconds:<5.2f} loss={step.objective:<8.2f}"
    dev = "" if step.dev_accuracy is None else f" dev_accuracy={step.dev_accuracy:.4f}"
    log(f"{line} active={step.active_weights}{dev}", sys.stdout)
