"""The vector kernels, compiled for each instruction set, and the choice among the variants."""

import importlib
import os
from types import ModuleType

from pycrfpp.errors import OptionError
from pycrfpp.kernels._cpu import instruction_sets

AVAILABLE = instruction_sets()

_AVX2_LANES = 8  # up to this many labels, a wider vector would only carry padding


def variant_for(labels: int, float64: bool = False) -> ModuleType:
    """Return the fastest variant for this many labels, or the one that PYCRFPP_KERNEL names."""
    name = os.environ.get("PYCRFPP_KERNEL")
    if not name:
        name = AVAILABLE[:2][-1] if labels <= _AVX2_LANES else AVAILABLE[-1]
    elif name not in AVAILABLE:
        raise OptionError(f"PYCRFPP_KERNEL is {name!r}, but this CPU runs {', '.join(AVAILABLE)}")
    return importlib.import_module(f"{__name__}._{'float64' if float64 else name}")
