"""Past each limit the refusal is quick: it comes within a cap on memory and on CPU time."""

import re
import sys

import pytest

from pycrfpp import limits
from tests.isolation import ROOT, python

CAPPED = """
import os, resource, sys
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np
import pycrfpp
from pycrfpp import Template, limits
from tests.lattices import model_with

model = model_with(np.zeros((1, 2)), np.zeros((2, 2)))
template = Template("U0:%x[0,0]\\nB")

def file(*pieces):
    with open(sys.argv[1], "wb") as out:
        out.writelines(pieces)
    return sys.argv[1]

def gzipped(piece, times):
    import gzip
    return file(gzip.compress(piece) * times)

resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
"""
PAST = {
    "LABELS": "pycrfpp.train(template, [[['a', str(n)] for n in range(limits.LABELS + 1)]])",
    "TEMPLATE_BYTES": "Template.read(file(b'U' * (limits.TEMPLATE_BYTES + 1)))",
    "TEMPLATE_LINES": "Template('U0\\n' * (limits.TEMPLATE_LINES + 1))",
    "TEMPLATE_REACH": "Template(f'U0:%x[{limits.TEMPLATE_REACH + 1},0]')",
    "LEXICONS": "pycrfpp.train('entities', [], lexicons={str(n): ['a'] for n in range(1001)})",
    "PATTERN_ITEMS": """Template('U0:%t[0,0,"' + 'a' * (limits.PATTERN_ITEMS + 1) + '"]')""",
    "LINE_BYTES": "pycrfpp.train(template, gzipped(b'a' * 2**20, 10_000))",
    "SEQUENCE_BYTES": "pycrfpp.train(template, gzipped(b'a' * 2**20 + b' b\\n', 10_000))",
    "SEQUENCE_TOKENS": "model.tag('0' * (limits.SEQUENCE_TOKENS + 1))",
    "LATTICE_BYTES": "model_with(np.zeros((1, 500)), np.zeros((1, 500, 500))).tag('0' * 50_000)",
    "RANKS": "model.nbest('00', limits.RANKS + 1)",
    "RANKED_TOKENS": "model.nbest('0' * 1001, limits.RANKED_TOKENS // 1000)",
    "COST_FACTOR": "model.predictor.decode(None, factor=limits.COST_FACTOR + 1)",
    "VALUE": "pycrfpp.train(None, [[{'size': 2 * limits.VALUE}]], [['A']])",
    "WEIGHT": "model_with([[2 * limits.WEIGHT]], [[0]])",
    "ROWS": """pycrfpp.train(
        Template("B0:%x[0,0]"), [[[str(n), str(n % 10_000)] for n in range(220_000)]])""",
}
capped = [pytest.mark.memory, pytest.mark.skipif(sys.platform != "linux", reason="needs rlimits")]


def refusal(call, tmp_path):
    code = f"try:\n    {call}\nexcept pycrfpp.Error as error:\n    print(error)"
    return python(code, tmp_path / "file", prelude=CAPPED)


@pytest.mark.parametrize("name", [pytest.param(name, marks=capped) for name in PAST])
def test_the_refusal_states_the_limit(name, tmp_path):
    limit, message = getattr(limits, name), refusal(PAST[name], tmp_path)
    assert f"{limit:,}" in message or f"{limit:g}" in message


@pytest.mark.parametrize(
    ("call", "message"),
    [
        pytest.param(*case, marks=capped)
        for case in [
            ("pycrfpp.load('/dev/zero')", "not a model"),
            ("Template.read('/dev/zero')", "template bytes"),
            ("pycrfpp.train(template, '/dev/zero')", "NUL"),
            (
                "pycrfpp.train(template, [[[str(n), str(n % 5000)]] for n in range(100_000)])",
                "training needs about",
            ),
        ]
    ],
)
def test_endless_input_and_a_model_too_large_for_memory(call, message, tmp_path):
    assert message in refusal(call, tmp_path)


def test_each_limit_is_documented_with_its_value():
    rows = re.findall(r"^\| `(\w+)` \| ([\d,e]+)", (ROOT / "docs/limits.md").read_text(), re.M)
    documented = {name: float(value.replace(",", "")) for name, value in rows}
    assert documented == {name: value for name, value in vars(limits).items() if name.isupper()}
