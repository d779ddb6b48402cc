"""What the coordinator accepts from callers."""

import json
import math
import os
from numbers import Real
from typing import Any, get_args

from packshot.proto.errors import InvalidArgumentError
from packshot.proto.filters import Filter, parse_filter
from packshot.proto.requests import (
    MAX_METADATA_BYTES,
    MAX_PAGE,
    CatalogOptions,
    Kernel,
    Method,
    SearchOptions,
)
from packshot.proto.results import Metadata

MAX_ID_BYTES = 256
MAX_METADATA_DEPTH = 32  # lists and objects within each other; those who read it back use recursion
MAX_TOP = 1000
MAX_REGIONS = 200
MAX_SHARDS = 256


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
        unchanged = len(text) > MAX_METADATA_BYTES or json.loads(text) == metadata
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"metadata must hold JSON values only: {error}") from error
    if len(text) > MAX_METADATA_BYTES:
        raise InvalidArgumentError(f"metadata takes at most {MAX_METADATA_BYTES} bytes, not {len(text)}")
    if not unchanged:
        raise InvalidArgumentError("metadata must hold JSON values only: text keys, and lists for tuples")
    level: list[Any] = [metadata]
    for _ in range(MAX_METADATA_DEPTH):
        held = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [item for items in held for item in items if isinstance(item, dict | list)]):
            return
    raise InvalidArgumentError(f"metadata is nested at most {MAX_METADATA_DEPTH} deep")


def check_page(after: str | None, limit: int, filter: Filter | None) -> None:
    if after is not None:
        check_product_id(after)
    if not (isinstance(limit, int) and 1 <= limit <= MAX_PAGE):
        raise InvalidArgumentError(f"limit must be a whole number from 1 to {MAX_PAGE}, not {limit!r}")
    if filter is not None:
        parse_filter(filter)


def check_options(options: SearchOptions) -> None:
    if options.filter is not None:
        parse_filter(options.filter)
    if not (isinstance(options.top, int) and 1 <= options.top <= MAX_TOP):
        raise InvalidArgumentError(f"top must be a whole number from 1 to {MAX_TOP}, not {options.top!r}")
    for name, choices in (("method", get_args(Method)), ("kernel", get_args(Kernel))):
        if (choice := getattr(options, name)) not in choices:
            raise InvalidArgumentError(f"{name} must be one of {', '.join(choices)}, not {choice!r}")
    if not (isinstance(options.regions, int) and 0 <= options.regions <= MAX_REGIONS):
        raise InvalidArgumentError(
            f"regions must be a whole number from 0 to {MAX_REGIONS}, not {options.regions!r}"
        )
    if not (isinstance(options.theta, int | float) and 0 < options.theta < math.inf):
        raise InvalidArgumentError(f"theta must be a number above 0, not {options.theta!r}")
    if options.region is not None and not _is_box(options.region):
        raise InvalidArgumentError(f"region must be four numbers, x1, y1, x2, y2, not {options.region!r}")
    if options.method != "auto" and (options.all_objects or options.region is not None):
        raise InvalidArgumentError(f"all_objects and region need the method 'auto', not {options.method!r}")
    if options.method != "regional":
        for name in ("verify", "kernel", "regions", "theta"):
            if getattr(options, name) != getattr(SearchOptions, name):
                raise InvalidArgumentError(f"{name} needs the method 'regional', not {options.method!r}")


def check_shards(shards: object) -> None:
    if not (isinstance(shards, int) and 1 <= shards <= MAX_SHARDS):
        raise InvalidArgumentError(f"shards must be a whole number from 1 to {MAX_SHARDS}, not {shards!r}")


def check_catalog_options(options: CatalogOptions) -> None:
    if options.shards is not None:
        check_shards(options.shards)
    if options.model is not None and not (isinstance(options.model, str) and options.model.strip()):
        raise InvalidArgumentError(
            f"model must be a Hugging Face name, a folder or 'none', not {options.model!r}"
        )
    if not isinstance(options.vocabulary, str | os.PathLike | None):
        raise InvalidArgumentError(f"vocabulary must be a file's path, not {options.vocabulary!r}")


def _is_box(box: object) -> bool:
    edges = box if isinstance(box, tuple | list) else ()
    return len(edges) == 4 and all(isinstance(edge, Real) and math.isfinite(edge) for edge in edges)
