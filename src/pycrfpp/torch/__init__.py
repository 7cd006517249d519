"""A CRF layer for PyTorch that stands in for pytorch-crf. See docs/pytorch.md."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("pycrfpp.torch needs PyTorch: pip install torch")

from pycrfpp.torch.layer import CRF

__all__ = ["CRF"]
