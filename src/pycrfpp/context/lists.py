"""Read the lexicons and clusters that a user gives, from files or from Python."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from pycrfpp import limits
from pycrfpp.context import _lexicons
from pycrfpp.context.resources import Clusters, Lexicons, Resources
from pycrfpp.errors import DataError, OptionError, TemplateError
from pycrfpp.features._alphabet import Alphabet
from pycrfpp.features._derive import Deriver
from pycrfpp.features.template import Template
from pycrfpp.support.arrays import arange, offsets_of
from pycrfpp.text.encodings import for_cells, shown, to_bytes, to_text
from pycrfpp.text.files import Cutter, Path
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

LexiconSources = Mapping[str, Path | Iterable[str]]  # for each title, a file or the names
ClusterSource = Path | Mapping[str, str]  # a file, or each word's bit string


def with_lists(
    template: Template | None,
    lexicons: LexiconSources | None,
    clusters: ClusterSource | None,
    encoding: str | None,
    old: Resources | None = None,
) -> Template | None:
    """Give a template the lists that its macros read. `encoding` is that of the data's files.

    Where no list is given and the template has none, it gets that of the `old` model.
    """
    macros = [(line, m) for line in template.lines for m in line.macros] if template else []
    used = {macro.function.name for _, macro in macros}
    for name, given in (("lexicon", lexicons), ("cluster", clusters)):
        if given and name not in used:
            raise OptionError(
                f"the template has no %{name} macro, so it would not read the {name}s. Add one, "
                "or use the built-in template 'entities'"
            )
    if not (template and template.reads_context):
        return template
    resources = template.resources or Resources()
    if old and "lexicon" in used and not resources.lexicons:
        resources = replace(resources, lexicons=old.lexicons)
    if old and "cluster" in used and not resources.clusters:
        resources = replace(resources, clusters=old.clusters)
    if lexicons:
        resources = replace(resources, lexicons=_read_lexicons(lexicons, encoding))
    if clusters:
        resources = replace(resources, clusters=_read_clusters(clusters, encoding))
    titles = list(resources.lexicons.titles) if resources.lexicons else []
    for line, macro in macros:
        name, title = macro.function.name, macro.function.pattern
        if name == "lexicon" and title is not None and title not in titles:
            raise TemplateError(f"{line} needs --lexicon {to_text(title, None)}=FILE (lexicons=)")
        if not template.for_entities:  # whose lines use the lists only if there are any
            if name == "lexicon" and not titles:
                raise TemplateError(f"{line} needs --lexicon NAME=FILE (lexicons=)")
            if name == "cluster" and not resources.clusters:
                raise TemplateError(f"{line} needs --clusters FILE (clusters=)")
    return template.with_resources(resources)


def _lines(path: Path, encoding: str | None) -> Iterator[tuple[str, str]]:
    """Yield each line that is not empty, and where it is."""
    target = for_cells(encoding) or "utf-8"
    cutter = Cutter(None, encoding or target, None if encoding in (None, target) else target)
    for chunk in filter(None, cutter.read(path)):
        if (at := chunk.text.find(b"\0\0")) >= 0 or chunk.text[:4].count(b"\0") > 1:
            raise chunk.error(max(at, 0), "NUL bytes. For UTF-16, use --encoding utf-16")
        for number, line in enumerate(chunk.text.decode(target).split("\n"), chunk.line):
            if line.strip():
                yield line, f"{chunk.source}:{number}"


def _names(path: Path, encoding: str | None) -> Iterator[str]:
    """Refuse a table, since a name joined to its other cells would never match."""
    lines = list(_lines(path, encoding))
    rows = [(line, where) for line, where in lines if "\t" in line.strip()]
    if 2 * len(rows) > len(lines):
        line, where = rows[0]
        raise DataError(
            f"{where}: {shown(line.encode())} has several columns. A lexicon has one name on each "
            "line, and nothing else"
        )
    return (line for line, _ in lines)


def _encoded(texts: Iterable[str], encoding: str | None, source: str) -> Strings:
    try:
        return Strings.of(to_bytes(text, for_cells(encoding)) for text in texts)
    except UnicodeError as error:
        raise DataError(f"{source}: {error}") from None


def lowered(words: Strings, encoding: str) -> Strings:
    """Return what %lower makes of each word."""
    cells = np.column_stack([words.offsets[:-1], words.offsets[1:]]).astype(np.int32)
    rows = np.arange(len(words) + 1, dtype=np.int32)
    table = Table(words.text, cells, rows, arange(len(rows)))  # a word in each sequence
    derived = Deriver([(0, "lower", None, None)], encoding).derive(table)
    return Table(*derived[:3], table.sequences).column(0)


def _read_lexicons(sources: LexiconSources, encoding: str | None) -> Lexicons:
    if not isinstance(sources, Mapping) or not all(isinstance(t, str) and t for t in sources):
        raise OptionError("lexicons must be a dict from a name to a path or a list of strings")
    limits.check(len(sources), limits.LEXICONS, "lexicons")
    cells = for_cells(encoding) or "utf-8"
    alphabet = Alphabet(cells)
    titles, entries = sorted(sources), set[tuple[bytes, int]]()
    for owner, title in enumerate(titles):
        source = sources[title]
        if isinstance(source, str | os.PathLike):
            given = list(_names(source, encoding))
        else:
            given = list(source) if isinstance(source, Iterable) else [source]
        if not all(isinstance(name, str) for name in given):
            raise OptionError(f"the lexicon {title!r} must be a path or a list of strings")
        if not (names := [tokens for name in given if (tokens := name.split())]):
            raise DataError(f"the lexicon {title!r} has no names")
        words = _encoded((word for name in names for word in name), encoding, f"lexicon {title!r}")
        joined, spans = _lexicons.join(lowered(words, cells), alphabet)
        firsts = offsets_of(list(map(len, names)))
        spelled = Strings.from_spans(joined, spans[firsts[:-1], 0], spans[firsts[1:] - 1, 1])
        entries.update((name, owner) for name in spelled)
    merged, owners = zip(*sorted(entries), strict=True)
    return Lexicons(
        _encoded(titles, encoding, "lexicons"), Strings.of(merged), np.array(owners, np.uint16)
    )


def _read_clusters(source: ClusterSource, encoding: str | None) -> Clusters:
    paths: dict[str, str] = {}
    if isinstance(source, str | os.PathLike):
        for line, where in _lines(source, encoding):
            path, *rest = line.split("\t") if "\t" in line else line.split()
            if not rest or not _is_path(path.strip()):
                raise DataError(
                    f"{where}: {shown(line.encode())} is not a cluster's bit string, a tab and "
                    "a word"
                )
            paths.setdefault(rest[0].strip(), path.strip())
    elif isinstance(source, Mapping) and all(
        isinstance(word, str) and _is_path(path) for word, path in source.items()
    ):
        paths.update(source)
    else:
        raise OptionError("clusters must be a path, or a dict from a word to a string of 0 and 1")
    if not paths:
        raise DataError(f"{source}: there are no clusters")
    numbers = {path: number for number, path in enumerate(["", *sorted(set(paths.values()))])}
    words = sorted(paths)
    return Clusters(
        _encoded(words, encoding, "clusters"),
        _encoded(numbers, encoding, "clusters"),
        np.array([numbers[paths[word]] for word in words], np.uint32),
    )


def _is_path(text: object) -> bool:
    return isinstance(text, str) and text != "" and not text.strip("01")
