"""Fit a model in a compressed file of a given size, for both pruning and training.

One threshold decides all that is lost. A feature stays if the norm of its weights' effects reaches
the threshold. A weight of such a feature stays if its effect reaches a share of the threshold, and
is rounded to a multiple of a smaller share. The lowest threshold whose file fits is found by
writing files in memory, so the size is known and not estimated.
"""

import json
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pycrfpp.errors import OptionError
from pycrfpp.formats import native
from pycrfpp.parameters import Parameters
from pycrfpp.parameters.effects import effects_of, pruned, row_scales
from pycrfpp.support.arrays import Floats, Longs, arange
from pycrfpp.text.strings import Strings

# A feature's name takes about three times the room of a weight, so a further weight of a feature
# that stays earns its room with a quarter of the squared effect.
_WEIGHT_SHARE = 1 / 2
# The rounding step. Halving it costs a bit for each weight, which is about 5% of the file.
_STEP_SHARE = 1 / 8
_FINEST = 1e-5  # the lowest threshold, as a share of the median effect; float32 has little more
SLACK = 0.005  # the share of the room for features that may be left unused
_GUESSES, _TRIALS = 6, 30  # of thresholds; most searches end within the first number
_HISTORIES = ("objectives", "dev_accuracies", "dev_f1s")  # in the record; an item an iteration
_HISTORY_SHARE = 0.01  # of the size; histories that would take more are left out

Importance = Callable[[Parameters], Floats]  # gives a factor for the effects in each row


def bytes_in(megabytes: float) -> int:
    return math.floor(min(round(megabytes * 1e6, 6), 2**62))  # 0.29 * 1e6 is not quite 290,000


def require_room(parameters: Parameters, megabytes: float, spare: int = 0) -> None:
    """Refuse a size that does not hold the model without its features, and `spare` bytes more."""
    nothing = np.empty(0, np.int64)
    bare = parameters.keep(nothing, nothing)
    least = native.file_size(replace(pruned(bare, bare.weights.values), compressed=True)) + spare
    if least > bytes_in(megabytes):
        raise OptionError(
            f"{megabytes:g} megabytes are too few: the labels, the template, any word lists and "
            f"the record of training alone take {least / 1e6:g}"
        )


def fitted(
    parameters: Parameters,
    megabytes: float,
    importance: Importance | None = None,
    least_threshold: float = 0,
    slack: float = SLACK,
) -> Parameters:
    """Return the model with the lowest threshold that fits, from `least_threshold` up.

    With a threshold of 0 nothing is lost. The search ends once all but the share `slack` of the
    room is used.
    """
    size, record = bytes_in(megabytes), dict(parameters.training)
    histories = {name: record[name] for name in _HISTORIES if name in record}
    if len(json.dumps(histories)) > _HISTORY_SHARE * size:
        parameters = replace(parameters, training=record | {name: [] for name in histories})
    require_room(parameters, megabytes)
    # A weight takes over a byte, so the rest would not stay, and need not slow the search down.
    effects = _effects(parameters, importance)
    cutoff = 0.0
    rank = size + np.count_nonzero(np.isinf(effects))  # plain transitions come on top
    if np.count_nonzero(effects) > rank:
        cutoff = float(np.partition(effects, -rank)[-rank])
    values = np.where(effects >= cutoff, parameters.weights.values, np.float32(0))
    largest = pruned(parameters, values)
    largest = largest.keep(_by_name(largest.states), _by_name(largest.edges))
    cuts = _Cuts(replace(largest, compressed=True), importance)
    return _search(cuts, size, max(least_threshold, cutoff), slack)


def _by_name(names: Strings) -> Longs:
    listed = list(names)
    return np.array(sorted(range(len(listed)), key=listed.__getitem__), np.int64)


def _effects(parameters: Parameters, importance: Importance | None) -> Floats:
    effects = effects_of(parameters)
    if importance:
        effects *= parameters.weights.per_entry(importance(parameters))
    return effects


class _Cuts:
    """The models that each threshold leaves of one model."""

    def __init__(self, parameters: Parameters, importance: Importance | None) -> None:
        self._parameters, weights = parameters, parameters.weights
        effects = _effects(parameters, importance)
        rows = weights.per_entry(arange(weights.rows))
        norms = np.sqrt(np.bincount(rows, np.square(effects, dtype=np.float64)))
        self._limits = np.minimum(effects / _WEIGHT_SHARE, norms[rows])  # up to which each stays
        self._limits *= 1 + 1e-9 * rows / weights.rows  # or equal features could only go together
        # Each weight's step at a threshold of 1. Powers of two let features share their values.
        factors = row_scales(parameters) * (importance(parameters) if importance else 1)
        self._steps = np.ldexp(_STEP_SHARE, 1 - np.frexp(factors)[1])[rows]
        # The thresholds at which a weight is rounded away, which even a transition is in the end.
        gone = (2 * np.abs(weights.values) / self._steps)[weights.values != 0]
        self.highest = 2 * float(gone.max(initial=1))
        self.lowest = _FINEST * _STEP_SHARE * float(np.median(gone)) if len(gone) else 1.0

    def at(self, threshold: float) -> Parameters:
        if not threshold:
            return self._parameters
        steps = threshold * self._steps
        values = np.round(self._parameters.weights.values / steps) * steps
        return pruned(self._parameters, (values * (self._limits >= threshold)).astype(np.float32))

    def threshold_keeping(self, count: int) -> float:
        """Return the threshold that about this many weights reach."""
        if count >= len(self._limits):
            return 0.0
        return float(np.partition(self._limits, -count - 1)[-count - 1])


def _search(cuts: _Cuts, size: int, least: float, slack: float) -> Parameters:
    """Narrow a range of thresholds. At its bottom the file is too large, and at its top it fits."""
    model = cuts.at(least)
    found = native.file_size(model)
    if found <= size:
        return model
    low, high = max(least, cuts.lowest), cuts.highest
    best = cuts.at(high)
    fixed = native.file_size(best)  # what a file takes without any weights
    target = (size - fixed) * (1 - slack / 2)
    for trial in range(_TRIALS):
        # The rest is nearly in proportion to the number of weights. Where that guess is of no use,
        # as when only the rounding changes, or is slow to get there, the range is halved.
        count = np.count_nonzero(model.weights.values) * target / max(found - fixed, 1)
        threshold = cuts.threshold_keeping(int(count))
        if not low < threshold < high or (trial > _GUESSES and trial % 2):
            threshold = math.sqrt(low * high)
        model = cuts.at(threshold)
        found = native.file_size(model)
        if found > size:
            low = threshold
            continue
        best, high = model, threshold
        if size - found <= slack * (size - fixed):
            break
    return best
