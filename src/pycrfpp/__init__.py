"""Fast linear-chain conditional random fields, compatible with CRF++."""

import importlib
from typing import TYPE_CHECKING, Any

from pycrfpp import migration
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
    from pycrfpp.analysis.evaluation import evaluate, evaluate_labels, evaluate_tagged, highlight
    from pycrfpp.analysis.explanation import Explanation, explain
    from pycrfpp.analysis.inspection import Inspection, inspect, transitions
    from pycrfpp.analysis.merging import merge
    from pycrfpp.analysis.plots import plot_confusions, plot_learning, plot_transitions
    from pycrfpp.analysis.pruning import prune
    from pycrfpp.analysis.scores import Counts, Scores
    from pycrfpp.analysis.spans import Span, convert_labels, spans
    from pycrfpp.entities.page import Page
    from pycrfpp.entities.results import Entities, Entity
    from pycrfpp.features.chunks import Documents
    from pycrfpp.features.matrices import Stacked
    from pycrfpp.features.template import Template
    from pycrfpp.inference._segmenter import WordList
    from pycrfpp.inference.model import Model, load
    from pycrfpp.text.reader import read
    from pycrfpp.training.fitting import Interrupted, Progress
    from pycrfpp.training.train import train
    from pycrfpp.training.tuning import Trial, Tuning, tune

migration.serve_gone_modules()

# Each is imported on first use, so that a program that only tags does not load the trainers.
_HOMES = {
    "Counts": "analysis.scores",
    "Documents": "features.chunks",
    "Entities": "entities.results",
    "Entity": "entities.results",
    "Explanation": "analysis.explanation",
    "Inspection": "analysis.inspection",
    "Interrupted": "training.fitting",
    "Model": "inference.model",
    "Page": "entities.page",
    "Progress": "training.fitting",
    "Scores": "analysis.scores",
    "Span": "analysis.spans",
    "Stacked": "features.matrices",
    "Template": "features.template",
    "Trial": "training.tuning",
    "Tuning": "training.tuning",
    "WordList": "inference._segmenter",
    "convert_labels": "analysis.spans",
    "evaluate": "analysis.evaluation",
    "evaluate_labels": "analysis.evaluation",
    "evaluate_tagged": "analysis.evaluation",
    "explain": "analysis.explanation",
    "highlight": "analysis.evaluation",
    "inspect": "analysis.inspection",
    "load": "inference.model",
    "merge": "analysis.merging",
    "plot_confusions": "analysis.plots",
    "plot_learning": "analysis.plots",
    "plot_transitions": "analysis.plots",
    "prune": "analysis.pruning",
    "read": "text.reader",
    "spans": "analysis.spans",
    "train": "training.train",
    "transitions": "analysis.inspection",
    "tune": "training.tuning",
}

__all__ = [
    "ConvergenceWarning",
    "Counts",
    "DataError",
    "Documents",
    "Entities",
    "Entity",
    "Error",
    "Explanation",
    "FileError",
    "Inspection",
    "Interrupted",
    "LimitError",
    "Model",
    "ModelError",
    "Notice",
    "OptionError",
    "Page",
    "Progress",
    "Scores",
    "Span",
    "Stacked",
    "Template",
    "TemplateError",
    "Trial",
    "Tuning",
    "WordList",
    "__version__",
    "convert_labels",
    "evaluate",
    "evaluate_labels",
    "evaluate_tagged",
    "explain",
    "highlight",
    "inspect",
    "load",
    "merge",
    "plot_confusions",
    "plot_learning",
    "plot_transitions",
    "prune",
    "read",
    "spans",
    "train",
    "transitions",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
