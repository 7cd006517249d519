"""CRF++'s Python module, on top of pycrfpp. New code is better served by `pycrfpp.load`."""

from CRFPP.tagger import Model, Tagger

VERSION = "0.59"

__all__ = ["VERSION", "Model", "Tagger"]
