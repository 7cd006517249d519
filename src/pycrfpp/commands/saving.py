"""Train and save, so that neither a bad target nor Ctrl-C loses work."""

import os
import sys
from collections.abc import Mapping
from itertools import count
from typing import Any

from pycrfpp import formats
from pycrfpp.commands.common import refuse_overwriting
from pycrfpp.training.fitting import Interrupted
from pycrfpp.training.train import train


def train_and_save(
    template: str, data: list[str], targets: Mapping[str, str], **options: Any
) -> None:
    """`targets` gives the format for each path to save to."""
    for path in targets:
        refuse_overwriting(path, [template, *data])
        formats.check_target(path)
    model = None
    try:
        model = train(template, data, fit_for=targets.values(), **options)
        for path, name in targets.items():
            model.save(path, name)
    except KeyboardInterrupt as interruption:
        model = interruption.model if isinstance(interruption, Interrupted) else model
        if model:
            path, name = next(iter(targets.items()))
            names = (f"{path}.interrupted{number or ''}" for number in count())
            path = next(candidate for candidate in names if not os.path.lexists(candidate))
            model.save(path, name)
            print(f"\nInterrupted. The model so far is in {path}", file=sys.stderr)
        raise
