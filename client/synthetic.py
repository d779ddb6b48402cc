"""Seeded packshots, and cluttered photos of them with known corners: for the demo and for tests."""

import functools
import io
import math
import random
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from packshot.client.artwork import packshot, product_name
from packshot.proto.results import Box, Outline

__all__ = ["Shot", "encode", "packshot", "photo_of", "product_name"]

# What a camera does to the upright picture before it stores it under each EXIF orientation.
_AS_STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
_TABLES = [(176, 132, 88), (112, 78, 54), (205, 180, 140), (150, 152, 156), (196, 190, 180)]


@dataclass(frozen=True)
class Shot:
    image: Image.Image  # RGB, upright
    corners: Outline  # where the packshot's corners lie: its top-left first, then clockwise

    @property
    def box(self) -> Box:
        """Around the corners, clipped to the photo."""
        xs, ys = zip(*self.corners, strict=True)
        width, height = self.image.size
        return max(0, min(xs)), max(0, min(ys)), min(width, max(xs)), min(height, max(ys))

    def jpeg(self, orientation: int = 1) -> bytes:
        return encode(self.image, orientation=orientation, quality=85)


def encode(image: Image.Image, kind: str = "JPEG", orientation: int = 1, quality: int = 92) -> bytes:
    """A file that a viewer displays as `image`, stored turned as the EXIF orientation says."""
    exif = Image.Exif()
    if orientation != 1:
        image = image.transpose(_AS_STORED[orientation])
        exif[0x0112] = orientation
    file = io.BytesIO()
    image.save(file, kind, quality=quality, exif=exif)
    return file.getvalue()


def photo_of(
    pack: Image.Image,
    seed: int = 0,
    *,
    rotation: float | None = None,
    share: float = 0.22,
    tilt: float = 25,
    size: tuple[int, int] = (960, 720),
    clutter: int = 4,
) -> Shot:
    """The pack on a table among other things, unevenly lit, a little blurred and noisy.

    `rotation` is in degrees clockwise (by default up to 35 either way), `share` the part of the frame's
    area that the pack covers, `tilt` its angle away from the camera in degrees, and `clutter` the number
    of other packs. Those have negative seeds, so they are in no catalog made from seeds of 0 and up.
    """
    rng = random.Random(f"photo {seed}")
    noise = np.random.default_rng(rng.getrandbits(64))
    scene = _table(size, rng, noise)
    frame = np.array(size, float)
    start = rng.uniform(0, math.tau)
    for i in range(clutter):
        other = _other_pack(-rng.randint(1, 24))
        angle = start + math.tau * i / clutter
        centre = frame * (0.5 + 0.47 * np.array([math.cos(angle), math.sin(angle)]))
        area = rng.uniform(0.06, 0.12) * frame.prod()
        _lay(scene, other, centre + _quad(other.size, area, rng.uniform(0, 360), tilt, rng))
    _small_things(scene, rng)

    turn = rng.uniform(-35, 35) if rotation is None else rotation
    corners = _quad(pack.size, share * frame.prod(), turn, tilt, rng)
    slack = (frame - np.ptp(corners, axis=0)).clip(0)
    corners += frame / 2 - (corners.min(axis=0) + corners.max(axis=0)) / 2
    corners += slack * [rng.uniform(-0.3, 0.3), rng.uniform(-0.3, 0.3)]
    _lay(scene, pack, corners)
    a, b, c, d = ((float(x), float(y)) for x, y in corners)
    return Shot(_through_camera(scene, rng, noise), (a, b, c, d))


@functools.cache
def _other_pack(seed: int) -> Image.Image:
    return packshot(seed, 320)


def _quad(
    size: tuple[int, int], area: float, rotation: float, tilt: float, rng: random.Random
) -> NDArray[np.float64]:
    """(4, 2) corners around the origin of a rectangle that is tilted, seen in perspective, and turned."""
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * np.array(size) / max(size)
    direction = rng.uniform(0, math.tau)
    away = np.array([math.cos(direction), math.sin(direction)])
    along = (corners @ away)[:, None]
    corners = corners + along * away * (math.cos(math.radians(tilt)) - 1)
    corners /= 1 + along * math.sin(math.radians(tilt)) / 4  # the camera is two pack lengths away
    cos, sin = math.cos(math.radians(rotation)), math.sin(math.radians(rotation))
    corners = corners @ np.array([[cos, sin], [-sin, cos]])
    covered = abs(np.linalg.det(corners[2:] - corners[:2])) / 2
    return np.asarray(corners * math.sqrt(area / covered), np.float64)


def _lay(scene: Image.Image, pack: Image.Image, corners: NDArray[np.float64]) -> None:
    """Paint the pack, with its shadow, so that its corners fall on `corners`."""
    left, top = (int(v) - 30 for v in corners.min(axis=0))
    right, bottom = (int(v) + 40 for v in corners.max(axis=0))
    local = corners - (left, top)
    longest = round(float(np.linalg.norm(local - np.roll(local, 1, axis=0), axis=1).max()))
    pack = pack.convert("RGBA")
    pack.thumbnail((longest, longest), Image.Resampling.HAMMING)  # warping does not smooth by itself
    targets = [(0, 0), (pack.width, 0), pack.size, (0, pack.height)]
    equations = []
    for (x, y), (u, v) in zip(local, targets, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    to_pack = np.linalg.solve(equations, np.ravel(targets)).tolist()
    extent = right - left, bottom - top
    warped = pack.transform(extent, Image.Transform.PERSPECTIVE, to_pack, Image.Resampling.BILINEAR)
    shadow = warped.getchannel("A").point(lambda alpha: 0.6 * alpha).filter(ImageFilter.BoxBlur(9))
    scene.paste((20, 14, 10), (left + 7, top + 10), shadow)
    scene.paste(warped, (left, top), warped)


def _table(size: tuple[int, int], rng: random.Random, noise: np.random.Generator) -> Image.Image:
    """Planks with a grain."""
    grain = Image.fromarray(noise.normal(1, 0.06, (160, 7)).astype(np.float32))
    shade = np.array(grain.resize(size, Image.Resampling.BICUBIC))
    plank = max(8, size[1] // rng.randint(4, 6))
    for y in range(rng.randrange(plank), size[1], plank):
        shade[y : y + plank] *= rng.uniform(0.88, 1.08)
        shade[y : y + 3] *= 0.55
    colour = np.array(rng.choice(_TABLES), np.float32)
    return Image.fromarray((shade[..., None] * colour).clip(0, 255).astype(np.uint8))


def _small_things(scene: Image.Image, rng: random.Random) -> None:
    """Pencils, coins and a cup of coffee."""
    draw = ImageDraw.Draw(scene, "RGBA")
    unit = min(scene.size) / 100

    def somewhere() -> tuple[float, float]:
        return rng.uniform(0, scene.width), rng.uniform(0, scene.height)

    for _ in range(3):
        (x, y), angle = somewhere(), rng.uniform(0, math.tau)
        paint = rng.choice([(235, 185, 40), (200, 60, 50), (40, 90, 160), (50, 130, 90)])
        for length, width, fill in ((34, 0.7, (40, 40, 40)), (33, 1.4, (225, 195, 150)), (31, 2.2, paint)):
            end = x + length * unit * math.cos(angle), y + length * unit * math.sin(angle)
            draw.line([(x, y), end], fill, round(width * unit))
    for _ in range(5):
        draw.circle(somewhere(), rng.uniform(2, 3) * unit, (190, 165, 100), (120, 100, 60), 2)
    x, y = somewhere()
    draw.circle((x + unit, y + 1.4 * unit), 13 * unit, (20, 14, 10, 80))
    for radius, fill in (
        (13, (226, 226, 222)),
        (9.6, (196, 196, 194)),
        (9, (248, 248, 245)),
        (7.6, (84, 50, 28)),
    ):
        draw.circle((x, y), radius * unit, fill)


def _through_camera(scene: Image.Image, rng: random.Random, noise: np.random.Generator) -> Image.Image:
    pixels = np.asarray(scene.filter(ImageFilter.GaussianBlur(rng.uniform(0.6, 1.2))), np.float32)
    lamps = Image.fromarray(noise.uniform(0.68, 1.08, (3, 3)).astype(np.float32))
    light = np.asarray(lamps.resize(scene.size, Image.Resampling.BICUBIC))[..., None]
    warmth = rng.uniform(-0.03, 0.08)
    pixels *= light
    pixels *= np.array([1 + warmth, 1, 1 - warmth], np.float32)
    pixels += rng.uniform(4, 14) + 4 * noise.standard_normal(light.shape, np.float32)  # haze and grain
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
