"""Declare an option once, with its default, help and range, for Python, the commands and the docs.

Options are the fields of a frozen `Settings` class, which checks them when it is built. A front
end builds that object from its keywords or arguments, and only the object travels further.
"""

import dataclasses
import math
import numbers
import os
import typing
from collections.abc import Mapping
from typing import Any, Self, TypeVar

from pycrfpp.errors import OptionError

Value = TypeVar("Value")


def option(default: Value, help: str, **details: Any) -> Value:
    """Details: `choices`, `above`, `least` and `most` are checked; `flag` and `metavar` shown."""
    return dataclasses.field(default=default, metadata={"help": help, **details})


def kind_of(field: "dataclasses.Field[Any]") -> type:
    """Return bool, int, float or str: the field's type, without its None."""
    return typing.cast(type, (typing.get_args(field.type) or (field.type,))[0])


@dataclasses.dataclass(frozen=True)
class Settings:
    @classmethod
    def take(cls, values: dict[str, Any]) -> Self:
        """Build the settings from the entries of `values` that are theirs, and remove those."""
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(**{name: values.pop(name) for name in names if name in values})

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Build the settings from the entries of `values` that are theirs, and ignore the rest."""
        return cls.take(dict(values))

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                object.__setattr__(self, field.name, _checked(field, value))


def refuse_unknown(values: dict[str, Any]) -> None:
    if values:
        raise OptionError(f"unknown option: {', '.join(values)}")


def require_count(name: str, value: Any, least: int = 0) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise OptionError(f"{name} must be a whole number, {least} or more, not {value!r}")


def require_function(name: str, value: Any) -> None:
    if value is not None and not callable(value):
        raise OptionError(f"{name} must be a function or None, not {value!r}")


def _checked(field: "dataclasses.Field[Any]", value: Any) -> Any:
    kind, details = kind_of(field), field.metadata

    def require(condition: bool, wanted: str) -> None:
        if not condition:
            raise OptionError(f"{field.name} must be {wanted}, not {value!r}")

    if kind is bool:
        require(value in (True, False), "True or False")
    elif kind is str:
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        require(isinstance(value, str) and value != "", "a string that is not empty")
    elif kind is int:
        require(isinstance(value, numbers.Integral), "a whole number")
    else:
        require(isinstance(value, numbers.Real) and math.isfinite(value), "a finite number")
    if "choices" in details:
        choices = {choice.lower(): choice for choice in details["choices"]}
        require(value.lower() in choices, "one of " + ", ".join(details["choices"]))
        value = choices[value.lower()]
    if "above" in details:
        require(value > details["above"], f"above {details['above']}")
    if "least" in details:
        require(value >= details["least"], f"at least {details['least']}")
    if "most" in details:
        require(value <= details["most"], f"at most {details['most']}")
    return kind(value)
