"""Move a model between CRF++'s rules for templates and Wapiti's, where the two agree.

A `%x` macro that reads outside the sequence gives a marker, such as `_B-2` in CRF++ and `_x-2` in
Wapiti. The markers are part of the features' names, so those have to be rewritten.
"""

import re
from dataclasses import replace

import numpy as np

from pycrfpp.errors import ModelError
from pycrfpp.features.index import Index
from pycrfpp.features.macros import WAPITI_REACH, marker
from pycrfpp.features.template import WAPITI_LINE, Template
from pycrfpp.parameters import Parameters
from pycrfpp.text.strings import Strings

_DISTANCES = [distance for distance in range(-WAPITI_REACH, WAPITI_REACH + 1) if distance]


def obstacle(template: Template) -> str | None:
    """Say why a template would not give the same features under the other rules."""
    for line in template.lines:
        if not all(macro.copies for macro in line.macros):
            return f"{line} has a macro other than %x, which Wapiti lacks or computes on bytes"
        if any(abs(macro.row) > WAPITI_REACH for macro in line.macros):
            return f"{line} reads beyond {WAPITI_REACH} rows, where Wapiti has only one marker"
    return None


def converted(parameters: Parameters, *, wapiti: bool) -> Parameters:
    """Return the same model under Wapiti's rules, or under CRF++'s. It must have no `obstacle`."""
    template = parameters.template
    if template is None or template.wapiti == wapiti:
        return parameters
    markers = {marker(each, not wapiti): marker(each, wapiti) for each in _DISTANCES}
    return replace(
        parameters,
        template=Template.of_model([WAPITI_LINE] * wapiti + [*map(bytes, template.lines)]),
        states=_renamed(parameters.states, template, markers),
        edges=_renamed(parameters.edges, template, markers),
    )


def _renamed(names: Strings, template: Template, markers: dict[bytes, bytes]) -> Strings:
    """Replace the markers that are a macro's whole result, and not part of a longer token."""
    old = b"(%s)" % b"|".join(map(re.escape, markers))
    surroundings = {  # the literals on either side of a macro, and whether they end the name
        (line.literals[at], line.literals[at + 1], at + 1 == len(line.macros))
        for line in template.lines
        for at, macro in enumerate(line.macros)
        if macro.row
    }
    text = names.text.copy()
    for found in re.finditer(old, names.text.data):
        start, stop = found.span()
        number = int(np.searchsorted(names.offsets, start, "right")) - 1
        first, last = names.offsets[number : number + 2]
        head, tail = names.text[first:start].tobytes(), names.text[stop:last].tobytes()
        if stop <= last and any(
            head.endswith(before) and (tail == after if final else tail.startswith(after))
            for before, after, final in surroundings
        ):
            text.data[start:stop] = markers[found[0]]  # the two have the same length
    renamed = Strings(text, names.offsets)
    if Index.of(renamed).size < len(renamed):
        example = markers[marker(-1, template.wapiti)].decode()
        raise ModelError(f"the model has a token such as {example}, which would become a marker")
    return renamed
