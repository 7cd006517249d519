"""Drop the weights that have the least effect on scores, and the features left with none.

parameters/effects.py defines a weight's effect.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pycrfpp import limits
from pycrfpp.errors import DataError, OptionError
from pycrfpp.features.chunks import chunks_of
from pycrfpp.formats import size_limit
from pycrfpp.inference.model import Model, require_model
from pycrfpp.parameters import Parameters
from pycrfpp.parameters.effects import effects_of, pruned
from pycrfpp.support.arrays import Floats
from pycrfpp.support.settings import Settings, option, refuse_unknown

DEFAULT_SHARE = 0.005


@dataclass(frozen=True)
class Pruning(Settings):
    share: float | None = option(
        None,
        "drop the weights of least effect, until their squared effects make up this share of the "
        f"total; {DEFAULT_SHARE} unless another target is given",
        least=0,
        most=1,
    )
    threshold: float | None = option(
        None,
        "drop the weights whose effect on a score is below this",
        least=0,
        most=limits.WEIGHT,
        metavar="EFFECT",
    )
    megabytes: float | None = option(
        None,
        "keep, and round, the weights of most effect that fit in a file of this many million bytes",
        above=0,
        metavar="SIZE",
    )
    binary: bool = option(
        False,
        "for a model of feature dicts that records no scales: its features are all strings or "
        "booleans, with no value but 0 and 1",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(value is not None for value in (self.share, self.threshold, self.megabytes)) > 1:
            raise OptionError("give only one of share, threshold and megabytes")


def prune(model: Model, data: Iterable[Any] | None = None, **options: Any) -> Model:
    """Return a smaller model. The target is `share`, `threshold` or `megabytes`.

    `share` (by default 0.005) is the part of the sum of the weights' squared effects that may go.
    Unlike a threshold, it suits any C. The weights of plain transitions always stay.

    A model of feature dicts from CRFsuite or from release 0.1.0 does not record how large its
    features' values are. Give it `data`, its training sequences without their labels, or else
    `binary=True` if no feature has a value other than 0 and 1.
    """
    require_model(model)
    pruning = Pruning.take(options)
    refuse_unknown(options)
    return prune_model(model, pruning, data)


def prune_model(model: Model, pruning: Pruning, data: Iterable[Any] | None = None) -> Model:
    """Do the work of `prune`, with options that are already checked."""
    parameters = _with_scales(model, data, pruning.binary)
    if pruning.megabytes is not None:
        return Model(size_limit.fitted(parameters, pruning.megabytes))
    threshold = pruning.threshold
    if threshold is None:
        share = DEFAULT_SHARE if pruning.share is None else pruning.share
        threshold = _threshold_for(parameters, share)
    kept = effects_of(parameters) >= threshold
    return Model(pruned(parameters, np.where(kept, parameters.weights.values, np.float32(0))))


def _with_scales(model: Model, data: Iterable[Any] | None, binary: bool) -> Parameters:
    parameters, scales = model.parameters, model.parameters.scales
    if parameters.template:
        return parameters
    if data is not None:
        found = _scales_in(model, data)
        # A feature that the data lacks is rare, and rare features are nearly always strings.
        scales = np.where(found > 0, found, 1) if scales is None else np.maximum(found, scales)
    elif scales is None:
        if not binary:
            raise OptionError(
                "this model does not record how large its features' values are, and a small weight "
                "on a large value matters. Pass its training sequences, as in prune(model, data), "
                "or use --binary (binary=True) if its features are all strings or booleans"
            )
        scales = np.ones(len(parameters.states), np.float32)
    return replace(parameters, scales=scales)


def _scales_in(model: Model, data: Iterable[Any]) -> Floats:
    """Return the scale of each node feature in some sequences; 0 if they do not have it."""
    parameters, predictor = model.parameters, model.predictor
    scales = np.zeros(parameters.weights.rows, np.float32)
    for chunk in chunks_of(data):
        batch = predictor.featurizer.of_chunk(chunk, model.vector_sizes)
        predictor.encode(batch).raise_scales(scales)
    if len(parameters.states) and not scales.any():
        raise DataError("the data has none of the model's features")
    return scales[parameters.first_state_row :]


def _threshold_for(parameters: Parameters, share: float) -> float:
    """Return the highest threshold that drops at most this share of the squared effects."""
    effects = effects_of(parameters)
    # The thresholds worth trying, in rising order. The last drops all that may go.
    candidates = np.append(np.sort(effects[np.isfinite(effects)]), np.finfo(np.float32).max)
    dropped = np.cumsum(np.square(candidates[:-1], dtype=np.float64))
    total = dropped.max(initial=0)
    if parameters.scales is not None and share < 1:
        # Huge effects may cancel, as those of a start and an end offset do, or come from one
        # outlier. Counted in full, they would make every other weight look negligible.
        capped = np.minimum(effects, np.maximum(np.abs(parameters.weights.values), 1))
        total = np.square(capped[np.isfinite(effects)], dtype=np.float64).sum()
    return float(candidates[np.searchsorted(dropped, share * total, "right")])
