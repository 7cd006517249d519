"""Fast linear-chain conditional random fields, compatible with CRF++."""

import importlib
from typing import TYPE_CHECKING, Any

from pycrfpp.errors import (
    ConvergenceWarning,
    DataError,
    Error,
    FileError,
    LimitError,
    ModelError,
    Notice,
    OptionError,
    TemplateError,
)
from pycrfpp.version import __version__

if TYPE_CHECKING:
    from pycrfpp.features.template import Template
    from pycrfpp.model import Model, load
    from pycrfpp.training.fitting import Interrupted, Progress
    from pycrfpp.training.train import train

# Each is imported on first use, so that a program that only tags does not load the trainers.
_HOMES = {
    "Interrupted": "training.fitting",
    "Model": "model",
    "Progress": "training.fitting",
    "Template": "features.template",
    "load": "model",
    "train": "training.train",
}

__all__ = [
    "ConvergenceWarning",
    "DataError",
    "Error",
    "FileError",
    "Interrupted",
    "LimitError",
    "Model",
    "ModelError",
    "Notice",
    "OptionError",
    "Progress",
    "Template",
    "TemplateError",
    "__version__",
    "load",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
