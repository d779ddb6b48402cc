"""The coordinator's part of a filter: whether the catalog can answer it, and shards that apply it."""

from dataclasses import replace
from typing import Any, cast

from packshot.cluster.shard_set import ShardSet
from packshot.proto.calls import current_call
from packshot.proto.errors import InvalidArgumentError
from packshot.proto.filters import ID_FIELD, Filter, OneOf, Range, Test, parse_filter, tests_in
from packshot.shards.interface import (
    ColourQuery,
    FieldSurvey,
    NearestQuery,
    Neighbours,
    RegionalQuery,
    Retrieval,
    ScanQuery,
    ScanResult,
    Shard,
)


def narrowed(shards: ShardSet, filter: Filter) -> ShardSet:
    """The same shards, which now apply the filter before they cut any shortlist."""
    check_fields(shards, filter)
    return shards.through(lambda shard: cast(Shard, _FilteredShard(shard, filter)))


def check_fields(shards: ShardSet, filter: Filter) -> None:
    """A filter that cannot mean what its writer thinks must not look like "no match"."""
    tests = [test for test in tests_in(parse_filter(filter)) if test.field != ID_FIELD]
    if fields := sorted({test.field for test in tests}):
        answers = shards.ask_all(lambda shard: shard.survey(fields))
        surveys = dict(zip(fields, zip(*answers, strict=True), strict=True))
        for test in tests:
            _check(test, surveys[test.field])


def _check(test: Test, surveys: tuple[FieldSurvey, ...]) -> None:
    compares_numbers = isinstance(test, Range) or (
        isinstance(test, OneOf) and any(not isinstance(value, str | bool) for value in test.values)
    )
    if compares_numbers and (ambiguous := [pair for each in surveys for pair in each.ambiguous.items()]):
        product_id, text = min(ambiguous)
        raise InvalidArgumentError(
            f"cannot compare {test.field!r} with a number: {text!r}, of the product {product_id!r}, may "
            "have decimals or thousands. Write it with no separator, or with two decimals"
        )
    if current_call().missing:  # the shards that are down may have the field
        return
    if not any(each.present for each in surveys):
        similar = sorted(name for each in surveys for name in each.similar)
        hint = f"; did you mean {similar[0]!r}?" if similar else ""
        raise InvalidArgumentError(f"the filter names the field {test.field!r}, which no product has{hint}")
    if isinstance(test, Range) and not any(each.numeric for each in surveys):
        raise InvalidArgumentError(f"the filter has a range on {test.field!r}, where no product has a number")


class _FilteredShard:
    """A `Shard` that searches only the products that pass."""

    def __init__(self, shard: Shard, filter: Filter) -> None:
        self._shard, self._filter = shard, filter

    def scan(self, query: ScanQuery) -> ScanResult:
        return self._shard.scan(replace(query, filter=self._filter))

    def scan_regions(self, query: RegionalQuery) -> Retrieval:
        return self._shard.scan_regions(replace(query, filter=self._filter))

    def scan_colours(self, query: ColourQuery) -> Retrieval:
        return self._shard.scan_colours(replace(query, filter=self._filter))

    def nearest(self, query: NearestQuery) -> Neighbours:
        return self._shard.nearest(replace(query, filter=self._filter))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._shard, name)
