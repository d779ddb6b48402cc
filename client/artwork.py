"""The front of an invented product's pack, drawn from a seed."""

import colorsys
import functools
import math
import random
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]

_SYLLABLES = "ba bel cor da del fen fi gal ha jo ka ki lo lu ma mi nor no pa pi qui ra ro sol su ta to va zu"
_FLAVOURS = "Alpine Citrus Cocoa Forest Ginger Golden Hazel Honey Maple Meadow Ocean Plum Smoky Wild Winter"
_GOODS = "BISCUITS COFFEE CRACKERS GRANOLA JUICE MUESLI NOODLES OATS PASTA RICE SOAP TEA TOFFEE WAFERS"
_CLAIMS = "baked blend bright classic crisp daily fine fresh light mild pure rich slow smooth sweet whole"
_HEIGHT = 1000  # of the canvas; it is scaled down afterwards, which smooths the edges


@dataclass(frozen=True)
class _Palette:
    dark: Colour
    paper: Colour
    accents: list[Colour]


def product_name(seed: int) -> str:
    """What the pack of this seed says, such as "Kalora Ginger Tea". Two seeds may share a name."""
    rng = random.Random(f"name {seed}")
    brand = "".join(rng.sample(_SYLLABLES.split(), 3))
    return f"{brand} {rng.choice(_FLAVOURS.split())} {rng.choice(_GOODS.split())}".title()


def packshot(seed: int, height: int = 640) -> Image.Image:
    """A clean RGB picture of a pack that fills the frame, so the picture's corners are the pack's."""
    rng = random.Random(f"pack {seed}")
    palette = _palette(rng)
    width = rng.randrange(620, 860)
    art = Image.new("RGB", (width, _HEIGHT), palette.dark)
    draw = ImageDraw.Draw(art)
    (_tiles, _orchard, _landscape, _flowers)[seed % 4](draw, width, palette, rng)
    _label(draw, width, product_name(seed), palette, rng)
    return art.resize((round(width * height / _HEIGHT), height), Image.Resampling.HAMMING)


@functools.lru_cache(maxsize=64)
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _palette(rng: random.Random) -> _Palette:
    hue = rng.random()

    def colour(turn: float, saturation: float, value: float) -> Colour:
        red, green, blue = colorsys.hsv_to_rgb((hue + turn) % 1, saturation, value)
        return round(255 * red), round(255 * green), round(255 * blue)

    accents = [colour(0.03, 0.65, 0.62), colour(0.08, 0.4, 0.9), colour(0.47, 0.72, 0.93), (250, 205, 80)]
    return _Palette(colour(0, 0.75, 0.27), (253, 246, 228), accents)


def _star(x: float, y: float, outer: float, inner: float, tips: int) -> list[tuple[float, float]]:
    return [_polar(x, y, inner if i % 2 else outer, math.pi * (i / tips - 0.5)) for i in range(2 * tips)]


def _polar(x: float, y: float, radius: float, angle: float) -> tuple[float, float]:
    return x + radius * math.cos(angle), y + radius * math.sin(angle)


def _leaf(draw: ImageDraw.ImageDraw, x: float, y: float, length: float, angle: float, fill: Colour) -> None:
    """A pointed leaf or petal that grows from (x, y)."""
    points = []
    for step in range(-10, 11):
        along = _polar(x, y, length * abs(step) / 10, angle)
        points.append(_polar(*along, 0.22 * length * math.sin(math.pi * step / 10), angle + math.pi / 2))
    draw.polygon(points, fill)


def _scatter(width: int, rng: random.Random, radii: tuple[int, int]) -> list[tuple[float, float, float]]:
    """Discs (x, y, radius) that cover the canvas and barely overlap."""
    discs: list[tuple[float, float, float]] = []
    for _ in range(300):
        x, y, radius = rng.uniform(0, width), rng.uniform(0, _HEIGHT), rng.uniform(*radii)
        if all(math.hypot(x - u, y - v) > radius + other for u, v, other in discs):
            discs.append((x, y, radius))
    return discs


def _tiles(draw: ImageDraw.ImageDraw, width: int, palette: _Palette, rng: random.Random) -> None:
    columns = rng.randint(4, 6)
    side = width / columns
    for row in range(math.ceil(_HEIGHT / side)):
        for column in range(columns):
            x, y, half = (column + 0.5) * side, (row + 0.5) * side, side / 2
            back, front, dot = rng.sample([palette.dark, palette.paper, *palette.accents], 3)
            square = (x - half, y - half, x + half, y + half)
            draw.rectangle(square, back)
            shape, start = rng.randrange(4), 90 * rng.randrange(4)
            if shape == 0:
                draw.pieslice(square, start, start + rng.choice((180, 270)), front)
            elif shape == 1:
                draw.polygon(_star(x, y, 0.9 * half, 0.4 * half, rng.randint(4, 8)), front)
            elif shape == 2:
                angle = math.radians(start + 45)
                _leaf(draw, *_polar(x, y, -1.35 * half, angle), 2.7 * half, angle, front)
            else:
                draw.circle((x, y), 0.8 * half, front)
            draw.circle(_polar(x, y, rng.uniform(0, 0.4) * half, rng.uniform(0, 7)), 0.2 * half, dot)


def _orchard(draw: ImageDraw.ImageDraw, width: int, palette: _Palette, rng: random.Random) -> None:
    for x, y, radius in _scatter(width, rng, (45, 125)):
        skin, angle = rng.choice(palette.accents[1:]), rng.uniform(0, 7)
        for turn in (-0.3, 0.25):
            _leaf(draw, *_polar(x, y, 0.7 * radius, angle), radius, angle + 2 * turn, palette.accents[0])
        draw.circle((x, y), 0.88 * radius, skin)
        if rng.random() < 0.55:  # a slice
            draw.circle((x, y), 0.76 * radius, palette.paper)
            step, r = 360 / rng.randint(5, 9), 0.68 * radius
            for start in range(0, 359, math.ceil(step)):
                first = start + math.degrees(angle)
                draw.pieslice((x - r, y - r, x + r, y + r), first + 5, first + step - 5, skin)
        else:
            for _ in range(rng.randint(3, 6)):
                pip = _polar(x, y, rng.uniform(0.1, 0.5) * radius, rng.uniform(0, 7))
                _leaf(draw, *pip, 0.32 * radius, rng.uniform(0, 7), palette.dark)


def _landscape(draw: ImageDraw.ImageDraw, width: int, palette: _Palette, rng: random.Random) -> None:
    x, y = rng.uniform(0.2, 0.8) * width, rng.uniform(120, 300)
    draw.polygon(_star(x, y, 1500, 70, rng.randint(9, 15)), palette.accents[0])
    draw.circle((x, y), rng.uniform(80, 130), palette.accents[3])
    for _ in range(22):
        size = rng.uniform(14, 36)
        draw.polygon(_star(rng.uniform(0, width), rng.uniform(0, 480), size, size / 2.4, 5), palette.paper)
    for ridge, colour in enumerate([palette.accents[1], palette.accents[2], palette.accents[0]]):
        peaks = [(width * i / 6, 520 + 160 * ridge + (-1) ** i * rng.uniform(10, 90)) for i in range(7)]
        draw.polygon([*peaks, (width, _HEIGHT), (0, _HEIGHT)], colour)
        for _ in range(6):
            x, y, size = rng.uniform(0, width), rng.uniform(610, 680) + 160 * ridge, rng.uniform(22, 42)
            shade = rng.choice((palette.dark, palette.paper))
            for tier in range(3):
                draw.regular_polygon((x, y - 0.8 * size * tier, size * (1 - tier / 4)), 3, fill=shade)


def _flowers(draw: ImageDraw.ImageDraw, width: int, palette: _Palette, rng: random.Random) -> None:
    draw.rectangle((0, 0, width, _HEIGHT), rng.choice(palette.accents[1:]))
    for x, y, radius in _scatter(width, rng, (40, 140)):
        outer, inner = rng.sample([palette.dark, palette.paper, palette.accents[0]], 2)
        petals, start = rng.randint(5, 10), rng.uniform(0, 7)
        for length, colour in ((1.1 * radius, outer), (0.6 * radius, inner)):
            for petal in range(petals):
                _leaf(draw, x, y, length, start + math.tau * petal / petals, colour)
            start += math.pi / petals
        draw.circle((x, y), 0.17 * radius, palette.accents[3])


def _label(draw: ImageDraw.ImageDraw, width: int, name: str, palette: _Palette, rng: random.Random) -> None:
    brand, flavour, good = name.split()
    back, ink = rng.sample([palette.paper, palette.dark], 2)
    top, inset = rng.uniform(130, 430), rng.choice((-40, 45, 70))
    panel = (inset, top, width - inset, top + 370)
    draw.rounded_rectangle(panel, rng.choice((8, 40, 110)), back, palette.accents[3], 9)

    def line(text: str, y: float, size: int, bold: int, fill: Colour) -> None:
        size = min(size, int(size * (width - 220) / font(size).getlength(text)))
        draw.text((width / 2, top + y), text, fill, font(size), "mm", stroke_width=bold, stroke_fill=fill)

    accent = palette.accents[0 if back == palette.paper else 3]
    line(brand.upper() if rng.random() < 0.5 else brand, 105, 150, 4, ink)
    line(f"{flavour} {good.upper()}", 225, 72, 2, accent)
    line(" · ".join(rng.sample(_CLAIMS.split(), 3)), 305, 38, 0, ink)
    x, y = rng.choice((125, width - 125)), rng.uniform(860, 895)
    draw.polygon(_star(x, y, 92, 78, rng.randint(10, 18)), back, palette.accents[3], 5)
    draw.text((x, y), f"{rng.randrange(100, 950, 25)}g", ink, font(52), "mm", stroke_width=1, stroke_fill=ink)
