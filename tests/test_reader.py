"""Files as people save them give the rows of the clean file, or an error that says what to do."""

import codecs
import csv
import gzip
import io
import itertools
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pycrfpp
from pycrfpp import DataError, LimitError, OptionError, Template, TemplateError, limits
from pycrfpp.inference.tagging import Report, TableTagger
from pycrfpp.text import _cells
from pycrfpp.text.dialect import Dialect, Needs
from pycrfpp.text.files import FileChunk
from pycrfpp.text.layouts import conllu
from pycrfpp.text.layouts.columns import Columns
from pycrfpp.text.reader import Reader
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table
from tests import reference
from tests.helpers import TEMPLATE, as_text, make_corpus, random_model

CORPUS = [*make_corpus(12), [["café", "c0", "L0"], ['"', "c1", "L1"], ["1,5;", "c2", "L2"]]]
CLEAN = as_text(CORPUS).encode()
MODEL = random_model(TEMPLATE, CORPUS, 3)


def spreadsheet(corpus, delimiter, line_end="\r\n", header=None, **options):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_end, **options)
    writer.writerows([header] if header else [])
    for rows in corpus:
        writer.writerows([*rows, [""] * len(rows[0])])
    return text.getvalue().encode()


def mixed_ends(data):
    ends = itertools.cycle([b"\r\n", b"\n", b"\r\r\n"])
    return re.sub(b"\n", lambda _: next(ends), data)


HEADER = ["word", "class", "label"]
FORMS = {
    "clean": (CLEAN, {}),
    "spaces": (CLEAN.replace(b"\t", b" "), {}),
    "crlf": (CLEAN.replace(b"\n", b"\r\n"), {}),
    "cr": (CLEAN.replace(b"\n", b"\r"), {}),
    "mixed line ends": (mixed_ends(CLEAN), {}),
    "pasted windows files": (CLEAN.replace(b"\t", b"\r\t"), {}),
    "bom": (codecs.BOM_UTF8 + CLEAN, {}),
    "joined files with boms": (b"".join(as_text([s]).encode("utf-8-sig") for s in CORPUS), {}),
    "trailing white space": (CLEAN.replace(b"\n", b" \t \n"), {}),
    "runs of white space": (CLEAN.replace(b"\t", b" \t\t "), {}),
    "indented": (b"  " + CLEAN.replace(b"\n", b"\n\t"), {}),
    "many empty lines": (b"\n\n" + CLEAN.replace(b"\n\n", b"\n\n \n\t\n\n"), {}),
    "no final newline": (CLEAN.rstrip(), {}),
    "gzip": (gzip.compress(CLEAN), {}),
    "two gzip members": (gzip.compress(CLEAN[:99]) + gzip.compress(CLEAN[99:]), {}),
    "utf-16": (CLEAN.decode().encode("utf-16"), {"encoding": "utf-16"}),
    "utf-16-be": (("\ufeff" + CLEAN.decode()).encode("utf-16-be"), {"encoding": "UTF-16BE"}),
    "header": (b"\nword class label\n" + CLEAN, {"header": True}),
    "tab": (CLEAN + b"  \n", {"delimiter": "tab"}),
    "tab, padded": (CLEAN.replace(b"\t", b" \t ").replace(b"\n", b"\t\n"), {"delimiter": "\t"}),
    "tab, cr": (spreadsheet(CORPUS, "\t", "\r"), {"delimiter": "tab"}),
    "tab, all quoted": (spreadsheet(CORPUS, "\t", quoting=csv.QUOTE_ALL), {"delimiter": "tab"}),
    "comma": (spreadsheet(CORPUS, ","), {"delimiter": "comma"}),
    "comma, all quoted": (spreadsheet(CORPUS, ",", quoting=csv.QUOTE_ALL), {"delimiter": ","}),
    "excel": (
        codecs.BOM_UTF8 + b"sep=;\r\n" + spreadsheet(CORPUS, ";", header=HEADER),
        {"delimiter": "semicolon", "header": True},
    ),
}


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "data").write_bytes(data)
        return tmp_path / "data"

    return save


def sequences_in(tables):
    return [
        [table.row(token) for token in range(start, stop)]
        for table in tables
        for start, stop in itertools.pairwise(table.sequences.tolist())
    ]


def read(path, size=1 << 18, columns=0, **options):
    needs = Needs("none", (0,)) if columns else Needs()
    pieces = Reader([path], Dialect(**options), needs, size).pieces()
    return sequences_in(piece.table for piece in pieces if piece)


def tagged(path, model=MODEL, **options):
    pieces = TableTagger(model, Report()).files([path], Dialect(**options), 1)
    return b"".join(map(bytes, pieces))


def train(path, template=TEMPLATE, **options):
    return pycrfpp.train(Template(template), path, algorithm="perceptron", **options)


@pytest.mark.parametrize("size", [1, 7, 1 << 18])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_rows_wherever_it_is_cut(saved, form, size):
    data, options = FORMS[form]
    assert read(saved(data), size, **options) == list(map(reference.as_bytes, CORPUS))


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_model_and_output(saved, form):
    data, options = FORMS[form]
    model, clean = train(saved(data), **options).parameters, train(CORPUS).parameters
    assert (model.labels, list(model.states)) == (clean.labels, list(clean.states))
    assert model.weights.matrix().tolist() == clean.weights.matrix().tolist()
    expected = [
        [[*row, label] for row, label in zip(rows, MODEL.tag(rows), strict=True)] for rows in CORPUS
    ]
    assert tagged(saved(data), **options).decode() == as_text(expected)


def read_pieces(pieces, dialect):
    layout = Columns(dialect, Needs(), list)
    chunks = Reader([], dialect).cutter.cut(iter(pieces), "f")
    return sequences_in(layout.split(chunk, 0) for chunk in chunks)


@given(st.lists(st.text("ab \t\n\u3000\x0c", max_size=9), max_size=9))
def test_plain_rows_match_a_naive_split(pieces):
    lines = "".join(pieces).encode().split(b"\n")
    rows = [re.findall(rb"[^ \t]+", line) for line in lines]
    expected = [list(group) for is_token, group in itertools.groupby(rows, bool) if is_token]
    assert read_pieces([piece.encode() for piece in pieces], Dialect()) == expected


CELL = st.text('aé",; ', min_size=1, max_size=4).filter(lambda cell: cell == cell.strip())
ROW = st.tuples(CELL | st.sampled_from([" ", ""]), CELL).map(list)


@given(
    st.lists(st.lists(ROW, min_size=1, max_size=3), max_size=3),
    st.sampled_from("\t,;"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(corpus, delimiter, quoting):
    data = spreadsheet(corpus, delimiter, quoting=quoting)
    expected = list(map(reference.as_bytes, corpus))
    assert read_pieces([data], Dialect(delimiter=delimiter)) == expected


def test_bare_quotes_between_tabs_are_tokens(saved):
    rows = [[b'"', b'"', b"O"], [b'""', b"x", b"O"], [b'"a', b'b"', b"O"], [b'"a"b"', b"x", b"O"]]
    assert read(saved(b"\n".join(map(b"\t".join, rows))), delimiter="tab") == [rows]


def test_cells_may_be_a_space_hold_one_or_be_empty(saved):
    corpus = [[[" ", "c0", "L0"], ["New York", "", "L1"], ["w1", " ", "L2"]]] * 3
    model = pycrfpp.train(Template(TEMPLATE), saved(as_text(corpus).encode()), delimiter="tab")
    assert {b"U0: ", b"U0:New York", b"U2:"} <= set(model.parameters.states)
    without_labels = as_text([[row[:2] for row in corpus[0]]]).encode()
    assert tagged(saved(without_labels), model, delimiter="tab").decode() == as_text(corpus[:1])


def test_a_line_of_spaces_is_a_token_only_in_a_file_of_one_column(saved):
    assert read(saved(b"a\n \nb\n"), columns=1, delimiter="tab") == [[[b"a"], [b" "], [b"b"]]]
    assert len(read(saved(b"a\tO\n \nb\tO\n"), columns=1, delimiter="tab")) == 2


def test_long_lines_and_thousands_of_columns(saved):
    corpus = [[["x" * 20_000, *map(str, range(3000)), "A"], ["y", *map(str, range(3000)), "B"]]]
    path = saved(as_text(corpus * 2).encode())
    model = train(path, "U:%x[0,0]/%x[0,3000]")
    assert model.labels == ("A", "B")
    assert [line.split()[-1] for line in tagged(path, model).split(b"\n") if line] == [
        b"A",
        b"B",
    ] * 2


def test_one_sequence_of_a_million_tokens(saved):
    path = saved(b"a A\nb B\n" * 500_000)
    model = train(path, "U:%x[0,0]\nB")
    assert tagged(path, model) == b"a\tA\tA\nb\tB\tB\n" * 500_000 + b"\n"


@pytest.mark.parametrize("encoding", ["gbk", "euc-jp", "big5", "shift_jis"])
def test_legacy_encodings_are_bytes_until_a_str_meets_them(saved, tmp_path, encoding):
    text = "中\tA\n本\tB\n表\tA\n\n"
    answer = "中\tA\tA\n本\tB\tB\n表\tA\tA\n\n"
    path = saved(text.encode(encoding))
    model = train(path, "U:%x[0,0]")
    assert tagged(path, model) == answer.encode(encoding)
    with pytest.raises(DataError, match="Name its encoding"):
        model.tag("中本")
    named = train(path, "U:%x[0,0]", encoding=encoding)
    assert named.tag("中本") == ["A", "B"]
    assert tagged(saved(text.encode()), named, encoding="utf-8") == answer.encode()
    model.save(tmp_path / "model", "crfpp")
    with pytest.raises(DataError, match="Name its encoding"):
        loaded = pycrfpp.load(tmp_path / "model", encoding="utf-16")
        tagged(saved(text.encode("utf-16")), loaded, encoding="utf-16")


CONLLU = """\
# text = Can't go to New York
1-2	Can't	_	_	_	_	_	_	_	_
1	Ca	can	AUX	MD	_	3	aux	_	_
2	n't	not	PART	RB	_	3	advmod	_	_
3	go	go	VERB	VB	_	0	root	_	_
3.1	go	go	VERB	VB	_	_	_	3:conj	_
4	New York	New York	PROPN	NNP	_	3	obl	_	_

"""


def test_conllu_is_trained_on_and_relabelled_in_place(saved):
    model = train(saved(CONLLU.encode() * 3), "U:%x[0,0]", conllu="upos")
    assert model.labels == ("AUX", "PART", "PROPN", "VERB")
    blank = re.sub(r"(?m)^(\d\t[^\t]+\t[^\t]+\t)\w+", r"\1_", CONLLU)
    assert blank != CONLLU
    assert tagged(saved(blank.encode()), model, conllu="upos").decode() == CONLLU


@st.composite
def conllu_lines(draw):
    number = draw(st.sampled_from([b"1", b"1", b"1", b"23", b"1-2", b"1.1", b"#", b"1-", b"x"]))
    count = draw(st.sampled_from([9] * 12 + [0, 8]))
    fields = draw(st.lists(st.sampled_from([b"_", b"a b", b""]), min_size=count, max_size=count))
    pads = st.sampled_from([b"", b"", b" ", b"\t"])
    return (
        draw(pads) + b"\t".join([number, *fields]) * draw(st.integers(0, 5).map(bool)) + draw(pads)
    )


@settings(max_examples=300)
@given(lines=st.lists(conllu_lines(), min_size=1, max_size=6), field=st.sampled_from(conllu.FIELDS))
def test_conllu_is_split_as_plain_python_would(lines, field):
    chunk, label = FileChunk(b"\n".join(lines) + b"\n", "data", 1), conllu.FIELDS.index(field)
    layout = conllu.Conllu(Dialect(conllu=field.decode()), Needs(), list)
    layout.begin(chunk)
    sequences, relabelled = [[]], list(lines)
    for at, line in enumerate(lines):
        number, *fields = line.strip().split(b"\t")
        if number.isdigit() and len(fields) == 9:
            sequences[-1].append([*fields, fields[label]])
            fields[label] = b"NEW"
            relabelled[at] = line.replace(line.strip(), b"\t".join([number, *fields]))
        elif not number:
            sequences.append([])
        elif not re.match(rb"\s*(#|\d+[-.]\d+\t)", line):
            with pytest.raises(DataError, match=f"data:{at + 1}: .* is not CoNLL-U"):
                layout.table(chunk)
            return
    table = layout.table(chunk)
    bounds = itertools.pairwise(table.sequences)
    assert [list(map(table.row, range(*ends))) for ends in bounds] == list(filter(None, sequences))
    text = layout.write(chunk, table, Strings.of([b"NEW"] * table.tokens))
    assert bytes(text) == b"\n".join(relabelled) + b"\n"


def test_a_template_cannot_read_the_conllu_field_that_is_the_label(saved):
    with pytest.raises(TemplateError, match="column 2, which is the label"):
        train(saved(CONLLU.encode()), "U:%x[0,2]", conllu="upos")


GOOD = b"a x A\nb y B\n\nc z A\n"
TABS = GOOD.replace(b" ", b"\t")
FAULTS = {
    "short row": (GOOD + b"d B\n", {}, r"data:5: 'd B' has 2 columns, .* have 3\. Mend the row"),
    "long row": (GOOD + b"New York x B\n", {}, r"data:5: .* 4 columns, .*--delimiter tab"),
    "title": (b"Corpus\n" + GOOD, {}, r"data:1: 'Corpus' has 1 column, .* a title, remove it"),
    "space token": (TABS + b" \tx\tB\n", {}, r"data:5: .* is a space, use --delimiter tab"),
    "commas": (GOOD.replace(b" ", b","), {}, r"data:1: .* use --delimiter comma"),
    "semicolons": (GOOD.replace(b" ", b";"), {"delimiter": "tab"}, r"--delimiter semicolon"),
    "tabs": (TABS, {"delimiter": "comma"}, r"data:1: .* use --delimiter tab"),
    "open quote": (b'a,x,A\n"b,y,B\n', {"delimiter": "comma"}, r"data:2: a quote is left open"),
    "utf-16": (GOOD.decode().encode("utf-16"), {}, r"data:1: a NUL .* --encoding utf-16"),
    "not utf-16": (b"a\0b", {"encoding": "utf-16-le"}, r"data:1: .* not utf-16-le text"),
    "damaged gzip": (gzip.compress(GOOD)[:-9], {}, r"data: the gzip file cannot be unpacked"),
    "not conllu": (GOOD, {"conllu": "upos"}, r"data:1: 'a x A' is not CoNLL-U"),
    "conllu as columns": (CONLLU.encode(), {}, r"data:\d: .* use --conllu FIELD"),
    "empty": (b"\n \n", {}, r"data: the training data is empty"),
    "cut-off": (GOOD, {"cutoff": 9}, r"cut-off of 9 leaves no features.* Lower it"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faulty_training_data_is_refused_with_its_place_and_remedy(saved, fault):
    data, options, message = FAULTS[fault]
    with pytest.raises(DataError, match=message):
        train(saved(data), **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (GOOD + b"d\n", r"data:5: 'd' has 1 column, but the model needs 2\. Mend"),
        (b"a\nb\n", r"data:1: .* the model needs 2\. Add the missing columns"),
        (b"a\tx\tA\n \tx\tB\n", r"data:2: .* is a space, use --delimiter tab"),
        (GOOD.replace(b" ", b","), r"data:1: .* use --delimiter comma"),
        (GOOD.decode().encode("utf-16"), r"data:1: a NUL"),
    ],
)
def test_faulty_tagging_input_is_refused(saved, data, message):
    with pytest.raises(DataError, match=message):
        tagged(saved(data))


def test_a_title_over_the_header_is_echoed_or_else_refused(saved):
    path, options = (
        saved(b"Corpus\t\n\t\nword\tclass\na\tx\n"),
        {"delimiter": "tab", "header": True},
    )
    assert tagged(path, **options).startswith(b"Corpus\t\n\na\tx\tL")
    with pytest.raises(DataError, match=r"data:1: 'Corpus' .* a title"):
        tagged(path, verbatim=True, **options)


def test_the_header_of_one_column_is_no_title(saved):
    assert read(saved(b'word\n","\n'), columns=1, delimiter=",", header=True) == [[[b","]]]


def test_commas_are_noticed_even_by_a_model_of_one_column(saved):
    model = random_model("U:%x[0,0]", CORPUS, 3)
    with pytest.raises(DataError, match="--delimiter comma"):
        tagged(saved(GOOD.replace(b" ", b",") * 2), model)


def test_line_numbers_hold_across_chunks(saved):
    with pytest.raises(DataError, match="data:200001: 'd B'"):
        train(saved((GOOD + b"\r\n") * 40_000 + b"d B\n"))


@pytest.mark.parametrize("limit", ["LINE_BYTES", "SEQUENCE_BYTES", "SEQUENCE_TOKENS"])
def test_input_past_a_limit_is_refused(saved, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(LimitError, match=r"data:1: .* over the limit of 3"):
        read(saved(b"word A\n" * 4))


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": "|"},
        {"encoding": "hex"},
        {"layout": "slashed", "columns": 0},
        {"conllu": "upos", "header": True},
    ],
)
def test_bad_input_options_are_refused(options):
    with pytest.raises(OptionError):
        Dialect(**options)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([b" ", b"\t", b"\r", b"\n", b"a", b"\xff", b"b" * 509])))
def test_cells_rows_and_sequences_are_those_of_bytes_split(pieces):
    text = b"".join(pieces) + b"\n"
    cells, rows, sequences, lines = _cells.split(np.frombuffer(text, np.uint8))
    table = Table(np.frombuffer(text, np.uint8), cells, rows, sequences)
    found = table.split([(lines[t], table.row(t)) for t in range(table.tokens)])
    numbered = enumerate(map(bytes.split, text.split(b"\n")))
    groups = itertools.groupby(numbered, lambda line: bool(line[1]))
    assert found == [list(group) for has_cells, group in groups if has_cells]
