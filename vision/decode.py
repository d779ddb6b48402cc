"""A file's bytes as the pixels that a viewer would show: upright, sRGB, 8 bits, opaque."""

import functools
import importlib
import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from packshot.proto.errors import ImageError

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

Pixels = NDArray[np.uint8]  # (height, width, 3) RGB, C-contiguous, read-only

MAX_PIXELS = 110_000_000  # what is decoded whole; a 108-megapixel HEIC passes
MAX_JPEG_PIXELS = 260_000_000  # a JPEG is decoded at reduced size; a 200-megapixel one passes
MAX_SIDE = 65_535  # px, as in a JPEG
MAX_SCANS = 100  # of a progressive JPEG, which usually has 10: each is a pass over all its pixels

# Signature and reader. Each reader is imported on first use, and HEIC's is not registered with Pillow.
_FORMATS = {
    "JPEG": (rb"\xff\xd8\xff", "PIL.JpegImagePlugin:JpegImageFile"),
    "PNG": (rb"\x89PNG", "PIL.PngImagePlugin:PngImageFile"),
    "WebP": (rb"RIFF....WEBP", "PIL.WebPImagePlugin:WebPImageFile"),
    "AVIF": (rb"....ftyp(....){0,8}avi[fs]", "PIL.AvifImagePlugin:AvifImageFile"),
    "HEIC": (rb"....ftyp(he[iv][cxms]|m[is]f1)", "pillow_heif.as_plugin:HeifImageFile"),
    "GIF": (rb"GIF8[79]a", "PIL.GifImagePlugin:GifImageFile"),
    "TIFF": (rb"II[*+]\0|MM\0[*+]", "PIL.TiffImagePlugin:TiffImageFile"),
    "BMP": (rb"BM.{13}\0\0\0", "PIL.BmpImagePlugin:BmpImageFile"),
}

_SCAN = re.compile(rb"\xff\xda\0[\x08\x0a\x0c\x0e][\x01-\x04]")  # its marker, length and components
_ORIENTATION_TAG = 0x0112
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_WHITE, _DARK, _GREY = 255, 32, 128  # backdrops for transparency


class Photo:
    """A picture that is decoded only as large as it is needed. One thread uses it at a time.

    Raises ImageError: for a bad header when it is made, and for bad content in `pixels`.
    """

    size: tuple[int, int]  # width and height as displayed, at full size

    def __init__(self, data: bytes | NDArray[np.uint8]) -> None:
        self._decoded: dict[int, Pixels] = {}  # by reduction
        if isinstance(data, np.ndarray):
            self._format, self._decoded[1] = "array", array_pixels(data)
            self.size = self._decoded[1].shape[1], self._decoded[1].shape[0]
            return
        self._data = data
        self._format = image_format(data)
        module, _, reader = _FORMATS[self._format][1].partition(":")
        self._reader: type[ImageFile.ImageFile] = getattr(importlib.import_module(module), reader)
        with _decoding(self._format):
            self._unread: ImageFile.ImageFile | None
            self._unread, self._stored_size = self._open()
            # Pillow turns a TIFF upright by itself.
            self._orientation = 1 if self._format == "TIFF" else _orientation(self._unread)
        width, height = self._stored_size
        self.size = (height, width) if self._orientation >= 5 else (width, height)

    def pixels(self, longest_side: int) -> Pixels:
        """The whole picture, at the cheapest size whose longest side is at least `longest_side`.

        A JPEG comes at 1/8, 1/4, 1/2 or full size, with its sides rounded up, and one of more than
        MAX_PIXELS at half size at most. A HEIC may come as the small copy that phones put into it.
        Other formats come at full size.
        """
        if self._format == "HEIC" and (small := self._small_copy(longest_side)) is not None:
            return small
        reductions = (8, 4, 2) if self._format == "JPEG" else ()
        least = 2 if reductions and self.size[0] * self.size[1] > MAX_PIXELS else 1
        scale = next((each for each in reductions if max(self.size) >= each * max(longest_side, 1)), least)
        if scale not in self._decoded:
            with _decoding(self._format):
                image = self._unread or self._open()[0]
                self._unread = None
                self._decoded[scale] = _displayed(self._reduced(image, scale), self._orientation)
        return self._decoded[scale]

    def _small_copy(self, longest_side: int) -> Pixels | None:
        """The library takes only a copy with the picture's shape, turn and colours."""
        width, height = (max(side * longest_side // max(self.size), 1) for side in self._stored_size)
        with _decoding(self._format):
            image = self._open()[0]
            return _displayed(image, self._orientation) if image.draft(None, (width, height)) else None

    def _open(self) -> tuple[ImageFile.ImageFile, tuple[int, int]]:
        """The parsed header, and the size that the file declares."""
        data = self._data
        if self._format == "JPEG" and (at := _jpeg_size_offset(data)):
            height, width = struct.unpack_from(">HH", data, at)
            _check_size(width, height, MAX_JPEG_PIXELS)
            if Image.MAX_IMAGE_PIXELS and width * height > Image.MAX_IMAGE_PIXELS:
                # Pillow's limit is global and takes no account of reduced decoding. Let it parse
                # the header of a 1 x 1 picture; `_reduced` then calls its decoder directly.
                return self._reader(io.BytesIO(data[:at] + b"\0\1\0\1" + data[at + 4 :])), (width, height)
        if self._format == "HEIC" and _is_cut_short(data):  # the library would paint the missing tiles green
            raise ValueError("it ends within its data")
        image = self._reader(io.BytesIO(data))
        _check_size(*image.size, MAX_PIXELS)
        return image, image.size

    def _reduced(self, image: ImageFile.ImageFile, scale: int) -> Image.Image:
        if self._format != "JPEG":
            return image
        if image.info.get("progressive") and next(islice(_SCAN.finditer(self._data), MAX_SCANS, None), None):
            raise ImageError(f"the JPEG image has more than {MAX_SCANS} scans: save it again")
        width, height = self._stored_size
        if image.size == self._stored_size:
            image.draft(None, (max(1, width // scale), max(1, height // scale)))
            return image
        raw_modes = image.tile[0].args
        assert isinstance(raw_modes, tuple)
        size = -(-width // scale), -(-height // scale)
        huge = Image.frombytes(image.mode, size, self._data, "jpeg", *raw_modes, scale, 0)
        huge.info = image.info
        return huge


def pil_pixels(image: Image.Image) -> Pixels:
    """A PIL image at full size, by the same rules as a file."""
    _check_size(*image.size, MAX_JPEG_PIXELS)
    with _decoding(image.format or "PIL"):
        image.load()  # first, because loading a TIFF applies and removes its orientation
        return _displayed(image, _orientation(image))


def array_pixels(array: NDArray[np.generic]) -> Pixels:
    """An RGB, RGBA or grey array of uint8. A contiguous RGB array is not copied."""
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise ImageError(
            f"an image array must be uint8 of shape (height, width, 3), not {array.dtype} {array.shape}"
        )
    _check_size(array.shape[1], array.shape[0], MAX_JPEG_PIXELS)
    if array.shape[2:] != (3,):
        return _displayed(Image.fromarray(array), 1)
    view = np.ascontiguousarray(array, np.uint8).view()
    view.flags.writeable = False
    return view


def image_format(head: bytes) -> str:
    """The format's name, from the first 64 bytes of a file or more."""
    for name, (signature, _) in _FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            return name
    if not head:
        raise ImageError("not an image: the file is empty")
    raise ImageError(f"not an image in a supported format ({', '.join(_FORMATS)})")


@contextmanager
def _decoding(kind: str) -> Iterator[None]:
    try:
        yield
    except ImageError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning, MemoryError) as error:
        raise ImageError(f"the {kind} image is too large to decode") from error
    except Exception as error:  # on damaged files, Pillow's readers raise a dozen unrelated types
        detail = " ".join(str(error).split())
        raise ImageError(f"the {kind} image is truncated or damaged ({detail})") from error


def _check_size(width: int, height: int, limit: int) -> None:
    if width * height == 0:
        raise ImageError(f"the image has no pixels ({width} x {height})")
    if max(width, height) > MAX_SIDE:
        raise ImageError(f"the image is too large: {width} x {height} has a side of over {MAX_SIDE:,} pixels")
    if width * height > limit:
        raise ImageError(
            f"the image is too large: {width} x {height} is over the limit of {limit // 10**6} megapixels"
        )


def _jpeg_size_offset(data: bytes) -> int | None:
    """Where a baseline or progressive JPEG stores its height and width."""
    at = 2
    while at + 9 <= len(data) and data[at] == 0xFF:
        marker = data[at + 1]
        if marker in (0xC0, 0xC1, 0xC2):
            return at + 5
        if not (0xE0 <= marker <= 0xFE or marker in (0xC4, 0xDB, 0xDD)):  # metadata and tables
            break
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    return None


def _is_cut_short(heic: bytes) -> bool:
    """By the length that the box of the pictures declares."""
    at = 0
    while at + 16 <= len(heic):
        length, kind, long_length = struct.unpack_from(">I4sQ", heic, at)
        length = long_length if length == 1 else length
        if length < 8:  # up to the end of the file, or no box at all
            break
        at += length
        if kind == b"mdat" and at > len(heic):
            return True
    return False


def _orientation(image: Image.Image) -> int:
    if image.format == "PNG":
        image.load()  # its EXIF may follow the pixels, and damage to those must not be ignored below
    try:
        orientation = image.getexif().get(_ORIENTATION_TAG, 1)
    except SyntaxError, ValueError, OSError, struct.error:
        return 1  # viewers ignore damaged EXIF
    return int(orientation) if orientation in _UPRIGHT else 1


def _displayed(image: Image.Image, orientation: int) -> Pixels:
    image.load()
    profile = image.info.get("icc_profile")
    alpha = None
    if image.mode[0] in "IF":
        image = _eight_bits(image)
    elif image.has_transparency_data:
        grey = image.mode in ("1", "L", "LA", "La")
        image = image.convert("LA" if grey else "RGBA")
        image, alpha = image.convert("L" if grey else "RGB"), image.getchannel("A")
    elif image.mode not in ("RGB", "L", "CMYK"):
        image, profile = image.convert("RGB"), profile if image.mode == "P" else None
    if profile and (transform := _to_srgb(profile, image.mode)):
        image = transform.apply(image)
    if image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None and alpha.getextrema() != (255, 255):
        backdrop = Image.new("RGB", image.size, (_backdrop(image, alpha),) * 3)
        backdrop.paste(image, mask=alpha)
        image = backdrop
    if orientation != 1:
        image = image.transpose(_UPRIGHT[orientation])
    return np.asarray(image)


def _eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey values, which Pillow's own conversion would clip."""
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    peak = float(values.max())
    if image.mode == "F" and peak <= 1:
        white = 1.0
    else:  # cameras and scanners also store 10 or 12 bits in 16
        white = next((full for full in (255, 1023, 4095, 65535) if peak <= full), peak)
    return Image.fromarray((values.clip(0) * (255 / white) + 0.5).astype(np.uint8))


@functools.lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCmsTransform | None:
    """None for a profile that changes no colour, and for one that viewers ignore as unusable."""
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    if mode == "RGB":  # sRGB goes by many names, so ask what the profile does
        colours = (np.indices((6, 6, 6)).reshape(3, 6, 36).T * 51).astype(np.uint8)
        moved = np.asarray(transform.apply(Image.fromarray(colours)), np.int16) - colours
        if np.abs(moved).max() <= 3:
            return None
    return transform


def _backdrop(image: Image.Image, alpha: Image.Image) -> int:
    """White, as on a shop's page, unless what identifies the picture would vanish on it.

    A white carton loses only its plain silhouette, and keeps its print. White lettering loses an
    outline much longer than the way around it, and a plain white symbol loses everything.
    """
    content = image.convert("RGBA")
    content.putalpha(alpha)
    content.thumbnail((256, 256), Image.Resampling.BOX)
    box = content.getbbox()
    if box is None:
        return _WHITE
    left, top, right, bottom = box
    rgba = np.pad(np.asarray(content, np.float32)[top:bottom, left:right] / 255, ((1, 1), (1, 1), (0, 0)))
    lost, seen = _edges(rgba, _WHITE)
    way_around = 2 * (right - left + bottom - top)
    if lost > max(1.3 * way_around, 0.25 * seen) or lost > 10 * seen:
        return min((_DARK, _GREY), key=lambda level: _edges(rgba, level)[0])
    return _WHITE


def _edges(rgba: NDArray[np.floating], level: int) -> tuple[float, float]:
    """On a backdrop of this grey level: the length of outline that vanishes, and of edges that show."""
    alpha = rgba[..., 3]
    shown = (rgba[..., :3] - level / 255) * alpha[..., None]
    lost = seen = 0.0
    for axis in (0, 1):
        outline = np.abs(np.diff(alpha, axis=axis))
        contrast = np.abs(np.diff(shown, axis=axis)).max(axis=2)
        lost += float(outline[contrast < 0.15 * outline].sum())
        seen += float(contrast[contrast >= 0.15 * outline].sum())
    return lost, seen
