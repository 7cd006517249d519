"""Plan how tagging finds a template's features. docs/mathematics.md has the design.

A feature's name is a *prefix*, such as `U05:`, and a *context*, such as `of/the`. Lines that differ
only in their prefix and in where they stand have the same contexts. So a table from contexts to the
rows of all those prefixes answers for all of these lines, with one look-up at each position.

A *type* is a distinct cell, such as a word. Where macros derive anything from a column, all that
depends on one of its cells alone is worked out once for each type.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from pycrfpp.features._derive import Deriver
from pycrfpp.features._table import KeyTable
from pycrfpp.features.expansion import Derivation
from pycrfpp.features.macros import Macro
from pycrfpp.features.template import Line
from pycrfpp.inference._lookup import MOST_SHIFT, Lookup, index_contexts
from pycrfpp.inference._types import TypeTable
from pycrfpp.parameters import Parameters
from pycrfpp.text.strings import Strings

_LONGEST_PREFIX = 32  # bytes; each name is tried against each length of prefix
_PREFIXES_IN_A_TABLE = 14  # a slot, with its key, then fills one cache line
_FEWEST_SUMMED = 3  # lines at one offset; a sum of two rows would not repay its memory
_WHOLE_CELL = ("x", "X", "lower")  # the macros whose features show that the model knows a type
_SPARE_TYPES = 8192  # room that a table of types has, however few the model knows

Pattern = tuple[tuple[bytes, ...], tuple[tuple[int, int, int], ...]]  # a line without its prefix
Known = tuple[int, int, int]  # a table of types, an offset from the token, and a number in a type


@dataclass(frozen=True)
class Lookups:
    """All that tagging needs to find the features of a table's tokens. Threads share it."""

    copied: list[int]  # the columns whose cells are hashed where they stand
    types: list[TypeTable]  # for the columns that macros derive from
    states: Lookup
    edges: Lookup | None  # for the edge features that read the input


def plan_lookups(derivation: Derivation, parameters: Parameters) -> Lookups:
    recipes, edge_lines = derivation.recipes, derivation.edge_lines
    node_lines = derivation.node_lines
    states = _Contexts(derivation, node_lines, parameters.states, 1, parameters.first_state_row)
    typed = sorted({column for column, name, *_ in recipes if name != "x"})
    own: dict[int, list[Line]] = {column: [] for column in typed}  # the lines that read one cell
    others: list[Line] = []
    for line in node_lines:
        cells = {(recipes[m.column][0], m.row, m.anchor) for m in line.macros}
        column, row, anchor = min(cells, default=(min(typed, default=0), 0, 0))
        alone = len(cells) <= 1 and column in own and abs(row) <= MOST_SHIFT and not anchor
        (own[column] if alone else others).append(line)

    # The other lines compose their contexts from these derived columns, copied ones first.
    read = sorted({macro.column for line in others + edge_lines for macro in line.macros})
    copied = [derived for derived in read if recipes[derived][0] not in own]
    columns, types, known = list(copied), [], dict[Line, Known | None]()
    for number, (column, lines) in enumerate(own.items()):
        kept = [derived for derived in read if recipes[derived][0] == column]
        table, unsummed = _plan_types(states, column, lines, kept, parameters)
        known |= dict.fromkeys(lines)
        known |= {line: (number, _shift_of(line), place) for line, place in unsummed.items()}
        types.append(table)
        columns += kept
    edges = None
    if edge_lines:
        contexts = _Contexts(derivation, edge_lines, parameters.edges, len(parameters.labels), 0)
        edges = contexts.lookup(edge_lines, columns)
    remaining = [line for line in node_lines if known.get(line, True)]
    lookup = states.lookup(remaining, columns, known)
    return Lookups([recipes[derived][0] for derived in copied], types, lookup, edges)


class _Contexts:
    """The tables of contexts for one kind of feature. Feature n has the row base + factor * n."""

    def __init__(
        self, derivation: Derivation, lines: list[Line], names: Strings, factor: int, base: int
    ) -> None:
        self.derivation = derivation
        self._prefixes = _prefixes_of([line.literals[0] for line in lines])
        self._places: dict[bytes, tuple[int, int]] = {}  # a prefix's table, and its place in a slot
        widths, open_tables = Counter[int](), dict[Pattern, int]()
        for line in lines:
            prefix, pattern = self._split(line)
            if prefix not in self._places:
                table = open_tables.get(pattern)
                if table is None or widths[table] == _PREFIXES_IN_A_TABLE:
                    table = open_tables[pattern] = len(widths)
                self._places[prefix] = table, widths[table]
                widths[table] += 1
        self._tables = index_contexts(names, self._places, list(widths.values()), factor, base)

    def _split(self, line: Line) -> tuple[bytes, Pattern]:
        prefix, shift = self._prefixes[line.literals[0]], _shift_of(line)
        literals = (line.literals[0][len(prefix) :], *line.literals[1:])
        macros = tuple(
            (m.row - (0 if m.anchor else shift), m.column, m.anchor) for m in line.macros
        )
        return prefix, (literals, macros)

    def table_of(self, line: Line) -> KeyTable:
        return self._tables[self._places[self._prefixes[line.literals[0]]][0]]

    def lookup(
        self,
        lines: list[Line],
        columns: list[int],
        known: dict[Line, Known | None] | None = None,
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
            if known and (place := known.get(line)):
                reads.append((-1 - place[0], *place[1:]))
                continue
            prefix, pattern = self._split(line)
            (table, number), shift = self._places[prefix], _shift_of(line) * shifted
            zone = (shift + MOST_SHIFT) // (2 * MOST_SHIFT + 1)  # lines far apart share no probe
            probe = probes.setdefault((pattern, table, zone), len(probes))
            if probe == len(shifts):
                shifts.append([])
            shifts[probe].append(shift)
            reads.append((probe, shift, number))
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
    states: _Contexts, column: int, lines: list[Line], kept: list[int], parameters: Parameters
) -> tuple[TypeTable, dict[Line, int]]:
    """Plan a column's table of types, which holds these lines' rows and some derived cells.

    Also return the lines whose weights are not summed ahead, each with its place in a type.
    """
    derivation = states.derivation
    derived = [number for number, recipe in enumerate(derivation.recipes) if recipe[0] == column]
    # Sums are added to the finished node scores, which no longer have columns for labels' parts.
    counts = Counter(map(_shift_of, [] if parameters.label_parts else lines))
    summed = {row: count for row, count in sorted(counts.items()) if count >= _FEWEST_SUMMED}
    lines = sorted(lines, key=lambda line: (_shift_of(line) not in summed, _shift_of(line)))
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
        kept=np.array([derived.index(each) for each in kept], np.int32),
        sums=np.array(list(summed.items()), np.int32).reshape(-1, 2),
        evidence=np.array(whole, np.int32),
        markers=Strings.of(markers),
        # Twice the known types, since a word that is known in lower case has other spellings.
        room=2 * max((states.table_of(lines[n]).size for n in whole), default=0) + _SPARE_TYPES,
        labels=len(parameters.labels),
    )
    first = sum(summed.values())
    return table, {line: table.first_row + n for n, line in enumerate(lines) if n >= first}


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
