from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Array(_message.Message):
    __slots__ = ("dtype", "shape", "data")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    dtype: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    def __init__(self, dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ...) -> None: ...

class Image(_message.Message):
    __slots__ = ("file", "pixels")
    FILE_FIELD_NUMBER: _ClassVar[int]
    PIXELS_FIELD_NUMBER: _ClassVar[int]
    file: bytes
    pixels: Array
    def __init__(self, file: _Optional[bytes] = ..., pixels: _Optional[_Union[Array, _Mapping]] = ...) -> None: ...

class Point(_message.Message):
    __slots__ = ("x", "y")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    x: float
    y: float
    def __init__(self, x: _Optional[float] = ..., y: _Optional[float] = ...) -> None: ...

class Box(_message.Message):
    __slots__ = ("x1", "y1", "x2", "y2")
    X1_FIELD_NUMBER: _ClassVar[int]
    Y1_FIELD_NUMBER: _ClassVar[int]
    X2_FIELD_NUMBER: _ClassVar[int]
    Y2_FIELD_NUMBER: _ClassVar[int]
    x1: float
    y1: float
    x2: float
    y2: float
    def __init__(self, x1: _Optional[float] = ..., y1: _Optional[float] = ..., x2: _Optional[float] = ..., y2: _Optional[float] = ...) -> None: ...

class Outline(_message.Message):
    __slots__ = ("top_left", "top_right", "bottom_right", "bottom_left")
    TOP_LEFT_FIELD_NUMBER: _ClassVar[int]
    TOP_RIGHT_FIELD_NUMBER: _ClassVar[int]
    BOTTOM_RIGHT_FIELD_NUMBER: _ClassVar[int]
    BOTTOM_LEFT_FIELD_NUMBER: _ClassVar[int]
    top_left: Point
    top_right: Point
    bottom_right: Point
    bottom_left: Point
    def __init__(self, top_left: _Optional[_Union[Point, _Mapping]] = ..., top_right: _Optional[_Union[Point, _Mapping]] = ..., bottom_right: _Optional[_Union[Point, _Mapping]] = ..., bottom_left: _Optional[_Union[Point, _Mapping]] = ...) -> None: ...

class SearchOptions(_message.Message):
    __slots__ = ("top", "method", "all_objects", "region", "partial", "verify", "kernel", "regions", "theta", "filter")
    TOP_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    ALL_OBJECTS_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    PARTIAL_FIELD_NUMBER: _ClassVar[int]
    VERIFY_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    REGIONS_FIELD_NUMBER: _ClassVar[int]
    THETA_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    top: int
    method: str
    all_objects: bool
    region: Box
    partial: bool
    verify: bool
    kernel: str
    regions: int
    theta: float
    filter: str
    def __init__(self, top: _Optional[int] = ..., method: _Optional[str] = ..., all_objects: _Optional[bool] = ..., region: _Optional[_Union[Box, _Mapping]] = ..., partial: _Optional[bool] = ..., verify: _Optional[bool] = ..., kernel: _Optional[str] = ..., regions: _Optional[int] = ..., theta: _Optional[float] = ..., filter: _Optional[str] = ...) -> None: ...

class Candidate(_message.Message):
    __slots__ = ("product_id", "image_id", "score", "confidence", "box", "outline", "metadata")
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    IMAGE_ID_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    BOX_FIELD_NUMBER: _ClassVar[int]
    OUTLINE_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    product_id: str
    image_id: str
    score: float
    confidence: float
    box: Box
    outline: Outline
    metadata: str
    def __init__(self, product_id: _Optional[str] = ..., image_id: _Optional[str] = ..., score: _Optional[float] = ..., confidence: _Optional[float] = ..., box: _Optional[_Union[Box, _Mapping]] = ..., outline: _Optional[_Union[Outline, _Mapping]] = ..., metadata: _Optional[str] = ...) -> None: ...

class SearchResult(_message.Message):
    __slots__ = ("status", "candidates", "timings_ms", "objects", "response_ratio", "missing_shards")
    class TimingsMsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    STATUS_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    TIMINGS_MS_FIELD_NUMBER: _ClassVar[int]
    OBJECTS_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_RATIO_FIELD_NUMBER: _ClassVar[int]
    MISSING_SHARDS_FIELD_NUMBER: _ClassVar[int]
    status: str
    candidates: _containers.RepeatedCompositeFieldContainer[Candidate]
    timings_ms: _containers.ScalarMap[str, float]
    objects: _containers.RepeatedCompositeFieldContainer[Candidate]
    response_ratio: float
    missing_shards: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, status: _Optional[str] = ..., candidates: _Optional[_Iterable[_Union[Candidate, _Mapping]]] = ..., timings_ms: _Optional[_Mapping[str, float]] = ..., objects: _Optional[_Iterable[_Union[Candidate, _Mapping]]] = ..., response_ratio: _Optional[float] = ..., missing_shards: _Optional[_Iterable[int]] = ...) -> None: ...

class ProductImage(_message.Message):
    __slots__ = ("image_id", "source")
    IMAGE_ID_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    image_id: str
    source: str
    def __init__(self, image_id: _Optional[str] = ..., source: _Optional[str] = ...) -> None: ...

class Product(_message.Message):
    __slots__ = ("product_id", "metadata", "images")
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    product_id: str
    metadata: str
    images: _containers.RepeatedCompositeFieldContainer[ProductImage]
    def __init__(self, product_id: _Optional[str] = ..., metadata: _Optional[str] = ..., images: _Optional[_Iterable[_Union[ProductImage, _Mapping]]] = ...) -> None: ...

class CatalogStats(_message.Message):
    __slots__ = ("products", "images", "shards", "segments", "disk_bytes")
    PRODUCTS_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    SEGMENTS_FIELD_NUMBER: _ClassVar[int]
    DISK_BYTES_FIELD_NUMBER: _ClassVar[int]
    products: int
    images: int
    shards: int
    segments: int
    disk_bytes: int
    def __init__(self, products: _Optional[int] = ..., images: _Optional[int] = ..., shards: _Optional[int] = ..., segments: _Optional[int] = ..., disk_bytes: _Optional[int] = ...) -> None: ...

class NewImage(_message.Message):
    __slots__ = ("data", "source", "box", "relative_box")
    DATA_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    BOX_FIELD_NUMBER: _ClassVar[int]
    RELATIVE_BOX_FIELD_NUMBER: _ClassVar[int]
    data: Image
    source: str
    box: Box
    relative_box: bool
    def __init__(self, data: _Optional[_Union[Image, _Mapping]] = ..., source: _Optional[str] = ..., box: _Optional[_Union[Box, _Mapping]] = ..., relative_box: _Optional[bool] = ...) -> None: ...

class Row(_message.Message):
    __slots__ = ("origin", "product_id", "image", "box", "metadata", "relative_box")
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    BOX_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    RELATIVE_BOX_FIELD_NUMBER: _ClassVar[int]
    origin: str
    product_id: str
    image: str
    box: Box
    metadata: str
    relative_box: bool
    def __init__(self, origin: _Optional[str] = ..., product_id: _Optional[str] = ..., image: _Optional[str] = ..., box: _Optional[_Union[Box, _Mapping]] = ..., metadata: _Optional[str] = ..., relative_box: _Optional[bool] = ...) -> None: ...

class RowFailure(_message.Message):
    __slots__ = ("origin", "product_id", "image", "cause")
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    origin: str
    product_id: str
    image: str
    cause: str
    def __init__(self, origin: _Optional[str] = ..., product_id: _Optional[str] = ..., image: _Optional[str] = ..., cause: _Optional[str] = ...) -> None: ...

class Upload(_message.Message):
    __slots__ = ("row", "content")
    ROW_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    row: Row
    content: bytes
    def __init__(self, row: _Optional[_Union[Row, _Mapping]] = ..., content: _Optional[bytes] = ...) -> None: ...

class Receipt(_message.Message):
    __slots__ = ("image_id", "failure", "warning", "unchanged", "updated")
    IMAGE_ID_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    WARNING_FIELD_NUMBER: _ClassVar[int]
    UNCHANGED_FIELD_NUMBER: _ClassVar[int]
    UPDATED_FIELD_NUMBER: _ClassVar[int]
    image_id: str
    failure: str
    warning: str
    unchanged: bool
    updated: bool
    def __init__(self, image_id: _Optional[str] = ..., failure: _Optional[str] = ..., warning: _Optional[str] = ..., unchanged: _Optional[bool] = ..., updated: _Optional[bool] = ...) -> None: ...

class Committed(_message.Message):
    __slots__ = ("receipts",)
    RECEIPTS_FIELD_NUMBER: _ClassVar[int]
    receipts: _containers.RepeatedCompositeFieldContainer[Receipt]
    def __init__(self, receipts: _Optional[_Iterable[_Union[Receipt, _Mapping]]] = ...) -> None: ...

class FilePart(_message.Message):
    __slots__ = ("content",)
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    content: bytes
    def __init__(self, content: _Optional[bytes] = ...) -> None: ...

class SearchRequest(_message.Message):
    __slots__ = ("image", "options")
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    image: Image
    options: SearchOptions
    def __init__(self, image: _Optional[_Union[Image, _Mapping]] = ..., options: _Optional[_Union[SearchOptions, _Mapping]] = ...) -> None: ...

class SearchResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: SearchResult
    def __init__(self, result: _Optional[_Union[SearchResult, _Mapping]] = ...) -> None: ...

class GetRequest(_message.Message):
    __slots__ = ("product_id",)
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    product_id: str
    def __init__(self, product_id: _Optional[str] = ...) -> None: ...

class GetResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: Product
    def __init__(self, result: _Optional[_Union[Product, _Mapping]] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ("after", "limit", "filter")
    AFTER_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    after: str
    limit: int
    filter: str
    def __init__(self, after: _Optional[str] = ..., limit: _Optional[int] = ..., filter: _Optional[str] = ...) -> None: ...

class ListResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: _containers.RepeatedCompositeFieldContainer[Product]
    def __init__(self, result: _Optional[_Iterable[_Union[Product, _Mapping]]] = ...) -> None: ...

class PictureRequest(_message.Message):
    __slots__ = ("product_id", "image_id")
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    IMAGE_ID_FIELD_NUMBER: _ClassVar[int]
    product_id: str
    image_id: str
    def __init__(self, product_id: _Optional[str] = ..., image_id: _Optional[str] = ...) -> None: ...

class PictureResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: bytes
    def __init__(self, result: _Optional[bytes] = ...) -> None: ...

class StatsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class StatsResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: CatalogStats
    def __init__(self, result: _Optional[_Union[CatalogStats, _Mapping]] = ...) -> None: ...

class AddRequest(_message.Message):
    __slots__ = ("product_id", "images", "metadata", "replace", "request_id")
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    REPLACE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    product_id: str
    images: _containers.RepeatedCompositeFieldContainer[NewImage]
    metadata: str
    replace: bool
    request_id: str
    def __init__(self, product_id: _Optional[str] = ..., images: _Optional[_Iterable[_Union[NewImage, _Mapping]]] = ..., metadata: _Optional[str] = ..., replace: _Optional[bool] = ..., request_id: _Optional[str] = ...) -> None: ...

class AddResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: Product
    def __init__(self, result: _Optional[_Union[Product, _Mapping]] = ...) -> None: ...

class UpdateRequest(_message.Message):
    __slots__ = ("product_id", "metadata", "replace", "request_id")
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    REPLACE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    product_id: str
    metadata: str
    replace: bool
    request_id: str
    def __init__(self, product_id: _Optional[str] = ..., metadata: _Optional[str] = ..., replace: _Optional[bool] = ..., request_id: _Optional[str] = ...) -> None: ...

class UpdateResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: Product
    def __init__(self, result: _Optional[_Union[Product, _Mapping]] = ...) -> None: ...

class Removal(_message.Message):
    __slots__ = ("product_id", "whole", "images", "fields")
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    WHOLE_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    product_id: str
    whole: bool
    images: _containers.RepeatedScalarFieldContainer[str]
    fields: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, product_id: _Optional[str] = ..., whole: _Optional[bool] = ..., images: _Optional[_Iterable[str]] = ..., fields: _Optional[_Iterable[str]] = ...) -> None: ...

class PruneRequest(_message.Message):
    __slots__ = ("removals", "request_id")
    REMOVALS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    removals: _containers.RepeatedCompositeFieldContainer[Removal]
    request_id: str
    def __init__(self, removals: _Optional[_Iterable[_Union[Removal, _Mapping]]] = ..., request_id: _Optional[str] = ...) -> None: ...

class PruneResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DeleteRequest(_message.Message):
    __slots__ = ("product_id", "request_id")
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    product_id: str
    request_id: str
    def __init__(self, product_id: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class DeleteResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: bool
    def __init__(self, result: _Optional[bool] = ...) -> None: ...

class BackupRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
