"""The default search: a cheap first look, and more only while there is doubt."""

import math
from collections.abc import Iterator

from packshot.cluster.evidence import Evidence
from packshot.cluster.inquiry import Index, Inquiry, Look
from packshot.cluster.kinship import in_order_of_kinship
from packshot.cluster.objects import find_objects
from packshot.cluster.semantic import NEIGHBOURS, with_likeness
from packshot.cluster.verdict import Judged, candidate_of, first_of_each_product, judge, status_of
from packshot.proto.requests import SearchOptions
from packshot.proto.results import SearchResult
from packshot.vision.cutout import Cutout
from packshot.vision.decode import Photo
from packshot.vision.detectors import View

GLANCE = Look(View(240**2, 2, 200), words=2, products=6, checked=5, least=0.3)
CLOSE = Look(View(560**2, 2, 1200), words=3, products=20, checked=8, least=0.1)
FINE = Look(View(1400**2, 2, 3500), words=3, products=20, checked=8, least=0.1)  # for small things
FINE_GAIN = 1.3  # times the pixels of the close look that make a fine one worth its time
SURE = 0.9  # the confidence at which a search stops


def search(index: Index, photo: Photo, options: SearchOptions) -> SearchResult:
    inquiry = Inquiry(index, Cutout(photo, options.region))
    ranking: list[Judged] = []
    for evidence in gather(inquiry, options.top):
        ranking = judge(evidence)
        # Being sure of the first says nothing about the order of a long list.
        if ranking and ranking[0].confidence >= SURE and options.top <= NEIGHBOURS:
            break
    if len(ranking) > NEIGHBOURS and options.top > NEIGHBOURS and ranking[0].evidence.likeness:
        ranking = in_order_of_kinship(ranking)
    objects = find_objects(inquiry) if options.all_objects else []
    status = status_of(ranking)
    if objects and status == "no_match":  # too small for the looks above, or too many alike
        judged = {each.evidence: each for each in ranking + objects}
        ranking = [judged[item] for item in first_of_each_product(e.evidence for e in objects + ranking)]
        status = status_of(ranking)
    return SearchResult(
        status=status,
        candidates=[candidate_of(each, inquiry.photo) for each in ranking[: options.top]],
        objects=[candidate_of(each, inquiry.photo) for each in objects],
        timings_ms=inquiry.clock.timings_ms(),
    )


def gather(inquiry: Inquiry, top: int) -> Iterator[list[Evidence]]:
    """All the evidence so far, after each step of rising cost."""
    evidence: list[Evidence] = []
    for look in (GLANCE, CLOSE, FINE):
        if look is FINE and not _may_hold_something_small(inquiry, evidence):
            break
        sight = inquiry.see(look)
        found = inquiry.fetch(inquiry.shortlist(sight.features, max(look.products, top)))
        evidence = inquiry.tell_apart(evidence + inquiry.verify(sight, found, look))
        yield evidence
    if inquiry.index.model and inquiry.index.signer:
        yield with_likeness(inquiry, inquiry.index.model, inquiry.index.signer, sight, CLOSE, evidence, top)


def _may_hold_something_small(inquiry: Inquiry, evidence: list[Evidence]) -> bool:
    close, fine = (math.prod(look.view.size_for(inquiry.photo.size)) for look in (CLOSE, FINE))
    return fine >= FINE_GAIN * close and all(each.any_here < 0.5 for each in judge(evidence))
