__version__ = "0.1.0"
CRFPP_VERSION = f"CRF++ of 0.59 (pycrfpp {__version__})"
