"""Train the most accurate model that fits in a file of a given size.

1. Train with an elastic net, which sets most weights to zero and costs no accuracy. C is chosen by
   the held-out score of each trial's model once that is cut to the size.
2. Cut the model to the size, as formats/size_limit.py does for pruning too.
3. If that dropped weights that mattered, train those that are left again, and cut once more.
"""

import json
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import lru_cache

import numpy as np

from pycrfpp.datasets.dataset import Dataset
from pycrfpp.features.index import Index
from pycrfpp.formats import size_limit
from pycrfpp.inference.model import Model
from pycrfpp.parameters import Parameters, weight_rows
from pycrfpp.parameters.effects import effects_of
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Floats
from pycrfpp.support.threads import Workers
from pycrfpp.training.fitting import Fit, Interrupted, Progress
from pycrfpp.training.folds import folds_of, held_out_score, with_layout
from pycrfpp.training.held_out import Score

_FIRST_C, _LARGER_C, _SMALLER_CS = 4.0, 16.0, (1.0, 0.25, 0.0625)
_FOLDS = 10  # without a dev set, one of these is held out while C is chosen
_LEAST_SEQUENCES = 100  # with fewer, a fold says too little, and the first C is used
# A frequent feature's weights matter more, though far from in proportion, because correlated
# features can take over. Effects times count ** 0.15 did better than with 0 or 0.3.
_COUNT_POWER = 0.15
_UNTRAINED_FACTOR = 1e4  # a feature that an option adds, as `recall` does, is the last to go
_HARMLESS_THRESHOLD = 1 / 32  # a CRF gains nothing from weights that are smaller or more precise
_HARMLESS_LOSS = 0.005  # the share of the squared effects that can go without training again
_TRIAL_SLACK = 0.1  # a trial's model need not fill the file
_RECORD_BYTES = 400  # for the numbers and names in the record of training, apart from the options
_LABEL_BYTES = 16  # room for a few weights for each label, or the model would be of no use


class SmallFit:
    """All the fits that make one small model. `plain` is the fit that has the user's options."""

    def __init__(
        self, plain: Fit, workers: Workers, progress: Callable[[Progress], object] | None
    ) -> None:
        assert plain.options.megabytes
        self._plain, self._workers, self._progress = plain, workers, progress
        self._dataset, self._megabytes = plain.dataset, plain.options.megabytes
        self._options, self._is_crf = plain.options, plain.options.algorithm == "crf"
        self._require_room()
        self._indexes = lru_cache(1)(lambda v: (Index.of(v.states.names), Index.of(v.edges.names)))
        self._fits: list[Fit] = []  # the last two
        self._iterations, self._done, self._began = 0, 0.0, time.monotonic()

    def run(self, start: Floats | None) -> Model:
        try:
            return Model(self._train(start))
        except KeyboardInterrupt:
            if not (begun := [fit for fit in self._fits if fit.kept]):
                raise
            raise Interrupted(Model(self._cut(begun[-1].model().parameters))) from None

    def _require_room(self) -> None:
        dataset, layout = self._dataset, self._dataset.layout
        offsets = np.zeros(layout.rows + 1, np.int64)
        empty = Weights(layout.labels, np.empty(0, np.float32), offsets, np.empty(0, np.uint16))
        options = asdict(replace(self._options, megabytes=None))  # any size gets the same answer
        bare = dataset.vocabulary.parameters(empty, self._plain.permitted)
        tokenizer = self._plain.tokenizer(bare)
        record = [options, dataset.dialect.record, dataset.vector_sizes]
        record += [tokenizer.record] if tokenizer else []
        spare = len(json.dumps(record)) + _RECORD_BYTES + _LABEL_BYTES * layout.labels
        size_limit.require_room(bare, self._megabytes, spare)

    def _train(self, start: Floats | None) -> Parameters:
        if self._is_crf and self._options.choose_c:
            whole = self._with_best_c(start)
        else:
            whole = self._fit(self._dataset, self._options.c, start)[0]
        small = self._cut(whole)
        # A cluster's workers cannot change their layout, and the other trainers have no optimum.
        if not (self._is_crf and (corpus := self._dataset.corpus) and len(small.weights.values)):
            return small
        if _squares(small) >= (1 - _HARMLESS_LOSS) * _squares(whole):
            return small
        kept = self._dataset.layout.with_values(self._values_of(small)).without_zeros()
        # No other fit follows, so the corpus can lose the features that went, which saves time.
        rows = np.where(kept.row_lengths() > 0, np.arange(kept.rows, dtype=np.int32), np.int32(-1))
        corpus.states.renumber(rows, 1, 0)
        narrow = with_layout(self._dataset, kept, self._workers)
        return self._cut(self._fit(narrow, _c_of(whole), kept.values.copy())[0])

    def _with_best_c(self, start: Floats | None) -> Parameters:
        """Try a larger C than the first and, unless it wins, ever smaller ones while they do."""
        dataset, dev, held = self._dataset, self._plain.dev, None
        if not dev:
            # A fold is a copy of the corpus in this process's memory.
            in_memory = dataset.corpus and not self._options.scratch
            if not in_memory or dataset.sequences < _LEAST_SEQUENCES:
                return self._fit(dataset, _FIRST_C, start)[0]
            dataset, held = next(folds_of(dataset, _FOLDS, self._options, self._workers))

        def trial(c: float, start: Floats | None) -> tuple[Score, Parameters, Floats]:
            whole, values = self._fit(dataset, c, None if start is None else start.copy())
            small = self._values_of(self._cut(whole, _TRIAL_SLACK), dataset)
            fit = self._fits[-1]
            if held:
                return held_out_score(held, fit, small, fit.tagset), whole, values
            assert dev
            return dev.score(fit.parameters(small), fit.tagset), whole, values

        best = first = trial(_FIRST_C, None if held else start)  # a warm start may know the fold
        if (larger := trial(_LARGER_C, first[2]))[0].merit > first[0].merit:
            best = larger
        for c in _SMALLER_CS if best is first else ():
            if (smaller := trial(c, best[2]))[0].merit <= best[0].merit:
                break
            best = smaller
        if dev:
            return best[1]
        start = self._values_of(best[1]) if start is None else start
        return self._fit(self._dataset, _c_of(best[1]), start)[0]

    def _fit(self, dataset: Dataset, c: float, start: Floats | None) -> tuple[Parameters, Floats]:
        """Return a model, and its weights in the dataset's layout."""
        fit = self._plain.again(dataset, replace(self._options, c=c))
        self._fits = [*self._fits[-1:], fit]
        values = fit.iterate(start, self._workers, self._progress and self._report)
        self._iterations += len(fit.objectives)
        self._done += self._share
        return fit.model().parameters, values

    @property
    def _share(self) -> float:
        """The part of the progress bar for the next fit. How many follow is not known."""
        return (1 - self._done) / 3

    def _report(self, progress: Progress) -> None:
        assert self._progress
        overall = replace(
            progress,
            iteration=self._iterations + progress.iteration,
            fraction=self._done + self._share * progress.fraction,
            seconds=time.monotonic() - self._began,
        )
        self._progress(overall)

    def _cut(self, whole: Parameters, slack: float = size_limit.SLACK) -> Parameters:
        # Under a strong penalty, all the weights are small in proportion to C.
        least = _HARMLESS_THRESHOLD * min(_c_of(whole), 1) if self._is_crf else 0
        return size_limit.fitted(whole, self._megabytes, self._importance, least, slack)

    def _importance(self, parameters: Parameters) -> Floats:
        """Return a power of how often each row's feature fires in the training data."""
        vocabulary = self._fits[-1].dataset.vocabulary  # a fold may have its own
        numbers = self._indexes(vocabulary)[0].find_names(parameters.states)
        states = vocabulary.states.groups[numbers[numbers >= 0]]
        edges = vocabulary.edges.groups[self._indexes(vocabulary)[1].find_names(parameters.edges)]
        rows = weight_rows(states, edges, len(vocabulary.edges.sizes), len(vocabulary.labels))
        factors = np.full(parameters.weights.rows, _UNTRAINED_FACTOR, np.float32)
        trained = np.concatenate([np.ones(parameters.first_state_row, bool), numbers >= 0])
        factors[trained] = vocabulary.per_row("counts")[rows] ** _COUNT_POWER
        return factors

    def _values_of(self, parameters: Parameters, dataset: Dataset | None = None) -> Floats:
        """Return the solver's weights for a finished model, undoing its temperature."""
        dataset = dataset or self._dataset
        temperature = np.float32(self._plain.temperature)
        return dataset.vocabulary.start_from(parameters, dataset.layout) * temperature


def _c_of(parameters: Parameters) -> float:
    return float(parameters.training["options"]["c"])


def _squares(parameters: Parameters) -> float:
    effects = effects_of(parameters)
    return float(np.square(effects[np.isfinite(effects)], dtype=np.float64).sum())
