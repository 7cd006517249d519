"""Cells are bytes. An encoding is needed only where they meet a str."""

import codecs

from pycrfpp.errors import OptionError


def canonical(encoding: str) -> str:
    try:
        "a".encode(encoding)  # refuses codecs such as hex, which are not for text
    except (LookupError, TypeError, ValueError):
        raise OptionError(f"{encoding!r} is not a known text encoding") from None
    name = codecs.lookup(encoding).name
    if name in ("idna", "punycode", "unicode-escape", "raw-unicode-escape"):
        raise OptionError(f"{encoding!r} is for names or literals, and is no encoding of files")
    return name


def for_cells(encoding: str | None) -> str | None:
    """Return the encoding in which a model keeps text that came in `encoding`.

    That is the same one if white space and templates mean in it what they do in ASCII.
    """
    if encoding is None:
        return None
    name = canonical(encoding)
    stateful = name.startswith(("iso2022", "hz"))
    plain = "a\t\n".encode(name) == b"a\t\n" and name != "utf-7"
    return name if plain and not stateful else "utf-8"


def to_text(data: bytes, encoding: str | None) -> str:
    """Decode so that `to_bytes` gives the same bytes back, whatever they are."""
    return data.decode(encoding or "utf-8", "surrogateescape")


def to_bytes(text: str, encoding: str | None) -> bytes:
    return text.encode(encoding or "utf-8", "surrogateescape")


def shown(data: bytes) -> str:
    """Quote the start of some bytes for a message."""
    text = data[:200].decode("utf-8", "replace")
    return repr(text if len(text) <= 60 else text[:57] + "...")
