"""Drop a model's smallest weights, and the features that are then left with none."""

import io
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pycrfpp import formats, limits
from pycrfpp.errors import OptionError
from pycrfpp.inference.model import Model, require_model
from pycrfpp.parameters import Parameters
from pycrfpp.parameters.transitions import transition_rows
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Floats
from pycrfpp.support.settings import Settings, option, refuse_unknown

DEFAULT_SHARE = 0.005
_STEPS = 1000  # thresholds among which one is found for a file size


@dataclass(frozen=True)
class Pruning(Settings):
    share: float | None = option(
        None,
        "drop the smallest weights whose squares make up this share of the sum of all "
        f"squares; {DEFAULT_SHARE} unless another target is given",
        least=0,
        most=1,
    )
    threshold: float | None = option(
        None,
        "drop the weights that are smaller in size than this",
        least=0,
        most=limits.WEIGHT,
        metavar="WEIGHT",
    )
    megabytes: float | None = option(
        None,
        "keep the largest weights that fit in a file of this many million bytes",
        above=0,
        metavar="SIZE",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(value is not None for value in vars(self).values()) > 1:
            raise OptionError("give only one of share, threshold and megabytes")


def prune(model: Model, **target: Any) -> Model:
    """Return a smaller model. The target is `share`, `threshold` or `megabytes`.

    `share` (by default 0.005) is the part of the weights' sum of squares that may go. Unlike a
    threshold, it suits any C. The weights of plain transitions always stay.
    """
    require_model(model)
    pruning = Pruning.take(target)
    refuse_unknown(target)
    return prune_model(model, pruning)


def prune_model(model: Model, pruning: Pruning) -> Model:
    """Do the work of `prune`, with options that are already checked."""
    parameters, threshold = model.parameters, pruning.threshold
    if pruning.megabytes is not None:
        return Model(_fitted(parameters, pruning.megabytes))
    if threshold is None:
        candidates = _candidates(parameters)
        squares = np.cumsum(np.square(candidates[:-1], dtype=np.float64))
        share = DEFAULT_SHARE if pruning.share is None else pruning.share
        threshold = candidates[np.searchsorted(squares, share * squares.max(initial=0), "right")]
    return Model(_cut(parameters, threshold))


def _sizes(parameters: Parameters) -> Floats:
    """Return each weight's size, or infinity if it must stay."""
    weights = parameters.weights
    sizes = np.abs(weights.values)
    for row in transition_rows(parameters).tolist():
        sizes[weights.start_of(row) : weights.start_of(row + 1)] = np.inf
    return sizes


def _candidates(parameters: Parameters) -> Floats:
    """Return the thresholds worth trying, in rising order. The last drops all that may go."""
    sizes = _sizes(parameters)
    return np.append(np.sort(sizes[np.isfinite(sizes)]), np.finfo(np.float32).max)


def _cut(parameters: Parameters, threshold: float) -> Parameters:
    values = np.where(_sizes(parameters) >= threshold, parameters.weights.values, np.float32(0))
    cut = replace(parameters, weights=parameters.weights.with_values(values)).without_zeros()
    weights = cut.weights
    if 6 * len(weights.values) > 4 * weights.rows * weights.labels:  # bytes, sparse and dense
        weights = Weights.of(weights.matrix())
    return replace(cut, weights=weights, training={**cut.training, "pruned": True})


def _fitted(parameters: Parameters, megabytes: float) -> Parameters:
    # A weight takes four bytes or more, so the search need only carry the largest few.
    candidates = _candidates(parameters)[-int(min(megabytes, 1e9) * 1e6 / 4) - 1 :]
    largest = _cut(parameters, candidates[0])

    def file_size(threshold: float) -> float:
        file = io.BytesIO()
        formats.writer("pycrfpp").write(_cut(largest, threshold), file)
        return file.tell() / 1e6

    steps = np.unique(candidates[np.linspace(0, len(candidates) - 1, _STEPS).astype(int)])
    found = bisect_left(steps, True, key=lambda threshold: file_size(threshold) <= megabytes)
    if found == len(steps):
        least = file_size(steps[-1])
        raise OptionError(f"the labels, template and transitions alone take {least:g} megabytes")
    return _cut(largest, steps[found])
