"""The trainer that `CRF` uses unless it is given a `trainer_cls`."""

import sys
from typing import Any

from pycrfpp.crfsuite import Trainer
from pycrfpp.support.terminal import log as print_line


class LinePerIterationTrainer(Trainer):
    """When it is verbose, it prints a line for each iteration and nothing else."""

    def on_iteration(self, log: str, info: dict[str, Any]) -> None:
        line = "Iter {num:<3} time={time:<5.2f} loss={loss:<8.2f} active={active_features}"
        if "avg_f1" in info:
            line += " macro_f1={avg_f1:.4f} dev_accuracy={item_accuracy_float:.4f}"
        print_line(line.format(**info), sys.stdout)

    def on_start(self, log: str, percent: int = 0) -> None:
        pass

    on_featgen_progress = on_featgen_end = on_prepared = on_optimization_end = on_end = on_start
