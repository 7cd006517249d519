"""The layout of our model files: a JSON header and named arrays, under a checksum.

This module knows nothing of models; native.py says which arrays a model has. A plain file has
aligned arrays, which are used in place. A compressed file is several times smaller, and is
unpacked when it is read. docs/model-format.md defines both.
"""

import json
import struct
import zlib
from collections.abc import Iterable
from itertools import chain, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycrfpp.errors import ModelError
from pycrfpp.formats import _container
from pycrfpp.support.arrays import Bytes, Longs, offsets_of
from pycrfpp.text.strings import Strings

MAGIC = b"\x89PYCRF\r\n"
VERSION = 2
_START = struct.Struct("<8sIII")  # magic, version, checksum of all after this struct, header bytes
_ALIGNMENT = 64  # a cache line
_UNSIGNED = ("|u1", "<u2", "<u4", "<u8")
_TYPES = (*_UNSIGNED, "|i1", "<i2", "<i4", "<i8", "<f4", "<f8")
# A file may unpack to this many items, and to so many more for each of its bytes. Real models have
# 3 to 10 for each byte. The bound keeps a small file from claiming a lot of memory.
_FREE_ITEMS, _ITEMS_PER_BYTE = 1 << 20, 32

Header = dict[str, Any]
Arrays = dict[str, NDArray[Any]]
Contents = dict[str, NDArray[Any] | Strings]


def pieces_of(header: Header, contents: Contents, compress: bool) -> list[Any]:
    """Return the pieces of a file. Those of a plain file are not copies of the arrays."""
    arrays = _arrays_of(contents, compress)
    entries = [[name, array.dtype.str, len(array)] for name, array in arrays.items()]
    bodies: list[Any] = [array.view(np.uint8) for array in arrays.values()]
    if compress:
        bodies = list(map(_deflated, arrays.values()))
        entries = [[*entry, len(body)] for entry, body in zip(entries, bodies, strict=True)]
    text = json.dumps(header | {"arrays": entries}, sort_keys=True, separators=(",", ":")).encode()
    pieces, size = [text], _START.size + len(text)
    for body in bodies:
        pieces += [bytes(0 if compress else -size % _ALIGNMENT), body]
        size += len(pieces[-2]) + len(body)
    # Contents that compress extremely well are padded, or the reader would refuse them.
    pieces.append(bytes(max(0, _least_size(_items_in(arrays)) - size)))
    return [_START.pack(MAGIC, VERSION, checksum(pieces), len(text)), *pieces]


def _arrays_of(contents: Contents, compress: bool) -> Arrays:
    """Turn each list of strings into two arrays or, with front coding, three."""
    arrays: Arrays = {}
    for name, value in contents.items():
        if not isinstance(value, Strings):
            assert value.ndim == 1 and value.dtype.str in _TYPES, name
            arrays[name] = np.ascontiguousarray(value)
            continue
        text, offsets = value.text, value.offsets
        if compress:
            prefixes = arrays[f"{name}.prefixes"] = _container.shared_prefixes(text, offsets)
            suffixes = Strings.from_spans(text, offsets[:-1] + prefixes, offsets[1:])
            text, offsets = suffixes.text, suffixes.offsets
        arrays |= {f"{name}.lengths": narrowest(np.diff(offsets)), f"{name}.text": text}
    return arrays


def narrowest(numbers: NDArray[Any]) -> NDArray[Any]:
    """Return numbers that are not negative in the smallest unsigned type that holds them."""
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def _deflated(array: NDArray[Any]) -> bytes:
    """Compress the first bytes of all the items, then the second bytes, and so on.

    Bytes of one rank resemble each other more than the bytes of one number do.
    """
    planes = array.view(np.uint8).reshape(-1, array.itemsize).T.tobytes()
    # Short matches in these arrays are mostly chance, and Z_FILTERED leaves them to Huffman codes.
    compressor = zlib.compressobj(strategy=zlib.Z_FILTERED)
    return compressor.compress(planes) + compressor.flush()


def _inflated(body: memoryview, kind: str, count: int) -> NDArray[Any]:
    array, decompressor = np.empty(count, kind), zlib.decompressobj()
    planes = decompressor.decompress(body, array.nbytes + 1)
    if len(planes) != array.nbytes or not decompressor.eof:
        raise ValueError("a compressed array does not have its stated size")
    for rank, plane in enumerate(np.frombuffer(planes, np.uint8).reshape(array.itemsize, count)):
        array.view(np.uint8)[rank :: array.itemsize] = plane
    return array


def _items_in(arrays: Arrays) -> int:
    """Count the items of the arrays, and the bytes that front coding has left out."""
    prefixes = (array for name, array in arrays.items() if name.endswith(".prefixes"))
    return sum(map(len, arrays.values())) + sum(int(a.sum(dtype=np.int64)) for a in prefixes)


def _least_size(items: int) -> int:
    """Return the size of the smallest file that may unpack to this many items."""
    return -((_FREE_ITEMS - items) // _ITEMS_PER_BYTE)


def _refuse_bomb(items: int, size: int) -> None:
    if size < _least_size(items):
        raise ModelError(f"its {size:,} bytes would unpack to {items:,} items, more than a model's")


def checksum(pieces: Iterable[Any]) -> int:
    """Return the CRC-32 of Fletcher sums of each whole page, and then of the remaining bytes.

    A CRC of all the bytes would take most of the time of opening a large model.
    """
    crc, rest = 0, b""
    for piece in (memoryview(piece) for piece in pieces):
        missing = -len(rest) % _container.PAGE  # from the page that an earlier piece began
        rest, piece = rest + piece[:missing], piece[missing:]
        if len(rest) % _container.PAGE == 0:
            for pages in (memoryview(rest), piece):
                crc = zlib.crc32(_container.page_sums(pages).tobytes(), crc)
            rest = bytes(piece[len(piece) - len(piece) % _container.PAGE :])
    return zlib.crc32(rest, crc)


def read(data: memoryview) -> tuple[Header, Arrays, bool]:
    """Return a file's header, its arrays, and whether they were compressed.

    Malformed contents raise Python's own errors, such as ValueError, for the caller to translate.
    """
    if len(data) < _START.size:
        raise ModelError("it is cut short")
    magic, version, expected, header_size = _START.unpack_from(data)
    if magic == MAGIC and not 1 <= version <= VERSION:
        raise ModelError(f"it has format version {version}, and this release reads 1 to {VERSION}")
    body = data[_START.size :]
    if magic != MAGIC or expected != (zlib.crc32(body) if version == 1 else checksum([body])):
        raise ModelError("its checksum is wrong, so it is damaged or cut short")
    header = dict(json.loads(bytes(body[:header_size])))
    if ("parts" in header) != (version > 1):  # the checksum does not cover the version
        raise ModelError(f"its header is not one of version {version}, so it is damaged")
    # Version 1 listed the scales apart, in a list that may go on with arrays of no use to us.
    extras = takewhile(lambda entry: entry[0][:7] == "scales.", header.get("extra_arrays", ()))
    arrays: Arrays = {}
    end, items, compressed = _START.size + header_size, 0, False
    for name, kind, count, *stored in chain(header["arrays"], extras):
        if kind not in _TYPES or min([count, *stored]) < 0 or not isinstance(name, str):
            raise ValueError(name)
        items += count
        if stored:
            _refuse_bomb(items, len(data))
            arrays[name], compressed = _inflated(data[end : end + stored[0]], kind, count), True
            end += stored[0]
        else:
            end += -end % _ALIGNMENT
            arrays[name] = np.frombuffer(data, kind, count, end)
            end += arrays[name].nbytes
    _refuse_bomb(_items_in(arrays), len(data))
    return header, arrays, compressed


def contents_of(arrays: Arrays) -> Contents:
    """Put each list of strings together again from its arrays."""
    contents: Contents = dict(arrays)
    for name in [name.removesuffix(".text") for name in arrays if name.endswith(".text")]:
        text, lengths = take(contents, f"{name}.text", "|u1"), take(contents, f"{name}.lengths")
        offsets = offsets_of(lengths)
        if offsets[-1] != len(text):
            raise ModelError(f"the lengths of its {name} do not add up")
        if f"{name}.prefixes" in contents:
            text, offsets = _with_prefixes(take(contents, f"{name}.prefixes", "|u1"), lengths, text)
        contents[name] = Strings(text, offsets)
    return contents


def _with_prefixes(prefixes: Bytes, lengths: NDArray[Any], suffixes: Bytes) -> tuple[Bytes, Longs]:
    whole = lengths.astype(np.int64) + prefixes.reshape(len(lengths))
    if prefixes[:1].any() or (prefixes[1:] > whole[:-1]).any():
        raise ValueError("a prefix is longer than the string before it")
    offsets = offsets_of(whole)
    return _container.restore_prefixes(prefixes, suffixes, offsets), offsets


def take(contents: Contents, name: str, *kinds: str) -> NDArray[Any]:
    """Remove and return an array of one of these types: by default, unsigned of up to 32 bits."""
    array = contents.pop(name)
    if isinstance(array, Strings) or array.dtype.str not in (kinds or _UNSIGNED[:3]):
        raise ValueError(name)
    return array


def take_strings(contents: Contents, name: str) -> Strings:
    strings = contents.pop(name)
    if not isinstance(strings, Strings):
        raise ValueError(name)
    return strings
