"""Template expansion. A template is compiled to a plan, which yields keys and builds no strings."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pycrfpp.errors import Notice
from pycrfpp.features._derive import Deriver
from pycrfpp.features._keys import Plan
from pycrfpp.features.corpus import Batch, Mentions
from pycrfpp.features.macros import Function, Macro
from pycrfpp.features.patterns import Pattern, compile_pattern
from pycrfpp.features.template import Line, Template
from pycrfpp.support.arrays import offsets_of
from pycrfpp.text.encodings import shown, to_text
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table


class Expander:
    """Names the features of tables whose rows have all the columns that the template reads.

    If any macro does more than copy its cell, each result becomes a column of a derived table,
    and the plan copies from that.
    """

    def __init__(self, template: Template, encoding: str | None) -> None:
        lines: Sequence[Line] = template.lines
        self._deriver = None
        self._assumes_utf8 = encoding is None
        if template.reads_characters:
            self._deriver, lines = _as_copies(lines, encoding or "utf-8")
        edge_lines = [line for line in lines if line.on_edges and line.macros]
        self._states = _compile([line for line in lines if not line.on_edges], False)
        self._edges = _compile(edge_lines, True) if edge_lines else None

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


def _as_copies(lines: Sequence[Line], encoding: str) -> tuple[Deriver, list[Line]]:
    """Return what derives the table, and lines that give the same names by copying from it."""
    needed = dict.fromkeys((m.column, m.function) for line in lines for m in line.macros)
    columns = {need: number for number, need in enumerate(sorted(needed, key=lambda n: n[0]))}

    def pattern(function: Function) -> Pattern | None:
        text = function.pattern
        return None if text is None else compile_pattern(to_text(text, encoding))

    def copying(macro: Macro) -> Macro:
        return Macro(macro.row, columns[macro.column, macro.function], macro.anchor)

    recipes = [(column, each.name, each.length, pattern(each)) for column, each in columns]
    copies = [replace(line, macros=tuple(map(copying, line.macros))) for line in lines]
    return Deriver(recipes, encoding), copies


def _notice_undecoded(table: Table, token: int) -> None:
    warnings.warn(
        f"{table.where(token)}: {shown(b' '.join(table.row(token)))} is not UTF-8, so the "
        "template's macros cannot tell its characters. Give --encoding (encoding=)",
        Notice,
        stacklevel=3,
    )


def _compile(lines: Sequence[Line], on_edges: bool) -> Plan:
    macros = [macro for line in lines for macro in line.macros]
    slots = {column: slot for slot, column in enumerate(sorted({m.column for m in macros}))}
    reach = max((abs(macro.row) for macro in macros), default=0)
    literals = [line.literals[0] for line in lines]
    literals += [literal for line in lines for literal in line.literals[1:]]
    literals += [b"_B%+d" % distance for distance in range(-reach, reach + 1) if distance]
    steps = [(macro.row, macro.anchor, slots[macro.column]) for macro in macros]
    return Plan(
        columns=np.array(list(slots), np.int32),
        first_steps=offsets_of([len(line.macros) for line in lines]).astype(np.int32),
        steps=np.array(steps, np.int32).reshape(-1, 3),
        literals=Strings.of(literals),
        padding=len(literals) - reach,
        on_edges=on_edges,
    )


def _mentions(plan: Plan, table: Table) -> Mentions:
    return Mentions(*plan.keys(table), None, lambda new: Strings(*plan.spell(table, new)))
