"""Train and save a model. A target that cannot be written fails first, and Ctrl-C saves too."""

import os
import sys
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

from pycrfpp import formats
from pycrfpp.commands.common import refuse_overwriting
from pycrfpp.support.terminal import log, printable
from pycrfpp.training.fitting import Interrupted, Progress
from pycrfpp.training.options import Options
from pycrfpp.training.train import Inputs, train_model


def train_and_save(
    inputs: Inputs,
    options: Options,
    targets: Mapping[str, str],
    progress: Callable[[Progress], object] | None,
    warm_start: str | None = None,
    client: Any = None,
) -> None:
    """`targets` maps each path that the model is saved to onto the name of its format."""
    for path in targets:
        others = [inputs.template, inputs.dev, inputs.clusters, *(inputs.lexicons or {}).values()]
        refuse_overwriting(path, [*inputs.data, *map(str, filter(None, others))])
        formats.check_target(path)
    model = None
    try:
        model = train_model(
            inputs,
            options,
            warm_start=warm_start,
            progress=progress,
            fit_for=targets.values(),
            client=client,
        )
        for path, name in targets.items():
            model.save(path, name)
    except KeyboardInterrupt as interruption:
        model = interruption.model if isinstance(interruption, Interrupted) else model
        if model:
            path, name = next(iter(targets.items()))
            names = (f"{path}.interrupted{number or ''}" for number in count())
            path = next(candidate for candidate in names if not os.path.lexists(candidate))
            model.save(path, name)
            log(f"\nInterrupted. The model so far is in {printable(path)}", sys.stderr)
        raise
