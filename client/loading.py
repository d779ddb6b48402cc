"""One ingestion from end to end: the sync's guard, the rows, the removals and the file of failed rows."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packshot.client import sync
from packshot.client.failed_rows import check_failed_rows_path, write_failed_rows
from packshot.client.paging import each_product
from packshot.client.progress import Progress, advancing
from packshot.client.sources import Export, read_export
from packshot.proto.errors import CatalogNotFoundError, InvalidArgumentError
from packshot.proto.fetching import without_credentials
from packshot.proto.requests import MAX_PAGE, Removal, Row, Service
from packshot.proto.results import IngestReport, Product, RowFailure


@dataclass(frozen=True)
class LoadOptions:
    """See `Client.ingest`."""

    progress: Progress
    columns: Mapping[str, str] | None
    sync: bool
    max_removal: float
    dry_run: bool
    failed: Path | None


def load(
    service: Service, sources: Sequence[Path], catalog: Path | None, options: LoadOptions
) -> IngestReport:
    """`catalog` is the folder of an embedded one."""
    started = time.perf_counter()
    _check(sources, options)
    export = read_export(sources, catalog, options.columns)
    gone = sync.departed(export, _products(service), options.max_removal) if options.sync else []
    report = _load_rows(service, export, options)
    if options.failed:
        write_failed_rows(options.failed, report.failures, export.entries)
    if options.sync and not sync.may_hide_a_product(report.failures):
        trimmings = list(sync.trimmings(export, _products(service), report.failures))
        removals = [Removal(product_id, whole=True) for product_id in gone] + trimmings
        if not options.dry_run:
            for first in range(0, len(removals), MAX_PAGE):
                service.prune(removals[first : first + MAX_PAGE])
        report = replace(report, removed=gone, trimmed=len(trimmings))
    return replace(report, seconds=time.perf_counter() - started)


def _check(sources: Sequence[Path], options: LoadOptions) -> None:
    if not (isinstance(options.max_removal, int | float) and 0 <= options.max_removal <= 1):
        raise InvalidArgumentError(f"max_removal is a share from 0 to 1, not {options.max_removal!r}")
    columns = {} if options.columns is None else options.columns
    if not isinstance(columns, Mapping) or not all(
        isinstance(s, str) for pair in columns.items() for s in pair
    ):
        raise InvalidArgumentError(f"columns maps our names to a manifest's headers, not {columns!r}")
    if options.failed:
        check_failed_rows_path(options.failed)


def _load_rows(service: Service, export: Export, options: LoadOptions) -> IngestReport:
    """Its failures include the rows that could not even be read, all in the sources' order."""
    rows = [entry for entry in export.entries if isinstance(entry, Row)]
    report = IngestReport(0, 0, [], 0)
    if rows:
        with advancing(options.progress, len(rows)) as advance:
            if options.dry_run:
                from packshot.cluster.rehearsal import rehearse

                report = rehearse(rows, lambda product_id: _product(service, product_id), advance)
            else:
                report = service.ingest(rows, advance)
    unread = [
        RowFailure(entry.origin, entry.product_id, without_credentials(entry.image), entry.cause)
        for entry in export.entries
        if isinstance(entry, RowFailure)
    ]
    place = {entry.origin: number for number, entry in enumerate(export.entries)}
    return replace(report, failures=sorted(unread + report.failures, key=lambda each: place[each.origin]))


# A catalog that is yet to be made has no products.


def _products(service: Service) -> Iterator[Product]:
    with suppress(CatalogNotFoundError):
        yield from each_product(service)


def _product(service: Service, product_id: str) -> Product | None:
    with suppress(CatalogNotFoundError):
        return service.get(product_id)
    return None
