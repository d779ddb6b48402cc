"""One query against one snapshot: the best products, and the best images of each."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from packshot.proto.errors import InvalidArgumentError
from packshot.shards.interface import Hit, ScanQuery, ScanResult
from packshot.shards.matching import COLUMNS, find_matches
from packshot.shards.ranking import check_wanted
from packshot.shards.records import MAX_FEATURES, angle_steps, check_features, image_id_of, read_product_id
from packshot.shards.scoring import REAL_ROWS, WHOLE_ROWS, score_contenders, tally_matches
from packshot.shards.segment import order_by_word
from packshot.shards.snapshot import LiveSegment, Snapshot

MAX_PROBES = 1 << 20  # query features times their words
KEPT_MATCHES = 1 << 23  # a workspace that an unusual query grew beyond this (128 MB) is not kept


@dataclass(frozen=True)
class Probes:
    """The query's (feature, word) pairs, sorted by word."""

    words: NDArray[np.uint32]
    codes: NDArray[np.uint64]
    weights: NDArray[np.float32]
    features: NDArray[np.int64]  # which of the query's features
    angles: NDArray[np.uint8]  # in steps of a turn


class Workspace:
    """The arrays that one scan works in. They are reused, since fresh pages cost more than the work."""

    def __init__(self) -> None:
        self.matches = np.empty((1 << 16, COLUMNS), np.uint32)
        self._make_slots(0)
        self._make_scratch(MAX_FEATURES)

    def grow_matches(self, kept: int) -> None:
        larger = np.empty((2 * len(self.matches), COLUMNS), np.uint32)
        larger[:kept] = self.matches[:kept]
        self.matches = larger

    def reserve(self, slots: int, scratch: int) -> None:
        if slots > len(self.totals):
            self._make_slots(slots)
        if scratch > self.real.shape[1]:
            self._make_scratch(2 * scratch)

    def _make_slots(self, count: int) -> None:
        self.totals = np.empty(count, np.float32)
        self.latest = np.empty(count, np.uint32)
        self.slots = np.empty(count, np.int64)
        self.scores = np.empty(count, np.float64)

    def _make_scratch(self, count: int) -> None:
        """Takes memory only as far as it is touched, which is one image's matches."""
        self.whole = np.empty((WHOLE_ROWS, count), np.int64)
        self.real = np.empty((REAL_ROWS, count), np.float64)


class Scanner:
    """Safe across threads: each running scan borrows a workspace."""

    def __init__(self, vocabulary: int) -> None:
        self._vocabulary = vocabulary
        self._spare: list[Workspace] = []

    def scan(self, snapshot: Snapshot, query: ScanQuery) -> ScanResult:
        probes = probes_of(query, self._vocabulary)
        try:
            workspace = self._spare.pop()
        except IndexError:
            workspace = Workspace()
        hits = _Scan(snapshot, query, probes, workspace).best_hits()
        if len(workspace.matches) <= KEPT_MATCHES:
            self._spare.append(workspace)
        return ScanResult(hits)


def probes_of(query: ScanQuery, vocabulary: int) -> Probes:
    """Checks the query. Sorted by word, the probes read each segment from front to back."""
    features, weights = query.features, query.weights
    check_features(features, vocabulary)
    if getattr(weights, "dtype", None) != np.float32 or weights.shape != features.words.shape:
        raise InvalidArgumentError("weights must be a float32 array of the same shape as words")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InvalidArgumentError("weights must be finite and not negative")
    if weights.size > MAX_PROBES:
        raise InvalidArgumentError(f"a query has at most {MAX_PROBES} words")
    check_wanted(query.products, query.images_per_product)
    if not 0 <= query.max_distance <= 64:
        raise InvalidArgumentError("max_distance must lie between 0 and 64")
    words = features.words.ravel().astype(np.uint32)
    order = np.flatnonzero(weights)
    order = order[order_by_word(words[order])]
    rows = order // weights.shape[1]
    return Probes(
        words[order],
        features.codes.ravel()[order],
        weights.ravel()[order],
        rows,
        angle_steps(features)[rows],
    )


@dataclass(frozen=True)
class _Scored:
    """Some images of one segment."""

    live: LiveSegment
    slots: NDArray[np.int64]
    scores: NDArray[np.float64]


class _Scan:
    def __init__(self, snapshot: Snapshot, query: ScanQuery, probes: Probes, workspace: Workspace) -> None:
        self._snapshot = snapshot
        self._query = query
        self._probes = probes
        self._word_spans = probes.words + np.array([[0], [1]])  # each word, and the next
        self._workspace = workspace
        self._rows: dict[int, slice] = {}  # of the workspace's matches, by segment number
        self._used_rows = 0

    def best_hits(self) -> list[Hit]:
        # The largest segment comes first, since it raises the bar for the others most.
        segments = sorted(self._snapshot.segments, key=lambda live: -live.info.live)
        wanted = min(self._query.products, sum(live.info.live for live in segments))
        if not wanted:
            return []
        leaders, leading_scores = np.full(wanted, -1, np.int64), np.zeros(wanted)
        scored = []
        for live in segments:
            self._match(live)
            scored.append(self._score(live, live.dead, leaders, leading_scores))
        images = _by_product(scored, at_least=leading_scores[-1])
        ids = {product: read_product_id(self._snapshot.transaction, product) for product in images}
        winners = sorted(images, key=lambda product: (min(images[product])[0], ids[product]))[:wanted]
        short = [product for product in winners if len(images[product]) < self._query.images_per_product]
        if leading_scores[-1] > 0 and _count_slots(segments, short) > sum(len(images[p]) for p in short):
            for product, others in _by_product(self._score_rest(scored, short, leading_scores[-1])).items():
                images[product] += others
        best = sorted(
            (negated, ids[product], image)
            for product in winners
            for negated, image in sorted(images[product])[: self._query.images_per_product]
        )
        return [Hit(product_id, image_id_of(image), -negated) for negated, product_id, image in best]

    def _match(self, live: LiveSegment) -> None:
        probes, workspace, first = self._probes, self._workspace, self._used_rows
        parts, directory = live.segment.parts(self._snapshot.transaction), live.segment.directory
        starts, stops = directory.start_of(self._word_spans)
        arguments = starts, stops, probes.codes, int(self._query.max_distance), parts.addresses, parts.bits
        while (count := find_matches(*arguments, workspace.matches[first:])) < 0:
            workspace.grow_matches(kept=first)
        self._used_rows += count
        self._rows[live.info.number] = slice(first, self._used_rows)

    def _score(
        self,
        live: LiveSegment,
        excluded: NDArray[np.bool_],
        leaders: NDArray[np.int64],
        leading_scores: NDArray[np.float64],
    ) -> _Scored:
        workspace, table = self._workspace, live.segment.table
        matches = workspace.matches[self._rows[live.info.number]]
        workspace.reserve(len(table), scratch=max(len(matches), len(self._query.weights)))
        totals, latest = workspace.totals[: len(table)], workspace.latest[: len(table)]
        if not tally_matches(matches, self._probes.weights, totals, latest):
            raise live.segment.stray_posting()
        found = score_contenders(
            matches,
            self._probes.weights,
            self._probes.features,
            self._probes.angles,
            totals,
            latest,
            table.products,
            table.feature_counts,
            excluded,
            leaders,
            leading_scores,
            workspace.whole,
            workspace.real,
            workspace.slots,
            workspace.scores,
        )
        return _Scored(live, workspace.slots[:found].copy(), workspace.scores[:found].copy())

    def _score_rest(self, scored: list[_Scored], products: list[int], bar: float) -> list[_Scored]:
        """These products' images below the bar: they count too, in whichever segment they lie."""
        rest, numbers = [], np.array(products, np.int64)
        for done in scored:
            slots = done.live.segment.table.slots_of(numbers)
            slots = slots[~done.live.dead[slots]]
            if others := set(slots.tolist()) - set(done.slots[done.scores >= bar].tolist()):
                excluded = np.ones_like(done.live.dead)
                excluded[list(others)] = False
                places = len(products) + 1  # the last stays empty, so there is no bar
                rest.append(self._score(done.live, excluded, np.full(places, -1, np.int64), np.zeros(places)))
        return rest


def _count_slots(segments: list[LiveSegment], products: list[int]) -> int:
    """How many images these products have, live or not. Most have only the one that was found."""
    spans = np.array([products, [product + 1 for product in products]], np.int64)
    firsts, stops = np.sum(
        [live.segment.table.products.searchsorted(spans) for live in segments], axis=(0, 2)
    )
    return int(stops - firsts)


def _by_product(scored: list[_Scored], at_least: float = 0.0) -> dict[int, list[tuple[float, int]]]:
    """Each product's images as (minus score, image number), which sort best first."""
    images = defaultdict(list)
    for some in scored:
        kept = some.scores >= at_least
        table, slots = some.live.segment.table, some.slots[kept]
        columns = table.products[slots].tolist(), some.scores[kept].tolist(), table.images[slots].tolist()
        for product, score, image in zip(*columns, strict=True):
            images[product].append((-score, image))
    return images
