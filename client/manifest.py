"""A CSV of images and product ids, as people and spreadsheets save it. Catalogs and queries share it."""

import csv
import math
import re
from collections.abc import Iterator
from pathlib import Path

from packshot.client.images import check_image_file, full_path
from packshot.proto.errors import ImageError, ManifestError
from packshot.proto.requests import Row
from packshot.proto.results import Box, RowFailure

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # lines; titles and notes may come before it
_CORNERS = ("x1", "y1", "x2", "y2")
_OUR_COLUMNS = {name.replace("_", ""): name for name in ("image", "product_id", *_CORNERS)}


class _BadRowError(Exception):
    """Fails one row only."""


def read_manifest(path: Path, *, allow_empty_id: bool = False) -> Iterator[Row | RowFailure]:
    """Each row in file order. Raises ManifestError if the file as a whole cannot be understood."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = file.readlines()
    except OSError as error:
        raise ManifestError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ManifestError(f'{path}: not UTF-8 text; save it as "CSV UTF-8"') from error
    header_line, delimiter, columns = _find_header(path, lines)
    folder = Path(full_path(path.parent))
    for line, cells in _records(lines, header_line, delimiter):
        origin = f"{path}, line {line}"
        if isinstance(cells, csv.Error):
            yield RowFailure(origin, "", "", f"not valid CSV ({cells}); check its quotation marks")
            continue
        if not any(cells) or _column_names(cells) == columns:  # exports that were joined repeat the header
            continue
        values = {column: cell for column, cell in zip(columns, cells, strict=False) if cell}
        product_id, written = values.pop("product_id", ""), values.pop("image", "")
        image = full_path(folder / written.replace("\\", "/")) if written else ""  # as typed on Windows, too
        corners = [values.pop(corner, "") for corner in _CORNERS]
        try:
            if any(cells[len(columns) :]):
                raise _BadRowError(
                    f"more cells than the header's {len(columns)}; quote values that contain {delimiter!r}"
                )
            _check_id(product_id, allow_empty_id)
            _check_image(written, image)
            yield Row(origin, product_id, image, _box(corners, delimiter), dict(values))
        except (_BadRowError, ImageError) as error:
            yield RowFailure(origin, product_id, image, str(error))


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header is the first line that has our two columns, and it settles the delimiter."""
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for delimiter in _DELIMITERS:
            _, cells = next(_records([line], 0, delimiter))
            columns = [] if isinstance(cells, csv.Error) else _column_names(cells)
            if "image" not in columns or "product_id" not in columns:
                continue
            if repeated := [name for name in columns if columns.count(name) > 1]:
                raise ManifestError(f"{path}, line {number}: the column {repeated[0]!r} appears twice")
            if 0 < len(missing := [name for name in _CORNERS if name not in columns]) < 4:
                raise ManifestError(
                    f"{path}, line {number}: a box also needs the columns {', '.join(missing)}"
                )
            return number, delimiter, columns
    first = next((line.strip() for line in lines if line.strip()), None)
    found = "the file is empty" if first is None else f"it begins with {first[:80]!r}"
    raise ManifestError(f"{path}: no header with the columns image and product_id; {found}")


def _column_names(cells: list[str]) -> list[str]:
    """Ours in their standard spelling, and the others as written."""
    while cells and not cells[-1]:
        cells = cells[:-1]
    return [
        _OUR_COLUMNS.get(re.sub(r"[\W_]", "", cell).lower(), cell or f"column {number}")
        for number, cell in enumerate(cells, 1)
    ]


def _records(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str] | csv.Error]]:
    """The line number and trimmed cells of each record from `lines[start]` on.

    After a broken quotation, reading resumes on the next line, so that it swallows no good rows.
    """
    while start < len(lines):
        rest = (lines[i] for i in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        used = 0
        try:
            for cells in reader:
                yield start + used + 1, [cell.strip() for cell in cells]
                used = reader.line_num
            return
        except csv.Error as error:
            yield start + used + 1, error
            start += used + 1


def _check_id(product_id: str, allow_empty: bool) -> None:
    if not product_id and not allow_empty:
        raise _BadRowError("product_id is empty")
    if re.fullmatch(r"\d([.,]\d+)?E\+\d+", product_id):  # different barcodes would become one product
        raise _BadRowError(
            f"product_id {product_id} is a number that a spreadsheet rounded; format the column as text"
        )


def _check_image(written: str, image: str) -> None:
    if not written:
        raise _BadRowError("image is empty")
    if re.match(r"\w{2,}://", written):
        raise _BadRowError(f"image must be a file, not a URL: {written}")
    check_image_file(Path(image))


def _box(cells: list[str], delimiter: str) -> Box | None:
    if not any(cells):
        return None
    x1, y1, x2, y2 = (_pixel(name, cell, delimiter) for name, cell in zip(_CORNERS, cells, strict=True))
    if x2 <= x1 or y2 <= y1:
        raise _BadRowError(f"the box {x1:g}, {y1:g}, {x2:g}, {y2:g} is empty: it needs x1 < x2 and y1 < y2")
    return x1, y1, x2, y2


def _pixel(column: str, cell: str, delimiter: str) -> float:
    if not cell:
        raise _BadRowError(f"{column} is empty: a box needs all of x1, y1, x2, y2")
    # Where spreadsheets write semicolons, a point groups thousands.
    if re.fullmatch(r"[1-9]\d?[.,]\d{3}" if delimiter == ";" else r"[1-9]\d?,\d{3}", cell):
        raise _BadRowError(f"{column} is ambiguous: write {cell} in whole pixels, with no separator")
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise _BadRowError(f"{column} is not a number: {cell!r}")
    return value
