"""Plan how tagging finds a template's features. docs/mathematics.md has the design.

A feature's name is a *prefix*, such as `U05:`, and a *context*, such as `of/the`. Lines that differ
only in their prefix and in where they stand have the same contexts. So a table from contexts to the
rows of all those prefixes answers for all of these lines, with one look-up at each position.

A *type* is a distinct cell, such as a word. All that depends on one cell alone is worked out once
for each type.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import filterfalse

import numpy as np

from pycrfpp.features._derive import Deriver
from pycrfpp.features.expansion import Derivation
from pycrfpp.features.macros import Macro
from pycrfpp.features.template import Line
from pycrfpp.inference._contexts import ContextTable, index_contexts
from pycrfpp.inference._lookup import MOST_SHIFT, Lookup
from pycrfpp.inference._types import TypeTable
from pycrfpp.parameters import Parameters
from pycrfpp.parameters.weights import Weights
from pycrfpp.text.strings import Strings

_LONGEST_PREFIX = 32  # bytes; each name is tried against each length of prefix
_PREFIXES_IN_A_TABLE = 13  # a record of rows then fills one cache line
_FEWEST_SUMMED = 3  # lines at one offset; a sum of two long rows would not repay its memory
_SHORT_ROW = 8  # labels, up to which records hold weights, and not the numbers of their rows
_WHOLE_CELL = ("x", "X", "lower")  # the macros whose features show that the model knows a type

Pattern = tuple[tuple[bytes, ...], tuple[tuple[int, int, int], ...]]  # a line without its prefix
Field = tuple[int, bytes]  # a derived column, and the literal that follows it in a context
Read = tuple[int, int, int, bool]  # see `Lookup`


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
    recipes = derivation.recipes
    own: dict[int, list[Line]] = {column: [] for column, *_ in recipes}  # they read one cell
    for line in derivation.node_lines:
        cells = {(recipes[m.column][0], m.row, m.anchor) for m in line.macros}
        column, row, anchor = min(cells, default=(min(own, default=0), 0, 0))
        if len(cells) <= 1 and column in own and abs(row) <= MOST_SHIFT and not anchor:
            own[column].append(line)
    derivation, fields = _with_fields(derivation, {line for each in own.values() for line in each})
    node_lines, edge_lines = derivation.node_lines, derivation.edge_lines
    held = weights if has_short_rows(parameters) else None
    first_row = parameters.first_state_row
    states = _Contexts(derivation, node_lines, parameters.states, 1, first_row, held)

    is_direct = states.holds_weights or (weights.offsets is None and not parameters.label_parts)
    types, slots, reads = [], list[int](), dict[Line, Read | None]()
    for number, (column, lines) in enumerate(own.items()):
        kept = {new: field for field, new in fields.items() if recipes[field[0]][0] == column}
        sums = _sums_of(lines, derivation, parameters)
        table, places = _plan_types(states, column, lines, sums, [*kept.values()], parameters)
        reads |= dict.fromkeys(lines)
        reads |= {line: (-1 - number, _shift_of(line), *place) for line, place in places.items()}
        types.append(table)
        slots += kept
    remaining = [line for line in node_lines if reads.get(line, True)]
    direct = [line for line in remaining if is_direct or ((read := reads.get(line)) and read[3])]
    listed = list(filterfalse(set(direct).__contains__, remaining))
    edges = None
    if edge_lines:
        contexts = _Contexts(derivation, edge_lines, parameters.edges, len(parameters.labels), 0)
        edges = contexts.lookup(edge_lines, slots)
    macros = [macro for line in derivation.lines for macro in line.macros]
    reach = max((abs(macro.row) for macro in macros), default=0)
    return Lookups(
        types=types,
        listed=states.lookup(listed, slots, reads),
        direct=states.lookup(direct, slots, reads),
        edges=edges,
        margin=min(reach, MOST_SHIFT),
        joins=reach <= MOST_SHIFT and not any(macro.anchor for macro in macros),
    )


def _with_fields(derivation: Derivation, own: set[Line]) -> tuple[Derivation, dict[Field, int]]:
    """Rewrite the other lines to read new columns, each of a cell and the literal after it.

    Types keep the hashes of those. So `%x[0,0]/%x[1,0]` is composed from two pieces, not three.
    """
    fields: dict[Field, int] = {}

    def rewritten(line: Line) -> Line:
        macros = []
        for macro, literal in zip(line.macros, line.literals[1:], strict=True):
            new = fields.setdefault((macro.column, literal), len(derivation.recipes) + len(fields))
            macros.append(Macro(macro.row, new, macro.anchor))
        return Line((line.literals[0], *[b""] * len(macros)), tuple(macros), line.where)

    lines = [line if line in own else rewritten(line) for line in derivation.lines]
    paddings = {
        new: tuple(marker + literal for marker in derivation.paddings[derived])
        for (derived, literal), new in fields.items()
    }
    return replace(derivation, lines=lines, paddings=derivation.paddings | paddings), fields


def _sums_of(lines: list[Line], derivation: Derivation, parameters: Parameters) -> list[list[Line]]:
    """Choose the groups of a column's own lines whose weights are summed ahead for each type."""
    if parameters.label_parts:
        return []  # sums go to the finished node scores, which have no columns for parts
    is_short = has_short_rows(parameters)
    if all(name == "x" for _, name, *_ in derivation.recipes):  # CRF++'s order of additions holds
        return [[line] for line in lines] if is_short else []
    shifts = sorted(set(map(_shift_of, lines)))
    groups = [[line for line in lines if _shift_of(line) == shift] for shift in shifts]
    return [group for group in groups if is_short or len(group) >= _FEWEST_SUMMED]


class _Contexts:
    """The tables of contexts for one kind of feature.

    Feature n has the row base + factor * n. If `weights` are given, the tables hold those rows.
    """

    def __init__(
        self,
        derivation: Derivation,
        lines: list[Line],
        names: Strings,
        factor: int,
        base: int,
        weights: Weights | None = None,
    ) -> None:
        self.derivation, self.holds_weights = derivation, weights is not None
        self._prefixes = _prefixes_of([line.literals[0] for line in lines])
        self._places: dict[bytes, tuple[int, int]] = {}  # a prefix's table, and its number there
        widths, open_tables = Counter[int](), dict[Pattern, int]()
        for line in lines:
            prefix, pattern = self._split(line)
            if prefix not in self._places:
                table = open_tables.get(pattern)
                if table is None or widths[table] == _PREFIXES_IN_A_TABLE:
                    table = open_tables[pattern] = len(widths)
                self._places[prefix] = table, widths[table]
                widths[table] += 1
        self._tables = index_contexts(
            names, self._places, [*widths.values()], factor, base, weights
        )

    def _split(self, line: Line) -> tuple[bytes, Pattern]:
        prefix, shift = self._prefixes[line.literals[0]], _shift_of(line)
        literals = (line.literals[0][len(prefix) :], *line.literals[1:])
        macros = tuple(
            (m.row - (0 if m.anchor else shift), m.column, m.anchor) for m in line.macros
        )
        return prefix, (literals, macros)

    def table_of(self, line: Line) -> ContextTable:
        return self._tables[self._places[self._prefixes[line.literals[0]]][0]]

    def lookup(
        self,
        lines: list[Line],
        columns: list[int],
        known: Mapping[Line, Read | None] | None = None,
        shifted: bool = True,
    ) -> Lookup:
        """Plan to find these lines' rows, in this order, from the cells of some derived columns.

        The `known` lines are read from types instead. Unless `shifted`, all lines are taken to
        stand at offset 0.
        """
        probes: dict[tuple[Pattern, int, int], int] = {}
        shifts: list[list[int]] = []
        reads = []
        for line in lines:
            if known and (read := known.get(line)):
                reads.append(read)
                continue
            prefix, pattern = self._split(line)
            (table, number), shift = self._places[prefix], _shift_of(line) * shifted
            zone = (shift + MOST_SHIFT) // (2 * MOST_SHIFT + 1)  # lines far apart share no probe
            probe = probes.setdefault((pattern, table, zone), len(probes))
            if probe == len(shifts):
                shifts.append([])
            shifts[probe].append(shift)
            word = self._tables[table].first_word + number * self._tables[table].step
            reads.append((probe, shift, word, self.holds_weights))
        patterns = [
            Line(literals, tuple(Macro(*macro) for macro in macros), "")
            for (literals, macros), _, _ in probes
        ]
        return Lookup(
            self.derivation.plan(patterns, {column: column for column in columns}),
            [self._tables[table] for _, table, _ in probes],
            [(min(each), max(each)) for each in shifts],
            reads,
        )


def _plan_types(
    states: _Contexts,
    column: int,
    lines: list[Line],
    sums: list[list[Line]],
    fields: list[Field],
    parameters: Parameters,
) -> tuple[TypeTable, dict[Line, tuple[int, bool]]]:
    """Plan a column's table of types, which answers for these lines and holds some fields.

    Also return where a type has each line's row or, for the first line of a sum, that sum.
    """
    derivation, labels = states.derivation, len(parameters.labels)
    derived = [number for number, recipe in enumerate(derivation.recipes) if recipe[0] == column]
    summed = [line for group in sums for line in group]
    unsummed = list(filterfalse(set(summed).__contains__, lines))
    lines = summed + unsummed
    whole = [
        number
        for number, line in enumerate(lines)
        if any(derivation.recipes[macro.column][1] in _WHOLE_CELL for macro in line.macros)
    ]
    reach = derivation.reach
    near = range(reach - MOST_SHIFT, reach + MOST_SHIFT)  # those beyond the reach are never read
    markers = [
        derivation.paddings[each][place] if 0 <= place < 2 * reach else b""
        for place in near
        for each in derived
    ]
    table = TypeTable(
        column=column,
        deriver=Deriver([derivation.recipes[each] for each in derived], derivation.encoding),
        lookup=states.lookup(lines, derived, shifted=False),
        kept=np.array([derived.index(each) for each, _ in fields], np.int32),
        literals=[literal for _, literal in fields],
        sums=np.array(list(map(len, sums)), np.int32),
        evidence=np.array(whole, np.int32),
        markers=Strings.of(markers),
        # Twice the known types, since a word that is known in lower case has other spellings.
        room=2 * max((states.table_of(lines[n]).size for n in whole), default=0),
        labels=labels,
    )
    places = {line: (table.first_row + n, False) for n, line in enumerate(unsummed)}
    places |= {group[0]: (table.first_sum + n * labels, True) for n, group in enumerate(sums)}
    return table, places


def _shift_of(line: Line) -> int:
    """Return where a line stands: the offset of its first macro that moves with the token."""
    return next((macro.row for macro in line.macros if not macro.anchor), 0)


def _prefixes_of(starts: list[bytes]) -> dict[bytes, bytes]:
    """Choose a prefix of each line's first literal, such that no prefix begins with another.

    A name can then be split in only one way, whichever line spelled it. That keeps CRF++'s rule
    that a feature is its expanded string: `U1%x[0,0]` and `U12%x[1,0]` both get the prefix `U1`.
    """
    prefixes, last = {}, b""
    for start in sorted(starts):
        if not (last and start.startswith(last)):
            last = start[:_LONGEST_PREFIX]
        prefixes[start] = last
    return prefixes
