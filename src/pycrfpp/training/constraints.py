"""The scheme of the training labels, and the constraints and costs that follow from it."""

import numpy as np

from pycrfpp.datasets.dataset import Dataset
from pycrfpp.entities.balance import costs_of, default_scale, temperature
from pycrfpp.errors import OptionError, warn
from pycrfpp.parameters import Parameters
from pycrfpp.parameters.transitions import training_tagset
from pycrfpp.solvers.loss import LocalLoss
from pycrfpp.support.arrays import Bools
from pycrfpp.support.schemes import NO_SCHEME, Tagset, detect
from pycrfpp.support.threads import Workers
from pycrfpp.text.encodings import to_text
from pycrfpp.training.options import Options

# For labels with parts: the cost of a label that shares none with the right one, and what that adds
# to the temperature. docs/training.md says how they were chosen.
_PARTS_COST, _PARTS_TEMPERATURE = 8, 0.6


def label_names(dataset: Dataset) -> list[str]:
    return [to_text(label, dataset.vocabulary.encoding) for label in dataset.vocabulary.labels]


def tagset_of(dataset: Dataset, scheme: str | None) -> Tagset | None:
    """Return the scheme that the training labels are in. Refuse a `scheme` that they are not in."""
    tagset, notice = _examined(dataset, scheme)
    if notice:
        warn(notice)
    return tagset


def _examined(dataset: Dataset, scheme: str | None) -> tuple[Tagset | None, str | None]:
    labels, corpus = label_names(dataset), dataset.corpus
    named = Tagset.named(labels, scheme) if scheme and scheme != NO_SCHEME else None
    if corpus is None:  # a cluster holds it
        assert dataset.label_sample
        gold, among = dataset.label_sample, "a sample of the training labels"
    else:
        assert corpus.labels is not None
        gold, among = (corpus.labels, corpus.sequences), "the training labels"
    found = detect(labels, *gold)
    if named and (count := named.violations(*gold)):
        if found and found.violations(*gold) < count:
            named.require_compatible(found)
        return named, (
            f"{count:,} of {among} break the {scheme} scheme, "
            "and the model will never give such labellings"
        )
    return named or found, None


def add_costs(dataset: Dataset, options: Options, workers: Workers) -> None:
    """Make the loss a softmax-margin one, if the options or the template ask for that.

    Labels that mark spans get the costs of spans. Others get costs only if they have parts.
    """
    template, corpus, scale = dataset.vocabulary.template, dataset.corpus, options.softmax_margin
    is_default = scale is None and template and template.for_entities and options.algorithm == "crf"
    parts = dataset.vocabulary.label_parts
    if not (is_default or scale or options.recall or (parts and scale is None)):
        return
    tagset = _examined(dataset, options.scheme)[0]
    if not tagset and (options.recall or (scale and not parts)):
        raise OptionError(
            "softmax_margin and recall need labels that mark spans, such as B-PER and O"
        )
    if options.recall and not template:
        raise OptionError("recall needs a template")
    if tagset and corpus and (is_default or scale):
        assert corpus.labels is not None
        corpus.costs = costs_of(tagset, scale or default_scale(tagset, corpus.labels))
        dataset.temperature = temperature(corpus.costs)
    elif parts and corpus and not tagset:
        corpus.costs = parts.distances() * np.float32(_PARTS_COST * (scale or 1))
        dataset.temperature = 1 + _PARTS_TEMPERATURE * (scale or 1)
    if corpus and corpus.costs is not None:
        dataset.loss = LocalLoss(corpus, dataset.layout, workers)


def constraints_for(
    dataset: Dataset, tagset: Tagset | None, scheme: str | None, old: Parameters | None
) -> Bools | None:
    """Return what `scheme` permits, less what the model of a warm start forbids."""
    if scheme == NO_SCHEME:
        return None
    template = dataset.vocabulary.template
    is_wanted = scheme or (template and template.for_entities)
    permitted = tagset.permitted() if is_wanted and tagset else None
    if old is None or old.permitted is None:
        return permitted
    forbidden, old_tagset = ~old.permitted, training_tagset(old)
    if old_tagset and not (old.permitted & ~old_tagset.permitted()).any():
        # A scheme is carried over as a whole, so that it covers new labels too. It is dropped if
        # the new labels are in another.
        forbidden &= old_tagset.permitted()
        if tagset and tagset.scheme == old_tagset.scheme:
            permitted = tagset.permitted()
    labels = label_names(dataset)
    if permitted is None:
        permitted = np.ones((len(labels) + 2, len(labels)), bool)
    numbers = {label: number for number, label in enumerate(labels)}
    rows = np.array([numbers.get(x, -1) for x in old.label_names] + [len(labels), len(labels) + 1])
    pairs = rows[np.argwhere(forbidden)]
    permitted[*pairs[(pairs >= 0).all(axis=1)].T] = False
    return None if permitted.all() else permitted
