"""Read and write our model files by docs/model-format.md alone."""

import json
import struct
import zlib

import numpy as np


def checksum(body):
    whole = len(body) - len(body) % 65_536
    words = np.frombuffer(body[:whole], "<u4").reshape(-1, 2048, 8).astype("<u8")
    running = words.cumsum(axis=1)
    sums = np.stack([running[:, -1], running.sum(axis=1)], axis=1)
    return zlib.crc32(sums.tobytes() + body[whole:])


def unpack(data):
    end = 20 + int.from_bytes(data[16:20], "little")
    header, arrays = json.loads(data[20:end]), {}
    for name, kind, count, *stored in header["arrays"] + header.get("extra_arrays", []):
        if stored:
            planes = np.frombuffer(zlib.decompress(data[end : end + stored[0]]), np.uint8)
            items = planes.reshape(np.dtype(kind).itemsize, count).T.tobytes()
            arrays[name] = np.frombuffer(items, kind).copy()
            end += stored[0]
        else:
            end += -end % 64
            arrays[name] = np.frombuffer(data, kind, count, end).copy()
            end += arrays[name].nbytes
    assert end == len(data)
    return header, arrays


def pack(header, arrays):
    """Write the arrays as they are, in version 2 if the header has "parts" and else in 1."""
    listed = [[name, array.dtype.str, len(array)] for name, array in arrays.items()]
    listed = listed[: len(listed) - len(header.get("extra_arrays", []))]
    separators = (",", ":") if "parts" in header else None
    text = json.dumps({"arrays": listed, **header}, separators=separators).encode()
    body = text
    for array in arrays.values():
        body += bytes(-(20 + len(body)) % 64) + array.tobytes()
    return sealed(body, len(text), 2 if "parts" in header else 1)


def sealed(body, header_size, version=2):
    check = checksum(body) if version == 2 else zlib.crc32(body)
    return b"\x89PYCRF\r\n" + struct.pack("<III", version, check, header_size) + body
