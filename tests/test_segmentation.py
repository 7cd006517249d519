"""Model.segment and `pycrfpp segment`."""

import json
import pickle
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pycrfpp
from pycrfpp import WordList
from tests.helpers import run

VOCABULARY = ["我", "的", "喜欢", "北京", "大学", "图书馆", "自然", "语言", "计算机"]
SPELLINGS = {"BMES": "SBME", "BI": "BBII", "IE": "EIIE", "bmes": "sbme"}
SPELLINGS["full-width"] = "\uff33\uff22\uff29\uff29"


def trained(scheme="BMES", vocabulary=VOCABULARY, **options):
    single, first, middle, last = SPELLINGS[scheme]
    choose, data = random.Random(0).choices, []
    for _ in range(60):
        words = choose(vocabulary, k=5)
        marks = [first + middle * (len(w) - 2) + last if w[1:] else single for w in words]
        data.append(list(zip("".join(words), "".join(marks), strict=True)))
    return pycrfpp.train("characters", data, threads=1, **options)


@pytest.fixture(scope="module")
def model():
    return trained()


@pytest.fixture(scope="module")
def eager():
    """A model that makes a word of nearly every character."""
    return trained(vocabulary=[*"abcdefghijklmnop我的", "北京"])


@pytest.mark.parametrize("scheme", SPELLINGS)
def test_words_come_from_the_labels(scheme):
    words = ["我", "喜欢", "北京", "大学", "的", "图书馆"]
    assert trained(scheme).segment("".join(words)) == words


def test_white_space_parts_words(model):
    assert model.segment(" 北 京\u3000大学\r\n图书\xa0馆")[:3] == ["北", "京", "大学"]
    assert model.segment_many(["", " \t", "我"]) == [[], [], ["我"]]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(
        st.text(st.sampled_from("北京大学 \n\u0301\u200d\udc80\0é🇫") | st.characters(codec="utf-8"))
    )
)
def test_nothing_is_lost_or_changed(model, texts):
    listed = WordList(["京大", "大学北", "é"])
    found = model.segment_many(texts, words=listed, offsets=True)
    for text, words in zip(texts, found, strict=True):
        assert "".join(word for word, _, _ in words) == "".join(text.split())
        assert all(word and text[start:stop] == word for word, start, stop in words)
        assert model.segment(text, words=listed) == [word for word, _, _ in words]


@pytest.mark.parametrize(
    "whole",
    ["e\u0301\u0323", "👩\u200d👩\u200d👧", "👍🏽", "1\ufe0f\u20e3", "🇫🇷", "น้ำ", "ក្ក",
     "\u1112\u1161\u11ab", "🏴\U000e0067\U000e0062\U000e007f", "कि", "\uff76\uff9e"],
)  # fmt: skip
def test_a_grapheme_is_never_split(eager, whole):
    assert eager.segment(f"a{whole}{whole}b") == ["a", whole, whole, "b"]


def test_the_users_words_are_forced(model):
    text = "我喜欢北京大学的图书馆"
    words = ["北京大", "北京大学", "大学的", "书馆"]  # the leftmost wins, and then the longest
    found = model.segment(text, words=words)
    assert found[:3] == ["我", "喜欢", "北京大学"] and found[-1] == "书馆"
    listed = pickle.loads(pickle.dumps(WordList(words)))
    assert model.segment_many([text] * 2, words=listed) == [model.segment(text, words=words)] * 2


def test_a_forced_word_does_not_split_a_grapheme(eager):
    assert eager.segment("abe\u0301", words=["abe"]) == ["a", "b", "e\u0301"]


def test_a_word_is_forced_even_if_the_labels_cannot_spell_it(eager):
    assert "M" not in eager.labels
    assert eager.constrained("BMES").segment("abcde", words=["bcd"]) == ["a", "bcd", "e"]


def test_a_model_in_another_encoding():
    assert trained(encoding="gbk").segment("喜欢北京") == ["喜欢", "北京"]


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
@pytest.mark.parametrize("odd", ["😀", "한", "\ud83d", "\udcff"], ids=ascii)
def test_a_character_that_the_encoding_lacks_is_kept(encoding, odd):
    found = trained(encoding=encoding).segment(f"喜欢北京{odd}自然语言", words=[odd])
    assert found == ["喜欢", "北京", odd, "自然", "语言"]


def test_wrong_arguments(model):
    with pytest.raises(pycrfpp.DataError, match="text 1 is of type list"):
        model.segment_many(["我", ["我"]])
    with pytest.raises(pycrfpp.DataError, match="not the string"):
        model.segment("我", words="北京")
    with pytest.raises(pycrfpp.DataError, match="no white space"):
        WordList(["New York"])
    data = [[["a", "DET"], ["b", "NOUN"]]]
    with pytest.raises(pycrfpp.OptionError, match="ends of words"):
        pycrfpp.train("characters", data).segment("ab")
    with pytest.raises(pycrfpp.OptionError, match="one column of characters"):
        pycrfpp.train("words", data).segment("ab")


def test_the_command(model, tmp_path):
    path, words = tmp_path / "model", tmp_path / "words"
    model.save(path)
    words.write_text("北京大学\r\n\r\n", encoding="utf-8-sig")

    def segment(text, *options, encoding="utf-8", check=True):
        stdin = text.encode(encoding)
        return run("pycrfpp", "segment", "-m", path, *options, stdin=stdin, check=check)

    printed = segment("\ufeff我的北京大学\r\n\n语言 我", "--words", words).stdout
    assert printed.decode() == "我 的 北京大学\n\n语言 我\n"
    printed = segment("我 语言\n", "--offsets", "--encoding", "utf-16", encoding="utf-16").stdout
    assert json.loads(printed) == [["我", 0, 1], ["语言", 2, 4]]
    assert b"<stdin>:2" in segment("a\n语言", encoding="gbk", check=False).stderr
