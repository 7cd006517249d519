"""Template expansion. A template is compiled to a plan, which yields keys and builds no strings."""

from collections.abc import Sequence

import numpy as np

from pycrfpp.arrays import offsets_of
from pycrfpp.features._keys import Plan
from pycrfpp.features.corpus import Batch, Mentions
from pycrfpp.features.template import Line, Template
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table


class Expander:
    """Names the features of tables whose rows have all the columns that the template reads."""

    def __init__(self, template: Template, encoding: str | None) -> None:
        edge_lines = [line for line in template.lines if line.on_edges and line.macros]
        self._states = _compile([line for line in template.lines if not line.on_edges], False)
        self._edges = _compile(edge_lines, True) if edge_lines else None

    def expand(self, table: Table) -> Batch:
        edges = self._edges and _mentions(self._edges, table)
        return Batch(
            table.sequences, _mentions(self._states, table), edges, has_text=table.has_text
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
    offsets = np.arange(table.tokens + 1, dtype=np.int64)
    offsets *= plan.lines
    return Mentions(offsets, plan.keys(table), None, lambda new: Strings(*plan.spell(table, new)))
