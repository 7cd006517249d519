"""Reading templates, and writing them back."""

import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pycrfpp
from pycrfpp import Template, limits
from pycrfpp.errors import FileError, LimitError, ModelError, Notice, TemplateError
from pycrfpp.features.builtin import BUILT_IN
from tests.helpers import as_text, make_corpus, run
from tests.reference import read_columns

EVERY_MACRO = r"""U0:%x[0,0]/%X[-1,0]/%lower[1,1]
U1:%prefix[0,0,2]%Prefix[0,0,1]%suffix[@1,0,3]%Suffix[@-2,0,1]
U2:%shape[0,0]%shape[0,0,4]%type[0,1]
U3:%t[0,0,"^\u"]%T[0,0,""]%m[0,0,"\"]%#"]%M[12,0,"é #.?$"]
B4:%x[@-1,1]
B"""


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("U:%x[+1,0]/%x[ 0, 0]/%x[ -12 , +3 ]", "U:%x[1,0]/%x[0,0]/%x[-12,3]"),
        ("  \tu01:%x[0,0] \n b", "U01:%x[0,0]\nB"),
        ("\ufeffU1\r\n\r\n# 5% %x[\rU2\r\r\nb01", "U1\nU2\nB01"),
        ("B1\nU2\nB3\nU4", "U2\nU4\nB1\nB3"),
        ("U: a b=%x[0,0] c", "U: a b=%x[0,0] c"),
        ("*\n*p:%x[ 0,1]", "U*\nU*p:%x[0,1]\nB*\nB*p:%x[0,1]"),
        ('U:%m[ @+2, 0, "a, b" ]', 'U:%m[@2,0,"a, b"]'),
        ("U:%x[0,0] # CRF++ keeps this\nB  # too", "U:%x[0,0] # CRF++ keeps this\nB  # too"),
        ("u:%x[0,0]  # not %x[1,0]\nb # 100%", "U:%x[0,0]\nB"),
        ('U:%t[0,0," #"]#%X[0,0] # a comment', 'U:%t[0,0," #"]#%X[0,0]'),
        ("//U0:%x[0,0]\n; U1:%x[1,0]\nB", "B"),
        (EVERY_MACRO, EVERY_MACRO),
    ],
)
def test_lines_are_normalised(typed, meant):
    assert str(Template(typed)) == meant


@pytest.mark.parametrize("stray", ["T", "bigrams", "unigram features", "*** title ***", "50%"])
def test_a_stray_line_is_skipped_with_a_notice(stray):
    with pytest.warns(Notice, match="t.txt:2: skipped"):
        assert str(Template(f"U:%x[0,0]\n{stray}", "t.txt")) == "U:%x[0,0]"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("T:%x[0,0]", "starts with U"),
        ("U:%x[0]", r"Write %x\[ROW,COLUMN\]"),
        ("U:%x[0,-1]", "malformed"),
        ("U:%x[0,0", "malformed"),
        ("U:%x[0,0,1]", "malformed"),
        ("U:%x[0,99999999999]", "malformed"),
        ("U:%prefix[0,0]", r"%prefix\[ROW,COLUMN,LENGTH\]"),
        ("U:%t[0,0,1]", "REGEX"),
        (r'U:%t[0,0,"a\"]', "REGEX"),
        ("U:%suffix[0,0,0]", "at least 1"),
        ("U:%upper[0,0]", "%upper is not a macro"),
        ("U:50%", "% is not a macro"),
        ("U:%x[@0,0]", "no row @0"),
        ("U:%x[-1001,0]", "limit of 1,000"),
        ('U:%t[0,0,"a**"]', "nothing to repeat"),
        ('U:%t[0,0,"^?"]', "nothing to repeat"),
        ('U:%t[0,0,"' + "a" * 64 + '"]', "limit of 63"),
    ],
)
def test_a_fault_gives_its_place_and_cause(line, cause):
    with pytest.raises(TemplateError, match=f"^t.txt:3: .*{cause}"):
        Template(f"# title\nB\n{line}", "t.txt")


@pytest.mark.parametrize("pattern", [r"\d+", ".+", "[A-Z]", "ing|ed", "a{2}"])
def test_another_dialect_of_regular_expression_gets_a_notice(pattern):
    with pytest.warns(Notice, match="only match themselves"):
        Template(f'U:%t[0,0,"{pattern}"]')


@pytest.mark.parametrize("pattern", ["+", r"\d\+", r"\.+", r"\[A-Z]", "|", "C++"])
def test_plain_signs_get_none(pattern):
    assert (
        Template(f'U:%t[0,0,"{pattern}"]').lines[0].macros[0].function.pattern == pattern.encode()
    )


def test_what_is_no_template(tmp_path):
    for text, cause in [
        ("# nothing\n", "no features"),
        ("U".encode("utf-16"), "utf-16"),
        ("U\ud800", "surrogates"),
        (tmp_path, "Template.read"),
    ]:
        with pytest.raises(TemplateError, match=cause):
            Template(text)
    with pytest.raises(FileError, match="missing"):
        Template.read(tmp_path / "missing")


def test_limits():
    with pytest.raises(LimitError, match="template bytes"):
        Template("U" * (limits.TEMPLATE_BYTES + 1))
    with pytest.raises(LimitError, match="template lines"):
        Template("U\n" * (limits.TEMPLATE_LINES + 1))
    with pytest.raises(LimitError, match="template bytes"):
        Template.of_model([b"U" * limits.TEMPLATE_BYTES] * 5)


@pytest.mark.parametrize("filler", [b" ", b"%x[0,", b'%t[0,0,"', b"\x80\\", b"%a"])
def test_a_long_faulty_line_is_refused(filler):
    with pytest.raises(TemplateError):
        Template(b'U%t[0,0,"a"]' + filler * 100_000 + b"%")


def test_encodings(tmp_path):
    assert bytes(Template("\ufeffU字:%x[0,0]").encoded("gbk")) == "U字:%x[0,0]".encode("gbk")
    with pytest.raises(TemplateError, match="latin"):
        Template("U字").encoded("iso8859-1")
    (tmp_path / "wide").write_text("U字:%x[0,0]\nB\n", "utf-16")
    assert Template.read(tmp_path / "wide", "utf-16") == Template("U字:%x[0,0]\nB")


@pytest.mark.parametrize(("line", "fault"), [("%x[0,2]", "the label"), ("%type[0,3]", "missing")])
def test_columns_must_exist_and_not_be_the_label(line, fault):
    with pytest.raises(TemplateError, match=f"template:1: .* is {fault}"):
        pycrfpp.train(Template(f"U:{line}"), make_corpus())


def test_a_models_lines_are_kept_to_the_byte():
    lines = [b"U0:%x[0,0]\r", b"U1:%lower[0,0] # kept ", b"B \xff"]
    assert list(map(bytes, Template.of_model(lines).lines)) == lines


@pytest.mark.filterwarnings("ignore::pycrfpp.errors.Notice")
@given(
    st.lists(
        st.sampled_from(
            [*'Ub*"\\#% \n\r]é', "%x[0,0]", "%X[@-1, 1]", '%m[0,0,"', '"]', "%shape[1,0,2]"]
        )
    ).map("".join)
)
def test_any_text_is_refused_or_round_trips(text):
    try:
        template = Template(f"U{text}")
    except TemplateError:
        return
    saved = Template.of_model(map(bytes, template.lines))
    for copy in (saved, pickle.loads(pickle.dumps(template))):
        assert copy == template
        assert hash(copy) == hash(template)
        assert [(line.literals, line.macros) for line in copy.lines] == [
            (line.literals, line.macros) for line in template.lines
        ]


def test_a_model_keeps_its_macros(tmp_path):
    corpus = make_corpus()
    model = pycrfpp.train(Template(EVERY_MACRO), corpus)
    model.save(tmp_path / "model")
    for copy in (pycrfpp.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert str(copy.template) == EVERY_MACRO
        assert (copy.marginals(corpus[0]) == model.marginals(corpus[0])).all()


@pytest.mark.parametrize("macro", ["%X[0,0]", "%x[@1,0]", '%t[0,0,"a"]', "%shape[0,0]", "%x[9,0]"])
def test_crfpps_formats_refuse_what_it_cannot_read(macro, tmp_path):
    model = pycrfpp.train(Template(f"U:{macro}"), make_corpus())
    with pytest.raises(ModelError, match="cannot hold"):
        model.save(tmp_path / "model", "crfpp")


def test_the_word_template_generalises_to_unseen_words():
    stems = ["walk", "talk", "jump", "lift", "open", "mend"]
    forms = [("{}ing", "ING"), ("{}ed", "PAST"), ("X{}", "NAME"), ("{}", "BASE")]
    data = [[[form.format(stem), label]] for stem in stems for form, label in forms]
    tagged = pycrfpp.train("words", data).tag_many([["crossing"], ["crossed"], ["Quartz"]])
    assert tagged == [["ING"], ["PAST"], ["NAME"]]


def test_the_character_template_generalises_to_unseen_characters():
    texts = {"あいアイ漢字": "BEBEBE", "ウエオかき": "BMEBE", "日本語カキくけこ": "BMEBEBME"}
    model = pycrfpp.train("characters", [list(text) for text in texts], map(list, texts.values()))
    assert model.tag("サシスたち") == list("BMEBE")


def test_a_file_comes_before_a_built_in_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "characters").mkdir()
    (tmp_path / "words").write_text("U:%x[0,0]")
    assert Template.read("words") == Template("U:%x[0,0]")
    assert Template.read("characters") == Template(BUILT_IN["characters"])


def test_the_command_takes_a_built_in_name(tmp_path):
    (tmp_path / "data").write_text(as_text(make_corpus()))
    run("pycrfpp", "train", "words", tmp_path / "data", tmp_path / "model")
    assert pycrfpp.load(tmp_path / "model").template == Template(BUILT_IN["words"])


@pytest.mark.filterwarnings("ignore::pycrfpp.errors.ConvergenceWarning")
@pytest.mark.parametrize(
    ("pattern", "data", "names"),
    [
        ("pattern", "train", [b"B*", b"U:wrd-1 X=rockwell", b"B*:Suf-3 X=nal", b"U*:AllN? X=true"]),
        ("star_pattern", "star_train", [b"U*3:1", b"B*6:1/2", b"B*8:1/2/3"]),
    ],
)
def test_wapitis_own_patterns_train(real_data, pattern, data, names):
    folder = real_data / "wild" / "wapiti_patterns"
    rows = read_columns(folder / data)[:50]
    parameters = pycrfpp.train(folder / pattern, rows, max_iterations=3).parameters
    assert set(names) <= {*parameters.states, *parameters.edges}
