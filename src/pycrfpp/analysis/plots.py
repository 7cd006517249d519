"""Plots of transitions, confusions and learning curves.

Each function returns a matplotlib figure to show or save, and leaves the state of pyplot alone.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pycrfpp.analysis.inspection import transitions
from pycrfpp.analysis.scores import Scores
from pycrfpp.errors import Error, ModelError
from pycrfpp.inference.model import Model, require_model
from pycrfpp.support.arrays import arange
from pycrfpp.support.terminal import printable
from pycrfpp.text.encodings import to_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_LABELS = 50  # with more, the names along the axes cannot be read
_MOST_ANNOTATED = 25  # with more labels, a count does not fit in its cell
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # or PRP$ would start a formula


def new_figure(width: float = 7, height: float = 4.5) -> "Figure":
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise Error(f"plots need matplotlib, which the extra 'plot' installs ({error})") from None
    return Figure((width, height), dpi=120, layout="constrained")


def plot_transitions(model: Model) -> "Figure":
    """Draw the transition weights. Forbidden transitions are grey."""
    matrix = np.ma.masked_invalid(transitions(model))
    strengths = np.abs(matrix.filled(0))
    shown = _most_important(strengths.sum(axis=0) + strengths.sum(axis=1))
    figure, axes = _grid([model.labels[number] for number in shown], "next label", "label")
    reach = float(strengths.max()) or 1.0
    axes.set_facecolor("0.55")
    image = axes.imshow(matrix[np.ix_(shown, shown)], cmap="RdBu", vmin=-reach, vmax=reach)
    figure.colorbar(image, shrink=0.7, label="weight")
    title = "Transitions" + " (grey: forbidden)" * bool(np.ma.is_masked(matrix))
    axes.set_title(title + _part_note(shown, model.labels, "strongest"))
    return figure


def plot_confusions(scores: Scores) -> "Figure":
    """Draw how often each gold label was tagged as each label, on a logarithmic scale."""
    labels = list(scores.labels)
    shown = _most_important([counts.gold + counts.predicted for counts in scores.labels.values()])
    names = [labels[number] for number in shown]
    matrix = np.array([[scores.confusions.get((a, b), 0) for b in names] for a in names])
    np.fill_diagonal(matrix, [scores.labels[name].right for name in names])
    figure, axes = _grid(names, "predicted", "gold")
    most = max(int(matrix.max()), 10)
    image = axes.imshow(
        np.ma.masked_equal(matrix, 0), cmap="Blues", norm="log", vmin=0.5, vmax=most
    )
    figure.colorbar(image, shrink=0.7, label="tokens")
    if len(names) <= _MOST_ANNOTATED:
        for row, column in np.argwhere(matrix):
            count = matrix[row, column]
            colour = "white" if image.norm(count) > 0.6 else "black"
            size = 6 if len(names) > 8 else 9
            axes.text(column, row, count, ha="center", va="center", color=colour, size=size)
    title = f"Confusions (accuracy {scores.token_accuracy:.2%})"
    axes.set_title(title + _part_note(shown, labels, "commonest"))
    return figure


def plot_learning(model: Model) -> "Figure":
    """Draw the objective after each iteration of training, and the dev scores if there are any."""
    require_model(model)
    record = model.training
    if not record.get("objectives"):
        raise ModelError(
            "the model has no record of its training: it was merged, was once in another format, "
            "or was given too few megabytes to hold one"
        )
    curves = {"objective": record["objectives"]}
    if record["dev_accuracies"]:
        curves["dev accuracy (%)"] = 100 * np.array(record["dev_accuracies"])
    if record.get("dev_f1s"):
        curves["dev F1 (%)"] = 100 * np.array(record["dev_f1s"])
    figure = new_figure(7, 1.5 + 2.5 * len(curves))
    panels = figure.subplots(len(curves), sharex=True, squeeze=False)[:, 0]
    for axes, (name, values) in zip(panels, curves.items(), strict=True):
        axes.plot(arange(len(values)) + 1, values, marker="." if len(values) <= 60 else "")
        axes.set_ylabel(name)
        axes.grid(alpha=0.3, which="both")
        if record["iterations"] < len(values):
            axes.axvline(record["iterations"], color="0.4", linestyle=":", label="weights kept")
            axes.legend()
    if 0 < 10 * min(record["objectives"]) < max(record["objectives"]):
        panels[0].set_yscale("log")
    panels[0].set_title("Learning curve")
    panels[-1].set_xlabel("iteration")
    panels[-1].locator_params(axis="x", integer=True)
    return figure


def _most_important(importance: Any) -> Any:
    return np.sort(np.argsort(np.negative(importance), kind="stable")[:MOST_LABELS])


def _part_note(shown: Any, labels: Sequence[str], which: str) -> str:
    return f"\nthe {len(shown)} {which} of {len(labels)} labels" * (len(shown) < len(labels))


def _grid(labels: Sequence[str], across: str, down: str) -> tuple["Figure", Any]:
    texts = [printable(to_bytes(label, None).decode(errors="replace")) for label in labels]
    texts = [text if len(text) <= 24 else text[:21] + "..." for text in texts]
    side = 3.5 + min(0.3 * len(labels), 8)
    figure = new_figure(side + 1, side)
    axes = figure.subplots()
    axes.set_xticks(range(len(texts)), texts, rotation=90, **_LITERAL)
    axes.set_yticks(range(len(texts)), texts, **_LITERAL)
    axes.set(xlabel=across, ylabel=down)
    return figure, axes
