"""CSV, TSV, JSON Lines and Parquet files as one kind of table. What the columns mean is decided elsewhere."""

import csv
import datetime
import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from packshot.proto.errors import ManifestError

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # lines; titles and notes may come before it
_LONGEST_CELL = 1 << 30  # a description may have pictures embedded in it

# The headers of a kind of file that has none, given a line's cells and those of the lines above; or [].
ImpliedHeader = Callable[[list[str], list[list[str]]], list[str]]


@dataclass(frozen=True)
class Record:
    origin: str  # see RowFailure.origin
    cells: dict[str, Any]  # JSON values by header, without the empty ones
    surplus: list[str] = field(default_factory=list)  # cells beyond the header
    problem: str = ""  # why the cells cannot be trusted
    text: str = ""  # as it stands in the file
    width: int = 0  # its cells in delimited text, with the empty ones

    def may_be_shifted(self, header: str) -> bool:
        """With too many cells, only the first is surely under its own header."""
        return any(self.surplus) and header != next(iter(self.cells), None)


@dataclass(frozen=True)
class Table:
    headers: list[str]
    records: list[Record]
    delimiter: str = ""  # empty for JSON Lines and Parquet
    ends_its_line: bool = True

    def cut_short_at(self) -> Record | None:
        """The row within which the file ends: in an open quotation, or with fewer cells than any other."""
        if self.ends_its_line or not self.records:
            return None
        *others, last = self.records
        is_short = others and last.width < min(len(self.headers), *(each.width for each in others))
        unclosed = (each for each in self.records if "unexpected end of data" in each.problem)
        return next(unclosed, last if is_short else None)


def spelling(header: str) -> str:
    """The same for `Product ID`, `product_id` and `PRODUCT-ID`."""
    return re.sub(r"[\W_]", "", header).casefold() or header


def read_table(path: Path, is_header: Callable[[list[str]], bool], implied_header: ImpliedHeader) -> Table:
    """The format is known by the content.

    Delimited text starts at the first line that `is_header`, or that has an `implied_header`; that line
    also settles the delimiter. If there is none, the table has the likeliest headers and no records.
    """
    try:
        with path.open("rb") as binary:
            if binary.read(4) == b"PAR1":
                return _parquet(path)
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = file.readlines()
    except OSError as error:
        raise ManifestError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ManifestError(f'{path}: not UTF-8 text; save it as "CSV UTF-8"') from error
    first = next((line.strip() for line in lines if line.strip()), "")
    if not first:
        raise ManifestError(f"{path}: the file is empty")
    if first == "{" or re.match(r"\[\s*(\{|$)", first):
        raise ManifestError(f"{path}: a JSON document; write it as JSON Lines, with one object on each line")
    if re.match(r'\{\s*"', first) or path.suffix.lower() in (".jsonl", ".ndjson"):
        return _json_lines(path, lines)
    table = _delimited(path, lines, is_header, implied_header)
    return replace(table, ends_its_line=lines[-1].endswith(("\r", "\n")))


def _delimited(
    path: Path, lines: list[str], is_header: Callable[[list[str]], bool], implied_header: ImpliedHeader
) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    likeliest: list[str] = []
    passed: dict[str, list[list[str]]] = {delimiter: [] for delimiter in _DELIMITERS}
    for number in range(min(len(lines), _HEADER_WITHIN)):
        for delimiter in _DELIMITERS:
            cells = _leniently(lines[number : number + _HEADER_WITHIN], delimiter)  # a header may be wrapped
            if is_header(headers := _headers(cells)):
                return Table(headers, list(_records(path, lines, number, delimiter, headers)), delimiter)
            if implied := implied_header(cells, passed[delimiter]):
                # A line above is a title if it has one cell, and otherwise a row with a mistake in it.
                above = _records(path, lines[:number], 0, delimiter, implied)
                records = [record for record in above if len(record.cells) > 1]
                return Table(
                    implied, [*records, *_records(path, lines, number, delimiter, implied)], delimiter
                )
            passed[delimiter].append(cells)
            likeliest = max(likeliest, headers, key=len)
    return Table(likeliest, [])


def _headers(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells = cells[:-1]
    return [cell or f"column {number}" for number, cell in enumerate(cells, 1)]


def _leniently(lines: list[str], delimiter: str) -> list[str]:
    """The first row."""
    return [cell.strip() for cell in next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))]


def _records(
    path: Path, lines: list[str], start: int, delimiter: str, headers: list[str]
) -> Iterator[Record]:
    """After a broken quotation, reading resumes on the next line, so that it swallows no good rows."""

    def record(cells: list[str], end: int, problem: str = "") -> Record:
        named = {header: cell for header, cell in zip(headers, cells, strict=False) if cell}
        text = "".join(lines[start:end]).rstrip("\r\n")
        return Record(f"{path}, line {start + 1}", named, cells[len(headers) :], problem, text, len(cells))

    while start < len(lines):
        first, rest = start, (lines[i] for i in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for untrimmed in reader:
                cells = [cell.strip() for cell in untrimmed]
                if any(cells) and _headers(cells) != headers:  # exports that were joined repeat the header
                    yield record(cells, first + reader.line_num)
                start = first + reader.line_num
        except csv.Error as error:
            cells = _leniently([lines[start]], delimiter)
            opened = lines[start].count('"') % 2  # then the last cell has swallowed the rest of the line
            problem = f"not valid CSV ({error}); check its quotation marks"
            yield record(cells[:-1] if opened else cells, start + 1, problem)
            start += 1


def _json_lines(path: Path, lines: list[str]) -> Table:
    headers: dict[str, None] = {}
    records = []
    for number, line in enumerate(map(str.strip, lines), 1):
        origin = f"{path}, line {number}"
        try:
            values = json.loads(line or "{}", object_pairs_hook=_without_repeats)
            if not isinstance(values, dict):
                raise ValueError("it is not an object")
            records.append(_typed_record(origin, values, line))
            headers |= dict.fromkeys(values)
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg}: column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            records.append(Record(origin, {}, problem=f"not a row of JSON Lines ({cause})", text=line))
    return Table(list(headers), [record for record in records if record.cells or record.problem])


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(values := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {max(keys, key=keys.count)!r} appears twice")
    return values


def _parquet(path: Path) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as file:
            table = pyarrow.parquet.ParquetFile(file).read()
        table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
        rows = table.to_pylist(maps_as_pydicts="strict")
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise ManifestError(f"{path}: not a readable Parquet file ({error})") from error
    records = [_typed_record(f"{path}, row {number}", row) for number, row in enumerate(rows, 1)]
    return Table(table.column_names, [record for record in records if record.cells or record.problem])


def _typed_record(origin: str, values: dict[str, Any], text: str = "") -> Record:
    cells, problem = {}, ""
    for header, value in values.items():
        try:
            if (cell := _json_value(value)) not in (None, ""):
                cells[header] = cell
        except UnicodeDecodeError:
            problem = f"the column {header!r} holds binary data; leave it out of the file"
    return Record(origin, cells, problem=problem, text=text)


def _json_value(value: Any) -> Any:
    match value:
        case float():
            return value if math.isfinite(value) else None  # pandas writes NaN for an empty cell
        case None | str() | int():
            return value
        case Decimal():
            return int(value) if value.as_tuple().exponent == 0 else float(value)
        case list() | tuple():
            return [_json_value(item) for item in value]
        case dict():
            return {str(key): _json_value(item) for key, item in value.items()}
        case bytes():
            return value.decode()
        case datetime.date() | datetime.time():
            return value.isoformat()
        case _:
            return str(value)
