"""The numeric kernels, compiled for each instruction set, and the choice among them."""

import importlib
import os
from typing import Any

from pycrfpp.errors import OptionError
from pycrfpp.kernels._cpu import instruction_sets

AVAILABLE = instruction_sets()


def for_labels(labels: int) -> Any:
    """Return the fastest kernel module for this many labels, or the one in PYCRFPP_KERNEL."""
    name = os.environ.get("PYCRFPP_KERNEL")
    if not name:
        # Up to 8 labels fit one AVX2 vector, and a wider one would only carry padding.
        name = AVAILABLE[:2][-1] if labels <= 8 else AVAILABLE[-1]
    elif name not in AVAILABLE:
        raise OptionError(f"PYCRFPP_KERNEL is {name!r}, but this CPU runs {', '.join(AVAILABLE)}")
    return importlib.import_module(f"pycrfpp.kernels._{name}")
