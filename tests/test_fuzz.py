"""A short, seeded run of the fuzzer. `make fuzz` is the long one."""

from itertools import islice

import pytest

import pycrfpp
from fuzz.campaign import outcomes
from fuzz.targets import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input_is_used_or_refused_with_our_own_error(target, tmp_path):
    if target == "crfsuite":
        pytest.importorskip("pycrfsuite")
    errors = [error for _, error in islice(outcomes(target, tmp_path, seed=0), 500)]
    for error in errors:
        if not isinstance(error, pycrfpp.Error | None):
            raise error
    assert 0 < errors.count(None) < len(errors)
