"""Without a template, a data frame means what its list of records means."""

from itertools import pairwise

import numpy as np
import pytest

import pycrfpp
from pycrfpp import DataError, Stacked, train

pd = pytest.importorskip("pandas")

BITS = np.random.default_rng(0).integers(2, size=120)
LENGTHS = [3, 0, 5, 4] * 10
LABELS = Stacked(BITS.astype(str).tolist(), LENGTHS)
NUMBERS = pd.DataFrame({"a": BITS, "b": 0.5 - 0.5 * BITS}, index=np.arange(120)[::-1])
FRAMES = {
    "numbers": NUMBERS,
    "names beyond ASCII": NUMBERS.rename(columns={"a": "größe"}),
    "strings": pd.DataFrame({"a": BITS.astype(str), "b": (1 - BITS).astype(str)}),
    "mixed": NUMBERS.assign(c=BITS > 0, d=pd.Categorical(BITS.astype(str)), e=[["x"]] * 120),
}


def as_list(frame):
    return [frame.iloc[start:stop] for start, stop in pairwise(LABELS.offsets)]


FORMS = {
    "stacked": lambda frame: Stacked(frame, LENGTHS),
    "list": as_list,
    "generator": lambda frame: iter(as_list(frame)),
    "parts of a Stacked": lambda frame: list(Stacked(frame, LENGTHS)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_frame_means_its_records(frame, form):
    records = Stacked(frame.to_dict("records"), LENGTHS)
    wanted, model = (train(None, data, LABELS, tolerance=1e-6) for data in (records, form(frame)))
    assert set(model.parameters.states) == set(wanted.parameters.states)
    assert model.training["objective"] == pytest.approx(wanted.training["objective"], rel=1e-4)
    reordered = frame[frame.columns[::-1]]
    found = np.concatenate(wanted.marginals_many(form(reordered)))
    np.testing.assert_allclose(found, np.concatenate(wanted.marginals_many(records)), atol=1e-6)
    assert model.tag(reordered) == LABELS.rows
    assert pycrfpp.evaluate(model, form(reordered), LABELS).token_accuracy == 1


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_model_of_numbered_columns_takes_a_frame_by_position(form):
    model = train(None, Stacked(NUMBERS.to_numpy(), LENGTHS), LABELS)
    assert model.tag_many(form(NUMBERS)) == list(LABELS)
    with pytest.raises(DataError, match="wanted 2 columns"):
        model.tag_many(form(NUMBERS[["a"]]))


def test_a_model_of_named_columns_refuses_a_bare_matrix():
    model = train(None, Stacked(NUMBERS, LENGTHS), LABELS)
    with pytest.raises(DataError, match="features have names, such as 'a'"):
        model.tag(NUMBERS.to_numpy())


def test_a_generator_that_refills_one_frame():
    frame = pd.DataFrame({"a": [0.0]})

    def frames():
        for frame.iloc[0, 0] in (-1.0, 1.0):
            yield frame

    assert train(None, frames(), ["A", "B"]).tag_many(frames()) == [["A"], ["B"]]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"a": [1.0], "b": [np.nan]}), "token 0, key 'b': nan is not a number"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns named 'a'"),
        (pd.DataFrame({"a": pd.to_timedelta([1], "s")}), "cannot be of type timedelta"),
    ],
)
def test_frames_that_cannot_be_read(frame, message):
    with pytest.raises(DataError, match=message):
        train(None, Stacked(frame, [1]), [["A"]])
