"""Plan the look-ups of template lines in tables of contexts. lookup.py has the terms."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from pycrfpp.features.expansion import Derivation
from pycrfpp.features.macros import Macro
from pycrfpp.features.template import Line
from pycrfpp.inference._contexts import ContextTable, index_contexts
from pycrfpp.inference._lookup import MOST_SHIFT, Lookup
from pycrfpp.parameters.weights import Weights
from pycrfpp.text.strings import Strings

_LONGEST_PREFIX = 32  # bytes; each name is tried against each length of prefix
_PREFIXES_IN_A_TABLE = 13  # a record of rows then fills one cache line

Pattern = tuple[tuple[bytes, ...], tuple[tuple[int, int, int], ...]]  # a line without its prefix


class Read(NamedTuple):
    """Where a line's feature is found."""

    source: int  # a probe's number, or -1 - k for table of types k
    shift: int  # the offset from the token at which the source is read
    word: int  # the place in the source's record, in words of 32 bits
    has_weights: bool  # whether the weights start there, and not the number of their row


class Contexts:
    """The tables of contexts for one kind of feature.

    Feature n has the row base + factor * n. If `weights` are given, the tables hold those rows.
    """

    def __init__(
        self,
        derivation: Derivation,
        lines: list[Line],
        names: Strings,
        *,
        factor: int = 1,
        base: int = 0,
        weights: Weights | None = None,
    ) -> None:
        self.derivation, self.has_weights = derivation, weights is not None
        self._prefixes = _prefixes_of([line.literals[0] for line in lines])
        self._places: dict[bytes, tuple[int, int]] = {}  # a prefix's table, and its number there
        # How many prefixes each table has, and the table that each pattern is filling.
        widths, open_tables = Counter[int](), dict[Pattern, int]()
        for line in lines:
            prefix, pattern = self._split(line)
            if prefix not in self._places:
                table = open_tables.get(pattern)
                if table is None or widths[table] == _PREFIXES_IN_A_TABLE:
                    table = open_tables[pattern] = len(widths)
                self._places[prefix] = table, widths[table]
                widths[table] += 1
        sizes = list(widths.values())
        self._tables = index_contexts(names, self._places, sizes, factor, base, weights)

    def _split(self, line: Line) -> tuple[bytes, Pattern]:
        prefix, shift = self._prefixes[line.literals[0]], shift_of(line)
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
        from_types: Mapping[Line, Read] | None = None,
        shifted: bool = True,
    ) -> Lookup:
        """Plan to find these lines' features, in this order, from the cells of some columns.

        The lines in `from_types` need no probe. Unless `shifted`, all lines are taken to stand at
        offset 0.
        """
        probes: dict[tuple[Pattern, int, int], int] = {}
        shifts: list[list[int]] = []
        reads = []
        for line in lines:
            if from_types and (read := from_types.get(line)):
                reads.append(read)
                continue
            prefix, pattern = self._split(line)
            (table, number), shift = self._places[prefix], shift_of(line) * shifted
            zone = (shift + MOST_SHIFT) // (2 * MOST_SHIFT + 1)  # lines far apart share no probe
            probe = probes.setdefault((pattern, table, zone), len(probes))
            if probe == len(shifts):
                shifts.append([])
            shifts[probe].append(shift)
            word = self._tables[table].first_word + number * self._tables[table].step
            reads.append(Read(probe, shift, word, self.has_weights))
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


def shift_of(line: Line) -> int:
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
