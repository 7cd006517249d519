"""Dividing files among shards."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pycrfpp.distributed.sources import Span, dealt, split_files
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.reader import Reader

LINES = st.sampled_from([b"a X", b"b\tY", b"", b" ", b"\t", b" c Z", b"d\r\tZ"])
ENDS = st.sampled_from([b"\n", b"\n", b"\r\n", b"\r\r\n", b"\r"])
TEXTS = st.lists(st.tuples(LINES, ENDS).map(b"".join), max_size=30).map(b"".join)


def sequences_in(spans, reader):
    tables = [part.table for span in spans for part in span.pieces(reader)]
    return [
        [table.row(token) for token in range(start, stop)]
        for table in tables
        for start, stop in zip(table.sequences[:-1], table.sequences[1:], strict=True)
    ]


@given(texts=st.lists(TEXTS, min_size=1, max_size=3), shards=st.integers(1, 9))
def test_shards_hold_the_files_sequences_in_order(tmp_path_factory, texts, shards):
    paths = [tmp_path_factory.getbasetemp() / f"split-{number}" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text)
    files, reader = list(map(Span.of, paths)), Reader(paths, Dialect(verbatim=True))
    parts = split_files(reader, shards)
    assert len(parts) == shards
    spans = [span for part in parts for span in part]
    assert sequences_in(spans, reader) == sequences_in(files, reader)
    for before, span in pairwise(spans):
        if span.start:
            chunks = [part.chunk for part in before.pieces(reader)]
            assert before.count_lines() == sum(chunk.text.count(b"\n") for chunk in chunks)


@pytest.mark.parametrize(
    ("sequence", "delimiter"), [(b"a X\n\n", None), (b"a X\r\n \r\n", None), (b"a,X\n,\n", "comma")]
)
def test_shards_are_even(tmp_path, sequence, delimiter):
    (tmp_path / "large").write_bytes(sequence * 900)
    (tmp_path / "small").write_bytes(sequence * 100)
    files = [tmp_path / name for name in ("small", "large")]
    for part in split_files(Reader(files, Dialect(delimiter=delimiter)), 8):
        size = sum(span.stop - span.start for span in part)
        assert size / len(sequence) == pytest.approx(125, abs=2)


@given(st.integers(0, 50), st.integers(1, 9))
def test_runs_are_even_and_in_order(count, shards):
    runs = dealt(list(range(count)), shards)
    assert [item for run in runs for item in run] == list(range(count))
    assert max(map(len, runs)) - min(map(len, runs)) <= 1
