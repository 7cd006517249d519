"""The options that say how files are laid out, and what the reader's caller needs of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Literal

from pycrfpp.errors import OptionError
from pycrfpp.support.settings import Settings, option
from pycrfpp.text import encodings

DELIMITERS = {"tab": "\t", "comma": ",", "semicolon": ";"}
CRFPP_OPTIONS = ("encoding", "delimiter", "header", "conllu")  # those of crf_learn and crf_test
RECORDED = ("delimiter", "conllu", "header", "layout", "columns", "label", "sequence_id", "tokens")
# The options that only some layouts take.
_TAKEN = {
    "columns": ("delimiter", "header", "columns", "label", "sequence_id"),
    "conllu": ("columns", "label"),
    "jsonl": ("columns", "label"),
    "spans": ("label", "tokens"),
}


@dataclass(frozen=True)
class Dialect(Settings):
    encoding: str | None = option(
        None,
        "the text encoding; needed for UTF-16, and for other text than UTF-8 if macros read its "
        "characters or the model is in another encoding",
        metavar="NAME",
    )
    delimiter: str | None = option(
        None,
        "split columns at this, and read quoted cells; the default, space, is runs of white space",
        choices=(*DELIMITERS, "space"),
    )
    header: bool = option(False, "the first row of each file names its columns")
    conllu: str | None = option(
        None,
        "read CoNLL-U, with this field as the label, such as upos, xpos or misc:KEY; the columns "
        "are the fields from FORM on",
        metavar="FIELD",
    )
    layout: str | None = option(
        None,
        "a token a line (columns, the default), words parted by spaces, word/TAG, CRFsuite's data "
        "files, JSON lines of tokens, or JSON lines of raw text with spans",
        choices=("columns", "segmented", "slashed", "crfsuite", "jsonl", "spans"),
    )
    columns: str | None = option(
        None,
        "the columns that the template sees, in this order: numbers from 0, or names in the header",
        metavar="A,B",
    )
    label: str | None = option(
        None, "the column of the label; the default is each row's last cell", metavar="C"
    )
    sequence_id: str | None = option(
        None,
        "a new value in this column starts a sequence, and an empty cell continues one",
        metavar="C",
    )
    tokens: str | None = option(
        None,
        "what --layout spans splits text into; the default is words, or characters for the "
        "template of that name",
        choices=("words", "characters"),
    )
    documents: bool | None = option(
        None,
        "let the template see the documents that marks such as -DOCSTART- begin; it does by "
        "default, except when tagging a pipe",
    )
    verbatim: bool = option(
        False, "take every row for a token, as CRF++ does, and do not question the layout"
    )

    def __post_init__(self) -> None:
        def change(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        names = {symbol: name for name, symbol in DELIMITERS.items()}
        if isinstance(self.delimiter, str) and self.delimiter in names:
            change("delimiter", names[self.delimiter])
        for name in ("columns", "label", "sequence_id"):  # Python may give numbers, or a list
            value = getattr(self, name)
            if name == "columns" and isinstance(value, list | tuple | range):
                change(name, ",".join(map(str, value)))
            elif isinstance(value, Integral) and not isinstance(value, bool):
                change(name, str(value))
        super().__post_init__()
        if self.encoding is not None:
            change("encoding", encodings.canonical(self.encoding))
        if self.conllu and self.layout:
            raise OptionError("--conllu is a layout of its own, so leave out --layout")
        for name in (*_TAKEN["columns"], "tokens"):
            if getattr(self, name) and name not in _TAKEN.get(self.layout_name, ()):
                raise OptionError(f"the layout {self.layout_name} takes no {flag(name)}")
        if not all(self.column_names):
            raise OptionError(f"columns must be numbers or names, not {self.columns!r}")

    @property
    def layout_name(self) -> str:
        return "conllu" if self.conllu else self.layout or "columns"

    @property
    def separator(self) -> bytes:
        """The one byte between cells, or nothing if white space parts them."""
        return DELIMITERS.get(self.delimiter or "", "").encode()

    @property
    def column_names(self) -> list[str]:
        return [name.strip() for name in self.columns.split(",")] if self.columns else []

    @property
    def choices(self) -> list[str]:
        """Every column that an option gives, by its number or its name."""
        return [name for name in (*self.column_names, self.sequence_id, self.label) if name]

    @property
    def names(self) -> list[str]:
        """The choices that a header must explain."""
        return [name for name in self.choices if not name.isdecimal()]

    @property
    def record(self) -> dict[str, str | bool]:
        """What a model keeps of how its training files were read."""
        return {name: value for name in RECORDED if (value := getattr(self, name))}


@dataclass(frozen=True)
class Needs:
    """What the caller will do with the tables. This is all that the reader knows of a model."""

    # What each row must end with: nothing, a label that may be left open, the right label, or
    # the right label and a predicted one.
    labels: Literal["none", "pins", "gold", "tagged"] = "gold"
    columns: tuple[int, ...] | None = None  # each as often as it will be read; None for all
    encoding: str | None = None  # that the cells must be in
    known_labels: frozenset[bytes] = frozenset()
    record: Mapping[str, Any] = field(default_factory=dict)  # a `Dialect.record` of earlier files
    documents: bool = False  # whether each table must hold whole documents

    @property
    def labelled(self) -> bool:
        return self.labels != "none"

    @property
    def width(self) -> int:
        """The fewest columns that a row may have before its label."""
        return max(self.columns or (), default=-1) + 1


def recorded(training: Mapping[str, Any]) -> dict[str, Any]:
    """Take a `Dialect.record` out of a model's training record, which may hold anything."""
    kinds = {name: bool if name == "header" else str for name in RECORDED}
    return {
        n: training[n] for n in RECORDED if isinstance(training.get(n), kinds[n]) and training[n]
    }


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
