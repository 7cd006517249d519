"""Read the pickles that release 0.1.0 made.

Today's pickles hold a model file's bytes and public names. Those of 0.1.0 name internal classes,
and hold their fields as they were then. This module alone knows those fields. It imports nothing
from the package, and turns them into what a model file holds.

| Module in `pycrfpp`  | Classes                | State in the pickle                |
|----------------------|------------------------|------------------------------------|
| `parameters`         | `Parameters`           | a dict of fields                   |
| `parameters.weights` | `Weights`              | a list of fields                   |
| `text.strings`       | `Strings`              | a list of fields                   |
| `features.template`  | `Line`                 | a dict of fields                   |
| `features.macros`    | `Macro`, `Function`    | a dict of fields                   |
| `inference.tagging`  | `Report`               | a dict of fields                   |
| `sklearn.fitted`     | `Fitted`               | the model, as the only argument    |

Pickle needs some class at each of these paths, but only as a container for the old state. So a
class that is still there may gain fields or rename them. If its module goes, add it to `_GONE`.
If only the class goes, leave `Name = migration.Released` in the module. The public classes must
also stay importable as `inference.model.Model`, `features.template.Template`,
`sklearn.estimator.CRF` and `CRFPP.tagger.Model`. tests/test_pickles.py checks all of this.
"""

import sys
from types import ModuleType
from typing import Any

_GONE = {"pycrfpp.sklearn.fitted": ["Fitted"]}  # modules that no longer exist, and their classes


class Released:
    """Takes the place of any class that is gone, and keeps what the pickle says about it."""

    def __init__(self, *arguments: Any) -> None:
        self.__setstate__(arguments)

    def __setstate__(self, state: Any) -> None:
        vars(self)["released_state"] = state


def serve_gone_modules() -> None:
    for name, classes in _GONE.items():
        module = sys.modules[name] = ModuleType(name, "It serves the pickles of release 0.1.0.")
        vars(module).update(dict.fromkeys(classes, Released))


def is_released(value: object) -> bool:
    return "released_state" in getattr(value, "__dict__", ())


def state_of(value: Any) -> Any:
    """Return what the pickle held for an object, whichever class has received it."""
    if hasattr(value, "__dict__"):
        return vars(value).get("released_state", vars(value))
    # A dataclass with slots has taken the list into its first fields.
    return [getattr(value, slot) for slot in value.__slots__ if hasattr(value, slot)]


def estimator_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return a `CRF`'s state with its model, if it has one, in place of the `Fitted` around it."""
    if not is_released(state.get("_state")):
        return state
    state = dict(state)
    (model,) = state_of(state.pop("_state"))
    return state | {"_model": model, "_model_filename": state["model_filename"]}


def template_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return a `Template`'s state with each line as its text and its place in the source."""
    lines = [line if type(line) is tuple else _line(**state_of(line)) for line in state["lines"]]
    return state | {"lines": lines}


def _line(literals: tuple[bytes, ...], macros: tuple[Any, ...], where: str) -> tuple[bytes, str]:
    texts = [_macro(**state_of(macro)) for macro in macros]
    return b"".join(map(bytes.__add__, literals, [*texts, b""])), where


def _macro(row: int, column: int, anchor: int, function: Any) -> bytes:
    name, length, pattern = map(state_of(function).get, ("name", "length", "pattern"))
    extra = b",%d" % length if length else b"" if pattern is None else b',"%s"' % pattern
    return b"%%%s[%s%d,%d%s]" % (name.encode(), b"@" * abs(anchor), row + anchor, column, extra)


def model_contents(parameters: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the header and the arrays that a model file of version 1 would have."""
    import numpy as np

    state = state_of(parameters)
    _, values, offsets, columns = state_of(state["weights"])
    arrays = {"weights.values": values, "weights.columns": columns, "permitted": state["permitted"]}
    arrays["weights.lengths"] = None if offsets is None else np.diff(offsets)
    for name in ("states", "edges"):
        text, offsets = state_of(state[name])
        arrays |= {f"{name}.text": text, f"{name}.lengths": np.diff(offsets)}
    lines = state["template"] and list(map(bytes, state["template"].lines))
    for name, strings in (("labels", state["labels"]), ("template", lines)):
        if strings:
            arrays[f"{name}.text"] = np.frombuffer(b"".join(strings), np.uint8)
            arrays[f"{name}.lengths"] = np.array(list(map(len, strings)))
    # The copies are aligned, and do not depend on a file that joblib may have mapped.
    copies = {name: np.array(array) for name, array in arrays.items() if array is not None}
    types = {name: np.uint32 for name in copies if name.endswith(".lengths")}
    for name in copies.keys() & {*types, "permitted"}:
        copies[name] = copies[name].astype(types.get(name, np.uint8))
    return {"encoding": state["encoding"], "training": state["training"]}, copies
