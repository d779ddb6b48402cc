"""Input at and past every limit, each in a process with a cap on its memory and its CPU time."""

import io
import json
import os
import resource
import struct
import sys
import time
import zlib
from functools import reduce
from pathlib import Path

import psutil
from PIL import Image

from packshot.client import Client, PackshotError
from packshot.client.synthetic import encode, packshot

from .support import fork, picture, report, warm_up

REFUSAL = 400 << 20, 3  # bytes beyond those of an open catalog, and seconds of CPU
WORK = 2 << 30, 60
JPEG_SIZE = struct.pack(">HH", *Image.open(io.BytesIO(picture(0))).size[::-1])


def png_header(width, height):
    content = bytearray(encode(packshot(0, 32), "PNG"))
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


def many_scans():
    Image.new("L", (4000, 3000)).save(file := io.BytesIO(), "JPEG", progressive=True)
    content = file.getvalue()
    return content[:-2] + content[content.rindex(b"\xff\xda") : -2] * 20_000 + content[-2:]


def phone_photo():
    """200 megapixels in colour, with a product in a small part of them."""
    photo = Image.new("RGB", (16320, 12240), (150, 120, 90))
    photo.paste(packshot(1, 3000), (6000, 4000))
    return encode(photo)


def nested(depth, key):
    return reduce(lambda inner, _: {key: inner}, range(depth - 1), {"price": 1})


def growing_metadata(shop):
    for name in "ab":
        shop.update("warm", {name: "x" * 600_000})


REFUSED = {
    "a file without an end": lambda shop: shop.search("/dev/zero"),
    "an empty file": lambda shop: shop.search(b""),
    "half a file": lambda shop: shop.add("x", picture(0)[:1500]),
    "a PNG of 400 megapixels": lambda shop: shop.search(png_header(20_000, 20_000)),
    "a PNG of 1 x 50,000,000": lambda shop: shop.add("x", png_header(1, 50_000_000)),
    "a JPEG of 3,600 megapixels": lambda shop: shop.search(picture(0).replace(JPEG_SIZE, b"\xea\x60" * 2, 1)),
    "a JPEG of 20,000 scans": lambda shop: shop.search(many_scans()),
    "a long id": lambda shop: shop.get("x" * 257),
    "large metadata": lambda shop: shop.update("warm", {"text": "x" * (1 << 20)}),
    "metadata that grows large": growing_metadata,
    "deep metadata": lambda shop: shop.update("warm", nested(33, "in")),
    "very deep metadata": lambda shop: shop.update("warm", nested(950, "in")),
    "a deep filter": lambda shop: shop.list(nested(5000, "not")),
    "a wide filter": lambda shop: shop.list({"or": [{"price": 1}] * 100_000}),
    "a large top": lambda shop: shop.search(picture(0), 1001),
    "a region out of range": lambda shop: shop.search(picture(0), region=(0, 0, 10**400, 1)),
}


def thin(shop, size, kind):
    content = encode(Image.effect_noise(size, 80).convert("RGB"), kind)
    shop.add("thin", content)
    for options in ({}, {"all_objects": True}, {"method": "regional"}, {"method": "sparcl"}):
        shop.search(content, **options)


def at_the_limits(shop):
    shop.update("warm", nested(32, "in") | {"price": 1}, replace=True)
    shop.add("x" * 256, picture(1), {"text": "é" * 500_000})
    assert shop.search(picture(0), 1000, filter=nested(15, "not")).candidates


def find_in_phone_photo(shop):
    shop.add("tea", packshot(1), {"kind": "tea"})
    for region in (None, (5900, 3900, 9100, 7100)):
        assert shop.search("phone.jpg", region=region, filter={"kind": "tea"}).best.product_id == "tea"
    shop.search("phone.jpg", region=(6000, 4000, 6300, 4300))  # which asks for the most detail
    shop.add("phone", "phone.jpg")


ACCEPTED = {
    "1 x 1": lambda shop: thin(shop, (1, 1), "PNG"),
    "1 x 5,000": lambda shop: thin(shop, (1, 5000), "JPEG"),
    "5,000 x 1": lambda shop: thin(shop, (5000, 1), "PNG"),
    "65,535 x 3": lambda shop: thin(shop, (65_535, 3), "PNG"),
    "ids, metadata, filter and top at their limits": at_the_limits,
}


def capped(case, memory, seconds):
    def work(tell):
        with Client.open("catalog") as shop:
            space = psutil.Process().memory_info().vms + memory
            resource.setrlimit(resource.RLIMIT_AS, (space, space))
            resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
            started, error = time.process_time(), None
            try:
                case(shop)
            except PackshotError as refusal:
                error = str(refusal)[:100]
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
            tell({"error": error, "cpu_seconds": round(time.process_time() - started, 2), "peak_mb": peak})

    pid, told = fork(work)
    with told:
        outcome = json.loads(told.readline() or "null")
    os.waitpid(pid, 0)
    return outcome


def main(size):
    warm_up(Path("catalog"))
    with Client.open("catalog") as shop:
        shop.search(picture(0), method="regional")
        shop.search(picture(0), all_objects=True)
    if size == "long":
        pid, _ = fork(lambda _: Path("phone.jpg").write_bytes(phone_photo()))  # keeps its memory out of ours
        os.waitpid(pid, 0)
        ACCEPTED["a JPEG of 200 megapixels"] = find_in_phone_photo
    report(
        refused={name: capped(case, *REFUSAL) for name, case in REFUSED.items()},
        accepted={name: capped(case, *WORK) for name, case in ACCEPTED.items()},
    )


if __name__ == "__main__":
    main(sys.argv[1])
