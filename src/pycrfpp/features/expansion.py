"""Template expansion. A template is compiled to a plan, which yields keys and builds no strings."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pycrfpp.errors import Notice
from pycrfpp.features._derive import Deriver
from pycrfpp.features._keys import Plan
from pycrfpp.features.corpus import Batch, FeatureKeys
from pycrfpp.features.macros import WAPITI_REACH, Function, Macro, marker
from pycrfpp.features.patterns import Pattern, compile_pattern
from pycrfpp.features.template import Line, Template
from pycrfpp.support.arrays import offsets_of
from pycrfpp.text.encodings import shown, to_text
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

Recipe = tuple[int, str, int | None, Pattern | None]  # a column; a macro's name, length and pattern
# For each column, what stands for the rows outside the sequence: those before it, then those after.
Paddings = dict[int, tuple[bytes, ...]]


@dataclass(frozen=True)
class Derivation:
    """A template rewritten as lines that only copy cells, from the columns of a derived table.

    The derived table has a column for each distinct thing that a macro makes of a column. So
    `%lower[-1,0]` and `%lower[1,0]` read one derived column, and `%suffix[0,0,2]` another.
    """

    recipes: list[Recipe]  # for each derived column
    lines: list[Line]
    paddings: Paddings
    reach: int  # rows further outside the sequence than this have the same marker
    encoding: str  # in which macros read characters

    @classmethod
    def of(cls, template: Template, encoding: str | None) -> "Derivation":
        # Read as ASCII, each byte above 127 is a character in no class, as it is to Wapiti.
        encoding = "ascii" if template.wapiti else encoding or "utf-8"
        recipes, lines = _as_copies(template.lines, encoding)
        rows = [abs(macro.row) for line in lines for macro in line.macros]
        reach = WAPITI_REACH if template.wapiti else max(rows, default=0)
        markers = tuple(marker(d, template.wapiti) for d in range(-reach, reach + 1) if d)
        paddings = dict.fromkeys(range(len(recipes)), markers)
        if template.wapiti and template.transforms_cells:
            paddings = _derived_markers(recipes, markers, encoding)
        return cls(recipes, lines, paddings, reach, encoding)

    @property
    def node_lines(self) -> list[Line]:
        return [line for line in self.lines if not line.on_edges]

    @property
    def edge_lines(self) -> list[Line]:
        """Those that read the input."""
        return [line for line in self.lines if line.on_edges and line.macros]

    def plan(self, lines: Sequence[Line], columns: dict[int, int], on_edges: bool = False) -> Plan:
        """Compile lines that read some derived columns, each of which is a column of the input."""
        slots = {column: slot for slot, column in enumerate(columns)}
        literals = [line.literals[0] for line in lines]
        literals += [literal for line in lines for literal in line.literals[1:]]
        middles = {}  # columns with the same padding share its literals
        for padding in dict.fromkeys(self.paddings[column] for column in slots):
            middles[padding] = len(literals) + self.reach
            literals += padding
        middle_of = {column: middles[self.paddings[column]] for column in slots}
        macros = [macro for line in lines for macro in line.macros]
        steps = [(m.row, m.anchor, slots[m.column], middle_of[m.column]) for m in macros]
        return Plan(
            columns=np.array(list(columns.values()), np.int32),
            first_steps=offsets_of([len(line.macros) for line in lines]).astype(np.int32),
            steps=np.array(steps, np.int32),
            literals=Strings.of(literals),
            reach=self.reach,
            on_edges=on_edges,
        )


class Expander:
    """Names the features of tables whose rows have all the columns that the template reads."""

    def __init__(self, template: Template, encoding: str | None) -> None:
        self.derivation = Derivation.of(template, encoding)
        self._derives = template.transforms_cells  # or else the plans read the table itself
        self._assumes_utf8 = encoding is None and not template.wapiti

    @cached_property
    def _deriver(self) -> Deriver:
        return Deriver(self.derivation.recipes, self.derivation.encoding)

    @cached_property
    def _plans(self) -> tuple[Plan, Plan | None]:
        derivation = self.derivation

        def plan(lines: list[Line], on_edges: bool) -> Plan:
            read = sorted({macro.column for line in lines for macro in line.macros})
            columns = {c: c if self._derives else derivation.recipes[c][0] for c in read}
            return derivation.plan(lines, columns, on_edges)

        edge_lines = derivation.edge_lines
        return plan(derivation.node_lines, False), plan(edge_lines, True) if edge_lines else None

    def expand(self, table: Table) -> Batch:
        if self._derives:
            text, cells, rows, undecoded = self._deriver.derive(table)
            if undecoded >= 0:
                self.notice_undecoded(table, undecoded)
            table = Table(text, cells, rows, table.sequences, table.has_text)
        states, edges = self._plans
        return Batch(
            table.sequences,
            _feature_keys(states, table),
            edges and _feature_keys(edges, table),
            has_text=table.has_text,
        )

    def notice_undecoded(self, table: Table, token: int) -> None:
        """Warn that a token did not decode, if nobody named the encoding."""
        if self._assumes_utf8:
            self._assumes_utf8 = False  # once is enough
            warnings.warn(
                f"{table.where(token)}: {shown(b' '.join(table.row(token)))} is not UTF-8, so the "
                "template's macros cannot tell its characters. Give --encoding (encoding=)",
                Notice,
                stacklevel=3,
            )


def _as_copies(lines: Sequence[Line], encoding: str) -> tuple[list[Recipe], list[Line]]:
    """Return the derived table's columns, and lines that give the same names by copying from it."""
    needed = dict.fromkeys((m.column, m.function) for line in lines for m in line.macros)
    columns = {need: number for number, need in enumerate(sorted(needed, key=lambda n: n[0]))}

    def pattern(function: Function) -> Pattern | None:
        text = function.pattern
        return None if text is None else compile_pattern(to_text(text, encoding))

    def copying(macro: Macro) -> Macro:
        return Macro(macro.row, columns[macro.column, macro.function], macro.anchor)

    recipes = [(column, each.name, each.length, pattern(each)) for column, each in columns]
    copies = [Line(line.literals, tuple(map(copying, line.macros)), line.where) for line in lines]
    return recipes, copies


def _derived_markers(recipes: list[Recipe], markers: tuple[bytes, ...], encoding: str) -> Paddings:
    """Wapiti applies a macro to a marker as to any token: %m[-1,0,"^.."] starts with `_x`."""
    deriver = Deriver([(0, *recipe[1:]) for recipe in recipes], encoding)
    table = Table.of([markers])
    derived = Table(*deriver.derive(table)[:3], table.sequences)
    return {column: tuple(derived.column(column)) for column in range(len(recipes))}


def _feature_keys(plan: Plan, table: Table) -> FeatureKeys:
    return FeatureKeys(*plan.keys(table), None, lambda new: Strings(*plan.spell(table, new)))
