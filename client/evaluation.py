"""Accuracy and speed on photos whose answers are known."""

import math
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packshot.client.client import Client
from packshot.client.images import PathLike, read_image
from packshot.client.manifest import read_manifest
from packshot.client.output import count
from packshot.client.progress import Progress, advancing
from packshot.proto.errors import ImageError, ManifestError
from packshot.proto.fetching import is_remote
from packshot.proto.requests import Row
from packshot.proto.results import Box, RowFailure, SearchResult

_WARM_UP = 3  # untimed searches, which load the kernels and touch the index


@dataclass(frozen=True)
class Query:
    origin: str  # its first row
    image: str
    products: dict[str, list[Box]]  # what it shows, and where if that is known; empty: "no match" is right


@dataclass(frozen=True)
class Outcome:
    query: Query
    result: SearchResult
    ms: float  # file to result

    def right_within(self, top: int) -> bool:
        """Whatever the status."""
        return any(each.product_id in self.query.products for each in self.result.candidates[:top])

    @property
    def overlap(self) -> float | None:
        """IoU with the nearest labelled box, if the first candidate is right and its product has one."""
        if not self.right_within(1):
            return None
        first = self.result.candidates[0]
        labelled = self.query.products[first.product_id]
        return max((box_iou(first.box, box) if first.box else 0.0 for box in labelled), default=None)


@dataclass(frozen=True)
class Summary:
    """Shares run from 0 to 1. A figure is None when no photo counts towards it."""

    present: int  # photos of a product; the next five are shares of these
    top1: float | None
    top5: float | None
    right_matches: float | None  # "match", with the right product
    wrong_matches: float | None  # "match", with another
    ambiguous: float | None
    absent: int  # photos for which "no match" is right
    false_accepts: float | None  # the share of those answered "match" or "ambiguous"
    boxes: int  # photos with an overlap
    median_box_iou: float | None
    median_ms: float | None
    p95_ms: float | None


@dataclass(frozen=True)
class Evaluation:
    summary: Summary
    outcomes: list[Outcome]
    failures: list[RowFailure]  # these photos count in no figure
    unknown_products: list[str]  # labels that the catalog lacks; their photos count as missed


def evaluate(
    shop: Client,
    queries: PathLike | list[Query],
    progress: Progress = False,
    columns: Mapping[str, str] | None = None,
) -> Evaluation:
    """Search every photo of a queries file, or of a list from `read_queries`, one at a time."""
    failures: list[RowFailure] = []
    if not isinstance(queries, list):
        queries, failures = read_queries(queries, columns)
    labels = sorted({product_id for query in queries for product_id in query.products})
    unknown = [product_id for product_id in labels if shop.get(product_id) is None]
    outcomes: list[Outcome] = []
    with advancing(progress, len(queries)) as advance:
        for query in queries:
            try:
                if len(outcomes) < _WARM_UP:
                    _search(shop, query)
                outcomes.append(_search(shop, query))
            except ImageError as error:
                failures.append(RowFailure(query.origin, "", query.image, str(error)))
            advance(1)
    return Evaluation(summarise(outcomes), outcomes, failures, unknown)


def read_queries(
    path: PathLike, columns: Mapping[str, str] | None = None
) -> tuple[list[Query], list[RowFailure]]:
    """One query a photo, from all the rows that name it. A photo with a bad row is left out whole."""
    queries: dict[str, Query] = {}
    failures = []
    for row in read_manifest(Path(path), columns, allow_empty_id=True).entries:
        if isinstance(row, Row) and (is_remote(row.image) or row.relative_box):
            row = RowFailure(
                row.origin, row.product_id, row.image, "a query takes a file, and a box in pixels"
            )
        if isinstance(row, RowFailure):
            failures.append(row)
            continue
        query = queries.setdefault(row.image, Query(row.origin, row.image, {}))
        if row.product_id:
            query.products.setdefault(row.product_id, []).extend([row.box] if row.box else [])
    if not queries and not failures:
        raise ManifestError(f"{path}: no images found")
    spoilt = {failure.image for failure in failures}
    return [query for query in queries.values() if query.image not in spoilt], failures


def summarise(outcomes: Sequence[Outcome]) -> Summary:
    present = [each for each in outcomes if each.query.products]
    absent = [each for each in outcomes if not each.query.products]
    overlaps = [each.overlap for each in present if each.overlap is not None]
    times = sorted(each.ms for each in outcomes)
    return Summary(
        present=len(present),
        top1=_share([each.right_within(1) for each in present]),
        top5=_share([each.right_within(5) for each in present]),
        right_matches=_share([each.result.status == "match" and each.right_within(1) for each in present]),
        wrong_matches=_share(
            [each.result.status == "match" and not each.right_within(1) for each in present]
        ),
        ambiguous=_share([each.result.status == "ambiguous" for each in present]),
        absent=len(absent),
        false_accepts=_share([each.result.status != "no_match" for each in absent]),
        boxes=len(overlaps),
        median_box_iou=statistics.median(overlaps) if overlaps else None,
        median_ms=statistics.median(times) if times else None,
        p95_ms=times[math.ceil(0.95 * len(times)) - 1] if times else None,
    )


def summary_lines(summary: Summary) -> list[tuple[str, str, str]]:
    """For people: each figure's name, its value and a note."""
    share, ms = "{:.1%}", "{:.1f} ms"
    lines = [
        ("top-1", summary.top1, share, f"of {count(summary.present, 'photo')} of a product"),
        ("top-5", summary.top5, share, ""),
        ("right matches", summary.right_matches, share, 'answered "match", with the right product'),
        ("wrong matches", summary.wrong_matches, share, 'answered "match", with another'),
        ("ambiguous", summary.ambiguous, share, ""),
        ("false accepts", summary.false_accepts, share, f"of {count(summary.absent, 'photo')} of no product"),
        ("box overlap", summary.median_box_iou, "{:.2f}", f"median IoU on {count(summary.boxes, 'photo')}"),
        ("median time", summary.median_ms, ms, "file to result"),
        ("p95 time", summary.p95_ms, ms, ""),
    ]
    return [
        (name, "n/a" if value is None else style.format(value), note) for name, value, style, note in lines
    ]


def box_iou(a: Box, b: Box) -> float:
    """Intersection over union."""
    shared = _area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))
    return shared / (_area(a) + _area(b) - shared) if shared else 0.0


def _area(box: Box) -> float:
    return max(0.0, box[2] - box[0]) * max(0.0, box[3] - box[1])


def _share(flags: list[bool]) -> float | None:
    return sum(flags) / len(flags) if flags else None


def _search(shop: Client, query: Query) -> Outcome:
    started = time.perf_counter()
    result = shop.search(read_image(query.image), top=5)
    return Outcome(query, result, 1000 * (time.perf_counter() - started))
