"""The helper that sklearn-crfsuite's users import from here."""

from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def flatten(y: Iterable[Iterable[Item]]) -> list[Item]:
    """Return the items of all the sequences, end to end."""
    return [item for sequence in y for item in sequence]
