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
