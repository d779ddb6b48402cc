"""What has left an export, and whether so much has that the export is probably cut short."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from packshot.client.output import count
from packshot.client.sources import Export
from packshot.cluster.consignment import source_names
from packshot.proto.errors import SyncRefusedError
from packshot.proto.naming import boxed_source, valid_text
from packshot.proto.requests import Removal, Row
from packshot.proto.results import Product, RowFailure


def departed(export: Export, products: Iterable[Product], max_removal: float) -> list[str]:
    """The products that no row names. Raises SyncRefusedError if the export seems to be only a part."""
    if export.incomplete and max_removal < 1:
        raise _refusal(export.incomplete[0])
    listed = _by_product(export.entries)
    gone: list[str] = []
    all_products = all_images = lost_images = 0
    for product in products:
        entries = listed.get(product.product_id, [])
        all_products, all_images = all_products + 1, all_images + len(product.images)
        lost_images += max(0, len(product.images) - len(entries))
        if not entries:
            gone.append(product.product_id)
    for lost, total, noun in ((len(gone), all_products, "product"), (lost_images, all_images, "image")):
        if lost > max(max_removal * total, 1 if max_removal else 0):
            share = f"{lost:,} of the catalog's {count(total, noun)} ({lost / total:.0%})"
            raise _refusal(f"the sync would remove {share}")
    return gone


def _refusal(cause: str) -> SyncRefusedError:
    return SyncRefusedError(
        f"{cause}, so nothing was changed. Ingest it without sync or, if it is the whole catalog, "
        "with --max-removal 1 (max_removal=1 in Python)"
    )


def may_hide_a_product(failures: Iterable[RowFailure]) -> bool:
    """A row whose id cannot be read may be the only one of any product."""
    return any(not failure.product_id for failure in failures)


def trimmings(
    export: Export, products: Iterable[Product], failures: Sequence[RowFailure]
) -> Iterator[Removal]:
    """The images and fields that loaded products no longer list. One with a failed row keeps everything."""
    listed, spared = _by_product(export.entries), {failure.product_id for failure in failures}
    for product in products:
        rows = [entry for entry in listed.get(product.product_id, []) if isinstance(entry, Row)]
        if not rows or product.product_id in spared:
            continue
        sources = {boxed_source(name, row.box) for row, name in zip(rows, source_names(rows), strict=True)}
        images = [each.image_id for each in product.images if valid_text(each.source) not in sources]
        if len(images) == len(product.images):  # another writer has replaced them, or this is a dry run
            images = images[len(rows) :]
        spoken_of = export.fields.get(product.product_id, set()) & product.metadata.keys()
        emptied = spoken_of.difference(*(row.metadata for row in rows))
        if images or emptied:
            yield Removal(product.product_id, images=images, fields=sorted(emptied))


def _by_product(entries: Iterable[Row | RowFailure]) -> dict[str, list[Row | RowFailure]]:
    listed = defaultdict(list)
    for entry in entries:
        listed[entry.product_id].append(entry)
    return listed
