"""A row of any kind of manifest, before and after it is checked."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packshot.client.images import check_image_file, full_path
from packshot.proto.amounts import AmbiguousNumberError, number_in
from packshot.proto.errors import ImageError
from packshot.proto.fetching import check_scheme, is_remote
from packshot.proto.requests import Row
from packshot.proto.results import Box, Metadata, RowFailure

CORNERS = ("x1", "y1", "x2", "y2")
_EXPONENT = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d\d?)?")  # as programs write numbers: 40., 1e-05
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+")


class BadRowError(Exception):
    """Fails one row only."""


@dataclass(frozen=True)
class Listing:
    """What a manifest says of one image. The values are JSON values as written, and "" where missing."""

    origin: str
    product_id: Any
    image: Any
    metadata: Metadata = field(default_factory=dict)
    corners: tuple[Any, ...] = ("", "", "", "")
    relative_box: Any = False
    problem: str = ""  # its reader has already found it to be wrong
    text: str = ""  # with a problem: the row as it stands in the file
    id_is_doubtful: bool = False  # with a problem: the id may be another column's cell


class FailedListing(RowFailure):
    """Keeps all that the row said, for the file of failed rows. Its id is the real one, or empty."""

    def __init__(self, origin: str, product_id: str, image: str, cause: str, listing: Listing) -> None:
        super().__init__(origin, product_id, image, cause)
        self.listing = listing


def to_row(listing: Listing, folder: Path, delimiter: str, allow_empty_id: bool) -> Row | RowFailure:
    """Relative paths start at `folder`. The file's `delimiter` tells how its numbers are written."""
    product_id, image = _id_text(listing.product_id), _location(listing.image, folder)
    try:
        if listing.problem:
            raise BadRowError(listing.problem)
        _check_id(listing.product_id, product_id, allow_empty_id)
        _check_image(listing.image, image)
        box = _box(listing.corners, delimiter)
        relative = _is_relative(listing.relative_box, box)
    except (BadRowError, ImageError) as error:
        known_id = "" if listing.id_is_doubtful or _ROUNDED.fullmatch(product_id) else product_id
        return FailedListing(listing.origin, known_id, image, str(error), listing)
    return Row(listing.origin, product_id, image, box, listing.metadata, relative_box=relative)


def number(column: str, cell: Any, delimiter: str) -> float:
    if type(cell) is float:
        return cell
    try:
        # Where spreadsheets write semicolons, a point groups thousands.
        value = number_in(str(cell), points_may_group=delimiter == ";")
    except AmbiguousNumberError:
        advice = f"write {cell} with no separator, or with two decimals"
        raise BadRowError(f"{column} is ambiguous: {advice}") from None
    if value is None and not _EXPONENT.fullmatch(str(cell)):
        raise BadRowError(f"{column} is not a number: {cell!r}")
    return float(cell if value is None else value)


def _id_text(value: Any) -> str:
    """Empty if it cannot be told. pandas stores whole numbers as floats when a column has gaps."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value) if type(value) in (str, int) else ""


def _check_id(written: Any, product_id: str, allow_empty: bool) -> None:
    if written != "" and not product_id:
        raise BadRowError(f"product_id must be text or an exact whole number, not {written!r}")
    if not product_id and not allow_empty:
        raise BadRowError("product_id is empty")
    if _ROUNDED.fullmatch(product_id):  # different barcodes would become one product
        raise BadRowError(
            f"product_id {product_id} is a number that a spreadsheet rounded; format the column as text"
        )


def _location(written: Any, folder: Path) -> str:
    if not isinstance(written, str) or not written:
        return ""
    if is_remote(written):
        return written
    return full_path(written if written.startswith("/") else f"{folder}/" + written.replace("\\", "/"))


def _check_image(written: Any, image: str) -> None:
    if not image:
        raise BadRowError("image is empty" if written in ("", []) else "image must be a path or URL, as text")
    if is_remote(image):
        check_scheme(image)
    else:
        check_image_file(image)


def _box(cells: tuple[Any, ...], delimiter: str) -> Box | None:
    if all(cell == "" for cell in cells):
        return None
    if "" in cells:
        raise BadRowError(f"{CORNERS[cells.index('')]} is empty: a box needs all of x1, y1, x2, y2")
    x1, y1, x2, y2 = (number(name, cell, delimiter) for name, cell in zip(CORNERS, cells, strict=True))
    if x2 <= x1 or y2 <= y1:
        raise BadRowError(f"the box {x1:g}, {y1:g}, {x2:g}, {y2:g} is empty: it needs x1 < x2 and y1 < y2")
    return x1, y1, x2, y2


def _is_relative(cell: Any, box: Box | None) -> bool:
    if (word := str(cell).lower()) not in ("", "false", "0", "true", "1"):
        raise BadRowError(f"relative_box must be true or false, not {cell!r}")
    if box is None or word not in ("true", "1"):
        return False
    if min(box) < 0 or max(box) > 1:
        raise BadRowError("a relative box must lie between 0 and 1")
    return True
