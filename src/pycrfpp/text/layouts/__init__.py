"""A module for each layout of files. To add one, subclass `base.Layout` and name it here."""

from importlib import import_module

from pycrfpp.text.dialect import Dialect, Needs
from pycrfpp.text.layouts.base import Layout

# Each is imported when it is first used, from the module of its name.
_CLASSES = {
    "columns": "Columns",
    "conllu": "Conllu",
    "crfsuite": "Crfsuite",
    "jsonl": "JsonLines",
    "segmented": "Segmented",
    "slashed": "Slashed",
    "spans": "Spans",
    "tagged": "TaggedColumns",
}


def layout_for(dialect: Dialect, needs: Needs) -> type[Layout]:
    name = dialect.layout_name
    if name == "columns" and needs.labels == "tagged":
        name = "tagged"
    layout: type[Layout] = getattr(import_module(f"{__name__}.{name}"), _CLASSES[name])
    return layout
