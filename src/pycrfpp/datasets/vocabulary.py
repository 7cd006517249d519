"""Choose the labels and features of a model, and give them their rows.

Features that fire at exactly the same tokens get equal weights at the optimum. So k of them train
as one *group*, whose weight u is the sum of theirs. Each then has u / k, so their L1 terms add up
to |u| and their L2 terms to u^2 / k. The minimum is the same, with fewer weights to find.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from pycrfpp import limits
from pycrfpp.datasets.labelling import Labelling
from pycrfpp.datasets.options import DataOptions
from pycrfpp.datasets.part_layout import packed_values, unpacked
from pycrfpp.datasets.raw import FeatureCounts
from pycrfpp.errors import DataError, OptionError
from pycrfpp.features.corpus import Corpus
from pycrfpp.features.index import Index
from pycrfpp.features.template import Template
from pycrfpp.parameters import Outline, Parameters, weight_rows
from pycrfpp.parameters.label_parts import LabelParts
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers._screening import largest_in_rows
from pycrfpp.support.arrays import Bools, Floats, Ints, Keys, Longs, arange
from pycrfpp.text.encodings import to_text
from pycrfpp.text.strings import Strings

_STRIDE = 1 << 16  # elements at a time, where a whole temporary array would be large


@dataclass(eq=False)
class Selection:
    """The features of one kind that pass the cut-off, in groups, the most frequent first."""

    names: Strings
    groups: Ints  # [names]
    sizes: Ints  # [groups]
    counts: Floats  # [groups]
    leaders: Ints  # [groups] the number, among all that were seen, of the group's first feature
    seen: int  # features, before the cut-off

    @classmethod
    def of(cls, features: FeatureCounts, options: DataOptions) -> Self:
        kept = np.flatnonzero(features.counts >= max(options.cutoff, 1)).astype(np.int32)
        if options.groups_features:
            groups, leaders = _alike(features.signatures, kept)
        else:
            groups, leaders = np.arange(len(kept), dtype=np.int32), kept
        counts = features.counts[leaders].astype(np.float32)
        # A sort of 16-bit keys takes linear time, and the order of the top few does not matter.
        order = np.argsort(~np.minimum(counts, 0xFFFF).astype(np.uint16), kind="stable")
        groups = _inverse(order, len(order))[groups]
        sizes = np.bincount(groups).astype(np.int32)
        seen = len(features.names)
        # Names in scratch files are copied, or the model would keep those files.
        whole = len(kept) == seen and not options.scratch
        names = features.names if whole else features.names.take(kept)
        return cls(names, groups, sizes, counts[order], leaders[order], seen)

    def mapping(self) -> Ints:
        """Return for each feature that was seen the group that it stands for, or -1."""
        return _inverse(self.leaders, self.seen)


def _alike(signatures: Keys, kept: Ints) -> tuple[Ints, Ints]:
    """Return the group of each kept feature, and the first feature of each group."""
    index, groups, leaders = Index(len(kept)), np.empty_like(kept), [kept[:0]]
    for start in range(0, len(kept), _STRIDE):
        part = kept[start : start + _STRIDE]
        # The shift keeps a signature from being the key that means "does not fire".
        groups[start : start + _STRIDE], firsts = index.add(signatures[part] >> np.uint64(1))
        leaders.append(part[firsts])
    return groups, np.concatenate(leaders)


def _inverse(numbers: Ints | Longs, size: int) -> Ints:
    places = np.full(size, -1, np.int32)
    places[numbers] = np.arange(len(numbers), dtype=np.int32)
    return places


@dataclass(eq=False)
class Vocabulary:
    """The trainers' weight matrix has the rows of groups where a model has those of features."""

    template: Template | None
    encoding: str | None
    labelling: Labelling
    states: Selection
    edges: Selection
    # [rows] the largest absolute value of each row's features. With a template all are 1, and
    # this is None.
    scales: Floats | None = None
    label_parts: LabelParts | None = None

    @classmethod
    def of(
        cls,
        template: Template | None,
        encoding: str | None,
        label_cells: Strings,
        states: FeatureCounts,
        edges: FeatureCounts,
        options: DataOptions,
    ) -> Self:
        vocabulary = cls(
            template,
            encoding,
            Labelling.of(label_cells, encoding, options, sort=template is not None),
            Selection.of(states, options),
            Selection.of(edges, options),
        )
        if not vocabulary.rows:
            most = max(states.counts.max(initial=0), edges.counts.max(initial=0))
            if not most:
                raise DataError("no feature fires in the training data")
            raise DataError(
                f"the cut-off of {options.cutoff} leaves no features: the commonest fires "
                f"{most} times. Lower it"
            )
        if options.label_parts is not None:
            names = [to_text(label, encoding) for label in vocabulary.labels]
            vocabulary.label_parts = LabelParts.of(names, options.label_parts)
            if not vocabulary.label_parts:
                raise OptionError(
                    f"split at {options.label_parts!r}, labels such as {max(names, key=len)!r} "
                    "have no part in common that tells them from others. Check label_parts"
                )
        limits.check(vocabulary.model_rows, limits.ROWS, "rows of weights")
        return vocabulary

    @property
    def labels(self) -> tuple[bytes, ...]:
        return self.labelling.labels

    @property
    def first_state_row(self) -> int:
        return len(self.edges.sizes) * len(self.labels)

    @property
    def has_one_path(self) -> bool:
        """Whether there is one group of edge features, which fires everywhere."""
        lines = self.template.lines if self.template else ()
        return len(self.edges.sizes) == 1 and not any(x.on_edges and x.macros for x in lines)

    @property
    def rows(self) -> int:
        return self.first_state_row + len(self.states.sizes)

    @property
    def model_rows(self) -> int:
        return len(self.edges.names) * len(self.labels) + len(self.states.names)

    def per_row(self, figure: Literal["sizes", "counts"]) -> Floats:
        """Return the "sizes" or the "counts" of the groups, for each row."""
        edges = np.repeat(getattr(self.edges, figure), len(self.labels))
        return np.concatenate([edges, getattr(self.states, figure)], dtype=np.float32)

    def renumber(self, corpus: Corpus) -> Corpus:
        """Give a raw corpus its final rows and labels, in place."""
        mappings = self.states.mapping(), self.edges.mapping()
        return renumber(corpus, *mappings, len(self.edges.sizes), self.labelling)

    def _group_rows(self) -> Longs:
        edges = self.edges
        return weight_rows(self.states.groups, edges.groups, len(edges.sizes), len(self.labels))

    def in_use(self, weights: Weights) -> Self:
        """Return the same groups, with only the node features that have some weight."""
        used = largest_in_rows(weights)[self.first_state_row :] > 0
        kept = np.flatnonzero(used[self.states.groups])
        names, groups = self.states.names.take(kept), self.states.groups[kept]
        return replace(self, states=replace(self.states, names=names, groups=groups))

    def parameters(self, weights: Weights, permitted: Bools | None) -> Parameters:
        """Share out each group's weights among its features."""
        rows = self._group_rows()
        shared = unpacked(weights).take(rows)
        sizes = self.per_row("sizes")[rows]
        if shared.offsets is None:
            np.divide(shared.matrix(), sizes[:, None], out=shared.matrix())
        else:
            np.divide(shared.values, shared.per_entry(sizes), out=shared.values)
        names = self.states.names, self.edges.names
        scales = None if self.scales is None else self.scales[rows[len(rows) - len(names[0]) :]]
        features, parts = (self.labels, self.template, *names, shared), self.label_parts
        return Parameters(*features, self.encoding, permitted, scales=scales, label_parts=parts)

    def outline(self, permitted: Bools | None) -> Outline:
        names = self.states.names, self.edges.names
        return Outline(self.labels, self.template, *names, permitted, self.label_parts)

    def start_from(self, old: Parameters, layout: Weights) -> Floats:
        """Return the values, in this layout, that give the features of `old` their weights."""
        count, packed, layout = len(self.labels), layout, unpacked(layout)
        numbers = {label: number for number, label in enumerate(self.labels)}
        columns = np.array([numbers.get(label, -1) for label in old.shown_labels], np.int64)
        states = Index.of(self.states.names).find_names(old.states)
        edges = Index.of(self.edges.names).find_names(old.edges)[:, None].astype(np.int64)
        edge_rows = np.where((edges >= 0) & (columns >= 0), edges * count + columns, -1)
        state_rows = np.where(states >= 0, states + len(self.edges.names) * count, -1)
        model_rows = np.concatenate([edge_rows.reshape(-1), state_rows])
        rows = np.where(model_rows >= 0, self._group_rows()[model_rows], -1)

        parts, old_parts = self.label_parts, old.label_parts
        same_parts = parts and old_parts and parts.separator == old_parts.separator
        if parts and old_parts and same_parts:
            places = {name: count + number for number, name in enumerate(parts.names)}
            columns = np.append(columns, [places.get(name, -1) for name in old_parts.names])

        values, old_count = np.zeros(len(layout.values), np.float32), len(columns)
        layout_cells = None if layout.offsets is None else np.append(layout.cells(), 2**62)
        for start in range(0, len(rows), step := 1 + (1 << 20) // old_count):
            some = arange(start, min(start + step, len(rows)))
            part = old.weights.take(some) if same_parts else old.label_weights(some)
            old_rows, old_columns = np.divmod(part.cells(), old_count)
            row, column = rows[start + old_rows], columns[old_columns]
            entries, known = row * layout.labels + column, (row >= 0) & (column >= 0)
            if layout_cells is not None:
                cells, entries = entries, np.searchsorted(layout_cells, entries)
                known &= layout_cells[entries] == cells
            np.add.at(values, entries[known], part.values[known])
        return packed_values(layout.with_values(values), packed)


def renumber(
    corpus: Corpus, states: Ints, edges: Ints, edge_groups: int, labelling: Labelling
) -> Corpus:
    """Map a raw corpus's features to groups, and its label cells to labels, in place."""
    assert corpus.labels is not None
    labels = len(labelling.labels)
    first_state_row = edge_groups * labels
    corpus.states.renumber(states, 1, first_state_row)
    if corpus.edges:
        corpus.edges.renumber(edges, labels, 0)
    shared = edges[corpus.shared_edges]
    corpus.shared_edges = shared[shared >= 0] * np.int32(labels)
    if corpus.vector_rows is not None:
        rows = states[corpus.vector_rows]
        corpus.vector_rows = np.where(rows >= 0, rows + first_state_row, rows)
    for start in range(0, corpus.tokens, _STRIDE):
        part = corpus.labels[start : start + _STRIDE]
        part[:] = labelling.mapping.take(part)
    corpus.label_sets = labelling.sets
    return corpus
