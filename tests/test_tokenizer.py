"""Raw text becomes tokens and sentences, by Unicode's rules and a corpus's conventions."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pycrfpp.text.tokenizer import Tokenizer


def sentences(text, tokenizer=None):
    tokens = (tokenizer or Tokenizer()).split([text])
    words = [text[start:stop] for start, stop in tokens.spans.tolist()]
    return [" ".join(words[a:b]) for a, b in pairwise(tokens.sequences.tolist())]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        (" \n\t", []),
        ("It cost 1,000.50. Then? “Yes!” No", ["It cost 1,000.50 .", "Then ?", "“ Yes ! ”", "No"]),
        ("Ann's co-worker...", ["Ann ' s co - worker ..."]),
        ("St. Louis and J. Doe, etc. are here.", ["St . Louis and J . Doe , etc . are here ."]),
        ('"Why?" he said.', ['" Why ? " he said .']),
        ("A title\r\nA line that\r\ngoes on\n\nend", ["A title", "A line that goes on", "end"]),
        ("See (http://a.org/b?c=1).", ["See ( http://a.org/b?c=1 ) ."]),
        ("我在NASA工作。カナ", ["我 在 NASA 工 作 。", "カ ナ"]),
        ("ที่นี่", ["ที่ นี่"]),
        ("Cafe\u0301 नमस्ते। 한국어", ["Cafe\u0301 नमस्ते ।", "한국어"]),
        ("🇳🇱🇧🇪👍🏽👩\u200d💻", ["🇳🇱 🇧🇪 👍🏽 👩\u200d💻"]),
        ("\ufeffa\u200bb\0c", ["a b c"]),
    ],
)
def test_the_default_rules(text, expected):
    assert sentences(text) == expected


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text("aZéж한א19٣_.,;· !(\u0301我", max_size=12).filter(lambda text: ".." not in text))
def test_words_break_where_another_implementation_of_the_annex_breaks_them(text):
    regex = pytest.importorskip("regex")
    # That library does not carry a mark past a punctuation mark or a space, as rule WB4 asks.
    text = regex.sub(r"(?<![aZ])\u0301|\u0301(?![aZ ])", "", text).replace("..", ".")
    expected = [word for part in regex.split(r"(?V1w)\b", text) for word in part.split()]
    assert " ".join(sentences(text)).split() == expected


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.text(st.characters() | st.sampled_from("a.'-:/ \n"), max_size=20), max_size=3))
def test_tokens_are_in_order_within_their_texts_and_match_their_cells(texts):
    rules = Tokenizer("words", "'-", "@", ("'a",), frozenset({"a."}), True)
    tokens = rules.split(texts)
    starts, stops = tokens.spans.T
    assert (starts < stops).all()
    assert (stops[:-1] <= starts[1:]).all()
    firsts, lasts = tokens.sequences[:-1], tokens.sequences[1:] - 1
    assert (tokens.texts_of(starts[firsts]) == tokens.texts_of(stops[lasts])).all()
    words = [tokens.text[a:b].encode(errors="replace") for a, b in tokens.spans.tolist()]
    assert list(tokens.table(None).column(0)) == words


def test_a_corpus_gives_its_conventions():
    plain = [f"word{number}" for number in range(100)]
    english = Tokenizer.learned([*plain, "'s", "n't", "Mr.", "Inc.", "Corp.", "well-known"])
    text = "Mr. O'Neil\u2019s U.S. ex-wife didn't."
    assert sentences(text, english) == ["Mr. O'Neil \u2019s U.S. ex-wife did n't ."]
    assert sentences("L'Italie", Tokenizer.learned([*plain, "l'"])) == ["L' Italie"]
    assert sentences("@ann's", Tokenizer.learned([*plain, "@bob", "it's", "'s"])) == ["@ann's"]
    assert sentences("在NASA", Tokenizer.learned(list("我在北京NAS"))) == ["在 N A S A"]
    assert Tokenizer.of_record(english.record) == english
    assert Tokenizer.of_record(english.record | {"joiners": 1}) is None


def test_text_with_no_punctuation_is_cut_into_bounded_sentences():
    assert Tokenizer().split(["a " * 25_000]).sequences.tolist() == [0, 10_000, 20_000, 25_000]


def test_counts_tell_abbreviations_from_words_with_a_stray_full_stop():
    counts = {"Dr.": 9, "Dr": 1, "Corp.": 4, "Corp": 2, "etc.": 3, "Spain.": 1, "Spain": 50}
    counts |= {"Rolls-Royce": 2, "North-": 1} | {f"word{number}": 1 for number in range(200)}
    text = "Dr. Ox of U.S. Rolls-Royce Corp. saw North- and South Spain. See ox.com."
    spans = Tokenizer.learned(counts).split([text]).spans
    assert " ".join(text[start:stop] for start, stop in spans) == (
        "Dr. Ox of U.S. Rolls-Royce Corp. saw North- and South Spain . See ox.com ."
    )


def test_a_long_line_was_wrapped_and_a_short_one_is_a_heading():
    line = "On the first day of the year the whole family flew to New"
    tokens = Tokenizer().split([f"A trip\n{line}\nYork, as {line}.\nThe end"])
    assert tokens.sequences.tolist() == [0, 2, 32, 34]
