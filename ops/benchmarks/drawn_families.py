"""Drawn families of products that differ in one respect, of which the real sets have too few to fit on."""

import colorsys
import random
from collections.abc import Iterator
from dataclasses import dataclass

from PIL import Image, ImageDraw

from packshot.client.artwork import font
from packshot.client.synthetic import packshot

FAMILIES = 20  # of each kind


@dataclass(frozen=True)
class Member:
    picture: Image.Image
    product_id: str  # empty if the catalog lacks it


def drawn_members() -> Iterator[Member]:
    for family in range(FAMILIES):
        yield Member(_framed(family, 0), f"frame-{family}")
        yield Member(_framed(family, 1), "")
        for member in (0, 1):
            yield Member(_banded(family, member), f"band-{family}-{member}")
            yield Member(_numbered(family, member), f"number-{family}-{member}")


def _framed(family: int, member: int) -> Image.Image:
    """Each member has another picture in its middle."""
    picture, share = packshot(1000 + family), random.Random(family).uniform(0.4, 0.7)
    inner = packshot(2000 + 10 * family + member).resize(
        (round(share * picture.width), round(share * picture.height))
    )
    picture.paste(inner, ((picture.width - inner.width) // 2, (picture.height - inner.height) // 2))
    return picture


def _banded(family: int, member: int) -> Image.Image:
    """Each member has a band of another hue."""
    picture, rng = packshot(3000 + family), random.Random(family)
    hue, top, depth = (
        rng.random() + member * rng.uniform(0.2, 0.5),
        rng.uniform(0, 0.8),
        rng.uniform(0.08, 0.2),
    )
    colour = tuple(round(255 * level) for level in colorsys.hsv_to_rgb(hue % 1, 0.75, 0.7))
    ImageDraw.Draw(picture).rectangle(
        (0, top * picture.height, picture.width, (top + depth) * picture.height), colour
    )
    return picture


def _numbered(family: int, member: int) -> Image.Image:
    """Each member states another weight."""
    picture, rng = packshot(4000 + family), random.Random(family)
    x, y, size = (
        rng.uniform(0.3, 0.7) * picture.width,
        rng.uniform(0.1, 0.9) * picture.height,
        rng.randint(36, 60),
    )
    draw = ImageDraw.Draw(picture)
    draw.rectangle((x - 1.6 * size, y - 0.7 * size, x + 1.6 * size, y + 0.7 * size), "ivory")
    draw.text((x, y), f"{rng.sample(range(100, 1000), 2)[member]} g", "black", font(size), "mm")
    return picture
