"""Shopify's product export: a product is the rows that share a handle, one for each variant or image."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from packshot.client.listings import BadRowError, Listing, number
from packshot.client.tables import Record, Table, spelling
from packshot.proto.results import Metadata

# The classic header, then the current ones. No other column is read: whoever searches sees the metadata,
# and the export also holds the cost price and the stock.
_HEADERS = {
    "product_id": ("Handle", "URL handle"),
    "image": ("Image Src", "Product image URL"),
    "variant_image": ("Variant Image", "Variant image URL"),
    "title": ("Title",),
    "vendor": ("Vendor",),
    "type": ("Type", "Custom Product Type"),
    "category": ("Product Category",),
    "status": ("Status",),
    "tags": ("Tags",),
    "price": ("Variant Price", "Price"),
    "sku": ("Variant SKU", "SKU"),
    "barcode": ("Variant Barcode", "Barcode", "Variant Barcodes"),
}
_NAMES = {spelling(header): name for name, headers in _HEADERS.items() for header in headers}


def is_header(headers: list[str]) -> bool:
    return {"product_id", "image"} <= {_NAMES.get(spelling(header)) for header in headers}


def agrees_with(columns: Mapping[str, str]) -> bool:
    return all(_NAMES.get(spelling(header)) == name for name, header in columns.items())


def fields(headers: list[str]) -> list[str]:
    """The metadata that a file with these headers speaks of."""
    names = (_NAMES.get(spelling(header)) for header in headers)
    return [name for name in names if name and name not in ("product_id", "image", "variant_image")]


def listings(table: Table) -> Iterator[Listing]:
    """Every image carries its product's metadata, which so arrives whichever of them fails."""
    names = {header: _NAMES[spelling(header)] for header in table.headers if spelling(header) in _NAMES}
    products: dict[str, list[tuple[Record, dict[str, str]]]] = defaultdict(list)
    for record in table.records:
        cells = {name: str(record.cells[header]) for header, name in names.items() if header in record.cells}
        handle = cells.get("product_id", "")
        if record.problem or not handle:  # without its text, which holds the cost price
            problem = record.problem or "the handle is empty"
            doubtful = any(record.may_be_shifted(header) for header in names if names[header] == "product_id")
            yield Listing(
                record.origin, handle, cells.get("image", ""), problem=problem, id_is_doubtful=doubtful
            )
        else:
            products[handle].append((record, cells))
    for handle, rows in products.items():
        origins: dict[str, str] = {}
        for record, cells in rows:
            origins.setdefault(cells.get("image", ""), record.origin)
            origins.setdefault(cells.get("variant_image", ""), f"{record.origin}, variant image")
        origins.pop("", None)
        metadata, problem = _metadata([cells for _, cells in rows], table.delimiter)
        for image, origin in origins.items():
            yield Listing(origin, handle, image, metadata, problem=problem)
        if not origins:
            yield Listing(rows[0][0].origin, handle, "", metadata, problem="the product has no image")


def _metadata(rows: list[dict[str, str]], delimiter: str) -> tuple[Metadata, str]:
    """With what is wrong in it, if anything."""

    def values(name: str) -> list[str]:
        return [row[name] for row in rows if name in row]

    singles = ("title", "vendor", "type", "category", "status")
    metadata: Metadata = {name: found[0] for name in singles if (found := values(name))}
    lists = {
        "tags": [tag.strip() for cell in values("tags") for tag in cell.split(",") if tag.strip()],
        # Shopify puts an apostrophe before digits, so that spreadsheets leave them alone.
        "sku": [cell.removeprefix("'") for cell in values("sku")],
        "barcode": [cell.removeprefix("'") for cell in values("barcode")],
    }
    metadata |= {name: list(dict.fromkeys(items)) for name, items in lists.items() if items}
    try:
        if prices := [number("the price", cell, delimiter) for cell in values("price")]:
            metadata["price"] = min(prices)
    except BadRowError as error:
        return metadata, str(error)
    return metadata, ""
