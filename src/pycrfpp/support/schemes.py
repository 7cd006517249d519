"""Labelling schemes: how the labels of tokens mark spans.

A label has a *mark*, which gives its token's place in a span, and a *type*: `B-PER` has the mark
B and the type PER. A label with no mark, such as `O`, is outside all spans. A `Scheme` says which
mark goes where, and a `Tagset` is a list of labels read in one scheme. Finding spans, constraining
a model and converting between schemes all follow from the one table, `SCHEMES`.

Arrays of labels hold, for each token, the number of its label in the tagset. `sequences` has the
first token of each sequence and then the number of tokens.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pycrfpp.errors import OptionError
from pycrfpp.support.arrays import Bools, Bytes, Ints, Longs, arange, offsets_of
from pycrfpp.support.arrays import spans as ranges


class Scheme(NamedTuple):
    name: str
    single: str  # the mark of a span of one token
    first: str  # the marks in a longer span
    middle: str
    last: str
    adjacent: str = ""  # replaces the first mark straight after a span of the same type

    @property
    def marks(self) -> set[str]:
        return {*self[1:]} - {""}


# Of the schemes that fit some labels equally well, detection takes the earliest.
_TABLE = (
    Scheme("IO", "I", "I", "I", "I"),
    Scheme("BIO", "B", "B", "I", "I"),
    Scheme("IOB1", "I", "I", "I", "I", adjacent="B"),
    Scheme("BIOES", "S", "B", "I", "E"),
    Scheme("BILOU", "U", "B", "I", "L"),
    Scheme("BMES", "S", "B", "M", "E"),
    Scheme("IOE", "E", "I", "I", "E"),
    Scheme("GROBID", "B", "B", "I", "I"),  # BIO, but B is spelled I-<x> and I is spelled <x>
)
SCHEMES = {scheme.name: scheme for scheme in _TABLE}
SCHEMES |= {"IOB2": SCHEMES["BIO"], "IOBES": SCHEMES["BIOES"]}  # seqeval's names
NO_SCHEME = "none"

# The spellings of a label, each with the pattern that finds its mark and its type.
PREFIX, SUFFIX, TYPE_ONLY, GROBID = "prefix", "suffix", "type only", "GROBID"
_PATTERNS = {
    PREFIX: re.compile(r"(?P<mark>[BIMELSU])(?:[-_](?P<type>.*))?", re.DOTALL),
    SUFFIX: re.compile(r"(?:(?P<type>.*)[-_])?(?P<mark>[BIMELSU])", re.DOTALL),
    TYPE_ONLY: re.compile(r"(?!O\Z)(?P<mark>)(?P<type>.*)", re.DOTALL),
    GROBID: re.compile(r"(?P<mark>I-|)(?P<type><.+>)"),
}
_GROBID_OUTSIDE = ("<other>", "I-<other>")  # GROBID's own scores leave these out too
_NUMBERED = re.compile(r"[BM]\d")  # finer schemes for words number their middles: B B2 B3 M E

# Detection looks at about so many tokens, spread over the data. They hold hundreds of spans.
_SAMPLE_TOKENS = 10_000


def scheme_named(name: str) -> Scheme:
    if not isinstance(name, str) or name.upper() not in SCHEMES:
        raise OptionError(f"scheme must be one of {', '.join(SCHEMES)}, not {name!r}")
    return SCHEMES[name.upper()]


class Spans(NamedTuple):
    """Some spans, in order. Span n is the tokens [starts[n]:stops[n]]."""

    types: Longs  # numbers in `Tagset.types`
    starts: Longs
    stops: Longs

    def take(self, chosen: Bools) -> "Spans":
        numbers = np.flatnonzero(chosen)
        return Spans(*(part[numbers] for part in self))

    def placed_in(self, others: "Spans") -> tuple[Bools, Bools]:
        """Return which spans have both ends among `others`, and which have the type as well."""
        size = max(self.stops.max(initial=0), others.stops.max(initial=0))
        type_at, stop_at = np.zeros((2, size), np.int64)  # of the span that starts at each token
        type_at[others.starts], stop_at[others.starts] = others.types, others.stops
        placed = stop_at[self.starts] == self.stops
        return placed, placed & (type_at[self.starts] == self.types)


class Tagset:
    """Some labels, read in one scheme."""

    def __init__(self, labels: Sequence[str], scheme: Scheme) -> None:
        self.labels, self.scheme = list(labels), scheme
        self.spelling = GROBID if scheme.name == GROBID else _affix_of(labels)
        parts = _parse(labels, self.spelling)
        marked = any(mark in ("B", "I") and kind for mark, kind in parts)
        if scheme.name == "IO" and not marked and {*labels} - {"I", "O"}:
            self.spelling, parts = TYPE_ONLY, _parse(labels, TYPE_ONLY)
        self.marks = {mark for mark, _ in parts if mark}
        self.types = sorted({kind for mark, kind in parts if mark})
        self.outside = [label for label, (mark, _) in zip(labels, parts, strict=True) if not mark]
        # Both arrays have one more entry than there are labels. It is outside all spans, and
        # stands for what lies before and after a sequence.
        numbers = {kind: number for number, kind in enumerate(self.types)}
        self._types = np.array([numbers[kind] if mark else -1 for mark, kind in parts] + [-1])
        self._marks = np.array([mark for mark, _ in parts] + [""])
        self._opens, self._closes = self._having("BSU"), self._having("ELSU")
        # What each label may do in a well-formed labelling.
        _, single, first, middle, last, adjacent = scheme
        self._may_begin = self._having((single, first)) | (self._types < 0)
        self._may_end = self._having((single, last, adjacent)) | (self._types < 0)
        self._may_continue = self._having((middle, last, adjacent))
        self._may_be_continued = self._having((first, middle, adjacent))

    @classmethod
    def named(cls, labels: Sequence[str], name: str) -> "Tagset":
        """Read labels in the scheme that a user named, and refuse those that do not belong."""
        tagset = cls(labels, scheme_named(name))
        outside = ["O", *_GROBID_OUTSIDE] if tagset.spelling == GROBID else ["O"]
        if len(tagset.outside) == 1 < len(labels) and len(tagset.outside[0]) > 1:
            outside = tagset.outside  # it has another name than O, such as OTHER
        for label, mark in zip(labels, tagset._marks.tolist(), strict=False):
            if mark not in tagset.scheme.marks and label not in outside:
                raise OptionError(f"the label {label!r} is not in the {tagset.scheme.name} scheme")
        return tagset

    def require_compatible(self, trained: "Tagset") -> None:
        """Refuse to constrain a model to this scheme if that forbids labellings of its own."""
        if (trained.permitted() & ~self.permitted()).any():
            own, wanted = trained.scheme.name, self.scheme.name
            raise OptionError(
                f"the training labels are in the {own} scheme, so {wanted} would forbid right "
                f"answers. Use the scheme {own}, or train on labels converted to {wanted}"
            )

    def _having(self, marks: Sequence[str]) -> Bools:
        return np.array([bool(mark) and mark in marks for mark in self._marks.tolist()])

    def spans(self, labels: Ints, sequences: Longs, strict: bool = False) -> Spans:
        """Find spans as conlleval does: a label that continues no span begins one.

        With `strict`, only those count whose every mark is the one that the scheme prescribes.
        """
        types = self._types[labels]
        breaks = np.zeros(len(labels) + 1, bool)  # no span runs from token t - 1 into token t
        breaks[1:-1] = types[1:] != types[:-1]
        breaks[:-1] |= self._opens[labels]
        breaks[1:] |= self._closes[labels]
        breaks[sequences] = True
        cuts = np.flatnonzero(breaks)
        found = Spans(types[cuts[:-1]], cuts[:-1], cuts[1:])
        if self.outside:
            found = found.take(found.types >= 0)
        return self._well_formed(found, self._marks[labels], sequences) if strict else found

    def continuations(self) -> tuple[Ints, Bytes]:
        """Return each label's type, or -1, and [L, L]: whether `spans` puts a pair in one span."""
        types, opens, closes = self._types[:-1], self._opens[:-1], self._closes[:-1]
        joined = (types[:, None] == types) & (types >= 0) & ~closes[:, None] & ~opens
        return types.astype(np.int32), joined.view(np.uint8)

    def first_labels(self) -> Bools:
        """Return which labels a span may begin with."""
        return self._having((self.scheme.single, self.scheme.first, self.scheme.adjacent))[:-1]

    def _well_formed(self, found: Spans, marks: NDArray[np.str_], sequences: Longs) -> Spans:
        wrong = marks != _marks_for(found, sequences, self.scheme)
        if not self.scheme.adjacent:
            so_far = np.append(0, np.cumsum(wrong))
            return found.take(so_far[found.stops] == so_far[found.starts])
        # In IOB1 only a B can be wrong. seqeval, whose scores these must equal, keeps the rest of
        # its span, and drops a span of one B that comes straight before a wrong B.
        before_wrong = np.append(wrong, False)
        before_wrong[sequences] = False
        dropped = before_wrong[found.stops] & (marks[found.stops - 1] == self.scheme.adjacent)
        found = found._replace(starts=found.starts + wrong[found.starts])
        return found.take((found.starts < found.stops) & ~dropped)

    def _may_follow(self, before: Longs, after: Longs) -> Bools:
        in_one_span = self._may_be_continued[before] & self._may_continue[after]
        in_one_span &= self._types[before] == self._types[after]
        result: Bools = in_one_span | (self._may_end[before] & self._may_begin[after])
        return result

    def permitted(self) -> Bools:
        """Return [L + 2, L]: the well-formed transitions, then first labels, then last labels."""
        numbers = arange(len(self.labels) + 1)
        table = self._may_follow(numbers[:, None], numbers)
        return np.vstack([table[:, :-1], table[:-1, -1]])

    def violations(self, labels: Ints, sequences: Longs) -> int:
        """Count the ill-formed transitions. A negative label is unknown, and fits anywhere."""
        chain = np.insert(labels.astype(np.int64), sequences, len(self.labels))
        known = (chain[:-1] >= 0) & (chain[1:] >= 0)
        return int(np.count_nonzero(~self._may_follow(chain[:-1][known], chain[1:][known])))

    def convert(
        self, labels: Ints, sequences: Longs, scheme: Scheme, spelling: str | None = None
    ) -> tuple[list[str], Ints]:
        """Write the same spans in another scheme. Return its labels, and each token's number.

        Labels outside all spans stay as they are. IO cannot part adjacent spans of one type.
        """
        usual = SUFFIX if self.spelling == SUFFIX else PREFIX
        spelling = GROBID if scheme.name == GROBID else spelling or usual
        marks = _marks_for(self.spans(labels, sequences), sequences, scheme)
        keys = marks.view(np.uint32).astype(np.int64) * len(self.labels) + labels
        _, firsts, cells = np.unique(keys, return_index=True, return_inverse=True)
        spelled = [
            _spell(mark, self.types[self._types[label]], spelling) if mark else self.labels[label]
            for mark, label in zip(marks[firsts].tolist(), labels[firsts].tolist(), strict=True)
        ]
        numbers = {name: number for number, name in enumerate(sorted(set(spelled)))}
        return list(numbers), np.array([numbers[name] for name in spelled], np.int32)[cells]


def _affix_of(labels: Sequence[str]) -> str:
    """Return PREFIX or SUFFIX, whichever finds a mark in more of the labels."""
    return max(
        PREFIX, SUFFIX, key=lambda way: sum(map(bool, map(_PATTERNS[way].fullmatch, labels)))
    )


def _parse(labels: Sequence[str], spelling: str) -> list[tuple[str, str]]:
    """Return each label's mark and type. Both are empty for a label outside all spans."""
    has_end = "E" in labels

    def parse(label: str) -> tuple[str, str]:
        if has_end and _NUMBERED.fullmatch(label):
            label = "M"
        found = _PATTERNS[spelling].fullmatch(label)
        if not found or (spelling == GROBID and label in _GROBID_OUTSIDE):
            return "", ""
        return {"I-": "B", "": "I"}.get(found["mark"], found["mark"]), found["type"] or ""

    return list(map(parse, labels))


def _spell(mark: str, kind: str, spelling: str) -> str:
    if spelling == GROBID:
        return "I-" * (mark == "B") + (kind if kind.startswith("<") else f"<{kind or 'span'}>")
    if not kind:
        return mark
    return {PREFIX: f"{mark}-{kind}", SUFFIX: f"{kind}-{mark}", TYPE_ONLY: kind}[spelling]


def _marks_for(spans: Spans, sequences: Longs, scheme: Scheme) -> NDArray[np.str_]:
    """Return the mark that the scheme gives each token, or "" outside the spans."""
    types, starts, stops = spans
    steps = np.zeros(sequences[-1] + 1, np.int8)
    steps[starts] += 1
    steps[stops] -= 1
    marks = np.where(np.cumsum(steps[:-1]) > 0, scheme.middle, "")
    marks[stops - 1] = scheme.last
    marks[starts] = np.where(stops - starts == 1, scheme.single, scheme.first)
    if scheme.adjacent:
        touching = starts[1:][(starts[1:] == stops[:-1]) & (types[1:] == types[:-1])]
        marks[touching[~np.isin(touching, sequences)]] = scheme.adjacent
    return marks


@lru_cache(maxsize=256)
def candidates(labels: tuple[str, ...]) -> list[Tagset]:
    """Return the readings that the names of the labels allow, the likeliest first."""
    fields = [found for label in labels if (found := _PATTERNS[GROBID].fullmatch(label))]
    begun = [bool(found["mark"]) for found in fields]
    if any(begun) and len(fields) >= len(labels) - (not all(begun)):  # I-<x> beside O is plain IO
        return [Tagset(labels, SCHEMES[GROBID])]
    some = Tagset(labels, SCHEMES["BIO"])
    marks, others = some.marks, [label for label in some.outside if label != "O"]
    if not any(some.types):
        # Bare marks among other labels are part-of-speech tags or the like. One other is let
        # through beside marks that pair up, as it may be another name for O.
        is_marked = len(others) <= ({"B", "I"} <= marks or {"B", "E"} <= marks)
    elif marks & {"B", "I"}:
        is_marked = len(others) <= 1 or 2 * len(others) < len(labels)
    else:  # S-PER alone will do, but not N-S and V-S, where S means the singular
        is_marked = not others and some.spelling == PREFIX
    if not (marks and is_marked):
        types = Tagset(labels, SCHEMES["IO"])
        return [types] if "O" in labels and types.spelling == TYPE_ONLY else []
    schemes = [scheme for scheme in _TABLE if scheme.name != GROBID]
    if not some.outside:  # a segmentation, for which BMES is the usual name
        schemes.sort(key=lambda scheme: scheme.name not in ("IO", "BIO", "IOB1", "BMES"))
    fewest = min(len(marks - scheme.marks) for scheme in schemes)
    if fewest and not any(some.types):
        return []  # such as the sizes S, M and L
    return [Tagset(labels, scheme) for scheme in schemes if len(marks - scheme.marks) == fewest]


def sample(labels: Ints, sequences: Longs) -> tuple[Ints, Longs]:
    """Return enough whole sequences to detect a scheme from."""
    if (stride := len(labels) // _SAMPLE_TOKENS) <= 1:
        return labels, sequences
    starts, lengths = sequences[:-1:stride], np.diff(sequences)[::stride]
    return labels[ranges(starts, lengths)], offsets_of(lengths)


def detect(labels: Sequence[str], gold: Ints, sequences: Longs) -> Tagset | None:
    """Return the scheme in which labelled data is best formed, or None if it marks no spans."""
    if not (tagsets := candidates(tuple(labels))):
        return None
    gold, sequences = sample(gold, sequences)
    best = tagsets[0]
    if any(best.types) and best.marks > {"B", "I"} and best.violations(gold, sequences):
        tagsets = [*tagsets, Tagset(labels, SCHEMES["BIO"])]  # the other marks may be a few typos
    if len(tagsets) > 1:
        best = min(tagsets, key=lambda tagset: tagset.violations(gold, sequences))
    if best.spelling == TYPE_ONLY:
        # Some sets of part-of-speech tags have an O too. There it is not the commonest label, and
        # it is rare or stands among other single letters.
        counts = np.bincount(gold[gold >= 0], minlength=len(labels))
        outside, named = counts[best.labels.index("O")], min(map(len, best.types)) > 1
        return best if outside == counts.max() or (named and 20 * outside >= counts.sum()) else None
    if not any(best.types) and not {"B", "I"} <= best.marks:
        # A few letters, such as B and S for buy and sell, fit a scheme by chance. A segmentation
        # that begins words also ends them, and is well-formed almost everywhere.
        ends = best.marks & {best.scheme.first, best.scheme.last}
        unpaired = len(ends) == 1 and len(best.marks) > 1
        unbegun = "M" in best.marks and "B" not in best.marks
        if unpaired or unbegun or 4 * best.violations(gold, sequences) > len(gold):
            return None
    return best
