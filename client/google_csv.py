"""The bulk import CSV of Google's Vision API Product Search: eight fixed columns, and no header."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from packshot.client.listings import BadRowError, Listing, number
from packshot.client.tables import Record, Table, spelling
from packshot.proto.results import Metadata

_HEADERS = [
    *("image-uri", "image-id", "product-set-id", "product-id"),
    *("product-category", "product-display-name", "labels", "bounding-poly"),
]
FIELDS = ("product_set_id", "product_category", "product_display_name")  # metadata, besides the labels
_CATEGORY = re.compile(r"(homegoods|apparel|toys|packagedgoods|general)(-v\d)?", re.IGNORECASE)
_LOCATION = re.compile(r"://|\.\w{3,4}$")  # a URL or a file's name


def is_header(headers: list[str]) -> bool:
    """People add one, and may leave out the optional columns at the end."""
    return len(headers) >= 5 and list(map(spelling, headers)) == list(map(spelling, _HEADERS[: len(headers)]))


def implied_header(cells: list[str], above: list[list[str]]) -> list[str]:
    """The headers if this is a row of such a file, which its product category gives away.

    Any shop may have a category "Toys", so without Google's version number it counts only under no header.
    """
    category = _CATEGORY.fullmatch(cells[4]) if len(cells) >= 5 else None
    headed = any(len(line) >= 5 and line[4] and not _LOCATION.search(line[0]) for line in above)
    return _HEADERS if category and (category[2] or not headed) else []


def listings(table: Table) -> Iterator[Listing]:
    """A product joins several sets by repeating a row. As at Google, its first row's labels count."""
    names = dict(zip(table.headers, _HEADERS, strict=False))
    found: list[Listing] = []
    products: dict[str, Metadata] = defaultdict(dict)
    sets: dict[str, dict[str, None]] = defaultdict(dict)
    for record in table.records:
        cells = {names[header]: str(cell) for header, cell in record.cells.items()}
        found.append(listing := _listing(record, cells, table.delimiter))
        products[listing.product_id] = listing.metadata | products[listing.product_id]
        if "product-set-id" in cells and not record.problem:
            sets[listing.product_id][cells["product-set-id"]] = None
    seen = set()
    for listing in found:
        identity = (listing.product_id, listing.image, listing.corners)
        if listing.problem or identity not in seen:
            metadata = dict(products[listing.product_id] if listing.product_id else listing.metadata)
            if members := list(sets[listing.product_id]):
                metadata["product_set_id"] = _one_or_list(members)
            yield replace(listing, metadata=metadata)
        if not listing.problem:
            seen.add(identity)


def _listing(record: Record, cells: dict[str, str], delimiter: str) -> Listing:
    listing = Listing(record.origin, cells.get("product-id", ""), cells.get("image-uri", ""))
    category = cells.get("product-category", "")
    if record.problem or not _CATEGORY.fullmatch(category):  # a sign that the cells are shifted
        problem = record.problem or f"product-category is {category!r}, and not one such as general-v1"
        doubtful = not _CATEGORY.fullmatch(category)
        return replace(listing, problem=problem, text=record.text, id_is_doubtful=doubtful)
    try:
        described = {
            name.replace("-", "_"): cells[name]
            for name in ("product-category", "product-display-name")
            if name in cells
        }
        listing = replace(listing, metadata=_labels(cells.get("labels", "")) | described)
        # A polygon is one quoted cell, or runs on over the rest of the line.
        polygon = [cell for cell in (cells.get("bounding-poly", ""), *record.surplus) if cell]
        return _with_box(listing, polygon[0].split(",") if len(polygon) == 1 else polygon, delimiter)
    except BadRowError as error:
        return replace(listing, problem=str(error), text=record.text)


def _labels(cell: str) -> Metadata:
    labels = defaultdict(list)
    for label in filter(str.strip, cell.split(",")):
        key, equals, value = (part.strip() for part in label.partition("="))
        if not (key and equals):
            raise BadRowError(f"the label {label.strip()!r} is not of the form key=value")
        labels[key].append(value)
    return {key: _one_or_list(values) for key, values in labels.items()}


def _one_or_list(values: list[str]) -> str | list[str]:
    return values[0] if len(values) == 1 else values


def _with_box(listing: Listing, polygon: list[str], delimiter: str) -> Listing:
    """The box around the polygon's x, y pairs."""
    if not polygon:
        return listing
    values = [number("bounding-poly", cell.strip(), delimiter) for cell in polygon]
    if len(values) < 4 or len(values) % 2:
        raise BadRowError(f"bounding-poly needs two or more x, y pairs, not {len(values)} numbers")
    relative = max(values) <= 1
    if not relative and any(0 < value < 1 for value in values):
        raise BadRowError("bounding-poly is ambiguous: it mixes fractions and pixels")
    xs, ys = values[::2], values[1::2]
    return replace(listing, corners=(min(xs), min(ys), max(xs), max(ys)), relative_box=relative)
