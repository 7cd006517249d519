"""With the right options, each layout gives the clean file's result. Without, that or an error."""

import codecs
import contextlib
import csv
import io
import json
import re
import shlex
import zipfile
from pathlib import Path

import pytest

import pycrfpp
from pycrfpp import DataError, OptionError, Template
from pycrfpp.commands.main import main
from pycrfpp.inference.tagging import Report, TableTagger
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.reader import Reader

FOLDER = Path(__file__).parent / "fixtures/layouts"
WORDS = [
    ["the", "red", "fox", "ran"],
    ["an", "owl", "slept"],
    ["grey", "seals", "swim", "far", "out"],
]
LABELS = [["O", "B-X", "I-X", "O"], ["O", "B-X", "O"], ["B-X", "I-X", "O", "O", "O"]]
TEMPLATE = Template("U0:%x[0,0]\nU1:%x[-1,0]\nB")
CSV = {"delimiter": "comma", "header": True}
OPTIONS = {
    "clean.txt": {},
    "clean.txt.bz2": {},
    "clean.txt.xz": {},
    "clean.zip": {},
    "comments.txt": {},
    "comments_as_wide_as_rows.txt": {},
    "docstart.txt": {},
    "docstart_narrow.txt": {},
    "header_repeated.csv": CSV,
    "label_first_header.csv": CSV | {"columns": "word", "label": "label"},
    "label_not_last.tsv": {"label": 1},
    "misc_key.conllu": {"conllu": "misc:name"},
    "pandas_index.csv": CSV | {"columns": ["word"], "sequence_id": "sentence"},
    "plus.conllup": {"conllu": "NE"},
    "quoted.tsv": {},
    "sentence_id.csv": CSV | {"sequence_id": 0},
    "sentence_id_once.csv": CSV | {"columns": "Word", "label": "Tag", "sequence_id": "Sentence #"},
    "slashed.txt": {"layout": "slashed"},
    "title_above_header.csv": CSV,
    "title_as_wide_as_rows.txt": {"header": True},
    "token_number_first.tsv": {"columns": 1},
    "tokens.jsonl": {"layout": "jsonl"},
    "uneven_width.txt": {"columns": 0},
    "universal_ner.iob2": {"columns": 1, "label": 2},
}
TEXTS = [name for name in OPTIONS if not name.startswith("clean.") or name == "clean.txt"]


def train(data, template=TEMPLATE, **options):
    return pycrfpp.train(template, data, c=50, threads=1, **options)


MODEL = train(FOLDER / "clean.txt")


def read(path, **options):
    sequences, labels = pycrfpp.read(path, **options)
    return [[row[0] for row in rows] for rows in sequences], labels


def tagged(path, model=MODEL, report=Report(), **options):  # noqa: B008
    return b"".join(map(bytes, TableTagger(model, report).files([path], Dialect(**options), 1)))


@pytest.fixture
def saved(tmp_path):
    def save(data, name="data"):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return tmp_path / name

    return save


def assert_clean(model):
    ours, clean = model.parameters, MODEL.parameters
    assert (ours.labels, list(ours.states)) == (clean.labels, list(clean.states))
    assert ours.weights.matrix().tolist() == clean.weights.matrix().tolist()


@pytest.mark.parametrize("name", OPTIONS)
def test_the_right_options_give_the_clean_result(name):
    path, options = FOLDER / name, OPTIONS[name]
    assert read(path, **options) == (WORDS, LABELS)
    model = train(path, **options)
    assert_clean(model)
    for each in (model, MODEL):
        scores = pycrfpp.evaluate(each, path, **options)
        assert (scores.tokens, scores.token_accuracy) == (12, 1)
    assert tagged(FOLDER / "clean.txt", model) == tagged(FOLDER / "clean.txt")


@pytest.mark.parametrize("name", [*OPTIONS, "crfsuite.txt", "crfsuite_even.txt"])
def test_no_options_give_the_clean_result_or_an_error_with_options_that_do(name):
    if OPTIONS.get(name) == {}:
        return assert_clean(train(FOLDER / name))
    with pytest.raises(DataError, match=rf"{name}:\d+: .* (use|with) --") as error:
        train(FOLDER / name)
    advice = re.search(r"To read it, use ([^.]*)", str(error.value))
    if name.startswith("crfsuite"):
        assert advice[1] == "--layout crfsuite"
    elif "conllu" in name:
        assert advice[1] == "--conllu FIELD"
    elif name != "uneven_width.txt":
        pairs = re.findall(r"--(\S+)(?: ([^-\s]+))?", advice[1])
        options = {key.replace("-", "_"): value or True for key, value in pairs}
        assert_clean(train(FOLDER / name, **options))
    return None


@pytest.mark.parametrize("name", OPTIONS)
def test_each_option_that_is_left_out_gives_the_clean_result_or_an_error(name):
    for left_out in OPTIONS[name]:
        options = {key: value for key, value in OPTIONS[name].items() if key != left_out}
        with contextlib.suppress(DataError, OptionError):
            assert_clean(train(FOLDER / name, **options))
        with contextlib.suppress(DataError, OptionError):
            scores = pycrfpp.evaluate(MODEL, FOLDER / name, **options)
            assert (scores.sequences, scores.tokens, scores.token_accuracy) == (3, 12, 1)


SAVES = {
    "notepad": (lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(), {}),
    "old mac": (lambda text: text.replace("\n", "\r").encode(), {}),
    "utf-16": (lambda text: text.replace("\n", "\r\n").encode("utf-16"), {"encoding": "utf-16"}),
    "no last line end": (lambda text: text.rstrip("\n").encode(), {}),
    "empty lines around": (lambda text: f"\n\n{text}\n\n".encode(), {}),
    "trailing spaces": (lambda text: text.replace("\n", " \n").encode(), {}),
}


@pytest.mark.parametrize("save", SAVES)
def test_each_layout_as_editors_save_it(saved, save):
    change, more = SAVES[save]
    for name in TEXTS:
        path = saved(change((FOLDER / name).read_text()))
        assert read(path, **OPTIONS[name], **more) == (WORDS, LABELS), name


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_each_table_as_spreadsheets_save_it(saved, delimiter, quoting):
    for name in TEXTS:
        if {"layout", "conllu"} & set(OPTIONS[name]) or name in ("quoted.tsv", "uneven_width.txt"):
            continue
        lines = (FOLDER / name).read_text().splitlines()
        between = "," if name.endswith("csv") else "\t" if "\t" in lines[3] else " "
        rows = [line.split(between) for line in lines]
        text, width = io.StringIO(), max(map(len, rows))
        writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
        writer.writerows(row + [""] * (width - len(row)) for row in rows)
        path = saved(codecs.BOM_UTF8 + text.getvalue().encode())
        assert read(path, **OPTIONS[name] | {"delimiter": delimiter}) == (WORDS, LABELS), name


@pytest.mark.parametrize("name", TEXTS)
def test_joined_files_in_many_chunks(saved, name):
    text = (FOLDER / name).read_text()
    text += "\n" * (not name.endswith(".csv"))
    reader = Reader([saved(text * 9)], Dialect(**OPTIONS[name]), chunk_bytes=300)
    tables = [piece.table for piece in reader.pieces()]
    labels = [some for table in tables for some in table.split(list(table.column(-1)))]
    assert len(tables) > 2
    assert labels == [[label.encode() for label in some] for some in LABELS] * 9


@pytest.mark.parametrize("name", [name for name in TEXTS if "conllu" not in OPTIONS[name]])
def test_eval_reads_what_tag_wrote(saved, name):
    wrong = train([[[word, "O"] for word in words] for words in WORDS[:2]] + [[["grey", "B-X"]]])
    options = OPTIONS[name]
    expected = pycrfpp.evaluate(wrong, FOLDER / "clean.txt").as_dict()
    reading = {"layout": options["layout"]} if "layout" in options else {}
    if "label" in options and name != "sentence_id_once.csv":
        reading["label"] = {"label": 0}.get(options["label"], options["label"])
    for report in [Report()] + [Report(2, 2)] * ("layout" not in options):
        output = saved(tagged(FOLDER / name, wrong, report, **options))
        assert pycrfpp.evaluate_tagged(output, **reading).as_dict() == expected


@pytest.mark.parametrize("name", ["sentence_id_once.csv", "tokens.jsonl"])
def test_the_commands_take_the_options(tmp_path, capsys, name):
    words = [
        f"--{key.replace('_', '-')}" + f"={v}" * (v is not True) for key, v in OPTIONS[name].items()
    ]
    data, model = str(FOLDER / name), str(tmp_path / "model")
    for command in (
        ["train", "-c", "50", "words", data, model, "--dev", data, "-q"],
        ["tune", "words", data, "--dev", data, "-c", "50", "-q"],
        ["tag", "-m", model, data],
        ["explain", "-m", model, data, "--mistakes"],
        ["eval", "-m", model, data, "--json"],
    ):
        capsys.readouterr()
        assert main([*command, *words]) == 0, shlex.join(command)
    assert json.loads(capsys.readouterr().out)["token_accuracy"] == 1


def test_a_zip_holds_one_file(saved):
    def archive(*names):
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as file:
            for name in names:
                file.writestr(name, (FOLDER / "clean.txt").read_text())
        return saved(data.getvalue())

    assert read(archive("a/", "a/data", "__MACOSX/a/._data")) == (WORDS, LABELS)
    with pytest.raises(DataError, match="holds 2 files"):
        read(archive("a", "b"))
    with pytest.raises(DataError, match="Save it as CSV"):
        read(archive("[Content_Types].xml", "xl/sheet1.xml"))
    for name in ("clean.txt.bz2", "clean.txt.xz", "clean.zip"):
        with pytest.raises(DataError, match="cannot be unpacked"):
            read(saved((FOLDER / name).read_bytes()[:-20]))


# Skipping


def test_tag_echoes_what_it_skips(saved):
    text = "-DOCSTART- O\n\n<HEAD>\n# id 1\n<s>\nthe\tO\n<g/>\nred\tB-X\n</s>\n\n#end document\n"
    expected = text.replace("\tO", "\tO\tO").replace("B-X", "B-X\tB-X")
    assert tagged(saved(text)).decode() == expected
    assert pycrfpp.evaluate_tagged(saved(expected)).tokens == 2
    assert tagged(FOLDER / "title_above_header.csv", **CSV).startswith(
        b"Animal notes,\n\nthe\tO\tO"
    )


@pytest.mark.parametrize(
    "comment",
    [
        "# sent_id = 1",
        "# text = O",
        "# id 5239d808\tdomain=en",
        "# made by hand",
        "#begin document (bc/00); part 000",
        "#FORMAT=3",
        "# text = a\n#\n# and so on here",
        '<doc id="1" url="a b">',
    ],
)
@pytest.mark.parametrize("between", " \t")
def test_comments_are_skipped(saved, comment, between):
    if "\t" in comment and between == "\t":
        comment = comment.replace("\t", " ")
    sequences = [zip(*pair, strict=True) for pair in zip(WORDS, LABELS, strict=True)]
    rows = ["".join(f"{word} _ _ {label}\n" for word, label in pairs) for pairs in sequences]
    text = "".join(f"{comment}\n{some.replace(' ', between)}\n" for some in rows)
    assert read(saved(text)) == (WORDS, LABELS)


@pytest.mark.parametrize("between", " \t")
@pytest.mark.parametrize(
    "row",
    ["# O", "# # O", "# # #", "#NFL B-rare", "# SYM", "<b> O", "<b> <other>", "<a <b>", "# = O"],
)
def test_tokens_are_not_skipped(saved, row, between):
    other = ["a", "x"][: row.count(" ")]
    sequences = [[row.split(), [*other, "O"], row.split(), [*other, "B-X"]], [row.split()]] * 2
    sequences.insert(0, [[*other, "O"]])
    text = "\n".join("".join(between.join(row) + "\n" for row in rows) for rows in sequences)
    _, labels = pycrfpp.read(saved(text))
    assert labels == [[row[-1] for row in rows] for rows in sequences]
    assert tagged(saved(text)).count(b"\t") == 11 * len(row.split())


def test_a_hashtag_without_its_label_is_an_error(saved):
    with pytest.raises(DataError, match="data:4: '#NFL' has 1 column"):
        read(saved("a O\nb B-X\n\n#NFL\nc O\n"))


def test_in_one_column_all_but_docstart_are_tokens(saved):
    path = saved("-DOCSTART-\n#\n#tag\n<b>\nword\n\n<s>\n")
    assert pycrfpp.read(path, labelled=False) == (
        [[["#"], ["#tag"], ["<b>"], ["word"]], [["<s>"]]],
        [],
    )


@pytest.mark.parametrize(
    ("text", "options", "ends"),
    [
        (
            "-DOCSTART- O\na O\n\nb O\n-DOCSTART-\nc O\n\n# newdoc id = 3\nd O\n-DOCSTART-",
            {},
            [0, 2, 3, 4],
        ),
        ("a O\n\nb O\n", {}, None),
        ("1,a,O\n2,-DOCSTART-,O\n2,b,O\n3,c,O\n", {"delimiter": ",", "sequence_id": 0}, [1]),
        ("a/O\n-DOCSTART-/O\nb/O\n", {"layout": "slashed"}, [1]),
        (
            "# newdoc\n{0}\n{0}\n# newdoc\n{0}".format("1" + "\ta" * 9 + "\n"),
            {"conllu": "upos"},
            [0, 2],
        ),
    ],
)
def test_the_table_keeps_the_ends_of_documents(saved, text, options, ends):
    found, before = [], 0
    for piece in Reader([saved(text)], Dialect(**options)).pieces():
        table = piece.table
        found += [] if table.document_ends is None else (before + table.document_ends).tolist()
        before += len(table.sequences) - 1
    assert found == (ends or [])


def test_verbatim_skips_nothing():
    assert read(FOLDER / "docstart.txt", verbatim=True)[0][0] == ["-DOCSTART-"]
    assert read(FOLDER / "quoted.tsv", verbatim=True)[1][0][0] == '"O"'


def test_a_spreadsheets_quotes_between_tabs(saved):
    assert read(saved('a\tO\n""""\tO\n","\tO\n'))[0] == [["a", '"', ","]]
    assert read(saved('"a"\t"O"\n""\t""\n"b"\t"O"\n')) == ([["a"], ["b"]], [["O"], ["O"]])
    assert read(saved('"\tO\n""""\tO\n"a"\tO\n'))[0] == [['"', '""""', '"a"']]


# Each layout's own forms


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_segmented_text(saved, encoding):
    options = {"layout": "segmented", "encoding": encoding}
    path = saved("北京  很\u3000大\n\n 中国人 a1\n".encode(encoding))
    expected = [list("北京很大"), list("中国人a1")], [list("BESS"), list("BMEBE")]
    assert read(path, **options) == expected
    model = train(path, **options)
    raw = saved("北京很大\n\n中国人a1\n\n".encode(encoding))
    assert tagged(raw, model, **options).decode(encoding) == "北京 很 大\n\n中国人 a1\n\n"
    with pytest.raises(DataError, match="trained with --layout segmented"):
        tagged(raw, model)
    with pytest.raises(OptionError, match="needs the labels B, M, E and S"):
        tagged(raw, **options)


def test_segmented_text_needs_its_encoding_and_its_layout(saved):
    with pytest.raises(DataError, match=r"data:2: .*--encoding"):
        read(saved("a\n北京".encode("gbk")), layout="segmented")
    with pytest.raises(DataError, match="use --layout segmented"):
        read(saved("a b\nc d e\nf g h i\nj k l m n\n"))
    for name in ("clean.txt", "slashed.txt"):
        with pytest.raises(DataError, match=f"{name}:1: "):
            read(FOLDER / name, layout="segmented")


def test_slashed_words(saved):
    path = saved("\t1/2/cd //w [a/n b/n]nt [/w c/n ]/w\n\n[d/n e/n]/nt\n")
    assert read(path, layout="slashed") == (
        [["1/2", "/", "a", "b", "[", "c", "]"], ["d", "e"]],
        [["cd", "w", "n", "n", "w", "n", "w"], ["n", "n"]],
    )
    assert tagged(saved(" the/O  red/O\n\n"), layout="slashed") == b" the/O/O  red/O/B-X\n\n"
    assert tagged(saved("the red fox\n"), layout="slashed") == b"the/O red/B-X fox/I-X\n"
    with pytest.raises(DataError, match="data:2: 'b' is not word/TAG"):
        read(saved("a/O\nb c/O\n"), layout="slashed")


def test_ideographic_spaces_between_slashed_words(tmp_path):
    path = tmp_path / "data"
    path.write_text("我/r\u3000[们/k\u3000\u3000好/a]l\u3000\u3000/w 。/w\u3000\n", "utf-8")
    words = ["我", "们", "好", "\u3000", "。"]
    assert read(path, layout="slashed") == ([words], [["r", "k", "a", "w", "w"]])
    path.write_text("the/O\u3000red/O\n", "utf-8")
    assert tagged(path, layout="slashed").decode() == "the/O/O\u3000red/O/B-X\n"


def test_crfsuite_data(saved, tmp_path):
    path = saved("A\tw=a\\:b:0.5\tc\\\\:-1e1\tn\tn:2\td\\e\n\\:\tx:\t\n\nB\n")
    tokens = [{"w=a:b": 0.5, "c\\": -10, "n": 3, "d\\e": 1}, {"x": 1}]
    assert pycrfpp.read(path, layout="crfsuite") == ([tokens, [{}]], [["A", ":"], ["B"]])
    for text, message in (("A\tw=12:30pm\n", "not a number"), ("@weight:2\nA\tx\n", "--weights")):
        with pytest.raises(DataError, match=f"data:1: .*{message}"):
            pycrfpp.read(saved(text), layout="crfsuite")

    path, model = FOLDER / "crfsuite.txt", tmp_path / "model"
    assert main(["train", "-c50", "-p1", "--layout=crfsuite", "none", str(path), str(model)]) == 0
    model, (sequences, labels) = pycrfpp.load(model), pycrfpp.read(path, layout="crfsuite")
    assert labels == LABELS == model.tag_many(sequences)
    expected = pycrfpp.train(None, sequences, labels, c=50, threads=1).marginals(sequences[0])
    assert model.marginals(sequences[0]) == pytest.approx(expected, abs=1e-5)
    output = tagged(path, model, layout="crfsuite")
    assert output.startswith(b"O\tw=the\tlen:3\t__BOS__\tO\nB-X\tw=red\tlen:3\tB-X\n")
    assert pycrfpp.evaluate_tagged(saved(output), layout="crfsuite").token_accuracy == 1
    assert pycrfpp.evaluate(model, path, layout="crfsuite").token_accuracy == 1


def test_json_lines(saved):
    line = '{"tokens": ["a b", "\\u00e9"], "pos_tags": [1, 2], "ner_tags": [0, 3], "n": 1.50}\n'
    path = saved(line)
    with pytest.raises(
        DataError, match=r"--label\. Its lists are 'tokens', 'pos_tags', 'ner_tags'"
    ):
        read(path, layout="jsonl")
    options = {"layout": "jsonl", "columns": "tokens,pos_tags", "label": "ner_tags"}
    assert pycrfpp.read(path, **options) == ([[["a b", "1"], ["é", "2"]]], [["0", "3"]])
    output = tagged(path, train(path, **options), **options)
    assert output.decode() == line.replace("}", ', "predicted": [0, 3]}')
    for text, message in (
        (line + line[:20], "data:2: .* is not a JSON object"),
        (line + line.replace("0, 3", "0"), "data:2: 'ner_tags' has 1 items"),
        (line + line.replace("0, 3", "0, null"), "data:2: None is not a number"),
        (line + line.replace('"a b"', '["a"]'), r"data:2: \['a'\] is not a number"),
    ):
        with pytest.raises(DataError, match=message):
            read(saved(text), **options)


def conllu(*rows):
    return "".join(f"1\t{word}\t_\tX\t_\t_\t0\tdep\t_\t{rest}\n" for word, rest in rows)


def test_a_key_of_misc(saved):
    path = saved(conllu(("the", "_"), ("red", "xname=a|name=B-X"), ("fox", "SpaceAfter=No")))
    assert read(path, conllu="misc:name")[1] == [["O", "B-X", "O"]]
    assert read(path, conllu="misc:SpaceAfter")[1] == [["_", "_", "No"]]
    with pytest.raises(DataError, match="no word has the key 'nmae'"):
        read(path, conllu="misc:nmae")
    bare = saved(conllu(("the", "_"), ("red", "_"), ("fox", "a=b"), ("ran", "name=B-X|c")), "bare")
    assert tagged(bare, conllu="misc:name").decode() == conllu(
        ("the", "_"), ("red", "name=B-X"), ("fox", "a=b|name=I-X"), ("ran", "name=O|c")
    )
    first = saved(conllu(("the", "_")), "first")
    assert read([first, path], conllu="misc:name")[1][0] == ["O"]


def test_further_fields_of_conllu(saved):
    path = saved(conllu(("the", "_\tx\tO"), ("red", "_\ty\tB-X")))
    assert pycrfpp.read(path, conllu="upos")[0][0][1][9:] == ["y", "B-X"]
    assert read(path, conllu="10")[1] == [["O", "B-X"]]
    plus = saved("# global.columns = ID NE UPOS FORM\n1-2\t_\t_\t_\n1\tO\tX\tthe\n2\tO\tX\tred\n")
    assert pycrfpp.read(plus, conllu="ne")[0][0][1][:3] == ["red", "_", "X"]
    assert tagged(plus, conllu="ne") == plus.read_bytes().replace(b"2\tO", b"2\tB-X")
    with pytest.raises(OptionError, match="no column 'pos'"):
        read(plus, conllu="pos")


def test_chosen_columns_must_be_there(saved):
    for text, options, message in (
        ("1 a O\n2 b\n", {"columns": 1}, "data:2: '2 b' has 2 columns"),
        ("w,p,t\na,N,O\nb,V,\n", CSV | {"columns": "w"}, "data:3: the label.* is empty"),
        ("1\ta\tO\t-\n2\tb c\tO\t-\n3\td\tO\t-\n", {"columns": 1, "label": 2}, "data:2: .* tab"),
    ):
        with pytest.raises(DataError, match=message):
            read(saved(text), **options)
    with pytest.raises(OptionError, match="is the label"):
        read(FOLDER / "clean.txt", columns="0,1", label=1)
    with pytest.raises(OptionError, match="this data is in memory"):
        train([[["O", "a"]]], label=0)


# Files as other projects publish them


def published(row, above="", top="", below="\n", copies=5):
    """Write the three sentences some times over, with a format for each row."""
    text, index = top, 0
    for number, pair in enumerate(zip(WORDS * copies, LABELS * copies, strict=True), 1):
        text += above.format(number=number)
        for at, (word, label) in enumerate(zip(*pair, strict=True), 1):
            once, index = f"S{number}" * (at == 1), index + 1
            text += (
                row.format(
                    number=number,
                    at=at,
                    word=word,
                    label=label,
                    once=once,
                    index=index,
                    offset=7 * index,
                )
                + "\n"
            )
        text += below
    return text


NAMES = {"columns": "word", "label": "tag"}
PUBLISHED = {
    "germeval": (
        published("{at}\t{word}\t{label}\tO", "#\tnews {number}\t[2010-01-01]\n"),
        {"columns": 1, "label": 2},
    ),
    "webanno": (
        published("{number}-{at}\t0-3\t{word}\t{label}", "#Text=a b c d\n", "#FORMAT=TSV 3.3\n\n"),
        {"columns": 2},
    ),
    "ontonotes": (
        published("bc/00 0 {at} {word} {label} *", top="#begin document (bc/00); part 000\n")
        + "#end document\n",
        {"columns": 3, "label": 4},
    ),
    "jnlpba": (published("{word}\t{label}", "###MEDLINE:{number}\n\n"), {}),
    "offsets first": (published("{offset} {word} {label}"), {"columns": 1}),
    "vertical": (published("{word}\t{label}", "<s>\n", "<doc id='1'>\n", "</s>\n"), {}),
    "label first": (published("{label}\t{word}"), {"label": 0}),
    "pandas tsv": (published("{index}\t{word}\t{label}", top="\tword\ttag\n"), NAMES),
    "r": (published('"{index}" "{word}" "{label}"', top='"word" "tag"\n'), NAMES),
    "commented header": (published("{at} {word} {label}", top="# id word tag\n"), NAMES),
    "kaggle tsv": (
        published("{once}\t{word}\tN\t{label}", top="Sentence #\tword\tpos\ttag\n", below=""),
        NAMES | {"delimiter": "tab", "sequence_id": 0},
    ),
    "pandas with empty rows": (
        published("{index},{word},{label}", top=",word,tag\n", below="0,,\n"),
        NAMES | {"delimiter": "comma"},
    ),
    "semicolons in cells": (published("{word},N;SG,{label}"), {"delimiter": "comma"}),
    "spaces after commas": (published("{word}, {label}"), {"delimiter": "comma"}),
    "features with names": (published("{word}\tkind=a\t{label}", copies=9), {}),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_forms_are_read_and_never_misread(saved, name):
    text, options = PUBLISHED[name]
    path, copies = saved(text), text.count("fox")
    assert read(path, **options) == (WORDS * copies, LABELS * copies)
    assert pycrfpp.evaluate(MODEL, path, **options).token_accuracy == 1
    for left_out in [*({key} for key in options), set(options)]:
        fewer = {key: value for key, value in options.items() if key not in left_out}
        with contextlib.suppress(DataError, OptionError):
            scores = pycrfpp.evaluate(MODEL, path, **fewer)
            assert (scores.sequences, scores.token_accuracy) == (3 * copies, 1), fewer


def test_numbers_are_suspect_only_as_the_word(saved):
    path = saved(published("{at} {word} {label}"))
    assert train(path, Template("U:%x[0,1]\nU1:%x[-1,1]\nU2:%x[0,0]")).labels == MODEL.labels
    assert train(saved(published("{at} {label}"))).labels == MODEL.labels
