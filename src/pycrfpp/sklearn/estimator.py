"""The estimator. It only translates: `train` and `Model` do the work."""

import numbers
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from pycrfpp import formats, migration
from pycrfpp.crfsuite import Tagger, Trainer
from pycrfpp.crfsuite.dump import PairWeights
from pycrfpp.crfsuite.log import TrainLogParser
from pycrfpp.crfsuite.parameters import Hyperparameters
from pycrfpp.errors import OptionError
from pycrfpp.features.chunks import chunks_of
from pycrfpp.features.template import Template
from pycrfpp.inference.model import Model, Ranking, load
from pycrfpp.sklearn.attributes import Attributes, ModelFile
from pycrfpp.sklearn.metrics import flat_accuracy_score
from pycrfpp.sklearn.trainer import LinePerIterationTrainer
from pycrfpp.support.threads import usable_cpus
from pycrfpp.text.files import Path
from pycrfpp.training.train import Inputs

Value = TypeVar("Value")


class CRF(BaseEstimator):  # type: ignore[misc]  # scikit-learn has no annotations
    """A linear-chain CRF with the parameters of sklearn-crfsuite. None means the default.

    X is a list of sequences, in any form that `Model` takes, and y has their lists of labels.

    Parameters
    ----------
    algorithm : {"lbfgs", "l2sgd", "ap", "pa", "arow"}, default "lbfgs"
        The first two name an objective, which our own solvers minimise. The others are the
        averaged perceptron, passive-aggressive training and AROW.
    min_freq : float, default none
        Drop the (attribute, label) and (label, label) pairs whose values sum to less than this.
        By default no pair is dropped, where CRFsuite drops those with a negative sum.
    all_possible_states, all_possible_transitions : bool, default False
        Also give weights to the pairs that training never sees.
    c1, c2 : float, default 0 and 1
        The penalty on a weight w is c1 |w| + c2 w^2.
    max_iterations : int, default none, or 100 for "ap", "pa" and "arow"
    delta : float
        Stop when the objective seems to be within about this share of its minimum.
    epsilon : float, default 0
        "ap", "pa" and "arow" stop when the mean loss of a sequence is below this.
    pa_type, c, error_sensitive, averaging : default 1, 1.0, True and True
        The parameters of "pa".
    variance, gamma : float, default 1
        The parameters of "arow".
    num_memories, period, linesearch, max_linesearch, calibration_*
        These steer CRFsuite's own optimisers. They are accepted and have no effect.
    verbose : bool
        Print a line for each iteration.
    model_filename : path
        A model to use without `fit`, in any format that `load` reads. `fit` replaces the file.
        It writes CRFsuite's format if the file had it or the name ends in ".crfsuite", else ours.
    keep_tempfiles : bool
        Do not remove the file that `modelfile.name` makes.
    trainer_cls : a subclass of pycrfpp.crfsuite.Trainer
        Train with this, as for its own log.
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
    _messages: tuple[str, ...] = ()  # the log of `fit`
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
        num_memories: int | None = None,
        epsilon: float | None = None,
        period: int | None = None,
        delta: float | None = None,
        linesearch: str | None = None,
        max_linesearch: int | None = None,
        calibration_eta: float | None = None,
        calibration_rate: float | None = None,
        calibration_samples: int | None = None,
        calibration_candidates: int | None = None,
        calibration_max_trials: int | None = None,
        pa_type: int | None = None,
        c: float | None = None,
        error_sensitive: bool | None = None,
        averaging: bool | None = None,
        variance: float | None = None,
        gamma: float | None = None,
        verbose: bool = False,
        model_filename: Path | None = None,
        keep_tempfiles: bool = False,
        trainer_cls: type[Trainer] | None = None,
        *,
        n_jobs: int | None = None,
        warm_start: bool = False,
        template: Template | Path | None = None,
    ) -> None:
        self.algorithm, self.min_freq = algorithm, min_freq
        self.all_possible_states = all_possible_states
        self.all_possible_transitions = all_possible_transitions
        self.c1, self.c2, self.max_iterations, self.delta = c1, c2, max_iterations, delta
        self.num_memories, self.epsilon, self.period = num_memories, epsilon, period
        self.linesearch, self.max_linesearch = linesearch, max_linesearch
        self.calibration_eta, self.calibration_rate = calibration_eta, calibration_rate
        self.calibration_samples = calibration_samples
        self.calibration_candidates = calibration_candidates
        self.calibration_max_trials = calibration_max_trials
        self.pa_type, self.c = pa_type, c
        self.error_sensitive, self.averaging = error_sensitive, averaging
        self.variance, self.gamma = variance, gamma
        self.verbose, self.model_filename = verbose, model_filename
        self.keep_tempfiles, self.trainer_cls = keep_tempfiles, trainer_cls
        self.n_jobs, self.warm_start, self.template = n_jobs, warm_start, template

    @classmethod
    def from_sklearn_crfsuite(cls, estimator: Any) -> Self:
        """Return an estimator with the parameters, model and log of a `sklearn_crfsuite.CRF`.

        It does not depend on that package, even when pickled, so it drops any `trainer_cls`.
        """
        names = [name for name in CRF().get_params() if name != "trainer_cls"]
        result = cls(**{name: vars(estimator)[name] for name in names if name in vars(estimator)})
        if estimator.modelfile.name is not None:
            result._keep(load(estimator.modelfile.name), estimator.training_log_)
        return result

    def set_params(self, **parameters: Any) -> Self:
        super().set_params(**parameters)
        if "model_filename" in parameters and self._has_file():
            self._model_filename = None  # the name may be the same, and the file new
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {k: value for k, value in super().__getstate__().items() if k != "_attributes"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        defaults = vars(CRF())  # for the parameters that an older release did not have
        super().__setstate__(defaults | migration.estimator_state(state))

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
        parameters = Hyperparameters.of_estimator(vars(self))
        trainer = (self.trainer_cls or LinePerIterationTrainer)(
            algorithm=parameters.algorithm, params=parameters.given(), verbose=self.verbose
        )
        trainer.threads = self._threads()
        format = self._format_to_save()
        inputs = Inputs(self.template, X, y, sample_weight, X_dev, y_dev)
        if self.trainer_cls is None:
            start = self.model_ if self.warm_start and self._has_file() else self._model
            model = trainer._fit(inputs, warm_start=start if self.warm_start else None)
        elif self.template is None and sample_weight is None and not self.warm_start:
            model = _train_by_appending(trainer, X, y, X_dev, y_dev)
        else:
            raise OptionError("a trainer_cls takes no template, sample weights or warm start")
        self._keep(model, getattr(trainer, "logparser", None))
        if self.model_filename is not None:
            model.save(self.model_filename, format)
        return self

    def _format_to_save(self) -> str:
        """Whoever ships a CRFsuite file needs the new one in that format too."""
        path = self.model_filename
        if path is None:
            return "pycrfpp"
        formats.check_target(path)
        wanted = self._has_crfsuite_file() or os.fspath(path).endswith(".crfsuite")
        return "crfsuite" if wanted and self.template is None else "pycrfpp"

    def _keep(self, model: Model, log: Any = None) -> None:
        self._model, self._model_filename = model, self.model_filename
        self._messages, self._attributes = tuple(log.log) if log else (), None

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
            self._keep(load(self.model_filename))
        assert self._model
        return self._model

    # As in sklearn-crfsuite, the attributes below are None until there is a model.

    @property
    def classes_(self) -> list[str] | None:
        """The labels in the order first seen or, with a template, sorted."""
        return self._if_fitted(lambda fitted: list(fitted.model.labels))

    @property
    def attributes_(self) -> list[str] | None:
        """The names of the features that have a weight other than zero."""
        return self._if_fitted(lambda fitted: fitted.names)

    @property
    def num_attributes_(self) -> int | None:
        return self._if_fitted(lambda fitted: len(fitted.names))

    @property
    def state_features_(self) -> PairWeights | None:
        """{(attribute, label): weight}, without the zeros."""
        return self._if_fitted(lambda fitted: fitted.states)

    @property
    def transition_features_(self) -> PairWeights | None:
        """{(label, next label): weight}, without the zeros or the weights that read the input."""
        return self._if_fitted(lambda fitted: fitted.transitions)

    @property
    def size_(self) -> int | None:
        """The bytes of the model in CRFsuite's format or, with a template, in ours."""
        return self._if_fitted(lambda fitted: fitted.size)

    @property
    def training_log_(self) -> TrainLogParser | None:
        return self._if_fitted(lambda fitted: fitted.log)

    @property
    def tagger_(self) -> Tagger | None:
        return self._if_fitted(lambda fitted: fitted.tagger)

    @property
    def modelfile(self) -> ModelFile:
        """Its `name` is a file that CRFsuite reads, which is written when first asked for."""
        path = self.model_filename
        if not self.__sklearn_is_fitted__() or self._has_crfsuite_file():
            return ModelFile(None, name=None if path is None else os.fspath(path))
        return self._fitted().file

    def _if_fitted(self, get: Callable[[Attributes], Value]) -> Value | None:
        return get(self._fitted()) if self.__sklearn_is_fitted__() else None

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

    def _has_crfsuite_file(self) -> bool:
        path = self.model_filename
        return path is not None and os.path.isfile(path) and formats.format_of(path) == "crfsuite"

    def _fitted(self) -> Attributes:
        model = self.model_
        if self._attributes is None or self._attributes.model is not model:
            self._attributes = Attributes(model, self._messages, self.keep_tempfiles)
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


def _train_by_appending(trainer: Trainer, X: Any, y: Any, X_dev: Any, y_dev: Any) -> Model:
    """Use only what sklearn-crfsuite calls, since a user's trainer may override any of it."""
    for sequence, labels in zip(X, y, strict=True):
        trainer.append(sequence, labels)
    if X_dev is not None:
        for sequence, labels in zip(X_dev, y_dev, strict=True):
            trainer.append(sequence, labels, 1)
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.crfsuite")
        trainer.train(path, holdout=-1 if X_dev is None else 1)
        return load(path)
