"""What the coordinator accepts from callers."""

import json

from packshot.proto.errors import InvalidArgumentError
from packshot.proto.requests import SearchOptions
from packshot.proto.results import Metadata

MAX_ID_BYTES = 256
MAX_METADATA_BYTES = 1 << 20
MAX_TOP = 1000


def check_product_id(product_id: object) -> None:
    if not isinstance(product_id, str) or not product_id.strip():
        raise InvalidArgumentError(f"a product id must be text that is not blank, not {product_id!r}")
    try:
        length = len(product_id.encode())
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"the product id {product_id!r} is not valid Unicode") from error
    if length > MAX_ID_BYTES:
        raise InvalidArgumentError(f"a product id takes at most {MAX_ID_BYTES} bytes, not {length}")


def check_metadata(metadata: Metadata) -> None:
    """Only what comes back from JSON unchanged, so that every interface returns what was stored."""
    if not isinstance(metadata, dict):
        raise InvalidArgumentError(f"metadata must be a dict, not {type(metadata).__name__}")
    try:
        text = json.dumps(metadata, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"metadata must hold JSON values only: {error}") from error
    if len(text) > MAX_METADATA_BYTES:
        raise InvalidArgumentError(f"metadata takes at most {MAX_METADATA_BYTES} bytes, not {len(text)}")
    if json.loads(text) != metadata:
        raise InvalidArgumentError("metadata must hold JSON values only: text keys, and lists for tuples")


def check_options(options: SearchOptions) -> None:
    if not (isinstance(options.top, int) and 1 <= options.top <= MAX_TOP):
        raise InvalidArgumentError(f"top must be a whole number from 1 to {MAX_TOP}, not {options.top!r}")
