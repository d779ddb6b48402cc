"""What a coordinator may ask of a shard, in this process or in another."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from packshot.proto.filters import Filter
from packshot.proto.requests import Kernel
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
    # What the catalog's model sees in the picture; None without a model.
    embedding: NDArray[np.float16] | None = None  # (d,): of unit length, not centred
    signature: NDArray[np.uint64] | None = None  # (2,)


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
class Amend:
    """Change a product that exists, without new images. It does nothing to one that does not."""

    product_id: str
    metadata: Metadata  # merged key by key
    replace_metadata: bool = False  # first drop all fields
    drop_fields: Sequence[str] = ()
    drop_images: Sequence[str] = ()  # by image id


@dataclass(frozen=True)
class SetValue:
    """Store a catalog-wide value, such as the vocabulary or the word weights."""

    name: str
    value: bytes


Write = Put | Delete | SetValue | Amend


@dataclass(frozen=True)
class ScanQuery:
    features: CodedFeatures
    weights: NDArray[np.float32]  # (n, k): what a match on each of features.words is worth
    products: int  # how many products to return
    images_per_product: int  # at most this many of each product's best images
    max_distance: int = 22  # Hamming distance, inclusive
    filter: Filter | None = None  # only these products are searched, here and in the queries below


@dataclass(frozen=True)
class Hit:
    product_id: str
    image_id: str
    score: float
    row: int = 0  # of a query with several regions or embeddings, the one that gave the score


def top_products(hits: Iterable[Hit], products: int, images_per_product: int) -> list[Hit]:
    """The best images of the best products: by falling score, then product id, then image id."""
    taken: Counter[str] = Counter()
    best = []
    for hit in sorted(hits, key=lambda hit: (-hit.score, hit.product_id, hit.image_id)):
        if hit.product_id in taken or len(taken) < products:
            taken[hit.product_id] += 1
            if taken[hit.product_id] <= images_per_product:
                best.append(hit)
    return best


@dataclass(frozen=True)
class ScanResult:
    hits: list[Hit]  # by falling score, then product id, then image id; every score is above zero


@dataclass(frozen=True)
class RegionalQuery:
    features: CodedFeatures
    inside: NDArray[np.bool_]  # (features, regions): which region holds which feature
    signatures: NDArray[np.uint64] | None  # (regions, 2); None for no verification
    kernel: Kernel
    theta: float
    products: int
    images_per_product: int
    filter: Filter | None = None


@dataclass(frozen=True)
class ColourQuery:
    features: CodedFeatures  # with one visual word and one colour word each
    products: int
    images_per_product: int
    cascaded: bool = True  # False ignores the colours: a plain bag of words
    filter: Filter | None = None


@dataclass(frozen=True)
class Retrieval:
    hits: list[Hit]  # in the order of `top_products`
    retrieved: int  # images that the index gave, before the cut to the best products
    images: int  # all that were searched


@dataclass(frozen=True)
class NearestQuery:
    embeddings: NDArray[np.float32]  # (rows, d), of any length
    signatures: NDArray[np.uint64]  # (rows, 2)
    shortlist: int  # images for each row
    filter: Filter | None = None


@dataclass(frozen=True)
class Neighbours:
    """Holds every row's shortlist: its closest images by signature, then image id, then product id."""

    product_ids: list[str]
    image_ids: list[str]
    distances: NDArray[np.uint8]  # (images, rows): between the signatures, in bits
    similarities: NDArray[np.float32]  # (images, rows): dot products with the stored embeddings


@dataclass(frozen=True)
class StoredImage:
    record: ImageRecord
    metadata: Metadata  # the product's


@dataclass(frozen=True)
class FieldSurvey:
    """What a shard's products hold in one metadata field."""

    field: str
    present: bool
    numeric: bool  # some value counts as a number
    similar: list[str]  # if it is not present: fields with nearly that name
    ambiguous: dict[str, str]  # by product id: an example of a text that may be either of two numbers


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

    def scan_regions(self, query: RegionalQuery) -> Retrieval: ...

    def scan_colours(self, query: ColourQuery) -> Retrieval: ...

    def nearest(self, query: NearestQuery) -> Neighbours: ...

    def fetch(self, images: Sequence[tuple[str, str]]) -> list[StoredImage | None]:
        """Look up (product id, image id) pairs. None stands for one that has gone since the scan."""

    def get(self, product_id: str) -> Product | None: ...

    def get_many(self, product_ids: Sequence[str]) -> list[Product | None]: ...

    def page(self, after: str, limit: int, filter: Filter | None) -> list[Product]:
        """The first products whose ids come after this one."""

    def survey(self, fields: Sequence[str]) -> list[FieldSurvey]: ...

    def value(self, name: str) -> bytes | None: ...

    def word_counts(self) -> NDArray[np.int64]:
        """(words,): how many live images hold each visual word."""

    def stats(self) -> ShardStats:
        """Cheap at any size."""

    def close(self) -> None: ...
