"""One self-contained HTML page that highlights spans, and marks the mistakes among them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import pairwise
from typing import NamedTuple

from pycrfpp.formats.atomic import replacing
from pycrfpp.text.files import Path

Found = tuple[int, int, str, float | None]  # start, stop, type and probability

_NOTEBOOK_PASSAGES = 200  # a notebook stores what it shows, so it gets only so many
_GOLDEN_ANGLE = 137.5  # degrees between the hues of types, which keeps any number of them apart
_FIRST_HUE = 200  # blue, since red marks mistakes
# Every rule is under one class, so that a notebook's own page is left alone.
_STYLE = """
.pycrfpp { font: 16px/2.1 system-ui, sans-serif; color: #1b1b1b; background: #fff;
  max-width: 60em; margin: 0 auto; padding: .5em 1em; }
.pycrfpp header { border-bottom: 2px solid #bbb; padding-bottom: .6em; }
.pycrfpp header > span { display: inline-block; margin-right: 1em; }
.pycrfpp p { white-space: pre-wrap; overflow-wrap: anywhere; margin: 0; padding: .5em 0;
  border-bottom: 1px solid #e4e4e4; }
.pycrfpp mark { background: hsl(var(--hue, 0) 75% 85%); color: inherit; padding: .15em 0; }
.pycrfpp [data-label]::after { content: attr(data-label); font: 600 11px system-ui, sans-serif;
  padding: 0 .35em; white-space: nowrap; unicode-bidi: isolate; }
.pycrfpp .wrong { text-decoration: line-through #c00000 1.5px; }
.pycrfpp .wrong::after, .pycrfpp .missed::after { color: #b00000; display: inline-block; }
.pycrfpp .missed { border-bottom: 3px dashed #c00000; padding-bottom: .2em; }
.pycrfpp:has(input:checked) p:not(.mistaken) { display: none; }
"""
# The page needs no script and fetches nothing, so the browser is told to allow neither.
_HEAD = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Entities</title>
"""


class Passage(NamedTuple):
    text: str
    found: Sequence[Found]  # none overlaps another
    gold: Sequence[tuple[int, int, str]] | None = None  # the right spans, if they are known

    def mistakes(self) -> tuple[set[tuple[int, int, str]], set[tuple[int, int, str]]]:
        """Return the spans that are wrong, and the right ones that were missed."""
        found = {span[:3] for span in self.found}
        gold = found if self.gold is None else set(self.gold)
        return found - gold, gold - found


@dataclass(frozen=True, repr=False)
class Page:
    """Texts with their entities. A notebook shows it, and `save` writes it to a file."""

    passages: Sequence[Passage]

    def __repr__(self) -> str:
        return f"<pycrfpp.Page: {len(self.passages):,} texts>"

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            file.write((_HEAD + self._body(len(self.passages))).encode())

    def _repr_html_(self) -> str:
        return self._body(_NOTEBOOK_PASSAGES)

    def _body(self, most: int) -> str:
        types = Counter(span[2] for passage in self.passages for span in passage.found)
        hues = {
            kind: (_FIRST_HUE + n * _GOLDEN_ANGLE) % 360 for n, kind in enumerate(sorted(types))
        }
        legend = [
            f'<mark style="--hue:{hue:.0f}">&nbsp;{escape(kind)}&nbsp;</mark> {types[kind]:,}'
            for kind, hue in hues.items()
        ]
        if any(passage.gold is not None for passage in self.passages):
            mistakes = [passage.mistakes() for passage in self.passages]
            wrong, missed = (sum(map(len, kind)) for kind in zip(*mistakes, strict=True))
            legend += [
                f"right {types.total() - wrong:,}",
                f'<span class="wrong">wrong</span> {wrong:,}',
                f'<span class="missed">missed</span> {missed:,}',
                '<label><input type="checkbox"> only texts with mistakes</label>',
            ]
        if len(self.passages) > most:
            legend.append(f"the first {most} of {len(self.passages):,} texts")
        header = "".join(f"<span>{item}</span>" for item in legend or ["no entities"])
        paragraphs = "\n".join("".join(_paragraph(each, hues)) for each in self.passages[:most])
        body = f'<div class="pycrfpp"><header>{header}</header>\n{paragraphs}\n</div>\n'
        return f"<style>{_STYLE}</style>\n{body}".encode(errors="replace").decode()


def _paragraph(passage: Passage, hues: dict[str, float]) -> Iterator[str]:
    """A missed span may overlap found ones in part. So the text is cut at the ends of both."""
    text, (wrong, missed) = passage.text, passage.mistakes()
    found_at = {span[0]: span for span in passage.found}
    missed_at = {span[0]: span for span in missed}
    extents = [span[:2] for span in passage.found] + [span[:2] for span in missed]
    cuts = {0, len(text), *(end for extent in extents for end in extent)}
    # MathJax would take the text between two dollar signs in a notebook for a formula.
    classes = "tex2jax_ignore mathjax_ignore" + " mistaken" * bool(wrong or missed)
    yield f'<p dir="auto" class="{classes}">'
    found = lost = None
    for start, stop in pairwise(sorted(cuts)):
        found, lost = found_at.get(start, found), missed_at.get(start, lost)
        piece = escape(text[start:stop])
        if found and start < found[1]:
            label = found[2] if found[3] is None else f"{found[2]} {found[3]:.0%}"
            marking = ' class="wrong"' * (found[:3] in wrong) + _label(label, stop == found[1])
            piece = f'<mark style="--hue:{hues[found[2]]:.0f}"{marking}>{piece}</mark>'
        if lost and start < lost[1]:
            piece = f'<span class="missed"{_label(lost[2], stop == lost[1])}>{piece}</span>'
        yield piece
    yield "</p>"


def _label(text: str, is_due: bool) -> str:
    """A label is an attribute, so that copying from the page gives only the text."""
    return f' data-label="{escape(text)}"' if is_due else ""
