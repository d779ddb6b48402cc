from packshot.proto.v1 import catalog_pb2 as _catalog_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Nothing(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Size(_message.Message):
    __slots__ = ("width", "height")
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    width: int
    height: int
    def __init__(self, width: _Optional[int] = ..., height: _Optional[int] = ...) -> None: ...

class CodedFeatures(_message.Message):
    __slots__ = ("keypoints", "words", "codes", "colours")
    KEYPOINTS_FIELD_NUMBER: _ClassVar[int]
    WORDS_FIELD_NUMBER: _ClassVar[int]
    CODES_FIELD_NUMBER: _ClassVar[int]
    COLOURS_FIELD_NUMBER: _ClassVar[int]
    keypoints: _catalog_pb2.Array
    words: _catalog_pb2.Array
    codes: _catalog_pb2.Array
    colours: _catalog_pb2.Array
    def __init__(self, keypoints: _Optional[_Union[_catalog_pb2.Array, _Mapping]] = ..., words: _Optional[_Union[_catalog_pb2.Array, _Mapping]] = ..., codes: _Optional[_Union[_catalog_pb2.Array, _Mapping]] = ..., colours: _Optional[_Union[_catalog_pb2.Array, _Mapping]] = ...) -> None: ...

class ImageRecord(_message.Message):
    __slots__ = ("image_id", "source", "picture", "size", "features", "embedding", "signature")
    IMAGE_ID_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    PICTURE_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    EMBEDDING_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    image_id: str
    source: bytes
    picture: bytes
    size: Size
    features: CodedFeatures
    embedding: _catalog_pb2.Array
    signature: _catalog_pb2.Array
    def __init__(self, image_id: _Optional[str] = ..., source: _Optional[bytes] = ..., picture: _Optional[bytes] = ..., size: _Optional[_Union[Size, _Mapping]] = ..., features: _Optional[_Union[CodedFeatures, _Mapping]] = ..., embedding: _Optional[_Union[_catalog_pb2.Array, _Mapping]] = ..., signature: _Optional[_Union[_catalog_pb2.Array, _Mapping]] = ...) -> None: ...

class Put(_message.Message):
    __slots__ = ("product_id", "images", "metadata", "replace_product", "replace_sources")
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    REPLACE_PRODUCT_FIELD_NUMBER: _ClassVar[int]
    REPLACE_SOURCES_FIELD_NUMBER: _ClassVar[int]
    product_id: str
    images: _containers.RepeatedCompositeFieldContainer[ImageRecord]
    metadata: str
    replace_product: bool
    replace_sources: bool
    def __init__(self, product_id: _Optional[str] = ..., images: _Optional[_Iterable[_Union[ImageRecord, _Mapping]]] = ..., metadata: _Optional[str] = ..., replace_product: _Optional[bool] = ..., replace_sources: _Optional[bool] = ...) -> None: ...

class Delete(_message.Message):
    __slots__ = ("product_id",)
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    product_id: str
    def __init__(self, product_id: _Optional[str] = ...) -> None: ...

class Amend(_message.Message):
    __slots__ = ("product_id", "metadata", "replace_metadata", "drop_fields", "drop_images")
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    REPLACE_METADATA_FIELD_NUMBER: _ClassVar[int]
    DROP_FIELDS_FIELD_NUMBER: _ClassVar[int]
    DROP_IMAGES_FIELD_NUMBER: _ClassVar[int]
    product_id: str
    metadata: str
    replace_metadata: bool
    drop_fields: _containers.RepeatedScalarFieldContainer[str]
    drop_images: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, product_id: _Optional[str] = ..., metadata: _Optional[str] = ..., replace_metadata: _Optional[bool] = ..., drop_fields: _Optional[_Iterable[str]] = ..., drop_images: _Optional[_Iterable[str]] = ...) -> None: ...

class SetValue(_message.Message):
    __slots__ = ("name", "value")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: bytes
    def __init__(self, name: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...

class Change(_message.Message):
    __slots__ = ("put", "delete", "set_value", "amend")
    PUT_FIELD_NUMBER: _ClassVar[int]
    DELETE_FIELD_NUMBER: _ClassVar[int]
    SET_VALUE_FIELD_NUMBER: _ClassVar[int]
    AMEND_FIELD_NUMBER: _ClassVar[int]
    put: Put
    delete: Delete
    set_value: SetValue
    amend: Amend
    def __init__(self, put: _Optional[_Union[Put, _Mapping]] = ..., delete: _Optional[_Union[Delete, _Mapping]] = ..., set_value: _Optional[_Union[SetValue, _Mapping]] = ..., amend: _Optional[_Union[Amend, _Mapping]] = ...) -> None: ...

class ScanQuery(_message.Message):
    __slots__ = ("features", "weights", "products", "images_per_product", "max_distance", "filter")
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    PRODUCTS_FIELD_NUMBER: _ClassVar[int]
    IMAGES_PER_PRODUCT_FIELD_NUMBER: _ClassVar[int]
    MAX_DISTANCE_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    features: CodedFeatures
    weights: _catalog_pb2.Array
    products: int
    images_per_product: int
    max_distance: int
    filter: str
    def __init__(self, features: _Optional[_Union[CodedFeatures, _Mapping]] = ..., weights: _Optional[_Union[_catalog_pb2.Array, _Mapping]] = ..., products: _Optional[int] = ..., images_per_product: _Optional[int] = ..., max_distance: _Optional[int] = ..., filter: _Optional[str] = ...) -> None: ...

class Hit(_message.Message):
    __slots__ = ("product_id", "image_id", "score", "row")
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    IMAGE_ID_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    ROW_FIELD_NUMBER: _ClassVar[int]
    product_id: str
    image_id: str
    score: float
    row: int
    def __init__(self, product_id: _Optional[str] = ..., image_id: _Optional[str] = ..., score: _Optional[float] = ..., row: _Optional[int] = ...) -> None: ...

class ScanResult(_message.Message):
    __slots__ = ("hits",)
    HITS_FIELD_NUMBER: _ClassVar[int]
    hits: _containers.RepeatedCompositeFieldContainer[Hit]
    def __init__(self, hits: _Optional[_Iterable[_Union[Hit, _Mapping]]] = ...) -> None: ...

class RegionalQuery(_message.Message):
    __slots__ = ("features", "inside", "signatures", "kernel", "theta", "products", "images_per_product", "filter")
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    INSIDE_FIELD_NUMBER: _ClassVar[int]
    SIGNATURES_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    THETA_FIELD_NUMBER: _ClassVar[int]
    PRODUCTS_FIELD_NUMBER: _ClassVar[int]
    IMAGES_PER_PRODUCT_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    features: CodedFeatures
    inside: _catalog_pb2.Array
    signatures: _catalog_pb2.Array
    kernel: str
    theta: float
    products: int
    images_per_product: int
    filter: str
    def __init__(self, features: _Optional[_Union[CodedFeatures, _Mapping]] = ..., inside: _Optional[_Union[_catalog_pb2.Array, _Mapping]] = ..., signatures: _Optional[_Union[_catalog_pb2.Array, _Mapping]] = ..., kernel: _Optional[str] = ..., theta: _Optional[float] = ..., products: _Optional[int] = ..., images_per_product: _Optional[int] = ..., filter: _Optional[str] = ...) -> None: ...

class ColourQuery(_message.Message):
    __slots__ = ("features", "products", "images_per_product", "cascaded", "filter")
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    PRODUCTS_FIELD_NUMBER: _ClassVar[int]
    IMAGES_PER_PRODUCT_FIELD_NUMBER: _ClassVar[int]
    CASCADED_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    features: CodedFeatures
    products: int
    images_per_product: int
    cascaded: bool
    filter: str
    def __init__(self, features: _Optional[_Union[CodedFeatures, _Mapping]] = ..., products: _Optional[int] = ..., images_per_product: _Optional[int] = ..., cascaded: _Optional[bool] = ..., filter: _Optional[str] = ...) -> None: ...

class Retrieval(_message.Message):
    __slots__ = ("hits", "retrieved", "images")
    HITS_FIELD_NUMBER: _ClassVar[int]
    RETRIEVED_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    hits: _containers.RepeatedCompositeFieldContainer[Hit]
    retrieved: int
    images: int
    def __init__(self, hits: _Optional[_Iterable[_Union[Hit, _Mapping]]] = ..., retrieved: _Optional[int] = ..., images: _Optional[int] = ...) -> None: ...

class NearestQuery(_message.Message):
    __slots__ = ("embeddings", "signatures", "shortlist", "filter")
    EMBEDDINGS_FIELD_NUMBER: _ClassVar[int]
    SIGNATURES_FIELD_NUMBER: _ClassVar[int]
    SHORTLIST_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    embeddings: _catalog_pb2.Array
    signatures: _catalog_pb2.Array
    shortlist: int
    filter: str
    def __init__(self, embeddings: _Optional[_Union[_catalog_pb2.Array, _Mapping]] = ..., signatures: _Optional[_Union[_catalog_pb2.Array, _Mapping]] = ..., shortlist: _Optional[int] = ..., filter: _Optional[str] = ...) -> None: ...

class Neighbours(_message.Message):
    __slots__ = ("product_ids", "image_ids", "distances", "similarities")
    PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    IMAGE_IDS_FIELD_NUMBER: _ClassVar[int]
    DISTANCES_FIELD_NUMBER: _ClassVar[int]
    SIMILARITIES_FIELD_NUMBER: _ClassVar[int]
    product_ids: _containers.RepeatedScalarFieldContainer[str]
    image_ids: _containers.RepeatedScalarFieldContainer[str]
    distances: _catalog_pb2.Array
    similarities: _catalog_pb2.Array
    def __init__(self, product_ids: _Optional[_Iterable[str]] = ..., image_ids: _Optional[_Iterable[str]] = ..., distances: _Optional[_Union[_catalog_pb2.Array, _Mapping]] = ..., similarities: _Optional[_Union[_catalog_pb2.Array, _Mapping]] = ...) -> None: ...

class ImageKey(_message.Message):
    __slots__ = ("product_id", "image_id")
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    IMAGE_ID_FIELD_NUMBER: _ClassVar[int]
    product_id: str
    image_id: str
    def __init__(self, product_id: _Optional[str] = ..., image_id: _Optional[str] = ...) -> None: ...

class StoredImage(_message.Message):
    __slots__ = ("record", "metadata")
    RECORD_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    record: ImageRecord
    metadata: str
    def __init__(self, record: _Optional[_Union[ImageRecord, _Mapping]] = ..., metadata: _Optional[str] = ...) -> None: ...

class FieldSurvey(_message.Message):
    __slots__ = ("field", "present", "numeric", "similar", "ambiguous")
    class AmbiguousEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    FIELD_FIELD_NUMBER: _ClassVar[int]
    PRESENT_FIELD_NUMBER: _ClassVar[int]
    NUMERIC_FIELD_NUMBER: _ClassVar[int]
    SIMILAR_FIELD_NUMBER: _ClassVar[int]
    AMBIGUOUS_FIELD_NUMBER: _ClassVar[int]
    field: str
    present: bool
    numeric: bool
    similar: _containers.RepeatedScalarFieldContainer[str]
    ambiguous: _containers.ScalarMap[str, str]
    def __init__(self, field: _Optional[str] = ..., present: _Optional[bool] = ..., numeric: _Optional[bool] = ..., similar: _Optional[_Iterable[str]] = ..., ambiguous: _Optional[_Mapping[str, str]] = ...) -> None: ...

class ShardStats(_message.Message):
    __slots__ = ("products", "images", "segments", "disk_bytes")
    PRODUCTS_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    SEGMENTS_FIELD_NUMBER: _ClassVar[int]
    DISK_BYTES_FIELD_NUMBER: _ClassVar[int]
    products: int
    images: int
    segments: int
    disk_bytes: int
    def __init__(self, products: _Optional[int] = ..., images: _Optional[int] = ..., segments: _Optional[int] = ..., disk_bytes: _Optional[int] = ...) -> None: ...

class ReplicaState(_message.Message):
    __slots__ = ("condition", "cause", "sequence", "epochs")
    CONDITION_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    EPOCHS_FIELD_NUMBER: _ClassVar[int]
    condition: str
    cause: str
    sequence: int
    epochs: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, condition: _Optional[str] = ..., cause: _Optional[str] = ..., sequence: _Optional[int] = ..., epochs: _Optional[_Iterable[int]] = ...) -> None: ...

class WriteRequest(_message.Message):
    __slots__ = ("writes", "request_id")
    WRITES_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    writes: _containers.RepeatedCompositeFieldContainer[Change]
    request_id: str
    def __init__(self, writes: _Optional[_Iterable[_Union[Change, _Mapping]]] = ..., request_id: _Optional[str] = ...) -> None: ...

class WriteResponse(_message.Message):
    __slots__ = ("result", "stamp")
    RESULT_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    result: _containers.RepeatedScalarFieldContainer[bool]
    stamp: str
    def __init__(self, result: _Optional[_Iterable[bool]] = ..., stamp: _Optional[str] = ...) -> None: ...

class ScanRequest(_message.Message):
    __slots__ = ("query",)
    QUERY_FIELD_NUMBER: _ClassVar[int]
    query: ScanQuery
    def __init__(self, query: _Optional[_Union[ScanQuery, _Mapping]] = ...) -> None: ...

class ScanResponse(_message.Message):
    __slots__ = ("result", "stamp")
    RESULT_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    result: ScanResult
    stamp: str
    def __init__(self, result: _Optional[_Union[ScanResult, _Mapping]] = ..., stamp: _Optional[str] = ...) -> None: ...

class ScanRegionsRequest(_message.Message):
    __slots__ = ("query",)
    QUERY_FIELD_NUMBER: _ClassVar[int]
    query: RegionalQuery
    def __init__(self, query: _Optional[_Union[RegionalQuery, _Mapping]] = ...) -> None: ...

class ScanColoursRequest(_message.Message):
    __slots__ = ("query",)
    QUERY_FIELD_NUMBER: _ClassVar[int]
    query: ColourQuery
    def __init__(self, query: _Optional[_Union[ColourQuery, _Mapping]] = ...) -> None: ...

class RetrievalResponse(_message.Message):
    __slots__ = ("result", "stamp")
    RESULT_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    result: Retrieval
    stamp: str
    def __init__(self, result: _Optional[_Union[Retrieval, _Mapping]] = ..., stamp: _Optional[str] = ...) -> None: ...

class NearestRequest(_message.Message):
    __slots__ = ("query",)
    QUERY_FIELD_NUMBER: _ClassVar[int]
    query: NearestQuery
    def __init__(self, query: _Optional[_Union[NearestQuery, _Mapping]] = ...) -> None: ...

class NearestResponse(_message.Message):
    __slots__ = ("result", "stamp")
    RESULT_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    result: Neighbours
    stamp: str
    def __init__(self, result: _Optional[_Union[Neighbours, _Mapping]] = ..., stamp: _Optional[str] = ...) -> None: ...

class FetchRequest(_message.Message):
    __slots__ = ("images",)
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    images: _containers.RepeatedCompositeFieldContainer[ImageKey]
    def __init__(self, images: _Optional[_Iterable[_Union[ImageKey, _Mapping]]] = ...) -> None: ...

class FetchResponse(_message.Message):
    __slots__ = ("result", "stamp")
    RESULT_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    result: _containers.RepeatedCompositeFieldContainer[StoredImage]
    stamp: str
    def __init__(self, result: _Optional[_Iterable[_Union[StoredImage, _Mapping]]] = ..., stamp: _Optional[str] = ...) -> None: ...

class GetRequest(_message.Message):
    __slots__ = ("product_id",)
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    product_id: str
    def __init__(self, product_id: _Optional[str] = ...) -> None: ...

class GetResponse(_message.Message):
    __slots__ = ("result", "stamp")
    RESULT_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    result: _catalog_pb2.Product
    stamp: str
    def __init__(self, result: _Optional[_Union[_catalog_pb2.Product, _Mapping]] = ..., stamp: _Optional[str] = ...) -> None: ...

class PageRequest(_message.Message):
    __slots__ = ("after", "limit", "filter")
    AFTER_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    after: str
    limit: int
    filter: str
    def __init__(self, after: _Optional[str] = ..., limit: _Optional[int] = ..., filter: _Optional[str] = ...) -> None: ...

class ListResponse(_message.Message):
    __slots__ = ("result", "stamp")
    RESULT_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    result: _containers.RepeatedCompositeFieldContainer[_catalog_pb2.Product]
    stamp: str
    def __init__(self, result: _Optional[_Iterable[_Union[_catalog_pb2.Product, _Mapping]]] = ..., stamp: _Optional[str] = ...) -> None: ...

class SurveyRequest(_message.Message):
    __slots__ = ("fields",)
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    fields: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, fields: _Optional[_Iterable[str]] = ...) -> None: ...

class SurveyResponse(_message.Message):
    __slots__ = ("result", "stamp")
    RESULT_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    result: _containers.RepeatedCompositeFieldContainer[FieldSurvey]
    stamp: str
    def __init__(self, result: _Optional[_Iterable[_Union[FieldSurvey, _Mapping]]] = ..., stamp: _Optional[str] = ...) -> None: ...

class ValueRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class ValueResponse(_message.Message):
    __slots__ = ("result", "stamp")
    RESULT_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    result: bytes
    stamp: str
    def __init__(self, result: _Optional[bytes] = ..., stamp: _Optional[str] = ...) -> None: ...

class CountsResponse(_message.Message):
    __slots__ = ("result", "stamp")
    RESULT_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    result: _catalog_pb2.Array
    stamp: str
    def __init__(self, result: _Optional[_Union[_catalog_pb2.Array, _Mapping]] = ..., stamp: _Optional[str] = ...) -> None: ...

class StatsResponse(_message.Message):
    __slots__ = ("result", "stamp")
    RESULT_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    result: ShardStats
    stamp: str
    def __init__(self, result: _Optional[_Union[ShardStats, _Mapping]] = ..., stamp: _Optional[str] = ...) -> None: ...

class Digest(_message.Message):
    __slots__ = ("name", "digest")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    name: str
    digest: bytes
    def __init__(self, name: _Optional[str] = ..., digest: _Optional[bytes] = ...) -> None: ...

class DigestsResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: _containers.RepeatedCompositeFieldContainer[Digest]
    def __init__(self, result: _Optional[_Iterable[_Union[Digest, _Mapping]]] = ...) -> None: ...

class ValuesRequest(_message.Message):
    __slots__ = ("names",)
    NAMES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, names: _Optional[_Iterable[str]] = ...) -> None: ...

class ValuesResponse(_message.Message):
    __slots__ = ("result",)
    class ResultEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: _containers.ScalarMap[str, bytes]
    def __init__(self, result: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class ProductDigestsRequest(_message.Message):
    __slots__ = ("after",)
    AFTER_FIELD_NUMBER: _ClassVar[int]
    after: str
    def __init__(self, after: _Optional[str] = ...) -> None: ...

class ProductsRequest(_message.Message):
    __slots__ = ("product_ids",)
    PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    product_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, product_ids: _Optional[_Iterable[str]] = ...) -> None: ...

class ProductsResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: _containers.RepeatedCompositeFieldContainer[Put]
    def __init__(self, result: _Optional[_Iterable[_Union[Put, _Mapping]]] = ...) -> None: ...

class StateRequest(_message.Message):
    __slots__ = ("epochs",)
    EPOCHS_FIELD_NUMBER: _ClassVar[int]
    epochs: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, epochs: _Optional[_Iterable[int]] = ...) -> None: ...

class StateResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: ReplicaState
    def __init__(self, result: _Optional[_Union[ReplicaState, _Mapping]] = ...) -> None: ...

class ApplyRequest(_message.Message):
    __slots__ = ("writes", "sequence", "epoch")
    WRITES_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    writes: _containers.RepeatedCompositeFieldContainer[Change]
    sequence: int
    epoch: int
    def __init__(self, writes: _Optional[_Iterable[_Union[Change, _Mapping]]] = ..., sequence: _Optional[int] = ..., epoch: _Optional[int] = ...) -> None: ...

class BackupHeader(_message.Message):
    __slots__ = ("format", "backup_id", "values")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    BACKUP_ID_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    format: int
    backup_id: str
    values: _containers.ScalarMap[str, bytes]
    def __init__(self, format: _Optional[int] = ..., backup_id: _Optional[str] = ..., values: _Optional[_Mapping[str, bytes]] = ...) -> None: ...
