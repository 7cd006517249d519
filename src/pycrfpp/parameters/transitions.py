"""The weights of transitions that hold at every token, and what they say of a model's scheme."""

import numpy as np

from pycrfpp.features.index import Index
from pycrfpp.parameters import Parameters, shared_edges, weight_rows
from pycrfpp.support.arrays import Floats, Longs
from pycrfpp.support.schemes import SCHEMES, Tagset, candidates


def transition_weights(parameters: Parameters) -> Floats:
    """Return [label, next label], summed over the edge features that do not read the input."""
    count, rows = len(parameters.labels), parameters.label_weights(transition_rows(parameters))
    matrix: Floats = rows.matrix().reshape(-1, count, count).sum(axis=0)
    return matrix


def transition_rows(parameters: Parameters) -> Longs:
    """Return the weight rows of the edge features that do not read the input."""
    edges = Index.of(parameters.edges).find_names(shared_edges(parameters.template))
    return weight_rows(edges[:0], edges[edges >= 0], 0, len(parameters.labels))


def training_tagset(parameters: Parameters) -> Tagset | None:
    """Return the scheme of the labels that a model was trained on, if that can be told."""
    labels, recorded = parameters.label_names, parameters.training.get("label_scheme")
    if isinstance(recorded, str) and recorded in SCHEMES:
        return Tagset(labels, SCHEMES[recorded])
    tagsets = {tagset.scheme.name: tagset for tagset in candidates(labels)}
    if "IOB1" not in tagsets or "IO" in tagsets:
        return next(iter(tagsets.values()), None)
    # BIO and IOB1 have the same labels. But training never gives a positive weight to a transition
    # that it never saw, so the weights from O show which mark begins the spans.
    bio, iob1 = tagsets["BIO"], tagsets["IOB1"]
    if len(bio.outside) != 1:
        return None
    outside = labels.index(bio.outside[0])
    seen = transition_weights(parameters)[outside] > 0
    fits = [np.all(tagset.permitted()[outside][seen]) for tagset in (bio, iob1)]
    return None if fits[0] == fits[1] else bio if fits[0] else iob1
