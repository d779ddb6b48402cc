"""What a coordinator may ask of a shard, in this process or in another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from packshot.proto.results import Metadata, Product
from packshot.vision.coded import CodedFeatures


@dataclass(frozen=True)
class ImageRecord:
    """All that is stored of one catalog image."""

    image_id: str
    source: str
    picture: bytes  # a JPEG of the product without its blank margin
    size: tuple[int, int]  # the picture's width and height, at most 1,024
    features: CodedFeatures  # in the picture's pixels; stored to 1/32 px, 3% of size and 1/256 turn


@dataclass(frozen=True)
class Put:
    """Add images and metadata to a product, creating it if needed.

    An image takes the place of one with the same id. Metadata is merged key by key.
    """

    product_id: str
    images: Sequence[ImageRecord]
    metadata: Metadata
    replace_product: bool = False  # first drop the product's images and metadata
    replace_sources: bool = False  # an image also takes the place of those with the same source


@dataclass(frozen=True)
class Delete:
    product_id: str


@dataclass(frozen=True)
class SetValue:
    """Store a catalog-wide value, such as the vocabulary or the word weights."""

    name: str
    value: bytes


Write = Put | Delete | SetValue


@dataclass(frozen=True)
class ScanQuery:
    features: CodedFeatures
    weights: NDArray[np.float32]  # (n, k): what a match on each of features.words is worth
    products: int  # how many products to return
    images_per_product: int  # at most this many of each product's best images
    max_distance: int = 22  # Hamming distance, inclusive


@dataclass(frozen=True)
class Hit:
    product_id: str
    image_id: str
    score: float


@dataclass(frozen=True)
class ScanResult:
    hits: list[Hit]  # by falling score, then product id, then image id; every score is above zero


@dataclass(frozen=True)
class StoredImage:
    record: ImageRecord
    metadata: Metadata  # the product's


@dataclass(frozen=True)
class ShardStats:
    products: int
    images: int
    segments: int
    disk_bytes: int


class Shard(Protocol):
    """Safe across threads. A score depends on no other image, so sharding never changes an answer."""

    def write(self, writes: Sequence[Write]) -> list[bool]:
        """Apply all in order, or none; on disk when it returns. Tells which found their target there."""

    def scan(self, query: ScanQuery) -> ScanResult: ...

    def fetch(self, images: Sequence[tuple[str, str]]) -> list[StoredImage | None]:
        """Look up (product id, image id) pairs. None stands for one that has gone since the scan."""

    def get(self, product_id: str) -> Product | None: ...

    def value(self, name: str) -> bytes | None: ...

    def word_counts(self) -> NDArray[np.int64]:
        """(words,): how many live images hold each visual word."""

    def stats(self) -> ShardStats:
        """Cheap at any size."""

    def close(self) -> None: ...
