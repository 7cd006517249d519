"""What is fuzzed. A target has good inputs, and a function that parses one and uses the result.

The function may raise the package's own errors. Anything else is a fault.
"""

import contextlib
import functools
import gzip
import io
import json
import re
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

import pycrfpp
from pycrfpp import formats
from pycrfpp.formats import container, native
from pycrfpp.inference.tagging import Report, TableTagger
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.raw import read_texts
from pycrfpp.text.reader import Reader

FIXTURES = Path(__file__).parents[1] / "tests/fixtures"
ROWS = [
    [["2", "CD", "B-AMOUNT"], ["Crèmes", "NNS", "B-NAME"], ["brûlées", "JJ", "I-NAME"]],
    [["盐", "NN", "B-NAME"], ['a,"b"', ",", "O"]],
    [["cups", "NNS", "O"]],
]
BYTE_ROWS = [[[cell.encode() for cell in row] for row in rows] for rows in ROWS]
BYTE_ROWS.append([[b"\xff\xc3", b"", b"O"], [b"\xf0\x9f\x99", b"x" * 70, b"O"]])
PLAIN = "U0:%x[0,0]\nU1:%x[-1,0]/%x[0,1]\nB1:%x[0,1]\nB\n"
RICH = (
    "# title\nu:%X[@1,0] %lower[0,0] # note\n*:%Prefix[0,0,2]%suffix[1,0,3]\n"
    'U:%shape[0,0,4]%type[-2,1]\nU:%t[0,0,"^\\u.*s?$"]/%M[0,0,"\\a*é"]\nb\n'
)
WAPITI = '#!wapiti\nu:%X[-6,0]/%x[@1,1]\n*:%m[1,0,".?.?$"]%t[-1,0,"\\p"]\nb\n'
DIALECTS = [
    {},
    {"delimiter": "tab"},
    {"delimiter": "comma", "header": True},
    {"conllu": "upos"},
    {"encoding": "utf-16"},
    {"encoding": "gbk", "delimiter": "semicolon"},
]
WORD = "U:%x[0,0]\nB\n"
CSV = {"delimiter": "comma", "header": True}
LAYOUTS = [
    *((name, {}) for name in ("clean.txt.bz2", "clean.txt.xz", "clean.zip", "quoted.tsv")),
    *((name, {}) for name in ("comments_as_wide_as_rows.txt", "docstart_narrow.txt")),
    *((name, CSV) for name in ("header_repeated.csv", "title_above_header.csv")),
    ("pandas_index.csv", CSV | {"columns": "word", "sequence_id": "sentence"}),
    ("sentence_id_once.csv", CSV | {"sequence_id": 0, "label": "Tag"}),
    ("universal_ner.iob2", {"columns": 1, "label": 2}),
    ("uneven_width.txt", {"columns": 0}),
    ("misc_key.conllu", {"conllu": "misc:name"}),
    ("plus.conllup", {"conllu": "ne"}),
    ("slashed.txt", {"layout": "slashed"}),
    ("uneven_width.txt", {"layout": "segmented", "verbatim": True}),
    ("crfsuite.txt", {"layout": "crfsuite"}),
    ("tokens.jsonl", {"layout": "jsonl"}),
]
LIST_ENCODINGS = [None, "gb18030", "utf-16"]


def train(template, data=ROWS, **options):
    return pycrfpp.train(pycrfpp.Template(template), data, max_iterations=2, threads=1, **options)


@functools.cache
def rich_model():
    return train(RICH)


def column_seeds(folder):
    """The first byte of an input chooses the dialect."""

    def text(row):
        return "".join("".join(row.format(*cells) for cells in rows) + "\n" for rows in ROWS)

    plain, quoted = text("{} {} {}\n"), text("{};{};{}\n").replace('a,"b"', '"a,""b"""')
    files = [
        plain.encode(),
        text("{}\t{}\t{}\r\n").encode(),
        ("a,b,c\n" + quoted.replace(";,;", ';",";').replace(";", ",")).encode(),
        ("# id\n1-2\tx\n" + text("1\t{}\t{}\t{}" + "\t_" * 6 + "\n")).encode(),
        plain.encode("utf-16"),
        quoted.encode("gbk", "replace"),
        gzip.compress(plain.encode(), mtime=0),
    ]
    return [bytes([number]) + file for number, file in enumerate(files)]


def use_columns(data, folder):
    choice, path = int.from_bytes(data[:1]), folder / "columns"
    path.write_bytes(data[1:])
    options = DIALECTS[choice % len(DIALECTS)]
    dialect = Dialect(**options)
    with contextlib.suppress(pycrfpp.Error):
        for piece in Reader(
            [path], dialect, chunk_bytes=7
        ).pieces():  # so that lines straddle reads
            assert piece.table.tokens == piece.table.sequences[-1]
    report = Report() if dialect.conllu else Report(nbest=len(data) % 3, verbose=len(data) % 4)
    with contextlib.suppress(pycrfpp.Error):
        list(TableTagger(rich_model(), report).files([path], dialect, 1))
    train(PLAIN, path, **options)


def layout_seeds(folder):
    """The first byte of an input chooses the options."""
    return [
        bytes([n]) + (FIXTURES / "layouts" / name).read_bytes()
        for n, (name, _) in enumerate(LAYOUTS)
    ]


@functools.cache
def layout_models():
    rows, labels = [list("abc"), list("de")], [list("BES"), list("BE")]
    options = {"max_iterations": 2, "threads": 1}
    dicts = pycrfpp.train(None, [[[cell] for cell in some] for some in rows], labels, **options)
    return train(WORD, rows, labels=labels), dicts


def use_layout(data, folder):
    options, path = LAYOUTS[int.from_bytes(data[:1]) % len(LAYOUTS)][1], folder / "layout"
    path.write_bytes(data[1:])
    has_dicts = options.get("layout") == "crfsuite"
    model = layout_models()[has_dicts]
    with contextlib.suppress(pycrfpp.Error):
        sequences, labels = pycrfpp.read(path, **options)
        assert list(map(len, sequences)) == list(map(len, labels))
    with contextlib.suppress(pycrfpp.Error):
        pycrfpp.evaluate(model, path, threads=1, **options)
    with contextlib.suppress(pycrfpp.Error):
        pycrfpp.evaluate_tagged(path, **options)
    with contextlib.suppress(pycrfpp.Error):
        output = TableTagger(model, Report()).files([path], Dialect(**options), 1)
        (folder / "tagged").write_bytes(b"".join(map(bytes, output)))
        pycrfpp.evaluate_tagged(folder / "tagged", layout=options.get("layout"))
    template = None if has_dicts else pycrfpp.Template(WORD)
    pycrfpp.train(template, path, max_iterations=2, threads=1, **options)


def span_seeds(folder):
    """As Prodigy, doccano and `pycrfpp entities` write them."""
    span = {"start": 0, "end": 6, "label": "NAME", "text": "Crèmes", "answer": "accept"}
    records = [
        {"text": "Crèmes brûlées.\n\nSt. Louis 盐", "spans": [span], "answer": "accept"},
        {"data": "2 cups 🙂 of tea", "label": [[0, 1, "AMOUNT"], [2, 5, "UNIT"]]},
        {"text": "a b. C", "entities": [{"start_offset": 2, "stop": 6, "type": "X"}]},
        {"text": "", "spans": [], "answer": "ignore"},
    ]
    return [
        "".join(json.dumps(record, ensure_ascii=escaped) + "\n" for record in some).encode()
        for escaped, some in ((True, records), (False, records[:2]), (False, records[2:]))
    ]


@functools.cache
def entity_model():
    lists = {"lexicons": {"food": ["crèmes brûlées", "盐"]}, "clusters": {"cups": "0110"}}
    documents = pycrfpp.Documents([ROWS[:2], ROWS[2:]])
    return pycrfpp.train("entities", documents, max_iterations=2, threads=1, **lists)


def use_spans(data, folder):
    path = folder / "spans"
    path.write_bytes(data)
    options = {"layout": "spans", "threads": 1}
    with contextlib.suppress(pycrfpp.Error):
        list(read_texts([path], "spans", None))
    with contextlib.suppress(pycrfpp.Error):
        pycrfpp.highlight(entity_model(), path, **options).save(folder / "page")
    tokens = ["words", "characters"][len(data) % 2]
    pycrfpp.train(pycrfpp.Template(WORD), path, tokens=tokens, max_iterations=1, **options)


def list_seeds(folder):
    """The first byte of an input says whether it is a lexicon or clusters, and in what encoding."""
    texts = ["Crèmes brûlées\n盐\n\nL'Express\n2  cups\n", "0110\tcups\t7\n10\tCrèmes\n111 盐\n"]
    return [
        bytes([2 * number + kind]) + text.encode(encoding or "utf-8")
        for number, encoding in enumerate(LIST_ENCODINGS)
        for kind, text in enumerate(texts)
    ]


def use_list(data, folder):
    choice, path = int.from_bytes(data[:1]), folder / "list"
    path.write_bytes(data[1:])
    template, options = [
        ("U:%lexicon[0,0]\n", {"lexicons": {"food": path}}),
        ("U:%cluster[0,0,3]\n", {"clusters": path}),
    ][choice % 2]
    model = train(template, encoding=LIST_ENCODINGS[choice // 2 % len(LIST_ENCODINGS)], **options)
    assert pycrfpp.load(saved(model, folder, "pycrfpp")).tag(ROWS[0]) == model.tag(ROWS[0])


def text_seeds(folder):
    texts = [
        "2 cups of Crèmes. Mr. O'Neil's ex-wife didn't...\n\nSee http://a.example/b?c, @ann",
        "abc de\u3000盐 e\u0301 👩\u200d👩\u200d👧 🇳🇱🇳 \u1112\u1161\u11ab 1,5\r\nกิน",
    ]
    return [text.encode() for text in texts]


def use_text(data, folder):
    """Raw text, as a str with any lone surrogates and then as a file."""
    text = data.decode(errors="surrogateescape")
    with contextlib.suppress(pycrfpp.DataError):
        listed = text.split()[::3] + [word[1:4] for word in text.split() if word[1:]]
        words = layout_models()[0].segment(text, words=listed, offsets=True)
        assert "".join(word for word, _, _ in words) == "".join(text.split())
        assert all(text[start:stop] == word for word, start, stop in words)
    with contextlib.suppress(pycrfpp.DataError):
        end = 0
        for entity in entity_model().entities(text):
            assert end <= entity.start < entity.stop <= len(text)
            assert 0 <= entity.probability <= 1
            end = entity.stop
    (folder / "text").write_bytes(data)
    list(read_texts([folder / "text"], [None, "lines"][len(data) % 2], None))


def template_seeds(folder):
    """A pattern beyond ASCII needs a byte-order mark, to be used with data in another encoding."""
    return [PLAIN.encode(), RICH.encode("utf-8-sig"), WAPITI.encode()]


def use_template(data, folder):
    template = pycrfpp.Template(data)
    assert pycrfpp.Template.of_model(template.saved_lines) == template
    encoding = [None, "shift_jis", "gb18030", "latin-1"][len(data) % 4]
    train(data, BYTE_ROWS, encoding=encoding).tag_many(BYTE_ROWS, threads=1)


def saved(model, folder, name):
    model.save(folder / "seed", name)
    return (folder / "seed").read_bytes()


def native_seeds(folder):
    fixtures = [path.read_bytes() for path in sorted(FIXTURES.glob("*.crf"))]
    # Damage to a deflated array rarely gets past zlib, so one seed has the prefixes and the codes
    # of a compressed file in plain arrays.
    rich = rich_model().parameters
    rounded = rich.weights.with_values(rich.weights.values.round(1))
    small = native.to_bytes(replace(rich, weights=rounded, compressed=True))
    header, arrays, _ = container.read(memoryview(small))
    coded = b"".join(container.pieces_of(header, arrays, compress=False))
    return [*fixtures, native.to_bytes(rich), small, coded]


def crfsuite_seeds(folder):
    import pycrfsuite

    trainer = pycrfsuite.Trainer(verbose=False)
    for rows in ROWS:
        trainer.append([row[:2] for row in rows], [row[2] for row in rows])
    trainer.train(str(folder / "seed"))
    return [(folder / "seed").read_bytes()]


def wapiti_seeds(folder):
    """The last has what we read but never write: an old header, * features, decimal weights."""
    old = (
        b"#mdl#3\n#rdr#2/0\n1:*,\n10:u:%x[ 0,0],\n#qrk#2\n1:A,\n1:B,\n#qrk#2\n1:*,\n6:u:cups,\n"
        b"1=0.5\n3=-1.25e-02\n7=2\n"
    )
    return [saved(train(text), folder, "wapiti") for text in (PLAIN, WAPITI)] + [old]


def use_model(data, folder):
    # A copy on the heap has red zones around it, which a mapped file lacks.
    parameters = formats.parse(np.frombuffer(data, np.uint8).copy().data, "input")
    model = pycrfpp.Model(parameters)
    for rows in BYTE_ROWS[::3]:
        if not model.template:
            rows = [[*row, b"length", b"word:" + row[0]] for row in rows]
        assert len(model.tag(rows)) == len(rows)
        assert np.abs(model.marginals(rows).sum(axis=1) - 1).max() < 1e-3
        assert all(0 <= probability <= 1 for _, probability in model.nbest(rows, 3))
    writer = formats.writer(list(formats.WRITERS)[zlib.crc32(data) % len(formats.WRITERS)])
    with contextlib.suppress(pycrfpp.ModelError):
        writer.refuse_unfit(parameters)
        writer.write(parameters, io.BytesIO())


def use_native(data, folder):
    """Mend the header's size and the checksum, so that the damage reaches the parser."""
    data = bytearray(data)
    if len(data) >= 20:
        end = re.match(rb"[ -~]*}", data[20:])
        if end and end.end() != struct.unpack_from("<I", data, 16)[0] and len(data) % 8:
            struct.pack_into("<I", data, 16, end.end())
            if data[20 + end.end() :].startswith(b"\0"):  # a compressed file has no padding
                arrays = data[20 + end.end() :].lstrip(b"\0")
                data[20 + end.end() :] = bytes(-(20 + end.end()) % 64) + arrays
        checksum = zlib.crc32(data[20:]) if data[8] == 1 else container.checksum([data[20:]])
        struct.pack_into("<I", data, 12, checksum)
    use_model(data, folder)


TARGETS = {
    "columns": (column_seeds, use_columns),
    "layouts": (layout_seeds, use_layout),
    "spans": (span_seeds, use_spans),
    "lists": (list_seeds, use_list),
    "raw-text": (text_seeds, use_text),
    "templates": (template_seeds, use_template),
    "pycrfpp": (native_seeds, use_native),
    "crfpp": (lambda folder: [saved(train(PLAIN), folder, "crfpp")], use_model),
    "crfpp-text": (lambda folder: [saved(train(PLAIN), folder, "crfpp-text")], use_model),
    "crfsuite": (crfsuite_seeds, use_model),
    "wapiti": (wapiti_seeds, use_model),
}
