"""What each macro gives. Saved models depend on these values, so none of them may change."""

import re
import string
import unicodedata
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pycrfpp import Template, load, merge, train
from pycrfpp.errors import ModelError, Notice
from pycrfpp.features.expansion import Expander
from pycrfpp.support.arrays import arange
from pycrfpp.text.table import Table
from tests.helpers import run


def spelled(expander, table):
    features = expander.expand(table).states
    return [name[1:] for name in features.spell(arange(len(features.keys)))]


def results(macros, *sequences, encoding="utf-8"):
    expander = Expander(Template(f"U{macros}").encoded(encoding), encoding)
    names = spelled(expander, Table.of(sequences, encoding))
    return [name.decode(encoding, "surrogateescape") for name in names]


@pytest.mark.parametrize(
    ("macro", "cases"),
    [
        ("%lower[0,0]", {"McCoy": "mccoy", "ÉTÉ": "été", "Straße": "straße", "": ""}),
        ("%lower[0,0]", {"İZMİR": "izmir", "ΟΔΟΣ": "οδοσ", "Ⱥ𐐀": "ⱥ𐐨"}),
        ("%X[0,0]", {"McCoy": "mccoy"}),
        ("%prefix[0,0,3]", {"Über": "Übe", "Hi": "Hi", "北京大学": "北京大", "": ""}),
        ("%Prefix[0,0,3]", {"ÜBER": "übe"}),
        ("%suffix[0,0,2]", {"CAFÉ": "FÉ", "I": "I", "a😀😀😀": "😀😀", "e\u0301e": "\u0301e"}),
        ("%Suffix[0,0,2]", {"CAFÉ": "fé"}),
        ("%shape[0,0]", {"McCoy": "AaAa", "3.14": "0.0", "B-52s": "A-0a", "...": ".", "": ""}),
        ("%shape[0,0]", {"北京2008年": "x0x", "Cafe\u0301s": "Aa", "Жук": "Aa", "€½": "€½"}),
        ("%shape[0,0,4]", {"Washington": "Aaaaa", "90210": "0000", "12/31": "00/00"}),
        ("%type[0,0]", {"McCoy": "upper+lower", "52-B": "upper+digit+punctuation", "": ""}),
        ("%type[0,0]", {"北": "han", "々": "han", "三": "hannumeral", "の": "hiragana"}),
        ("%type[0,0]", {"カーｶ": "katakana", "한": "hangul", "ก": "letter", "\u0301": "mark"}),
        ("%type[0,0]", {"\uff15": "digit", "½Ⅷ": "number", "$+😀": "symbol", "ǅ": "upper"}),
        ("%type[0,0]", {" \t\u3000": "space", "\0\u200d": "other", "。": "punctuation"}),
        (r'%t[0,0,"^\u"]', {"Élan": "true", "élan": "false", "": "false"}),
        (r'%T[0,0,"^\u*$"]', {"NATO": "true", "NATOs": "false", "": "true"}),
        (r'%t[0,0,"^\a*$"]', {"हिन्दी": "true", "三北": "true", "a1": "false"}),
        (r'%m[0,0,".?.?$"]', {"CAFÉ": "FÉ", "I": "I"}),
        (r'%M[0,0,"^.?.?"]', {"ÉTÉ": "ét"}),
        (r'%m[0,0,"\d\d?"]', {"a123b45": "12", "none": ""}),
        (r'%m[0,0,"\d\d*"]', {"a123": "1"}),  # as in Wapiti, * takes as little as it can
        (r'%m[0,0,"\d*$"]', {"a123": "123"}),
        (r'%m[0,0,"a.*b"]', {"xa-b-b": "a-b"}),
        (r'%m[0,0,"$^\.\*\"\\\é"]', {'x$^.*"\\éx': '$^.*"\\é'}),
    ],
)
def test_values(macro, cases):
    assert results(macro, list(cases)) == list(cases.values())


def test_the_quick_way_through_han_and_hangul_agrees_with_the_general_one():
    """UTF-8 takes the quick way, and GB 18030 does not."""
    text, macros = list(map(chr, range(0x4D00, 0xD800))), "%type[0,0]/%shape[0,0]/%lower[0,0]"
    assert results(macros, text) == results(macros, text, encoding="gb18030")


def test_the_tables_of_common_scripts_are_pinned():
    blocks = [(0, 0x250), (0x370, 0x530), (0x3000, 0x3100), (0x4E00, 0x5200), (0xFF00, 0xFFF0)]
    characters = [chr(code) for block in blocks for code in range(*block)]
    known = [each for each in characters if unicodedata.ucd_3_2_0.category(each) != "Cn"]
    text = "\n".join(results("%lower[0,0]%shape[0,0]%type[0,0]", known))
    assert zlib.crc32(text.encode()) == 2724396033


ASCII_CLASSES = {
    "a": string.ascii_letters,
    "d": string.digits,
    "l": string.ascii_lowercase,
    "p": string.punctuation,
    "s": string.whitespace,
    "u": string.ascii_uppercase,
    "w": string.ascii_letters + string.digits,
}


@pytest.mark.parametrize(("name", "members"), ASCII_CLASSES.items())
def test_classes_are_those_of_c_on_ascii(name, members):
    characters = [chr(code) for code in range(128)]
    assert set("".join(results(f'%m[0,0,"\\{name}"]', characters))) == set(members)
    others = set("".join(results(f'%m[0,0,"\\{name.upper()}"]', characters)))
    assert others == set(characters) - set(members)


ITEMS = {"a": "a", "é": "é", ".": ".", r"\.": r"\.", r"\d": "1", r"\L": "[^aé]", r"\w": "[^.]"}
REPEATS = {"": "", "?": "?", "*": "*?"}


@settings(max_examples=500)
@given(
    st.sampled_from(["", "^"]),
    st.lists(st.tuples(st.sampled_from(list(ITEMS)), st.sampled_from(list(REPEATS))), max_size=7),
    st.sampled_from(["", "$"]),
    st.lists(st.text("aéB1.", max_size=9), min_size=5, max_size=20),
)
def test_matching_agrees_with_backtracking(start, items, end, tokens):
    ours = start + "".join(item + repeat for item, repeat in items) + end
    theirs = start + "".join(ITEMS[item] + REPEATS[repeat] for item, repeat in items) + end
    matches = [re.search(theirs, token) for token in tokens]
    expected = [f"true{match[0]}" if match else "false" for match in matches]
    assert results(f'%t[0,0,"{ours}"]%m[0,0,"{ours}"]', tokens) == expected


def test_the_longest_pattern():
    assert results('%m[0,0,"^' + "a?" * 62 + 'b$"]', ["a" * 62 + "b", "a" * 63 + "b", "b"]) == [
        "a" * 62 + "b",
        "",
        "b",
    ]


@pytest.mark.parametrize("pattern", ["a*" * 62 + "b", "a?" * 31 + "a" * 31 + "b", ".*.*.*b$"])
def test_patterns_that_would_hang_a_backtracking_matcher(pattern):
    tokens = ["a" * 1_000_000, "a" * 1_000_000 + "b"]
    assert results(f'%t[0,0,"{pattern}"]', tokens) == ["false", "true"]


@given(st.lists(st.lists(st.text("aBé北", max_size=4), min_size=3, max_size=3), max_size=40))
def test_columns_and_repeated_tokens(rows):
    macros = "%suffix[0,2,2]/%x[0,1]/%lower[0,0]/%x[0,2]/%Prefix[0,2,1]/%lower[0,0]"
    expected = [f"{c[-2:]}/{b}/{a.lower()}/{c}/{c[:1].lower()}/{a.lower()}" for a, b, c in rows]
    assert results(macros, rows) == expected


def test_rows_counted_from_the_ends():
    macros = "%x[@1,0] %x[@2,0] %X[@-1,0] %x[@-3,0]"
    assert results(macros, "ABC", "", "D") == ["A B c A"] * 3 + ["D _B+1 d _B-2"]


def test_every_macro_gives_the_same_padding():
    macros = r'%lower[-1,0] %shape[2,0] %t[1,0,"\p"] %prefix[-3,0,1]'
    assert results(macros, ["a"]) == ["_B-1 _B+2 _B+1 _B-3"]


@pytest.mark.parametrize("encoding", ["gbk", "gb18030", "big5", "euc_jp", "shift_jis", "euc_kr"])
def test_characters_are_those_of_the_models_encoding(encoding):
    """In Shift JIS the second byte of 表 is a backslash, and in Big5 that of 功."""
    macros = "%lower[0,0] %suffix[0,0,2] %shape[0,0] %type[0,0] "
    macros += '%m[0,0,".功"] %m[0,0,"表"] %m[0,0,"表?功"]'
    expected = "ωa表功1 功1 Ax0 upper+han+digit 表功 表 表功"
    assert results(macros, ["ΩA表功1"], encoding=encoding) == [expected]


def test_lower_case_stays_within_the_encoding():
    assert results("%lower[0,0]", ["ÉTÉ"], encoding="iso8859-1") == ["été"]
    assert results("%lower[0,0]", ["ⅩⅫ"], encoding="gbk") == ["ⅹⅫ"]


@given(st.lists(st.binary(max_size=8) | st.text(max_size=4).map(lambda text: text.encode()[:-1])))
def test_a_byte_that_does_not_decode_is_a_character(tokens):
    texts = [token.decode("utf-8", "surrogateescape") for token in tokens]
    assert results("%prefix[0,0,2]/%suffix[0,0,3]", tokens) == [f"{t[:2]}/{t[-3:]}" for t in texts]


def test_text_that_is_not_utf8_gets_one_notice_unless_an_encoding_is_named():
    table = Table.of([[b"ok", b"\xe9t\xe9"]])
    expander = Expander(Template("U%type[0,0]"), None)
    with pytest.warns(Notice, match="sequence 0, token 1: .* is not UTF-8.*--encoding"):
        assert spelled(expander, table) == [b"lower", b"lower+other"]
    assert spelled(expander, table) == spelled(Expander(Template("U%type[0,0]"), "utf-8"), table)


def test_threads_share_an_expander_with_more_characters_than_it_remembers():
    expander = Expander(Template("U%Suffix[0,0,1]"), None)
    parts = [[f"A{chr(0x20000 + 12_000 * k + i)}" for i in range(12_000)] for k in range(4)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda tokens: spelled(expander, Table.of([tokens])), parts)
    assert list(found) == [[token[1].encode() for token in tokens] for tokens in parts]


LOWER = Template("U%lower[0,0]")
SHOUTS = [[["ÉTÉ", "A"]], [["ЛЕТО", "B"]], [["x", "C"]], [["y", "C"]]]


def test_a_later_encoding_does_not_change_what_the_macros_make(tmp_path):
    path = tmp_path / "model"
    train(LOWER, SHOUTS).save(path)
    assert load(path, encoding="cp1251").tag(["Лето", "X"]) == ["B", "C"]
    words = "tag", "-m", path, "--encoding", "latin-1"
    assert run("pycrfpp", *words, stdin=b"\xc9t\xe9\n").stdout == b"\xc9t\xe9\tA\n\n"
    with pytest.raises(ModelError, match="different encodings"):
        merge([load(path), train(LOWER, SHOUTS, encoding="gb18030")])


def test_macros_that_misread_their_training_data_take_no_encoding(tmp_path):
    with pytest.warns(Notice, match="not UTF-8"):
        train(LOWER, [[[b"\xc9T\xc9", b"A"]], [[b"x", b"B"]]]).save(tmp_path / "model")
    with pytest.raises(ModelError, match="model was trained with no encoding"):
        load(tmp_path / "model", encoding="latin-1")
