"""Fixtures for all tests.

PYCRFPP_DATA names a folder of real corpora and models, and PYCRFPP_ORACLE the `bin` folder of an
environment with the real CRF++. Tests that need either are skipped without it.
"""

import os
from pathlib import Path

import hypothesis
import pytest

from pycrfpp import kernels
from tests.helpers import TEMPLATE, as_text, make_corpus

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50
)
hypothesis.settings.load_profile("seeded")


def _folder(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable]).resolve(strict=True)


@pytest.fixture(scope="session")
def real_data():
    return _folder("PYCRFPP_DATA")


@pytest.fixture(scope="session")
def oracle():
    return _folder("PYCRFPP_ORACLE")


@pytest.fixture(scope="module", params=kernels.AVAILABLE)
def kernel(request):
    """Run the test once with each kernel variant that this CPU has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYCRFPP_KERNEL", request.param)
        yield request.param


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Work in a new folder that holds `template` and `train.txt`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.txt").write_text(as_text(make_corpus(20)))
    (tmp_path / "template").write_text(TEMPLATE)
    return tmp_path
