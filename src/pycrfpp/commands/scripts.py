"""The entry points of the installed commands. They tune the process for a quick start and exit."""

import gc
import importlib
import os
from functools import partial


def _launch(name: str) -> int:
    # NumPy's BLAS would start a thread for each CPU on import, and no command has work for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage. Looking for garbage among them, during the imports
    # and again at exit, would take a tenth of a short run. Training's imports make about 25,000.
    gc.set_threshold(100_000)
    status: int = importlib.import_module(f"{__package__}.{name}").main()
    gc.freeze()
    return status


pycrfpp = partial(_launch, "main")
crf_learn = partial(_launch, "crf_learn")
crf_test = partial(_launch, "crf_test")
