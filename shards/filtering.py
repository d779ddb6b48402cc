"""Which of a shard's products pass a filter.

A field is read from all products when a filter first names it. After that, only the products that
later writes touched are read again.
"""

import difflib
import json
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from packshot.proto import filters
from packshot.proto.filters import And, Condition, Exists, Filter, Not, OneOf, Or, Range
from packshot.shards.changes import changes_since, read_revision
from packshot.shards.columns import Column, key_of
from packshot.shards.interface import FieldSurvey
from packshot.shards.records import (
    ProductRecord,
    each_product,
    products_numbered,
    read_product,
    read_product_id,
)
from packshot.shards.snapshot import LiveSegment, Manifest, Snapshot, Snapshots
from packshot.shards.transaction import Transaction

KEPT_COLUMNS = 2 * filters.MAX_FIELDS
LOOK_UP_COST = 3  # of finding a product's id by its number, in entries of a scan
KEPT_ANSWERS = 16  # one search asks several times

_COMPARE = {"gt": np.greater, "gte": np.greater_equal, "lt": np.less, "lte": np.less_equal}
_EMPTY = Column.of([])


class Filtering:
    """Safe across threads."""

    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._lock = threading.Lock()  # a transaction begins under it, so none is older than the columns
        self._revision: int | None = None
        self._names: set[str] = set()  # every field that a product has, and some that one had
        self._columns: dict[str, Column] = {}  # the most recently used last
        self._answers: dict[str, NDArray[np.bool_]] = {}  # by filter, at this revision

    @contextmanager
    def read(self, filter: Filter | None) -> Iterator[Snapshot]:
        """A snapshot in which the images of the products that fail count as deleted."""
        if not filter:
            with self._snapshots.read() as snapshot:
                yield snapshot
            return
        with self._passing(filter) as (snapshot, passes):
            narrowed = (_narrowed(live, passes) for live in snapshot.segments)
            yield Snapshot(snapshot.transaction, [live for live in narrowed if live.info.live])

    def page(self, after: str, limit: int, filter: Filter | None) -> list[tuple[str, ProductRecord]]:
        if not filter:
            with self._snapshots.environment.read() as transaction:
                return list(islice(each_product(transaction, after), limit))
        with self._passing(filter) as (snapshot, passes):
            transaction, numbers = snapshot.transaction, np.flatnonzero(passes)
            scanned = len(passes) * min(limit / max(len(numbers), 1), 1)  # entries until a page is full
            if LOOK_UP_COST * len(numbers) < scanned:
                return list(islice(products_numbered(transaction, numbers.tolist(), after), limit))
            return list(islice(each_product(transaction, after, passes), limit))

    @contextmanager
    def _passing(self, filter: Filter) -> Iterator[tuple[Snapshot, NDArray[np.bool_]]]:
        """The whole snapshot, and by product number whether it passes."""
        with ExitStack() as stack:
            with self._lock:
                snapshot = stack.enter_context(self._snapshots.read())
                passes = self._answer(snapshot.transaction, filter)
            yield snapshot, passes

    def survey(self, fields: Iterable[str]) -> list[FieldSurvey]:
        with self._lock, self._snapshots.environment.read() as transaction:
            self._catch_up(transaction)
            columns = self._columns_of(transaction, fields)
            return [self._survey(transaction, field, column) for field, column in columns.items()]

    def _survey(self, transaction: Transaction, field: str, column: Column) -> FieldSurvey:
        if not len(column.holders):
            return FieldSurvey(field, False, False, _similar(field, self._names - {field}), {})
        examples = sorted(column.ambiguous.items())[:1]
        ambiguous = {read_product_id(transaction, product): text for product, text in examples}
        return FieldSurvey(field, True, bool(len(column.numbers)), [], ambiguous)

    def _answer(self, transaction: Transaction, filter: Filter) -> NDArray[np.bool_]:
        self._catch_up(transaction)
        name = json.dumps(filter)
        if name not in self._answers:
            condition = filters.parse_filter(filter)
            columns = self._columns_of(transaction, (test.field for test in filters.tests_in(condition)))
            self._answers[name] = _passes(condition, columns, Manifest.read(transaction).next_number)
            _trim(self._answers, KEPT_ANSWERS)
        return self._answers[name]

    def _catch_up(self, transaction: Transaction) -> None:
        revision = read_revision(transaction)
        if self._revision in (None, revision):
            return
        assert self._revision is not None
        self._answers = {}
        touched = changes_since(transaction, self._revision)
        if touched is None:
            self._revision, self._names, self._columns = None, set(), {}
            return
        changed = np.zeros(Manifest.read(transaction).next_number, np.bool_)
        changed[list(touched)] = True
        products = ((each, read_product(transaction, each)) for each in set(touched.values()))
        new = self._read(((each, product) for each, product in products if product), self._columns)
        self._columns = {field: old.updated(changed, new[field]) for field, old in self._columns.items()}
        self._revision = revision

    def _columns_of(self, transaction: Transaction, fields: Iterable[str]) -> dict[str, Column]:
        wanted = list(dict.fromkeys(fields))
        possible = [field for field in wanted if self._revision is None or field in self._names]
        if lacking := [field for field in possible if field not in self._columns]:
            self._columns |= self._read(each_product(transaction), lacking)
            self._revision = read_revision(transaction)
        self._columns |= {field: self._columns.pop(field) for field in possible}
        _trim(self._columns, KEPT_COLUMNS)
        return {field: self._columns.get(field, _EMPTY) for field in wanted}

    def _read(
        self, products: Iterable[tuple[str, ProductRecord]], fields: Iterable[str]
    ) -> dict[str, Column]:
        values: dict[str, list[tuple[int, Any]]] = {field: [] for field in fields}
        for product_id, product in products:
            own = product.metadata | {filters.ID_FIELD: product_id}
            self._names.update(own)
            for field, found in values.items():
                if (value := own.get(field)) is not None:
                    found.append((product.number, value))
        return {field: Column.of(found) for field, found in values.items()}


def _passes(condition: Condition, columns: dict[str, Column], size: int) -> NDArray[np.bool_]:
    passes = np.zeros(size, np.bool_)
    match condition:
        case And(parts):
            passes[:] = True
            for part in parts:
                passes &= _passes(part, columns, size)
        case Or(parts):
            for part in parts:
                passes |= _passes(part, columns, size)
        case Not(part):
            passes = ~_passes(part, columns, size)
        case Exists(field):
            passes[columns[field].holders] = True
        case OneOf(field, values):
            column = columns[field]
            wanted = np.fromiter(map(key_of, values), np.int64)
            passes[column.key_holders[np.isin(column.keys, wanted)]] = True
        case Range(field, bounds):
            column = columns[field]
            within = np.all([_COMPARE[name](column.numbers, bound) for name, bound in bounds.items()], axis=0)
            passes[column.number_holders[within]] = True
    return passes


def _narrowed(live: LiveSegment, passes: NDArray[np.bool_]) -> LiveSegment:
    dead = live.dead | ~passes[live.segment.table.products]
    return LiveSegment(live.info._replace(dead=int(np.count_nonzero(dead))), live.segment, dead)


def _similar(field: str, names: set[str]) -> list[str]:
    spellings = {name.lower(): name for name in sorted(names)}
    return [spellings[name] for name in difflib.get_close_matches(field[:100].lower(), spellings, 1, 0.7)]


def _trim(recent: dict[str, Any], count: int) -> None:
    for name in list(recent)[:-count]:
        del recent[name]
