"""A search by one of the papers' methods.

Their equations give the order, the scores and the regional method's boxes. Neither paper can say that a
product is absent, so the status and the confidences come from the default search's check of the first few.
"""

from dataclasses import replace

from packshot.cluster.inquiry import Index, Inquiry, Look
from packshot.cluster.records import Recorder
from packshot.cluster.regional import WORDS_EACH, Regions, find_regions, rank_regional, signed
from packshot.cluster.retrieval import rank_sparcl, response_ratio
from packshot.cluster.verdict import candidate_of, judge, status_of
from packshot.proto.requests import SearchOptions
from packshot.proto.results import Box, Candidate, SearchResult
from packshot.shards.interface import ColourQuery, Retrieval
from packshot.vision.cutout import Cutout
from packshot.vision.decode import Photo
from packshot.vision.detectors import Detector
from packshot.vision.resize import Pixels, Size, size_of

CHECKED = 5  # products, whatever `top` is, so that it does not change the status


def search_by_paper(index: Index, recorder: Recorder, photo: Photo, options: SearchOptions) -> SearchResult:
    inquiry = Inquiry(index, Cutout(photo, None))
    clock, wanted = inquiry.clock, max(options.top, CHECKED)
    pixels = photo_pixels(inquiry.photo, recorder.detector)
    clock.lap("decode")
    words_each = WORDS_EACH[options.kernel] if options.method == "regional" else 1
    features = recorder.codebook.encode(pixels, recorder.detector.photo.features, words_each)
    clock.lap("features")
    if options.method == "regional":
        regions = find_regions(pixels, options.regions)
        clock.lap("regions")
        if options.verify:
            regions = signed(regions, pixels, recorder)
            clock.lap("model")
        found = rank_regional(index.shards, features, regions, replace(options, top=wanted))
        boxes = _full_size(regions, size_of(pixels), photo.size)
    else:
        found, boxes = rank_sparcl(index.shards, ColourQuery(features, wanted, 1)), None
    clock.lap("scan")
    result = _checked(inquiry, found, boxes)
    return replace(result, candidates=result.candidates[: options.top])


def photo_pixels(photo: Cutout, detector: Detector) -> Pixels:
    return photo.at(detector.photo.size_for(photo.size))


def _full_size(regions: Regions, seen: Size, full: Size) -> list[Box]:
    boxes = (regions.boxes / (seen * 2) * (full * 2)).round(1)
    return [(x1, y1, x2, y2) for x1, y1, x2, y2 in boxes.tolist()]


def _checked(inquiry: Inquiry, found: Retrieval, boxes: list[Box] | None) -> SearchResult:
    hits = {hit.product_id: hit for hit in found.hits}
    fetched = inquiry.fetch(found.hits)
    look = Look(inquiry.index.codebook.detector.photo, words=3, products=CHECKED, checked=CHECKED, least=0)
    evidence = inquiry.tell_apart(inquiry.verify(inquiry.see(look), fetched[:CHECKED], look))
    ranking = judge(evidence)
    judged = {each.evidence.entry.product_id: each for each in ranking}
    candidates = []
    for item in fetched:
        hit = hits[item.entry.product_id]
        candidate = Candidate(*item.entry.key, hit.score, 0.0, None, None, item.entry.stored.metadata)
        if checked := judged.get(hit.product_id):
            candidate = replace(candidate_of(checked, inquiry.photo), score=hit.score)
        candidates.append(replace(candidate, box=boxes[hit.row]) if boxes else candidate)
    status = status_of([judged[product_id] for product_id in hits if product_id in judged])
    return SearchResult(status, candidates, inquiry.clock.timings_ms(), response_ratio=response_ratio(found))
