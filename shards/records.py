"""How a product and an image's features are stored. Segments can be rebuilt from these alone."""

import json
import math
import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from packshot.proto.errors import InvalidArgumentError
from packshot.proto.requests import MAX_METADATA_BYTES
from packshot.proto.results import Metadata
from packshot.shards import keys
from packshot.shards.interface import ImageRecord
from packshot.shards.transaction import Transaction, parsing
from packshot.vision.coded import CodedFeatures
from packshot.vision.jit import brief_kernel

MAX_FEATURES = 4096  # of one catalog image
MAX_SIDE = 1024  # pixels

STEPS_PER_PIXEL = 32
ORIGIN = -512.0  # pixels: 16 bits reach this far to either side of the largest picture
STEPS_PER_OCTAVE = 20  # 8 bits hold sizes from 0.5 to 3,400 px, each within 1.8%
SMALLEST_SIZE = 0.5
STEPS_PER_TURN = 256

_SIZES = SMALLEST_SIZE * np.exp2(np.arange(256) / STEPS_PER_OCTAVE)
_IMAGE_ID = re.compile("[0-9a-f]{16}")
_PRODUCT_NUMBER = re.compile(rb"\[(\d+),")  # how a stored product begins
_PICTURE_SIZE = struct.Struct("<HH")
_COLOUR_COUNT = struct.Struct("<H")

Place = tuple[int, int]  # product number, image number


@dataclass
class ProductRecord:
    number: int  # stands for the product in this shard's keys and segments; never used twice
    metadata: Metadata = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)  # by image id, oldest image first

    def encode(self, product_id: str) -> bytes:
        """Metadata grows write by write, so only here is its whole size known."""
        try:
            stored = json.dumps([self.number, self.metadata, self.sources], allow_nan=False).encode()
            size = len(stored)
            if size > MAX_METADATA_BYTES:
                size = len(json.dumps(self.metadata, ensure_ascii=False).encode())
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidArgumentError(f"metadata must hold JSON values only: {error}") from error
        if size > MAX_METADATA_BYTES:
            raise InvalidArgumentError(
                f"metadata takes at most {MAX_METADATA_BYTES} bytes; {product_id!r} would have {size}"
            )
        return stored


def read_product(transaction: Transaction, product_id: str) -> ProductRecord | None:
    stored = transaction.get(keys.product(product_id))
    return None if stored is None else _decode_product(product_id, stored)


def each_product(
    transaction: Transaction, after: str = "", passes: NDArray[np.bool_] | None = None
) -> Iterator[tuple[str, ProductRecord]]:
    """In the order of the ids. `passes` chooses some by their numbers; the others are not decoded."""
    for product_id, stored in transaction.entries(keys.product(""), after):
        number = None if passes is None else _PRODUCT_NUMBER.match(stored)
        if passes is None or number is None or passes[int(number[1])]:
            yield product_id, _decode_product(product_id, stored)


def products_numbered(
    transaction: Transaction, numbers: Iterable[int], after: str
) -> Iterator[tuple[str, ProductRecord]]:
    """Like `each_product`. Numbers that are no product's are skipped."""
    stored = (transaction.get(keys.product_id(number)) for number in numbers)
    for product_id in sorted(_decode_id(each) for each in stored if each is not None):
        if product_id > after:
            yield product_id, _decode_product(product_id, transaction.require(keys.product(product_id)))


def _decode_product(product_id: str, stored: memoryview) -> ProductRecord:
    with parsing(f"product {product_id!r}"):
        number, metadata, sources = json.loads(bytes(stored))
        return ProductRecord(int(number), dict(metadata), dict(sources))


def read_product_id(transaction: Transaction, number: int) -> str:
    return _decode_id(transaction.require(keys.product_id(number)))


def _decode_id(stored: memoryview) -> str:
    with parsing("a product's id"):
        return str(stored, "utf-8")


def read_image(transaction: Transaction, product: ProductRecord, image_id: str, words: int) -> ImageRecord:
    place, what = (product.number, image_number(image_id)), f"image {image_id}"
    stored = transaction.require(keys.features(*place))
    with parsing(what):
        rows = np.frombuffer(stored, _row_type(words), offset=_PICTURE_SIZE.size)
    picture = bytes(transaction.require(keys.picture(*place)))
    size = _PICTURE_SIZE.unpack_from(stored)
    extras = read_extras(transaction, place)
    features = CodedFeatures(*_unpacked(rows), extras.colours)
    source = product.sources[image_id]
    return ImageRecord(image_id, source, picture, size, features, extras.embedding, extras.signature)


class Extras(NamedTuple):
    """Stored apart from the features, which fill their two pages."""

    colours: NDArray[np.uint16] | None
    signature: NDArray[np.uint64] | None
    embedding: NDArray[np.float16] | None


def encode_extras(image: ImageRecord) -> bytes:
    """The number of colour words and the words; then, with a model, the signature and the embedding."""
    colours, signature, embedding = image.features.colours, image.signature, image.embedding
    content = (
        _COLOUR_COUNT.pack(0) if colours is None else _COLOUR_COUNT.pack(len(colours)) + colours.tobytes()
    )
    if signature is None and embedding is None:
        return content
    if signature is None or signature.dtype != np.uint64 or signature.shape != (2,):
        raise InvalidArgumentError("an embedding needs a signature of two uint64")
    if embedding is None or embedding.dtype != np.float16 or embedding.ndim != 1 or not len(embedding):
        raise InvalidArgumentError("a signature needs an embedding, a float16 vector")
    if not np.isfinite(embedding).all():
        raise InvalidArgumentError("an embedding must be finite")
    return content + signature.tobytes() + embedding.tobytes()


def read_extras(transaction: Transaction, place: Place) -> Extras:
    what = f"the colour words of image {image_id_of(place[1])}"
    stored = bytes(transaction.require(keys.extras(*place)))
    with parsing(what):
        count = int.from_bytes(stored[: _COLOUR_COUNT.size], "little")
        colours = np.frombuffer(stored, "<u2", count, _COLOUR_COUNT.size) if count else None
        if not (rest := stored[_COLOUR_COUNT.size + 2 * count :]):
            return Extras(colours, None, None)
        return Extras(colours, np.frombuffer(rest, "<u8", 2), np.frombuffer(rest, "<f2", offset=16))


def histogram_norm(words: NDArray[np.integer]) -> float:
    """The length of a bag of words as a vector."""
    counts = np.unique(words, return_counts=True)[1]
    return math.sqrt(counts @ counts)


def image_number(image_id: str) -> int:
    if not _IMAGE_ID.fullmatch(image_id):
        raise InvalidArgumentError(f"an image id is 16 lower-case hex digits, not {image_id!r}")
    return int(image_id, 16)


def image_id_of(number: int) -> str:
    return f"{number:016x}"


def check_features(features: CodedFeatures, words: int) -> None:
    """Kernels index memory by these arrays without checks."""
    arrays = (features.keypoints, features.words, features.codes)
    if [getattr(array, "dtype", None) for array in arrays] != [np.float32, np.int32, np.uint64]:
        raise InvalidArgumentError("keypoints, words and codes must be float32, int32 and uint64 arrays")
    shape = features.words.shape
    if len(shape) != 2 or features.codes.shape != shape or features.keypoints.shape != (shape[0], 4):
        raise InvalidArgumentError("keypoints must have the shape (n, 4), and words and codes (n, k)")
    colours = features.colours
    if colours is not None and (colours.dtype != np.uint16 or colours.shape != shape[:1]):
        raise InvalidArgumentError("colour words must be a uint16 array of the shape (n,)")
    if not np.isfinite(features.keypoints).all():
        raise InvalidArgumentError("keypoints must be finite")
    if features.words.size and not 0 <= features.words.min() <= features.words.max() < words:
        raise InvalidArgumentError(f"visual words must lie between 0 and {words - 1}")


def angle_steps(features: CodedFeatures) -> NDArray[np.uint8]:
    steps = np.rint(features.keypoints[:, 3].astype(np.float64) * (STEPS_PER_TURN / (2 * np.pi)))
    return (steps % STEPS_PER_TURN).astype(np.uint8)


def feature_rows(features: CodedFeatures, words: int) -> NDArray[np.void]:
    """A catalog image's features as they are stored."""
    check_features(features, words)
    count, words_each = features.words.shape
    if count > MAX_FEATURES or words_each != 1:
        raise InvalidArgumentError(f"a catalog image has at most {MAX_FEATURES} features, of one word each")
    position = np.rint((features.keypoints[:, :2].astype(np.float64) - ORIGIN) * STEPS_PER_PIXEL)
    if count and not 0 <= position.min() <= position.max() < 1 << 16:
        raise InvalidArgumentError("keypoints lie far outside the picture")
    octaves = np.log2(np.maximum(features.keypoints[:, 2], SMALLEST_SIZE) / SMALLEST_SIZE)
    rows = np.empty(count, _row_type(words))
    rows["code"] = features.codes[:, 0]
    rows["word"] = features.words[:, 0]
    rows["position"] = position
    rows["size"] = np.minimum(np.rint(octaves * STEPS_PER_OCTAVE), 255)
    rows["angle"] = angle_steps(features)
    return rows


def encode_features(size: tuple[int, int], rows: NDArray[np.void]) -> bytes:
    if not 1 <= min(size) <= max(size) <= MAX_SIDE:
        raise InvalidArgumentError(f"a stored picture's sides are 1 to {MAX_SIDE} pixels, not {size}")
    return _PICTURE_SIZE.pack(*size) + rows.tobytes()


@brief_kernel
def _unpacked(rows: NDArray[np.void]) -> tuple[NDArray[np.float32], NDArray[np.int32], NDArray[np.uint64]]:
    keypoints = np.empty((len(rows), 4), np.float32)
    words, codes = np.empty((len(rows), 1), np.int32), np.empty((len(rows), 1), np.uint64)
    for i in range(len(rows)):
        for axis in range(2):
            keypoints[i, axis] = rows[i]["position"][axis] / STEPS_PER_PIXEL + ORIGIN
        keypoints[i, 2] = _SIZES[rows[i]["size"]]
        keypoints[i, 3] = rows[i]["angle"] * (2 * np.pi / STEPS_PER_TURN)
        words[i, 0], codes[i, 0] = rows[i]["word"], rows[i]["code"]
    return keypoints, words, codes


@cache
def _row_type(words: int) -> np.dtype[np.void]:
    """16 bytes with up to 65,536 words, so that 500 features fit two LMDB pages; 18 with more."""
    word = "<u2" if words <= 1 << 16 else "<u4"
    return np.dtype(
        [("code", "<u8"), ("word", word), ("position", "<u2", 2), ("size", "u1"), ("angle", "u1")]
    )
