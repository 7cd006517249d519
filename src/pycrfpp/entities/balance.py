"""The balance of precision and recall: costs during training, and a bonus afterwards."""

from dataclasses import replace
from itertools import count
from numbers import Real

import numpy as np

from pycrfpp.errors import ModelError, OptionError
from pycrfpp.parameters import Parameters
from pycrfpp.parameters.transitions import training_tagset
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Floats, Ints
from pycrfpp.support.schemes import Tagset, candidates
from pycrfpp.text.strings import Strings

# What a wrong label costs at one token. docs/entities.md says how these were chosen.
_MISSED = 7  # O, where the token is in an entity
_CONFUSED = 5  # another of the entities' labels
_SPURIOUS = 2  # an entity's label, where the right one is O
# The default scale of the costs is 1 where so many tokens are outside entities for each one inside.
_USUAL_ODDS = 16
_DEFAULT_SCALES = 0.4, 1.25  # the range in which that rule was tried
_TEMPERATURE_SLOPE = 1.25  # for each unit of the costs' scale
MOST_RECALL = 100  # as a bonus, far beyond what changes anything


def default_scale(tagset: Tagset, labels: Ints) -> float:
    """The rarer the entities are among some training labels, the more a mistake should cost."""
    counts = np.bincount(labels[labels >= 0], minlength=len(tagset.labels))
    outside = counts[np.isin(tagset.labels, tagset.outside)].sum()
    odds = outside / max(counts.sum() - outside, 1)
    return float(np.clip(odds / _USUAL_ODDS, *_DEFAULT_SCALES))


def costs_of(tagset: Tagset, scale: float) -> Floats:
    """Return [right label, label], for the softmax-margin loss (Gimpel and Smith, 2010).

    Training adds these to the scores of the wrong labels, so the right one must win by that much.
    """
    is_outside = np.isin(tagset.labels, tagset.outside)
    costs = np.where(is_outside[:, None], _SPURIOUS, np.where(is_outside, _MISSED, _CONFUSED))
    np.fill_diagonal(costs, 0)
    return (scale * costs).astype(np.float32)


def temperature(costs: Floats) -> float:
    """Return what the weights are divided by after training with these costs.

    Weights that win by a margin make a model too sure of itself. Dividing them changes no best
    labelling. This brings the mean probability of the entities found close to their precision, as
    docs/entities.md shows.
    """
    return 1 + _TEMPERATURE_SLOPE * float(costs.max()) / _MISSED


def span_tagset(parameters: Parameters) -> Tagset:
    """Return how a model's labels mark spans."""
    labels = parameters.label_names
    tagset = training_tagset(parameters) or next(iter(candidates(labels)), None)
    if not tagset:
        raise ModelError(
            f"the model's labels ({', '.join(labels[:5])}{', ...' * (len(labels) > 5)}) mark no "
            "spans, as B-PER, I-PER and O would"
        )
    return tagset


def with_recall(parameters: Parameters, bonus: float) -> Parameters:
    """Add a bonus to the score of each span, by a new feature that fires at every token."""
    if not (isinstance(bonus, Real) and abs(bonus) <= MOST_RECALL):
        raise OptionError(f"recall must be between -{MOST_RECALL} and {MOST_RECALL}, not {bonus!r}")
    tagset, template, weights = span_tagset(parameters), parameters.template, parameters.weights
    if not template:
        raise ModelError("recall needs a model that has a template")
    taken = set(template.saved_lines)
    name = next(name for n in count(1) if (name := b"Urecall%d:" % n) not in taken)
    row = np.zeros((1, weights.labels), np.float32)
    row[0, : len(tagset.labels)] = bonus * tagset.first_labels()
    added = Weights.of(row) if weights.offsets is None else Weights.of(row).without_zeros()
    weights = replace(weights, values=np.concatenate([weights.values, added.values]))
    if weights.offsets is not None:
        offsets = np.append(weights.offsets, len(weights.values))
        weights = replace(
            weights, offsets=offsets, columns=np.append(weights.columns, added.columns)
        )
    states = Strings.joined([parameters.states, Strings.of([name])])
    return replace(parameters, template=template.with_line(name), states=states, weights=weights)
