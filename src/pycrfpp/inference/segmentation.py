"""Read a model's labels as the boundaries of words."""

from unicodedata import normalize

import numpy as np

from pycrfpp.errors import OptionError
from pycrfpp.inference._segmenter import Segmenter
from pycrfpp.parameters import Parameters
from pycrfpp.parameters.transitions import training_tagset
from pycrfpp.support.arrays import Bools, arange
from pycrfpp.support.schemes import Tagset, candidates

# The score of a label that contradicts a forced word. It is finite, so that a model whose labels
# or constraints cannot spell the word still labels the rest of the text.
_CONTRADICTION = -1e6


def segmenter_for(parameters: Parameters, takes_characters: bool) -> Segmenter:
    """Refuse a model that does not label single characters with their places in words."""
    template, names = parameters.template, parameters.label_names
    if not (template and template.columns <= 1 and takes_characters):
        raise OptionError(
            "segmentation needs a model whose template reads one column of characters, "
            "such as the template 'characters'"
        )
    capitals = tuple(normalize("NFKC", name).upper() for name in names)  # some are full-width
    tagset = training_tagset(parameters) or next(iter(candidates(capitals)), None)
    if tagset is None or tagset.scheme.name == "IO":
        raise OptionError(
            "segmentation needs labels that mark the ends of words, such as B, M, E and S, "
            f"but the model has {', '.join(names[:10])}"
        )
    breaks = _breaks(tagset)
    may_begin, may_end = tagset.permitted()[-2:]
    anything = np.ones(len(names), bool)
    fits = [  # before, and then after, a gap that is free, that is joined and that is cut
        [anything, ~breaks.all(axis=1), may_end],
        [anything, ~breaks.all(axis=0), may_begin],
    ]
    return Segmenter(breaks, np.where(fits, 0, _CONTRADICTION).astype(np.float32))


def _breaks(tagset: Tagset) -> Bools:
    """Return [L, L], which is False where the two labels in a row are in one span."""
    count = len(tagset.labels)
    pairs = np.indices((count, count), np.int32).reshape(2, -1).T.reshape(-1)
    spans = tagset.spans(pairs, arange(0, len(pairs) + 1, 2))
    breaks = np.ones(count * count, bool)
    breaks[spans.starts[spans.stops - spans.starts == 2] // 2] = False
    return breaks.reshape(count, count)
