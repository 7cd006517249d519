"""Damage bytes in the ways that trip parsers."""

import re

NUMBERS = [0, 1, 2, 8, 63, 64, 255, 256, 257, 1000, 10_001, 65_535, 65_536, 999_999_999]
NUMBERS += [2**31 - 1, 2**31, 2**32 - 1, 2**63, -1, -2, -1000, -(2**31)]
NUMBERS += [0x7F800000, 0x7FC00000, 0x58635FA9]  # as floats: infinity, NaN and the largest weight
WORDS = [
    *(bytes([byte]) for byte in b'\0\t\n\r ",;#%[]@\\*?^$.-UB\x80\xc3\xff'),
    *b'\n\n|\r\n|""|\xef\xbb\xbf|\xff\xfe|\x1f\x8b|\xf0\x9f\x99\x82|\xed\xa0\x80|\xc4\xb0'.split(
        b"|"
    ),
    *b"%x[0,0] %X[@-1,0] %lower[1,0] %Prefix[0,0,9] %shape[0,0,1] %type[-9,1]".split(),
    *rb'%t[0,0,"^a*$"] %m[0,0,"\u?.*"] \d* \W'.split(),
    *b"nan inf 1e999 1e-999 null true [] {} 1.5 utf-16 gbk idna".split(),
]


def mutate(data, others, generator):
    """Return `data` with a few changes. `others` are inputs from which to borrow."""
    data = bytearray(data)
    for _ in range(generator.choice([1, 1, 1, 2, 3, 8])):
        at = generator.randint(0, len(data))
        if generator.random() < 0.3:  # headers come first
            at = min(at, generator.randrange(400))
        span, number = generator.choice([1, 1, 2, 4, 8, 64]), generator.choice(NUMBERS)
        match generator.randrange(10):
            case 0 if at < len(data):
                data[at] ^= 1 << generator.randrange(8)
            case 1:
                data[at : at + span] = generator.randbytes(span)
            case 2 | 3:  # a size or an offset lies, by a little or by a lot
                at -= at % generator.choice([1, 4, 4])
                old = int.from_bytes(data[at : at + 4], "little")
                new = generator.choice([number, len(data), old + generator.randint(-9, 9)])
                data[at : at + 4] = (new % 2**32).to_bytes(4, "little")
            case 4 if digits := re.compile(rb"\d+").search(data, at):
                data[slice(*digits.span())] = b"%d" % number
            case 5:
                data[at:at] = generator.choice(WORDS)
            case 6:
                word = generator.choice(WORDS)
                data[at : at + len(word)] = word
            case 7:
                del data[at : generator.choice([at + span, at + span, len(data)])]
            case 8:
                data[at:at] = data[at : at + span] * generator.choice([1, 3, 70])
            case 9:
                other = generator.choice(others)
                start = generator.randint(0, len(other))
                data[at : at + span] = other[start : start + span]
    return bytes(data[: 1 << 16])
