"""The keys of a shard's one LMDB table. The first byte tells what kind of value a key names."""

import struct

FORMAT = b"F"  # the format version and the vocabulary size
MANIFEST = b"M"  # the list of segments, and the counters
SEGMENTS = b"S"
REVISION = b"R"  # how many writes have touched a product


def value(name: str) -> bytes:
    return b"V" + name.encode()


def product(product_id: str) -> bytes:
    # An id that is not valid text was never stored, and its look-up must simply find nothing.
    return b"P" + product_id.encode(errors="surrogatepass")


def product_id(product_number: int) -> bytes:
    return struct.pack(">cQ", b"N", product_number)


def changes(slot: int) -> bytes:
    return struct.pack(">cI", b"C", slot)


def features(product_number: int, image_number: int) -> bytes:
    return struct.pack(">cQQ", b"K", product_number, image_number)


def picture(product_number: int, image_number: int) -> bytes:
    return struct.pack(">cQQ", b"J", product_number, image_number)


def extras(product_number: int, image_number: int) -> bytes:
    return struct.pack(">cQQ", b"E", product_number, image_number)


def segment(number: int) -> bytes:
    """What all the keys of one segment begin with."""
    return struct.pack(">cQ", SEGMENTS, number)


def segment_number(key: bytes) -> int:
    return int.from_bytes(key[1:9], "big")


def segment_header(number: int) -> bytes:
    return segment(number) + b"h"


def tombstones(number: int) -> bytes:
    return segment(number) + b"t"


def postings(number: int, part: int) -> bytes:
    return segment(number) + struct.pack(">cI", b"p", part)


def place_in(key: bytes) -> tuple[int, int] | None:
    """The product number and the image number, if the key is one of an image's."""
    if key[:1] in OF_AN_IMAGE and len(key) == 17:
        return int.from_bytes(key[1:9], "big"), int.from_bytes(key[9:], "big")
    return None


def describe(key: bytes) -> str:
    """For messages. The key may be damaged itself."""
    kind, name = key[:1], key[1:].decode(errors="replace")
    if place := place_in(key):
        return f"the {OF_AN_IMAGE[kind]} of image {place[1]:016x}"
    if kind == SEGMENTS:
        return f"{_OF_A_SEGMENT.get(key[9:10], 'a piece')} of segment {segment_number(key)}"
    if kind in (b"P", b"V"):
        return f"{'product' if kind == b'P' else 'the value'} {name!r:.300}"
    return _OTHERS.get(kind, f"the unknown key {key!r:.80}")


OF_AN_IMAGE = {b"K": "list of features", b"J": "picture", b"E": "record of colours and embedding"}
_OF_A_SEGMENT = {b"h": "the header", b"p": "a part", b"t": "the list of tombstones"}
_OTHERS = {
    FORMAT: "the format version",
    MANIFEST: "the list of segments",
    REVISION: "the count of writes",
    b"C": "a list of changes",
    b"N": "a product's id",
}
