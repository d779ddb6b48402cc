import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageDraw, ImageFont

from packshot.client.synthetic import encode, packshot
from packshot.proto.errors import ImageError
from packshot.vision.decode import Photo, pil_pixels

pytestmark = pytest.mark.filterwarnings("error::PIL.Image.DecompressionBombWarning")

PACK = packshot(3, 240)
KINDS = ["JPEG", "PNG", "WEBP", "AVIF", "HEIC", "GIF", "TIFF", "BMP"]


def saved(image, kind, **options):
    file = io.BytesIO()
    if kind == "HEIC":
        pillow_heif.from_pillow(image).save(file, **options)
    else:
        image.save(file, kind, **options)
    return file.getvalue()


def full(data):
    return Photo(data).pixels(10**6)


def difference(a, b):
    a, b = np.asarray(a, float), np.asarray(b, float)
    assert a.shape == b.shape
    return np.abs(a - b).mean()


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_heic_gives_its_small_copy_only_where_that_is_large_enough(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    image = pillow_heif.from_pillow(PACK.convert("RGB").resize((960, 720)))
    image.info.update({"thumbnails": [320], "exif": exif.tobytes()})
    image.save(file := io.BytesIO(), quality=90)
    photo = Photo(file.getvalue())
    small, whole = photo.pixels(320), photo.pixels(321)
    assert whole.shape[1::-1] == photo.size == ((960, 720) if orientation == 1 else (720, 960))
    assert difference(small, Image.fromarray(whole).reduce(3)) < 8
    assert difference(photo.pixels(320), small) == 0


def test_a_tiled_heic_that_is_cut_short_is_refused_but_one_with_a_trailer_is_not():
    data = saved(PACK.resize((512, 512)), "HEIC", tile_size=128)
    with pytest.raises(ImageError, match="truncated"):
        full(data[: len(data) * 3 // 4])
    assert difference(full(data + b"a maker's notes after the last box"), full(data)) == 0


@pytest.mark.parametrize("kind", KINDS)
def test_each_format_decodes_and_its_truncation_is_named(kind):
    data = saved(PACK, kind)
    photo = Photo(data)
    pixels = photo.pixels(240)
    assert photo.size == PACK.size
    assert pixels.dtype == np.uint8 and pixels.flags.c_contiguous
    assert difference(pixels, PACK) < 9
    for length in (40, len(data) // 2):
        with pytest.raises(ImageError, match="truncated"):
            full(data[:length])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(kind, orientation):
    data = encode(PACK, kind, orientation) if kind != "TIFF" else encode_tiff(orientation)
    assert Photo(data).size == PACK.size
    assert difference(full(data), PACK) < 9
    assert np.array_equal(pil_pixels(Image.open(io.BytesIO(data))), full(data))


def encode_tiff(orientation):
    stored = Image.open(io.BytesIO(encode(PACK, "PNG", orientation)))
    return saved(stored, "TIFF", exif=stored.getexif())


@pytest.mark.parametrize(("asked", "longest"), [(1, 125), (125, 125), (126, 250), (320, 500), (501, 1000)])
def test_jpeg_comes_at_the_cheapest_sufficient_size(asked, longest):
    pack = packshot(3, 1000)
    pixels = Photo(encode(pack, orientation=6)).pixels(asked)
    assert pixels.shape[0] == longest
    assert difference(pixels, pack.reduce(1000 // longest)) < 14


def test_a_decode_is_reused_and_does_not_depend_on_earlier_ones():
    photo = Photo(encode(packshot(3, 1000)))
    half = photo.pixels(320)
    whole = photo.pixels(5000)
    assert len(whole) == 1000 and photo.pixels(9000) is whole
    assert len(half) == 500 and photo.pixels(400) is half
    assert len(photo.pixels(100)) == 125


def test_a_thin_jpeg_keeps_its_only_column():
    assert Photo(saved(Image.new("RGB", (1, 5000)), "JPEG")).pixels(320).shape[1] == 1


def test_cmyk_is_not_inverted():
    assert difference(full(saved(PACK.convert("CMYK"), "JPEG", quality=95)), PACK) < 5


@pytest.mark.parametrize(("kind", "white"), [("PNG", 65535), ("TIFF", 65535), ("TIFF", 4095)])
def test_deep_grey_is_scaled_not_clipped(kind, white):
    grey = np.asarray(PACK.convert("L"))
    deep = Image.fromarray((grey * (white / 255)).astype(np.uint16))
    assert difference(full(saved(deep, kind))[..., 1], grey) < 0.5


def test_colour_profiles():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_and_blue_swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    swapped = full(saved(PACK, "PNG", icc_profile=red_and_blue_swapped))
    assert difference(swapped, np.asarray(PACK)[..., ::-1]) < 1
    for harmless in (srgb, b"not a profile"):
        assert np.array_equal(full(saved(PACK, "PNG", icc_profile=harmless)), PACK)


def test_damaged_exif_is_ignored():
    assert difference(full(saved(PACK, "WEBP", exif=b"nonsense here", lossless=True)), PACK) == 0


def on_clear(*marks):
    image = Image.new("RGBA", (600, 300))
    draw = ImageDraw.Draw(image)
    for what, where, colour in marks:
        if what == "block":
            draw.rounded_rectangle(where, 20, colour)
        else:
            draw.text(where[:2], what, colour, ImageFont.load_default(where[2]), stroke_width=where[2] // 40)
    return image


@pytest.mark.parametrize(
    ("marks", "backdrop"),
    [
        ([("Kalora", (60, 60, 150), "black")], "white"),
        ([("Kalora", (60, 60, 150), "white")], "dark"),
        ([("block", (100, 50, 400, 250), "white")], "dark"),
        ([("block", (100, 20, 400, 280), "white"), ("milk", (200, 120, 40), "navy")], "white"),
        ([("block", (20, 100, 120, 200), "red"), ("Kalora", (140, 70, 140), "white")], "dark"),
        ([("Kalora", (60, 10, 130), "white"), ("Foods", (60, 150, 130), (25, 25, 25))], "grey"),
        ([], "white"),
    ],
    ids=["dark logo", "white logo", "white symbol", "white carton", "icon and word", "both", "nothing"],
)
def test_transparent_content_stays_visible(marks, backdrop):
    image = on_clear(*marks)
    pixels = full(saved(image, "PNG"))
    level = pixels[0, 0, 0]
    assert ("white" if level == 255 else "dark" if level < 64 else "grey") == backdrop
    opaque = np.asarray(image)[..., 3] == 255
    assert np.array_equal(pixels[opaque], np.asarray(image)[opaque][:, :3])


@pytest.mark.parametrize(("mode", "kind"), [("P", "GIF"), ("P", "PNG"), ("LA", "PNG"), ("RGBA", "WEBP")])
def test_every_kind_of_transparency_shows_a_white_logo(mode, kind):
    pixels = full(saved(on_clear(("Kalora", (60, 60, 150), "white")).convert(mode), kind))
    assert pixels[0, 0].max() < 64 and pixels.max() > 240


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGBA", "RGBX", "CMYK", "YCbCr", "HSV", "I", "F"])
def test_pil_images_of_any_mode(mode):
    image = PACK.convert(mode)
    assert difference(pil_pixels(image), image.convert("RGB")) < 1
    assert image.mode == mode


def test_arrays():
    array = np.array(PACK)
    assert Photo(array).size == PACK.size
    assert np.shares_memory(full(array), array) and array.flags.writeable
    assert full(array[..., ::-1]).flags.c_contiguous
    assert np.array_equal(full(array[..., 0])[..., 2], array[..., 0])
    for bad in (array / 255, array[:0], array[None], array.transpose(2, 0, 1), array.ravel()):
        with pytest.raises(ImageError):
            Photo(bad)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image"),
        (b"BMW price list, spring edition", "not an image"),
        (saved(PACK, "PPM"), "supported format"),
        (saved(PACK, "EPS"), "supported format"),
    ],
    ids=["empty", "html", "text", "ppm", "eps"],
)
def test_other_files_are_refused(data, cause):
    with pytest.raises(ImageError, match=cause):
        Photo(data)


def test_a_200_megapixel_jpeg_works():
    stored = Image.new("L", (16320, 12240))
    stored.paste(255, (0, 0, 8160, 6120))
    exif = Image.Exif()
    exif[0x0112] = 6
    data = saved(stored, "JPEG", exif=exif)
    photo = Photo(data)
    pixels = photo.pixels(320)
    assert photo.size == (12240, 16320) and pixels.shape == (2040, 1530, 3)
    assert pixels[:1000, 780:].min() > 250 and pixels[1040:].max() < 5 and pixels[:, :750].max() < 5
    with pytest.raises(ImageError, match="truncated"):
        Photo(data[: len(data) // 2]).pixels(320)


def test_decompression_bombs_are_refused_from_the_header():
    png = bytearray(saved(PACK, "PNG"))
    png[16:24] = struct.pack(">II", 20_000, 20_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    jpeg = saved(PACK, "JPEG").replace(struct.pack(">HH", *PACK.size[::-1]), b"\xea\x60" * 2, 1)
    gif = bytearray(saved(PACK, "GIF"))
    gif[6:10] = b"\xff" * 4
    for bomb in (png, jpeg, gif):
        with pytest.raises(ImageError, match="too large"):
            Photo(bytes(bomb))


def test_import_is_light_and_changes_no_pillow_setting():
    script = """
import sys
from PIL import Image, ImageFile
settings = lambda: (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, "HEIF" in Image.OPEN)
before = settings()
from packshot.vision.decode import Photo
assert not {"cv2", "numba", "pillow_heif"} & set(sys.modules)
Photo(sys.stdin.buffer.read()).pixels(100)
assert settings() == before
"""
    subprocess.run([sys.executable, "-c", script], input=saved(PACK, "HEIC"), check=True)


def test_ordinary_files(shared_data):
    pictures = {}
    for path in (shared_data / "formats").iterdir():
        photo = Photo(path.read_bytes())
        pictures[path.name] = pixels = photo.pixels(10**6)
        assert pixels.shape == (*photo.size[::-1], 3) and pixels.std() > 3, path.name
    for same in ("Portrait_", "kimono", "hopper", "pil_sample", "transparent"):
        first, *others = (pixels for name, pixels in pictures.items() if name.startswith(same))
        assert others and all(difference(first, other) < 9 for other in others), same
    red, green, blue = pictures["red-at-12-oclock-with-color-profile.jpg"][70, 400]
    assert red > 200 and max(green, blue) < 60
