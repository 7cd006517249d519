"""Average models, such as those trained on the parts of one corpus."""

from collections.abc import Iterable

import numpy as np

from pycrfpp.errors import DataError, ModelError, OptionError
from pycrfpp.features.index import distinct
from pycrfpp.features.items import Sizes, merge_sizes
from pycrfpp.inference.model import Model, with_encoding
from pycrfpp.parameters import Parameters, weight_rows
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Floats, Longs, arange, offsets_of
from pycrfpp.text.dialect import RECORDED
from pycrfpp.text.strings import Strings
from pycrfpp.version import __version__

# The entries of the training record that later input and constraints are checked against.
_INHERITED = (*RECORDED, "unknown", "either", "label_scheme", "tokenizer")


def merge(models: Iterable[Model]) -> Model:
    """Return the model whose weights are the mean of these models'.

    They must share a template, labels and constraints. A feature that a model lacks counts as
    zero in it, so each labelling's score is the mean of its scores.
    """
    given = list(models) if isinstance(models, Iterable) else []
    if not given or not all(isinstance(model, Model) for model in given):
        raise OptionError("merge takes a list of one or more models; open files with load")
    parts = [model.parameters for model in given]
    first, count = parts[0], len(parts[0].labels)
    columns = [_matching_labels(first, part, number) for number, part in enumerate(parts, 1)]
    encoding, sizes = _shared_encoding(parts), _shared_sizes(given)
    states, state_numbers = _union([part.states for part in parts])
    edges, edge_numbers = _union([part.edges for part in parts])
    rows = []
    for part_states, part_edges, order in zip(state_numbers, edge_numbers, columns, strict=True):
        places = weight_rows(part_states, part_edges, len(edges), count)
        edge_rows = places[: len(part_edges) * count].reshape(-1, count)
        edge_rows[:] = edge_rows[:, order]
        rows.append(places)
    extra = count + arange(len(first.label_parts or ()))  # parts have one order in all models
    columns = [np.append(order, extra) for order in columns]
    mean = _sparse_mean if all(part.weights.offsets is not None for part in parts) else _dense_mean
    weights = mean(
        [part.weights for part in parts], rows, columns, len(edges) * count + len(states)
    )
    record: dict[str, object] = {"version": __version__, "merged": [m.training for m in given]}
    record |= {
        name: part.training[name] for part in parts for name in _INHERITED if name in part.training
    }
    if sizes:  # tagging checks its input against them
        record["vector_sizes"] = sizes
    scales = _largest_scales(parts, state_numbers, len(states))
    template = first.template
    if template and template.resources:
        others = [each for part in parts if (each := part.template and part.template.resources)]
        template = template.with_resources(template.resources.merged(others))
    features = first.labels, template, states, edges, weights
    merged = encoding, first.permitted, record, scales
    return Model(Parameters(*features, *merged, label_parts=first.label_parts))


def _largest_scales(parts: list[Parameters], places: list[Longs], size: int) -> Floats | None:
    """Return each node feature's largest scale in any model, unless one of them records none."""
    scales = np.zeros(size, np.float32)
    for part, own in zip(parts, places, strict=True):
        if part.scales is None:
            return None
        scales[own] = np.maximum(scales[own], part.scales)
    return scales


def _shared_encoding(parts: list[Parameters]) -> str | None:
    encodings = {part.encoding for part in parts} - {None}
    if len(encodings) == 1:
        # A model that records no encoding is taken to share this one, if its template allows that.
        (named,) = encodings
        encodings = {
            with_encoding(part, named, f"model {number}").encoding
            for number, part in enumerate(parts, 1)
        }
    if len(encodings) > 1:
        raise ModelError("cannot merge models whose text is in different encodings")
    return next(iter(encodings), None)


def _shared_sizes(models: list[Model]) -> Sizes:
    sizes: Sizes = {}
    try:
        for model in models:
            merge_sizes(sizes, model.vector_sizes)
    except DataError as error:
        raise ModelError(f"cannot merge these models: {error}") from None
    return sizes


def _matching_labels(first: Parameters, other: Parameters, number: int) -> Longs:
    """Check that two models can be merged. Return the first model's number for each label."""

    def refusal(cause: str) -> ModelError:
        return ModelError(f"cannot merge model {number} with model 1: {cause}")

    if other.template != first.template:
        raise refusal("their templates differ")
    own, others = (each.template and each.template.resources for each in (first, other))
    if own and others and not own.shares_lists(others):
        raise refusal("their lexicons or clusters differ")
    if odd := set(other.label_names) ^ set(first.label_names):
        raise refusal(f"only one of them has the label {min(odd)!r}")
    order = arange(len(first.labels))
    if other.labels != first.labels:
        if not len(set(first.label_names)) == len(first.labels) == len(other.labels):
            raise refusal("two labels differ only in a carriage return")
        order = np.array([first.label_names.index(name) for name in other.label_names], np.int64)
    ours, theirs = first.label_parts, other.label_parts
    if (ours and ours.names) != (theirs and theirs.names) or (
        ours and theirs and not np.array_equal(ours.table[:, order], theirs.table)
    ):
        raise refusal("their labels are split into different parts")
    wanted = first.permitted
    if wanted is not None:
        wanted = wanted[[*order, -2, -1]][:, order]
    if not np.array_equal(np.asarray(wanted), np.asarray(other.permitted)):
        raise refusal("their constraints differ")
    return order


def _union(parts: list[Strings]) -> tuple[Strings, list[Longs]]:
    """Return the distinct names, and for each part the places of its names among them."""
    names, numbers = distinct(Strings.joined(parts))
    return names, np.split(numbers.astype(np.int64), offsets_of(list(map(len, parts)))[1:-1])


def _dense_mean(
    parts: list[Weights], rows: list[Longs], columns: list[Longs], size: int
) -> Weights:
    total = np.zeros((size, parts[0].labels), np.float32)
    for part, places, order in zip(parts, rows, columns, strict=True):
        total[places] += part.matrix().take(np.argsort(order), axis=1)
    total /= len(parts)
    return Weights.of(total)


def _sparse_mean(
    parts: list[Weights], rows: list[Longs], columns: list[Longs], size: int
) -> Weights:
    count = parts[0].labels
    cells = [
        part.per_entry(places * count) + order[part.columns]
        for part, places, order in zip(parts, rows, columns, strict=True)
    ]
    kept, entries = np.unique(np.concatenate(cells), return_inverse=True)
    values = np.bincount(entries, np.concatenate([part.values for part in parts])) / len(parts)
    offsets = np.searchsorted(kept, arange(size + 1) * count)
    return Weights(count, values.astype(np.float32), offsets, (kept % count).astype(np.uint16))
