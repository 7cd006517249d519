"""Run code in a process of its own, where it may be capped, forked or killed."""

import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]
PRELUDE = """
import os, signal, sys
if os.name == "posix":
    import resource
import pycrfpp
from tests import helpers
corpus = helpers.make_corpus(2500, labels=9)
template = pycrfpp.Template(helpers.TEMPLATE)
"""


def python(code, *arguments, prelude=PRELUDE, status=0):
    """Return what the code printed."""
    words = [sys.executable, "-c", prelude + textwrap.dedent(code), *map(str, arguments)]
    result = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert result.returncode == status and not result.stderr, result.stderr
    return result.stdout
