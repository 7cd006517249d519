"""The interface of python-crfsuite: `import pycrfpp.crfsuite as pycrfsuite`.

It only translates. `pycrfpp.train` and `pycrfpp.Model` do the work.
"""

from pycrfpp.crfsuite.items import ItemSequence
from pycrfpp.crfsuite.tagger import CRFSuiteError, Tagger
from pycrfpp.crfsuite.trainer import BaseTrainer, Trainer

CRFSUITE_VERSION = "0.12.2"  # the version whose behaviour and file format we follow

__all__ = ["CRFSUITE_VERSION", "BaseTrainer", "CRFSuiteError", "ItemSequence", "Tagger", "Trainer"]
