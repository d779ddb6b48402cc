"""Pictures of results: the photo with the product's outline, beside the matched packshot."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from packshot.client.artwork import font
from packshot.client.client import Client
from packshot.proto.errors import InvalidArgumentError
from packshot.proto.requests import ImageData
from packshot.proto.results import Outline, SearchResult
from packshot.vision.decode import Photo

_KINDS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP"}
_MAX_ON_SHEET = 48
_SOFTWARE_TAG, _SIGNATURE = 0x0131, "Packshot results"  # in EXIF: marks the files that we may overwrite

_PHOTO, _SIDE, _GAP = (800, 600), 320, 20  # room for the photo, width of the side bar, and margins
_PAGE, _CARD, _INK, _FAINT = (238, 240, 243), (255, 255, 255), (28, 32, 40), (110, 116, 128)
_STATUS = {  # heading, its colour, and the outline's
    "match": ("Match", (16, 140, 72), (50, 255, 130)),
    "ambiguous": ("Ambiguous", (190, 115, 0), (255, 196, 40)),
    "no_match": ("No match", _FAINT, _FAINT),
}


def draw_result(shop: Client, image: ImageData, result: SearchResult, title: str = "") -> Image.Image:
    """One card. A "no_match" gets no outline and no packshot, whatever its candidates."""
    photo = Photo(image)
    shown = _fit(Image.fromarray(photo.pixels(max(_PHOTO))), _PHOTO)
    heading, colour, line = _STATUS[result.status]
    found = result.candidates if result.status != "no_match" else []
    _trace(shown, [each.outline for each in result.objects or found[:1] if each.outline], photo.size, line)
    card = Image.new("RGB", (shown.width + _SIDE, _PHOTO[1]), _CARD)
    card.paste(shown, (0, (card.height - shown.height) // 2))

    draw = ImageDraw.Draw(card)
    middle, width = shown.width + _SIDE // 2, _SIDE - 2 * _GAP

    def write(text: str, y: int, size: int, fill: tuple[int, int, int]) -> None:
        draw.text((middle, y), _shortened(text, size, width), fill, font(size), "mm")

    draw.rectangle((shown.width, 0, card.width, 64), colour)
    write(heading, 32, 34, _CARD)
    write(title, 572, 20, _FAINT)
    if not found:
        write("No product recognised", 300, 24, _FAINT)
        return card
    if stored := shop.picture(found[0].product_id, found[0].image_id):
        pack = _fit(Image.open(io.BytesIO(stored)), (width, 370))
        card.paste(pack, (middle - pack.width // 2, 272 - pack.height // 2))
    write(found[0].product_id, 492, 24, _INK)
    if result.status == "ambiguous" and len(found) > 1:
        write(f"or {found[1].product_id}", 530, 24, _INK)
    elif len(result.objects) > 1:
        write(f"and {len(result.objects) - 1} more", 530, 22, _FAINT)
    else:
        write(f"confidence {found[0].confidence:.2f}", 530, 22, _FAINT)
    return card


def sheet(cards: Sequence[Image.Image]) -> Image.Image:
    """The cards in a grid, in reading order."""
    columns = max(min(len(cards), 2), math.isqrt(len(cards)))
    rows = math.ceil(len(cards) / columns)
    width, height = (max(card.size[axis] for card in cards) + _GAP for axis in (0, 1))
    page = Image.new("RGB", (columns * width + _GAP, rows * height + _GAP), _PAGE)
    for number, card in enumerate(cards):
        page.paste(card, (_GAP + number % columns * width, _GAP + number // columns * height))
    return page


def output_paths(out: Path, photos: Sequence[Path]) -> list[Path]:
    """Where each photo's card goes: all into the picture `out`, or each into a file in the folder `out`."""
    if out.is_dir() or not out.suffix:
        if out.is_file():
            raise InvalidArgumentError(f"{out} is a file, not a folder")
        paths = [out / f"{number}-{photo.stem}.jpg" for number, photo in enumerate(photos, 1)]
    elif len(photos) > _MAX_ON_SHEET:
        raise InvalidArgumentError(f"one picture holds up to {_MAX_ON_SHEET} photos: draw into a folder")
    else:
        paths = [out] * len(photos)
    inputs = {photo.resolve() for photo in photos}
    for path in dict.fromkeys(paths):
        if path.resolve() in inputs:
            raise InvalidArgumentError(f"{path} is one of the photos: draw to another file")
        check_output(path)
    return paths


def check_output(path: Path) -> None:
    """Only our own earlier drawings are replaced: `--draw *.jpg` must not cost anyone a photo."""
    if path.suffix.lower() not in _KINDS:
        raise InvalidArgumentError(f"{path}: a picture's name must end in one of {', '.join(_KINDS)}")
    if path.exists() and path.stat().st_size and not _is_our_drawing(path):
        raise InvalidArgumentError(f"{path} exists and was not drawn by Packshot: choose another name")


def save(picture: Image.Image, path: Path) -> None:
    check_output(path)
    exif = Image.Exif()
    exif[_SOFTWARE_TAG] = _SIGNATURE
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, _KINDS[path.suffix.lower()], quality=88, exif=exif)


def _is_our_drawing(path: Path) -> bool:
    try:
        with Image.open(path, formats=list(_KINDS.values())) as image:
            return bool(image.getexif().get(_SOFTWARE_TAG) == _SIGNATURE)
    except OSError, SyntaxError, ValueError, Image.DecompressionBombError:
        return False


def _fit(image: Image.Image, room: tuple[int, int]) -> Image.Image:
    scale = min(room[0] / image.width, room[1] / image.height)
    size = max(1, round(scale * image.width)), max(1, round(scale * image.height))
    return image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)


def _trace(
    shown: Image.Image, outlines: Sequence[Outline], full: tuple[int, int], colour: tuple[int, int, int]
) -> None:
    """Drawn at three times the size for smooth edges, with a dark border to show on any background."""
    width, height = 3 * shown.width, 3 * shown.height
    for thickness, fill in ((33, _INK), (21, colour)):
        mask = Image.new("L", (width, height))
        for outline in outlines:
            points = [(x * width / full[0], y * height / full[1]) for x, y in outline]
            ImageDraw.Draw(mask).line(points + points[:2], 255, thickness, joint="curve")
        shown.paste(fill, mask=mask.reduce(3))


def _shortened(text: str, size: int, width: int) -> str:
    """One line that fits. The middle goes, because ids and file names often differ only at the end."""
    text = "".join(character if character.isprintable() else " " for character in text)
    keep, short = min(len(text) // 2, 40), text
    while keep and font(size).getlength(short) > width:
        short = f"{text[:keep]}…{text[-keep:]}"
        keep -= 1
    return short
