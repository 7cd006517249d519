"""Models with chosen scores, and exact answers for them in float64."""

import numpy as np
from scipy.special import logsumexp

from pycrfpp import Model, Template
from pycrfpp.features.chunks import Chunk
from pycrfpp.parameters import Parameters
from pycrfpp.parameters.weights import Weights
from pycrfpp.text.strings import Strings

# Vectors hold 4, 8 or 16 floats, and the products work on several at once.
LABEL_COUNTS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 47, 48, 49, 63, 64, 65, 70]


def model_with(node, path, permitted=None):
    """Return a model in which the token str(t) scores node[t].

    `path` is one matrix for every step, or one for the step into each token.
    """
    node, path = np.asarray(node), np.asarray(path)
    labels = node.shape[1]
    template = Template("U%x[0,0]\nB" + "%x[0,0]" * (path.ndim == 3))
    edges = [b"B%d" % t for t in range(len(path))] if path.ndim == 3 else [b"B"]
    parameters = Parameters(
        tuple(b"%d" % label for label in range(labels)),
        template,
        Strings.of(b"U%d" % t for t in range(len(node))),
        Strings.of(edges),
        Weights.of(np.concatenate([path.reshape(-1, labels), node])),
        permitted=permitted,
    )
    return Model(parameters)


def names(numbers):
    return [str(number) for number in numbers]


def encode(model, sequences):
    predictor = model.predictor
    return predictor.encode(predictor.featurizer.of_chunk(Chunk(sequences)))


def steps(node, path):
    """Return a float64 matrix for the step into each token."""
    length, labels = np.shape(node)
    return np.broadcast_to(np.asarray(path, np.float64), (length, labels, labels))


def enumerated(node, path):
    """Return the score of every labelling, in an array with an axis for each token."""
    scores = np.asarray(node[0], np.float64)
    for row, step in zip(node[1:], steps(node, path)[1:], strict=True):
        scores = scores[..., None] + step + row
    return scores


def marginals_of(scores):
    probabilities = np.exp(scores - logsumexp(scores))
    by_token = (np.moveaxis(probabilities, t, 0) for t in range(scores.ndim))
    return np.array([part.reshape(len(part), -1).sum(axis=1) for part in by_token])


def recurrences(node, path):
    """Return log alpha, log beta and Viterbi's table, for chains too long to enumerate."""
    path = steps(node, path)
    alpha, best, beta = np.array(node, float), np.array(node, float), np.zeros(np.shape(node))
    for t in range(1, len(node)):
        alpha[t] += np.logaddexp.reduce(alpha[t - 1, :, None] + path[t], axis=0)
        best[t] += np.max(best[t - 1, :, None] + path[t], axis=0)
        beta[-t - 1] = np.logaddexp.reduce(path[-t] + node[-t] + beta[-t], axis=1)
    return alpha, beta, best
