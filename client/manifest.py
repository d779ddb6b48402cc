"""A table of images and product ids, as people and their tools export it. Catalogs and queries share it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from packshot.client import google_csv, shopify
from packshot.client.failed_rows import FAILURE
from packshot.client.images import full_path
from packshot.client.listings import CORNERS, Listing, to_row
from packshot.client.tables import Record, Table, read_table, spelling
from packshot.proto.errors import ManifestError
from packshot.proto.requests import Row
from packshot.proto.results import RowFailure

_REQUIRED = ("image", "product_id")
_OUR_COLUMNS = {spelling(name): name for name in (*_REQUIRED, *CORNERS, "relative_box")}


@dataclass(frozen=True)
class Manifest:
    entries: list[Row | RowFailure]  # each image, in file order
    fields: set[str]  # the metadata that it speaks of, if only by empty cells
    incomplete: str  # why it is not all that its writer has, if that shows


def read_manifest(
    path: Path, columns: Mapping[str, str] | None = None, *, allow_empty_id: bool = False
) -> Manifest:
    """Raises ManifestError if the file as a whole cannot be understood.

    `columns` maps our names, or new names for metadata, to the file's headers.
    """
    wanted = {_OUR_COLUMNS.get(spelling(name), name): header for name, header in (columns or {}).items()}

    def has_ours(headers: list[str]) -> bool:
        return {spelling(wanted.get(name, name)) for name in _REQUIRED} <= set(map(spelling, headers))

    table = read_table(
        path,
        lambda headers: has_ours(headers) or shopify.is_header(headers) or google_csv.is_header(headers),
        google_csv.implied_header,
    )
    if repeated := [header for header in table.headers if table.headers.count(header) > 1]:
        raise ManifestError(f"{path}: the column {repeated[0]!r} appears twice")
    fields: set[str] = set()
    if FAILURE in table.headers:  # it has our names, whatever the first source had
        listings = _listings(table, {name: name for name in _OUR_COLUMNS.values()})
    elif google_csv.is_header(table.headers):
        if wanted:
            raise ManifestError(f"{path}: Google's bulk CSV has fixed columns; leave out --column")
        listings, fields = google_csv.listings(table), set(google_csv.FIELDS)
    elif shopify.is_header(table.headers) and (wanted or not has_ours(table.headers)):
        if not shopify.agrees_with(wanted):
            raise ManifestError(f"{path}: a Shopify export's products are its handles; leave out --column")
        listings, fields = shopify.listings(_without_surplus(table)), set(shopify.fields(table.headers))
    elif table.records and not table.headers:
        raise ManifestError(f"{table.records[0].origin}: {table.records[0].problem}")
    else:
        chosen = _choose_headers(path, table, wanted)
        listings = _listings(_without_surplus(table), chosen)
        fields = (set(table.headers) - set(chosen.values())) | (set(chosen) - set(_OUR_COLUMNS.values()))
    folder = Path(full_path(path.parent))
    entries = [to_row(listing, folder, table.delimiter, allow_empty_id) for listing in listings]
    fields.update(*(entry.metadata for entry in entries if isinstance(entry, Row)))
    return Manifest(entries, fields, _incompleteness(path, table))


def _incompleteness(path: Path, table: Table) -> str:
    if FAILURE in table.headers:
        return f"{path} holds only the rows that failed"
    if record := table.cut_short_at():
        return f"{record.origin}: the file ends in the middle of this row"
    return ""


def _choose_headers(path: Path, table: Table, wanted: dict[str, str]) -> dict[str, str]:
    """The file's header for each of our columns that it has, and for each that the user named."""
    chosen: dict[str, str] = {}
    present = f"it has {', '.join(table.headers)[:300]}"
    for name, header in wanted.items():
        alike = [each for each in table.headers if spelling(each) == spelling(header)]
        if not alike:
            raise ManifestError(f"{path}: no column {header!r} to read as {name}; {present}")
        if header not in alike and len(alike) > 1:
            raise ManifestError(f"{path}: {header!r} could be the column {alike[0]!r} or {alike[1]!r}")
        chosen[name] = header if header in alike else alike[0]
    for header in table.headers:
        if header in chosen.values():
            continue
        if header in wanted and header not in _OUR_COLUMNS.values():
            raise ManifestError(f"{path}: cannot read {wanted[header]!r} as {header!r}, which it also has")
        if (ours := _OUR_COLUMNS.get(spelling(header))) is None or ours in wanted:
            continue
        if ours in chosen:
            raise ManifestError(
                f"{path}: the column {ours!r} appears twice, as {chosen[ours]!r} and {header!r}; "
                f"choose one with --column {ours}=HEADER"
            )
        chosen[ours] = header
    if missing := [name for name in _REQUIRED if name not in chosen]:
        options = " ".join(f"--column {name}=HEADER" for name in missing)
        raise ManifestError(
            f"{path}: no header with the columns image and product_id; {present}. Name yours with {options}"
        )
    if 0 < len(missing := [name for name in CORNERS if name not in chosen]) < 4:
        raise ManifestError(f"{path}: a box also needs the columns {', '.join(missing)}")
    return chosen


def _without_surplus(table: Table) -> Table:
    """A row with more cells than the header is shifted, and fails."""
    cause = (
        f"more cells than the header's {len(table.headers)}; quote values that contain {table.delimiter!r}"
    )
    records = [
        replace(record, problem=record.problem or cause) if any(record.surplus) else record
        for record in table.records
    ]
    return replace(table, records=records)


def _listings(table: Table, chosen: dict[str, str]) -> Iterator[Listing]:
    for record in table.records:
        listing = _listing(record, chosen)
        if isinstance(listing.image, list) and listing.image:
            for number, image in enumerate(listing.image, 1):
                yield replace(listing, origin=f"{listing.origin}, image {number}", image=image)
        else:
            yield listing


def _listing(record: Record, chosen: dict[str, str]) -> Listing:
    named = {name: record.cells[header] for name, header in chosen.items() if header in record.cells}
    ours = {name: named.pop(name, "") for name in _OUR_COLUMNS.values()}
    metadata = {
        header: cell for header, cell in record.cells.items() if header not in chosen.values()
    } | named
    problem, text = record.problem, record.text
    if isinstance(earlier := metadata.pop(FAILURE, None), dict) and earlier.get("needs_editing"):
        advice = 'correct the row and remove "needs_editing"'
        problem = f"{str(earlier.get('cause')).removesuffix(f'; {advice}')}; {advice}"
        text = earlier.get("text", "")
    if isinstance(metadata.get("metadata"), dict):
        nested = metadata.pop("metadata")
        if clashes := [key for key in nested if metadata.get(key, nested[key]) != nested[key]]:
            problem = f"{clashes[0]!r} has one value as a column and another inside metadata"
        metadata |= nested
    corners = tuple(ours[name] for name in CORNERS)
    return Listing(
        record.origin,
        ours["product_id"],
        ours["image"],
        metadata,
        corners,
        ours["relative_box"],
        problem,
        text,
        id_is_doubtful=record.may_be_shifted(chosen["product_id"]),
    )
