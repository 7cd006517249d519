"""The former home of `Path`, until its last importers have moved."""

from pycrfpp.text.files import Path

__all__ = ["Path"]
