"""Plan how tagging finds a template's features. docs/mathematics.md has the design.

A feature's name is a *prefix*, such as `U05:`, and a *context*, such as `of/the`. Lines that differ
only in their prefix and in where they stand have the same contexts. So a table from contexts to the
rows of all those prefixes answers for all of these lines, with one look-up at each position. That
look-up is a *probe*, and the table's entry that it finds is a *record*.

A *type* is a distinct cell, such as a word. All that depends on one cell alone is worked out once
for each type, and kept in a record too.

A *marker*, such as `_B-1`, is what a macro gives for a row outside the sequence.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import filterfalse, groupby

import numpy as np

from pycrfpp.features._derive import Deriver
from pycrfpp.features.expansion import Derivation
from pycrfpp.features.macros import Macro
from pycrfpp.features.template import Line
from pycrfpp.inference._lookup import MOST_SHIFT, Lookup
from pycrfpp.inference._types import TypeTable
from pycrfpp.inference.contexts import Contexts, Read, shift_of
from pycrfpp.parameters import Parameters
from pycrfpp.parameters.weights import Weights

_SHORT_ROW = 8  # labels, up to which records hold weights, and not the numbers of their rows
_FEWEST_SUMMED = 3  # lines at one offset; a sum of two long rows would not repay its memory
_WHOLE_CELL = ("x", "X", "lower")  # the macros whose features show that the model knows a type
# How many types that the model does not know are kept. Deriving one takes as long as tagging two
# tokens, and copying one next to no time.
_OTHER_DERIVED_TYPES, _OTHER_COPIED_TYPES = 8192, 64
_FULL_COLUMNS = 32  # a template with more columns divides the room of this many among them
_SHORT_REACH = 16  # rows; templates seldom read further


@dataclass(frozen=True)
class Lookups:
    """All that tagging needs to find the features of a table's tokens. Threads share it."""

    types: list[TypeTable]  # for each column
    listed: Lookup  # node features whose rows are listed for the scorer
    direct: Lookup  # node features whose weights are added to the scores as they are found
    edges: Lookup | None  # the edge features that read the input
    margin: int  # the markers that stand on each side of a sequence
    joins: bool  # whether no line reads beyond them, so that sequences may lie end to end


def has_short_rows(parameters: Parameters) -> bool:
    return len(parameters.labels) <= _SHORT_ROW and not parameters.label_parts


def plan_lookups(derivation: Derivation, parameters: Parameters, weights: Weights) -> Lookups:
    """`weights` are the model's, in the form that the scorer has them."""
    derivation, columns = _divide_lines(derivation)
    states = Contexts(
        derivation,
        derivation.node_lines,
        parameters.states,
        base=parameters.first_state_row,
        weights=weights if has_short_rows(parameters) else None,
    )
    only_copies = all(name == "x" for _, name, *_ in derivation.recipes)
    types, from_types, summed = [], dict[Line, Read](), set[Line]()
    labels = len(parameters.labels)
    room = _OTHER_DERIVED_TYPES * _FULL_COLUMNS // max(len(columns), _FULL_COLUMNS)
    for number, column in enumerate(columns):
        sums = _sums_of(column.lines, parameters, only_copies)
        table, reads = _plan_types(states, column, sums, -1 - number, labels, room)
        types.append(table)
        from_types |= reads
        summed.update(*sums)

    # Dense rows can be added where they lie. Sparse rows, and those with parts, need the scorer.
    all_direct = states.has_weights or (weights.offsets is None and not parameters.label_parts)
    direct, listed = list[Line](), list[Line]()
    for line in derivation.node_lines:
        if line in from_types or line not in summed:  # the first line of a sum stands for all
            (direct if all_direct or line in summed else listed).append(line)
    fields = [field for column in columns for field in column.fields.values()]
    edges = None
    if lines := derivation.edge_lines:
        contexts = Contexts(derivation, lines, parameters.edges, factor=labels)
        edges = contexts.lookup(lines, fields)
    macros = [macro for line in derivation.lines for macro in line.macros]
    reach = max((abs(macro.row) for macro in macros), default=0)
    return Lookups(
        types=types,
        listed=states.lookup(listed, fields, from_types),
        direct=states.lookup(direct, fields, from_types),
        edges=edges,
        margin=min(reach, MOST_SHIFT),
        joins=reach <= MOST_SHIFT and not any(macro.anchor for macro in macros),
    )


class _Column:
    """What the types of one column of the input must hold."""

    def __init__(self) -> None:
        self.derived: list[int] = []  # the columns that macros make of it
        self.lines: list[Line] = []  # the node lines that read one cell of it, and no other
        # For the other lines, a *field* is a derived column with the literal that follows it. So
        # `%x[0,0]/%x[1,0]` is composed from two pieces, and not three. Each has a column's number.
        self.fields: dict[tuple[int, bytes], int] = {}


def _divide_lines(derivation: Derivation) -> tuple[Derivation, list[_Column]]:
    """Give each column its own lines, and rewrite the other lines to read fields."""
    sources = [source for source, *_ in derivation.recipes]
    columns = defaultdict[int, _Column](_Column)
    for derived, source in enumerate(sources):
        columns[source].derived.append(derived)
    paddings = dict(derivation.paddings)

    def on_field(macro: Macro, literal: bytes) -> Macro:
        fields = columns[sources[macro.column]].fields
        field = fields.setdefault((macro.column, literal), len(paddings))
        if field not in paddings:
            markers = paddings[macro.column]
            paddings[field] = tuple(each + literal for each in markers) if literal else markers
        return Macro(macro.row, field, macro.anchor)

    def placed(line: Line) -> Line:
        cells = {(sources[m.column], m.row, m.anchor) for m in line.macros}
        source, row, anchor = min(cells, default=(min(sources[:1], default=0), 0, 0))
        is_near = abs(row) <= MOST_SHIFT and not anchor
        if len(cells) <= 1 and is_near and source in columns and not line.on_edges:
            columns[source].lines.append(line)
            return line
        if derivation.reach > _SHORT_REACH:  # each literal would need its copy of all the markers
            return replace(line, macros=tuple(on_field(macro, b"") for macro in line.macros))
        macros = tuple(map(on_field, line.macros, line.literals[1:]))
        return Line((line.literals[0], *[b""] * len(macros)), macros, line.where)

    lines = list(map(placed, derivation.lines))
    return replace(derivation, lines=lines, paddings=paddings), list(columns.values())


def _sums_of(lines: list[Line], parameters: Parameters, only_copies: bool) -> list[list[Line]]:
    """Choose the groups of a column's own lines whose weights are summed ahead for each type."""
    if parameters.label_parts:
        return []  # sums go to the finished node scores, which have no columns for parts
    fewest = 1 if has_short_rows(parameters) else _FEWEST_SUMMED
    if only_copies:  # CRF++ has such templates too, and its order of additions is kept
        groups = [[line] for line in lines]
    else:
        groups = [list(group) for _, group in groupby(sorted(lines, key=shift_of), shift_of)]
    return [group for group in groups if len(group) >= fewest]


def _plan_types(
    states: Contexts, column: _Column, sums: list[list[Line]], source: int, labels: int, room: int
) -> tuple[TypeTable, dict[Line, Read]]:
    """Return a column's table of types, and the reads of its sums and of its other lines.

    The table keeps at most `room` types that the model does not know.
    """
    derivation, derived = states.derivation, column.derived
    recipes = [derivation.recipes[each] for each in derived]
    summed = [line for group in sums for line in group]
    unsummed = list(filterfalse(set(summed).__contains__, column.lines))
    lines = summed + unsummed
    whole = [  # the lines that read the whole cell
        number
        for number, line in enumerate(lines)
        if any(derivation.recipes[macro.column][1] in _WHOLE_CELL for macro in line.macros)
    ]
    known = max((states.table_of(lines[number]).size for number in whole), default=0)
    derives = any(name != "x" for _, name, *_ in recipes)
    reach = derivation.reach
    # The markers of the rows next to a sequence. Any beyond the template's reach are never read.
    near = range(reach - MOST_SHIFT, reach + MOST_SHIFT)
    markers = [
        derivation.paddings[each][place] if 0 <= place < 2 * reach else b""
        for place in near
        for each in derived
    ]
    table = TypeTable(
        column=recipes[0][0],
        deriver=Deriver(recipes, derivation.encoding) if derives else None,
        lookup=states.lookup(lines, derived, shifted=False),
        kept=np.array([derived.index(each) for each, _ in column.fields], np.int32),
        literals=[literal for _, literal in column.fields],
        sums=np.array(list(map(len, sums)), np.int32),
        evidence=np.array(whole, np.int32),
        markers=markers,
        known=2 * known if derives else known,  # a word in lower case has other spellings
        others=room if derives or not whole else min(room, _OTHER_COPIED_TYPES),
        labels=labels,
    )
    reads = {}
    for number, line in enumerate(unsummed):
        reads[line] = Read(source, shift_of(line), table.first_row + number, False)
    for number, (line, *_) in enumerate(sums):
        reads[line] = Read(source, shift_of(line), table.first_sum + number * labels, True)
    return table, reads
