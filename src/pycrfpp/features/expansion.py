"""Template expansion. A template is compiled to a plan, which yields keys and builds no strings."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pycrfpp.errors import Notice
from pycrfpp.features._derive import Deriver
from pycrfpp.features._keys import Plan
from pycrfpp.features.corpus import Batch, Mentions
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


class Expander:
    """Names the features of tables whose rows have all the columns that the template reads.

    If any macro does more than copy its cell, each result becomes a column of a derived table,
    and the plan copies from that.
    """

    def __init__(self, template: Template, encoding: str | None) -> None:
        lines: Sequence[Line] = template.lines
        macros = [macro for line in lines for macro in line.macros]
        reach = WAPITI_REACH if template.wapiti else max([0] + [abs(m.row) for m in macros])
        markers = tuple(marker(d, template.wapiti) for d in range(-reach, reach + 1) if d)
        paddings = {macro.column: markers for macro in macros}
        self._deriver = None
        self._assumes_utf8 = encoding is None and not template.wapiti
        if template.transforms_cells:
            # Read as ASCII, each byte above 127 is a character in no class, as it is to Wapiti.
            encoding = "ascii" if template.wapiti else encoding or "utf-8"
            recipes, lines = _as_copies(lines, encoding)
            self._deriver = Deriver(recipes, encoding)
            paddings = dict.fromkeys(range(len(recipes)), markers)
            if template.wapiti:
                paddings = _derived_markers(recipes, markers, encoding)
        edge_lines = [line for line in lines if line.on_edges and line.macros]
        node_lines = [line for line in lines if not line.on_edges]
        self._states = _compile(node_lines, paddings, reach, False)
        self._edges = _compile(edge_lines, paddings, reach, True) if edge_lines else None

    def expand(self, table: Table) -> Batch:
        if self._deriver:
            text, cells, rows, undecoded = self._deriver.derive(table)
            if undecoded >= 0 and self._assumes_utf8:
                self._assumes_utf8 = False  # once is enough
                _notice_undecoded(table, undecoded)
            table = Table(text, cells, rows, table.sequences, table.has_text)
        edges = self._edges and _mentions(self._edges, table)
        return Batch(
            table.sequences, _mentions(self._states, table), edges, has_text=table.has_text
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
    copies = [replace(line, macros=tuple(map(copying, line.macros))) for line in lines]
    return recipes, copies


def _derived_markers(recipes: list[Recipe], markers: tuple[bytes, ...], encoding: str) -> Paddings:
    """Wapiti applies a macro to a marker as to any token: %m[-1,0,"^.."] starts with `_x`."""
    deriver = Deriver([(0, *recipe[1:]) for recipe in recipes], encoding)
    table = Table.of([markers])
    derived = Table(*deriver.derive(table)[:3], table.sequences)
    return {column: tuple(derived.column(column)) for column in range(len(recipes))}


def _notice_undecoded(table: Table, token: int) -> None:
    warnings.warn(
        f"{table.where(token)}: {shown(b' '.join(table.row(token)))} is not UTF-8, so the "
        "template's macros cannot tell its characters. Give --encoding (encoding=)",
        Notice,
        stacklevel=3,
    )


def _compile(lines: Sequence[Line], paddings: Paddings, reach: int, on_edges: bool) -> Plan:
    macros = [macro for line in lines for macro in line.macros]
    slots = {column: slot for slot, column in enumerate(sorted({m.column for m in macros}))}
    literals = [line.literals[0] for line in lines]
    literals += [literal for line in lines for literal in line.literals[1:]]
    middles = {}  # columns with the same padding share its literals
    for padding in dict.fromkeys(paddings[column] for column in slots):
        middles[padding] = len(literals) + reach
        literals += padding
    middle_of = {column: middles[paddings[column]] for column in slots}
    steps = [(m.row, m.anchor, slots[m.column], middle_of[m.column]) for m in macros]
    return Plan(
        columns=np.array(list(slots), np.int32),
        first_steps=offsets_of([len(line.macros) for line in lines]).astype(np.int32),
        steps=np.array(steps, np.int32).reshape(-1, 4),
        literals=Strings.of(literals),
        reach=reach,
        on_edges=on_edges,
    )


def _mentions(plan: Plan, table: Table) -> Mentions:
    return Mentions(*plan.keys(table), None, lambda new: Strings(*plan.spell(table, new)))
