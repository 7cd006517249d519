"""The `train` function."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from pycrfpp import formats
from pycrfpp.datasets.dataset import notice_many_labels, read_dataset
from pycrfpp.errors import OptionError
from pycrfpp.features.sources import Featurizer
from pycrfpp.features.template import Template
from pycrfpp.inference.model import Model, load
from pycrfpp.support.settings import refuse_unknown, require_function
from pycrfpp.support.threads import Workers
from pycrfpp.text.blocks import Path
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.encodings import for_cells
from pycrfpp.training.fitting import Fit, Progress
from pycrfpp.training.held_out import read_dev
from pycrfpp.training.options import Options


def train(
    template: Template | Path | None,
    data: Any,
    labels: Iterable[Any] | None = None,
    *,
    weights: Iterable[float] | None = None,
    dev: Any = None,
    dev_labels: Iterable[Any] | None = None,
    warm_start: Model | Path | None = None,
    progress: Callable[[Progress], object] | None = None,
    fit_for: Iterable[str] = (),
    client: Any = None,
    warn_at_limit: bool = True,
    **options: Any,
) -> Model:
    """Train a model.

    `template` is a Template, a path, the built-in "words" or "characters", or None if tokens are
    feature dicts or lists of names.

    `data` is one or more paths, or sequences in memory. Each row's last column is its label,
    unless `labels` has a list of labels for each sequence. `dev` and `dev_labels` are a dev set
    in the same form, and `weights` has a weight for each sequence. `warm_start` gives the first
    weights, and `progress` is called after each iteration. `fit_for` names file formats:
    a model that one of them could not hold is refused before training starts.
    `warn_at_limit=False` makes `max_iterations` a budget, which ends with no warning.

    With `client`, a Dask `distributed.Client`, the cluster's workers read and hold the data.
    `data` and `labels` may then also be bags, or lists of delayed values or futures.

    The other options, such as `c`, `cutoff`, `threads` and `encoding`, are those of
    `pycrfpp train --help`, with underscores for hyphens.
    """
    dialect, settings = Dialect.take(options), Options.take(options)
    refuse_unknown(options)
    if not isinstance(warm_start, Model | str | os.PathLike | None):
        raise OptionError(f"warm_start is a Model or a path, not {type(warm_start).__name__}")
    require_function("progress", progress)
    featurizer = featurizer_for(template, dialect)
    writers = [
        formats.writer(name) for name in ([fit_for] if isinstance(fit_for, str) else fit_for)
    ]
    if settings.checkpoint:
        formats.check_target(settings.checkpoint)
    if isinstance(warm_start, str | os.PathLike):
        warm_start = load(warm_start, threads=settings.threads)
    with Workers(settings.threads) as workers:
        if client is None:
            dataset = read_dataset(featurizer, data, labels, weights, dialect, settings, workers)
        else:
            from pycrfpp.distributed.dataset import cluster_dataset

            dataset = cluster_dataset(client, featurizer, data, labels, weights, dialect, settings)
        held_out = read_dev(featurizer, dev, dev_labels, dialect, settings, workers)
        fit = Fit(dataset, settings, held_out, warn_at_limit)
        for writer in writers:
            writer.refuse_unfit(dataset.vocabulary.outline(fit.permitted))
        notice_many_labels(dataset)
        if warm_start:
            start = dataset.vocabulary.start_from(warm_start.parameters, dataset.layout)
            return fit.run(start, workers, progress)
        return fit.run(dataset.guess() if dataset.guess else None, workers, progress)


def featurizer_for(template: Template | Path | None, dialect: Dialect) -> Featurizer:
    if isinstance(template, str | os.PathLike):
        if re.search(r"%\w+\[", os.fspath(template)) and not os.path.exists(template):
            raise OptionError("the template is a path here. For its text, pass Template(text)")
        template = Template.read(template, dialect.encoding)
    elif not isinstance(template, Template | None):
        raise OptionError(
            f"a template is a Template, a path or None, not {type(template).__name__}"
        )
    encoding = for_cells(dialect.encoding)
    return Featurizer(template and template.encoded(encoding), encoding)
