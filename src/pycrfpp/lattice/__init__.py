"""Inference in linear-chain CRFs, on NumPy scores from any source. See docs/lattice.md."""

from pycrfpp.lattice.inference import Gradient, Labellings, Lattice, ScoreError

__all__ = ["Gradient", "Labellings", "Lattice", "ScoreError"]
