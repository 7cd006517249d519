"""The `train` function."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from pycrfpp import formats
from pycrfpp.datasets.dataset import Dataset, read_dataset
from pycrfpp.errors import DataError, OptionError, warn
from pycrfpp.features.builtin import BUILT_IN
from pycrfpp.features.chunks import paths_in
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.features.labelled import require_files
from pycrfpp.features.template import Template
from pycrfpp.inference.model import Model, load
from pycrfpp.support.settings import refuse_unknown, require_function
from pycrfpp.support.threads import Workers
from pycrfpp.text.diagnostics import notice_many_labels
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.encodings import for_cells
from pycrfpp.text.files import Path
from pycrfpp.training.constraints import add_costs
from pycrfpp.training.fitting import Fit, Progress
from pycrfpp.training.held_out import HeldOut, read_dev
from pycrfpp.training.options import Options

if TYPE_CHECKING:
    from pycrfpp.context.lists import ClusterSource, LexiconSources
    from pycrfpp.context.resources import Resources


@dataclass(frozen=True)
class Inputs:
    """What to train on. The fields mean what the arguments of `train` mean."""

    template: Template | Path | None
    data: Any
    labels: Iterable[Any] | None = None
    weights: Iterable[float] | None = None
    dev: Any = None
    dev_labels: Iterable[Any] | None = None
    dialect: Dialect = field(default_factory=Dialect)
    lexicons: "LexiconSources | None" = None
    clusters: "ClusterSource | None" = None

    def read(
        self, options: Options, workers: Workers, client: Any = None, old: "Resources | None" = None
    ) -> tuple[Dataset, HeldOut | None]:
        """Return the encoded training data, and the dev set if there is one.

        `old` has the lexicons and clusters of a warm start.
        """
        data, labels, weights, dialect = self.data, self.labels, self.weights, self.dialect
        template = template_for(self.template, dialect)
        if self.lexicons or self.clusters or (template and template.reads_context):
            from pycrfpp.context.lists import with_lists

            template = with_lists(template, self.lexicons, self.clusters, dialect.encoding, old)
        if template and labels is None and not dialect.layout and not paths_in(data):
            from pycrfpp.text.annotations import are_examples

            if are_examples(data):
                dialect = replace(dialect, layout="spans")
        if dialect.layout == "spans" and str(template) == BUILT_IN["characters"].strip():
            dialect = replace(dialect, tokens=dialect.tokens or "characters")
        require_files(dialect, data, self.dev)
        featurizer = Featurizer(template, for_cells(dialect.encoding))
        if client is None:
            dataset = read_dataset(featurizer, data, labels, weights, dialect, options, workers)
            if dialect.layout == "spans" and len(dataset.vocabulary.labels) == 1:
                raise DataError("the training data must have some text in spans, and some outside")
            add_costs(dataset, options, workers)
        elif featurizer.context or options.softmax_margin or dialect.layout == "spans":
            raise OptionError(
                "a cluster cannot train with softmax_margin, the layout spans, or the context "
                "macros that the template 'entities' has"
            )
        elif options.algorithm != "crf":
            raise OptionError(
                f"{options.algorithm} visits one sequence at a time, so it cannot be distributed"
            )
        elif options.label_parts:
            raise OptionError("label_parts cannot be distributed: a worker's rows have no parts")
        else:
            from pycrfpp.distributed.dataset import cluster_dataset

            dataset = cluster_dataset(client, featurizer, data, labels, weights, dialect, options)
        return dataset, read_dev(featurizer, self.dev, self.dev_labels, dialect, options, workers)


def train(
    template: Template | Path | None,
    data: Any,
    labels: Iterable[Any] | None = None,
    *,
    weights: Iterable[float] | None = None,
    dev: Any = None,
    dev_labels: Iterable[Any] | None = None,
    lexicons: "LexiconSources | None" = None,
    clusters: "ClusterSource | None" = None,
    warm_start: Model | Path | None = None,
    progress: Callable[[Progress], object] | None = None,
    fit_for: Iterable[str] = (),
    client: Any = None,
    warn_at_limit: bool = True,
    **options: Any,
) -> Model:
    """Train a model.

    `template` is a Template, a path, the built-in "words", "characters" or "entities", or None if
    tokens are feature dicts or lists of names. `lexicons` maps names to files or to lists of
    strings, and `clusters` is a file of Brown clusters, or a dict from words to bit strings.

    `data` is one or more paths, or sequences in memory. Each row's last column is its label,
    unless `labels` has a list of labels for each sequence. `dev` and `dev_labels` are a dev set
    in the same form, and `weights` has a weight for each sequence. `warm_start` gives the first
    weights, and its lexicons and clusters unless others are given. `progress` is called after each
    iteration. `fit_for` names file formats: a model that one of them could not hold is refused
    before training starts. With "wapiti", a template's file is read by Wapiti's rules.
    `warn_at_limit=False` makes `max_iterations` a budget, which ends with no warning.

    `data` may also be raw texts with spans: a list of pairs (text, [(start, stop, type), ...]), or
    of dicts as Prodigy and doccano export them. Files of those need `layout="spans"`.

    With `client`, a Dask `distributed.Client`, the cluster's workers read and hold the data.
    `data` and `labels` may then also be bags, or lists of delayed values or futures.

    The other options, such as `c`, `cutoff`, `threads` and `encoding`, are those of
    `pycrfpp train --help`, with underscores for hyphens.
    """
    dialect, settings = Dialect.take(options), Options.take(options)
    refuse_unknown(options)
    return train_model(
        Inputs(template, data, labels, weights, dev, dev_labels, dialect, lexicons, clusters),
        settings,
        warm_start=warm_start,
        progress=progress,
        fit_for=[fit_for] if isinstance(fit_for, str) else fit_for,
        client=client,
        warn_at_limit=warn_at_limit,
    )


def train_model(
    inputs: Inputs,
    options: Options,
    *,
    warm_start: Model | Path | None = None,
    progress: Callable[[Progress], object] | None = None,
    fit_for: Iterable[str] = (),
    client: Any = None,
    warn_at_limit: bool = True,
    count_errors: bool = True,
) -> Model:
    """Train with options that are already checked. Every front end calls this.

    `count_errors=False` saves the time of finding the error rates that `progress` would get.
    """
    if not isinstance(warm_start, Model | str | os.PathLike | None):
        raise OptionError(f"warm_start is a Model or a path, not {type(warm_start).__name__}")
    require_function("progress", progress)
    writers = {name: formats.writer(name) for name in fit_for}
    if options.megabytes and (others := writers.keys() - {"pycrfpp"}):
        raise OptionError(f"megabytes is a size in our own format, not in {min(others)!r}")
    if "wapiti" in writers and isinstance(inputs.template, str | os.PathLike):
        template = Template.read(inputs.template, inputs.dialect.encoding, wapiti=True)
        inputs = replace(inputs, template=template)
    if options.checkpoint:
        formats.check_target(options.checkpoint)
    if isinstance(warm_start, str | os.PathLike):
        warm_start = load(warm_start, threads=options.threads)
    old = warm_start.parameters if warm_start else None
    with Workers(options.threads) as workers:
        dataset, held_out = inputs.read(options, workers, client, old.resources if old else None)
        fit = Fit(dataset, options, held_out, warn_at_limit, old, count_errors=count_errors)
        for writer in writers.values():
            writer.refuse_unfit(dataset.vocabulary.outline(fit.permitted))
        notice_many_labels(len(dataset.vocabulary.labels), dataset.tokens)
        start = dataset.vocabulary.start_from(old, dataset.layout) if old else None
        if start is not None and not start.any():
            warn("the warm start is of no use: it has none of these features and labels")
        if start is not None:
            start *= fit.temperature  # as the finished weights will be divided by it
        if options.megabytes:
            from pycrfpp.training.small import SmallFit

            return SmallFit(fit, workers, progress).run(start)
        return fit.run(start, workers, progress)


def template_for(template: Template | Path | None, dialect: Dialect) -> Template | None:
    if isinstance(template, str | os.PathLike):
        if re.search(r"%\w+\[", os.fspath(template)) and not os.path.exists(template):
            raise OptionError("the template is a path here. For its text, pass Template(text)")
        template = Template.read(template, dialect.encoding)
    elif not isinstance(template, Template | None):
        raise OptionError(
            f"a template is a Template, a path or None, not {type(template).__name__}"
        )
    return template and template.encoded(for_cells(dialect.encoding))
