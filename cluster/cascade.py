"""The default search: a cheap first look, and more only while there is doubt."""

import numpy as np

from packshot.cluster.evidence import Evidence
from packshot.cluster.inquiry import Index, Inquiry, Look
from packshot.cluster.shard_set import ShardSet
from packshot.cluster.verdict import Judged, judge, one_per_product, status_of
from packshot.cluster.weights import WordWeights
from packshot.proto.requests import SearchOptions
from packshot.proto.results import Candidate, SearchResult
from packshot.vision.cutout import Cutout
from packshot.vision.decode import Photo
from packshot.vision.detectors import HESSIAN, Detector, View
from packshot.vision.model import Model
from packshot.vision.vocabulary import Vocabulary

LOOKS = (
    Look(View(320**2, 2, 320), words=2, products=6, checked=5, least=0.3),
    Look(View(560**2, 2, 1200), words=3, products=20, checked=8, least=0.1),
    Look(View(1000**2, 2, 3500), words=3, products=20, checked=8, least=0.1),
)
SURE = 0.9  # the confidence at which a search stops


class Cascade:
    def __init__(
        self,
        shards: ShardSet,
        vocabulary: Vocabulary,
        weights: WordWeights,
        detector: Detector = HESSIAN,
        model: Model | None = None,
    ) -> None:
        self.index = Index(shards, detector, vocabulary, weights)
        self._model = model

    def search(self, photo: Photo, options: SearchOptions) -> SearchResult:
        inquiry = Inquiry(self.index, Cutout(photo, options.region))
        evidence: list[Evidence] = []
        for look in LOOKS:
            sight = inquiry.see(look)
            found = inquiry.fetch(inquiry.shortlist(sight.features, max(look.products, options.top)))
            evidence = inquiry.tell_apart(evidence + inquiry.verify(sight, found, look))
            ranking = judge(evidence, inquiry.photo.size)
            if ranking and ranking[0].confidence >= SURE:
                break
        candidates = [_candidate(each, inquiry.photo) for each in one_per_product(ranking)[: options.top]]
        return SearchResult(status_of(ranking), candidates, inquiry.clock.timings_ms())


def _candidate(judged: Judged, photo: Cutout) -> Candidate:
    evidence = judged.evidence
    box = outline = None
    if evidence.outline is not None:
        a, b, c, d = ((x, y) for x, y in (evidence.outline + photo.origin).round(1).tolist())
        within = (evidence.outline.clip(0, photo.size) + photo.origin).round(1)
        x1, y1, x2, y2 = np.concatenate([within.min(axis=0), within.max(axis=0)]).tolist()
        box, outline = (x1, y1, x2, y2), (a, b, c, d)
    metadata = evidence.entry.stored.metadata
    return Candidate(*evidence.entry.key, judged.score, judged.confidence, box, outline, metadata)
