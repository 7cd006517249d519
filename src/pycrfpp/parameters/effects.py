"""How much each weight matters, and a model without the weights that matter least.

A weight's effect is the most that it adds to the score of a token: its absolute value, times its
feature's scale. The scale is the largest absolute value that the feature has in the training data.
"""

from dataclasses import replace

import numpy as np

from pycrfpp.parameters import Parameters
from pycrfpp.parameters.transitions import transition_rows
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Floats

_DENSE_BYTES, _SPARSE_BYTES = 4, 6  # for each weight: a float32, and a uint16 label


def row_scales(parameters: Parameters) -> Floats:
    """Return the scale of each row's feature."""
    scales = np.ones(parameters.weights.rows, np.float32)
    if parameters.scales is not None:
        scales[parameters.first_state_row :] = parameters.scales
    return scales


def effects_of(parameters: Parameters) -> Floats:
    """Return each weight's effect, or infinity for a plain transition, which is never dropped."""
    weights = parameters.weights
    effects = np.abs(weights.values)
    if parameters.scales is not None:
        effects *= weights.per_entry(row_scales(parameters))
    for row in transition_rows(parameters).tolist():
        effects[weights.start_of(row) : weights.start_of(row + 1)] = np.inf
    return effects


def pruned(parameters: Parameters, values: Floats) -> Parameters:
    """Return the model with these weights, less their zeros and the features left with none."""
    cut = replace(parameters, weights=parameters.weights.with_values(values)).without_zeros()
    weights = cut.weights
    if _SPARSE_BYTES * len(weights.values) > _DENSE_BYTES * weights.rows * weights.labels:
        weights = Weights.of(weights.matrix())
    return replace(cut, weights=weights, training={**cut.training, "pruned": True})
