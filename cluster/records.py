"""From a catalog image to the record that a shard stores."""

import hashlib
import math

import cv2
import numpy as np

from packshot.proto.errors import InvalidArgumentError
from packshot.proto.requests import NewImage
from packshot.proto.results import Box
from packshot.shards.interface import ImageRecord
from packshot.vision.decode import Photo
from packshot.vision.features import extract_features
from packshot.vision.margin import without_margin
from packshot.vision.resize import Pixels, fit, rescaling, resize, scaled_size, size_of
from packshot.vision.vocabulary import Vocabulary

PICTURE_SIDE = 640  # px; the stored picture is no larger
PICTURE_QUALITY = 85
FEATURE_AREA = 280**2  # px at which features are found: about the size of a product in a first look
MAX_ENLARGING = 2  # a thumbnail gains by being enlarged, up to this factor
FEATURES = 500  # with their postings they take 14 KB


def make_record(image: NewImage, vocabulary: Vocabulary) -> ImageRecord:
    picture = _product_picture(Photo(image.data), image.box)
    size = size_of(picture)
    scale = min(math.sqrt(FEATURE_AREA / math.prod(size)), MAX_ENLARGING)
    pixels = resize(picture, scaled_size(size, scale))
    features = vocabulary.encode(extract_features(pixels, FEATURES)).moved(rescaling(size_of(pixels), size))
    bgr = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, PICTURE_QUALITY])[1].tobytes()
    return ImageRecord(image_id(image), image.source, jpeg, size, features)


def image_id(image: NewImage) -> str:
    """The same content and box give the same id, so adding an image twice stores it once."""
    box = image.box and [float(edge) for edge in image.box]
    digest = hashlib.sha256(repr((box, getattr(image.data, "shape", None))).encode())
    digest.update(image.data if isinstance(image.data, bytes) else image.data.tobytes())
    return digest.hexdigest()[:16]


def _product_picture(photo: Photo, box: Box | None) -> Pixels:
    """The box, or the image without its blank margin, at no more than PICTURE_SIDE."""
    if box is None:
        pixels = photo.pixels(PICTURE_SIDE)
        product = without_margin(pixels)
        sharper = photo.pixels(PICTURE_SIDE * max(size_of(pixels)) // max(size_of(product)))
        if sharper is not pixels:  # a small product on a wide margin
            product = without_margin(sharper)
    else:
        product = _crop(photo, box)
    return fit(product, min(max(size_of(product)), PICTURE_SIDE))


def _crop(photo: Photo, box: Box) -> Pixels:
    x1, y1, x2, y2 = np.clip(np.array(box, np.float64), 0, photo.size * 2)
    if not (x2 - x1 >= 1 and y2 - y1 >= 1):
        width, height = photo.size
        raise InvalidArgumentError(f"the box {box} holds no part of the {width} x {height} image")
    pixels = photo.pixels(math.ceil(PICTURE_SIDE * max(photo.size) / max(x2 - x1, y2 - y1)))
    scale = max(size_of(pixels)) / max(photo.size)
    return pixels[int(y1 * scale) : math.ceil(y2 * scale), int(x1 * scale) : math.ceil(x2 * scale)]
