"""The installed scripts. Each has its process to itself, and sets that up for a short life."""

import gc
import importlib
import os
from functools import partial


def _launch(name: str) -> int:
    # NumPy's BLAS would start a thread for each CPU on import, and no command has work for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage. Collections as they come, and again at exit, would
    # take a tenth of a short run.
    gc.set_threshold(20_000)
    status: int = importlib.import_module(f"{__package__}.{name}").main()
    gc.freeze()
    return status


pycrfpp = partial(_launch, "main")
crf_learn = partial(_launch, "crf_learn")
crf_test = partial(_launch, "crf_test")
