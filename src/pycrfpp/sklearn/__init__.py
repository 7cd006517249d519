"""A scikit-learn estimator that stands in for sklearn-crfsuite. See docs/from-crfsuite.md."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError("pycrfpp.sklearn needs scikit-learn: pip install scikit-learn")

from pycrfpp.sklearn import metrics, scorers, utils
from pycrfpp.sklearn.estimator import CRF

__all__ = ["CRF", "metrics", "scorers", "utils"]
