"""Limits on labels: forbidden transitions, pinned labels and partial labels."""

from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from pycrfpp.errors import DataError, OptionError
from pycrfpp.support.arrays import Bools, Floats
from pycrfpp.support.settings import Settings, option


def number_of(labels: Sequence[str], label: str) -> int:
    try:
        return labels.index(label)
    except ValueError:
        known = ", ".join(labels[:20]) + ", ..." * (len(labels) > 20)
        raise DataError(f"{label!r} is not a label of the model, which has {known}") from None


def permitted_by(
    labels: Sequence[str],
    scheme: str | None = None,
    forbid: Iterable[tuple[str, str]] = (),
    forbid_start: Iterable[str] = (),
    forbid_end: Iterable[str] = (),
) -> Bools:
    """Return [L + 2, L]: the transitions, first labels and last labels that are not forbidden."""
    permitted = np.ones((len(labels) + 2, len(labels)), bool)
    if scheme:
        from pycrfpp.support.schemes import Tagset

        permitted = Tagset.named(labels, scheme).permitted()
    for pair in forbid:
        if isinstance(pair, str) or not isinstance(pair, Sized) or len(pair) != 2:
            raise OptionError(f"forbid takes pairs of labels, not {pair!r}")
        permitted[number_of(labels, pair[0]), number_of(labels, pair[1])] = False
    for row, forbidden in ((-2, forbid_start), (-1, forbid_end)):
        permitted[row, _numbers(labels, forbidden)] = False
    return permitted


def as_scores(permitted: Bools) -> Floats:
    """The lattice knows only scores, so what is forbidden scores minus infinity."""
    return np.where(permitted, np.float32(0), np.float32(-np.inf))


def allowed_labels(labels: Sequence[str], allowed: Any, length: int) -> Bools:
    """Return [length, L] for a dict from position to a label or labels, or a list of those."""
    if not isinstance(allowed, Mapping):
        if isinstance(allowed, str) or not isinstance(allowed, Collection):
            raise DataError(f"allowed is a dict by position or a list by token, not {allowed!r}")
        if len(allowed) != length:
            raise DataError(f"allowed has {len(allowed)} entries for {length} tokens")
        allowed = dict(enumerate(allowed))
    result = np.ones((length, len(labels)), bool)
    for position, choice in allowed.items():
        if not isinstance(position, int | np.integer) or not -length <= position < length:
            raise DataError(f"allowed names position {position!r}, but there are {length} tokens")
        if choice is not None:
            result[position] = False
            result[position, _numbers(labels, choice)] = True
    return result


def _numbers(labels: Sequence[str], choice: Any) -> list[int]:
    several = isinstance(choice, Iterable) and not isinstance(choice, str | bytes)
    return [number_of(labels, label) for label in (choice if several else [choice])]


@dataclass(frozen=True)
class Markers(Settings):
    """How a label column says that a label is not fully known."""

    unknown: str | None = option(None, "the label that means any label, such as ?", metavar="TEXT")
    either: str | None = option(
        None, "the text between labels of which one is right, such as | in NN|VB", metavar="TEXT"
    )

    def choices(self, cell: str) -> list[str] | None:
        """Return the labels that a cell allows, or None for all."""
        labels = (self.either and [label for label in cell.split(self.either) if label]) or [cell]
        return None if self.unknown in (cell, *labels) else labels
