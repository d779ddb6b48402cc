"""From odds to an answer. Products at one place in the photo compete; those at different places do not."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from packshot.cluster.evidence import Evidence
from packshot.cluster.fusion import log_odds
from packshot.proto.results import Status
from packshot.vision.geometry import area, overlap
from packshot.vision.resize import Size

MATCH = 0.6  # the confidence from which a product is named
SAME_PLACE = 0.5  # overlap of two outlines
CREDIBLE_ODDS = -4.0  # log odds below which a pose is probably chance


@dataclass(frozen=True)
class Judged:
    evidence: Evidence
    odds: float  # log
    confidence: float
    score: float
    place: int  # equal for products that compete


def is_located(evidence: Evidence) -> bool:
    return evidence.check is not None and evidence.inliers >= 2.5 and evidence.check.structure > 0.15


def judge(evidence: Iterable[Evidence], photo_size: Size) -> list[Judged]:
    """Each product's best evidence at each place, best first."""
    weighed = sorted(
        ((log_odds(item), item) for item in evidence), key=lambda pair: (-pair[0], pair[1].entry.key)
    )
    places: list[dict[str, tuple[float, Evidence]]] = []
    leaders: list[Evidence] = []
    for odds, item in weighed:
        place = next((n for n, leader in enumerate(leaders) if _compete(leader, item)), len(leaders))
        if place == len(leaders):
            leaders.append(item)
            places.append({})
        places[place].setdefault(item.entry.product_id, (odds, item))
    judged = []
    for place, (leader, rivals) in enumerate(zip(leaders, places, strict=True)):
        all_odds = [odds for odds, _ in rivals.values()]
        some = float(np.logaddexp.reduce(all_odds))
        total = float(np.logaddexp(0, some))
        # Of two places that surely hold a product, the photo is of the more prominent.
        standing = some - total + math.exp(some - total) * _prominence(leader, photo_size)
        for odds, item in rivals.values():
            judged.append(Judged(item, odds, math.exp(odds - total), standing + odds - all_odds[0], place))
    return sorted(judged, key=lambda each: -each.score)


def one_per_product(ranking: list[Judged]) -> list[Judged]:
    best: dict[str, Judged] = {}
    for each in ranking:
        best.setdefault(each.evidence.entry.product_id, each)
    return list(best.values())


def status_of(ranking: list[Judged]) -> Status:
    if not ranking:
        return "no_match"
    if ranking[0].confidence >= MATCH:
        return "match"
    some = sum(each.confidence for each in ranking if each.place == ranking[0].place)
    return "ambiguous" if some >= 0.9 else "no_match"


def _compete(first: Evidence, second: Evidence) -> bool:
    if first.outline is None or second.outline is None or not (is_located(first) and is_located(second)):
        return True
    return overlap(first.outline, second.outline) >= SAME_PLACE


def _prominence(evidence: Evidence, photo_size: Size) -> float:
    """0 to 1: large and central is what people take a photo of."""
    if evidence.outline is None:
        return 0
    visible = (evidence.outline / photo_size).clip(0, 1)
    return math.sqrt(area(visible)) * (1 - math.dist(visible.mean(axis=0), (0.5, 0.5)))
