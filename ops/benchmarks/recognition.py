"""Recognition on every set with the default settings, beside three peers at their best.

    python ops/benchmarks/recognition.py [--no-peers]

A peer's setting and threshold are chosen for each row on the very photos that it is scored on.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from pathlib import Path

import click
import numpy as np
from catalogs import Catalogs, Photo, is_held_out, photos, scratch_catalogs
from embedding_cache import cached_embeddings
from embedding_peer import Ranking
from intervals import resampled, share
from numpy.typing import NDArray
from recognition_peers import PEERS, Rankings, peer_rankings
from sets import DATA, manifests

from packshot.client import Client, SearchResult
from packshot.client.evaluation import Query, box_iou, read_queries

TOP_1 = [("covers", False), ("packages", False), ("produce", False), ("logos", False)]
FALSE_ACCEPTS = {("covers", True): 0.02, ("packages", True): 0.05, ("logos", False): 0.03}  # the most allowed
PEER_TOP = 10
TIMED_WITH_MODEL = 30  # photos of `packages`


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def search_all(
    folder: Path, paths: Iterable[Path], top: int = 5, all_objects: bool = False
) -> list[SearchResult]:
    with Client.open(folder) as shop:
        return [shop.search(path, top=top, all_objects=all_objects) for path in paths]


def ranking_of(result: SearchResult) -> Ranking:
    return [(candidate.product_id, candidate.confidence) for candidate in result.candidates]


def are_right(rankings: Sequence[Ranking], asked: Sequence[Photo]) -> NDArray[np.bool_]:
    return np.array(
        [bool(r) and r[0][0] == photo.product_id for r, photo in zip(rankings, asked, strict=True)]
    )


def best_of(peers: dict[str, Rankings], figure: Callable[[list[Ranking]], tuple[float, str]]) -> list[str]:
    return [max(figure(rankings) for rankings in settings.values())[1] for settings in peers.values()]


def at_best_threshold(
    rankings: Sequence[Ranking], asked: Sequence[Photo], allowed: float
) -> tuple[float, str]:
    """Right matches at no more than the allowed false accepts, by the first score or by its lead."""
    present, right = np.array([bool(photo.product_id) for photo in asked]), are_right(rankings, asked)
    first, second = np.array([[*(score for _, score in ranking), 0, 0][:2] for ranking in rankings]).T
    thresholds = [
        (s, np.sort(s[~present])[-1 - int(allowed * (~present).sum())]) for s in (first, first - second)
    ]
    best = max(((right & (scores > least))[present] for scores, least in thresholds), key=np.sum)
    return best.mean(), f"{100 * best.mean():.1f}"


def measure_set(catalogs: Catalogs, name: str, half: bool, with_peers: bool) -> list[tuple[float, bool]]:
    """Prints its rows, and returns each held-out answer's confidence and whether it is right."""
    asked = photos(name, half)
    results = search_all(catalogs.folder(name, half), (photo.path for photo in asked))
    peers = peer_rankings(manifests(name, half), asked, PEER_TOP, name == "covers") if with_peers else {}
    present, held_out = np.array([(bool(photo.product_id), photo.held_out) for photo in asked]).T
    ours = [ranking_of(result) for result in results]
    right, status = are_right(ours, asked), np.array([result.status for result in results])
    title = f"`{name}`{' half catalog' * half}"

    def whole_and_held_out(flags: NDArray[np.bool_], among: NDArray[np.bool_]) -> list[str]:
        return [share(flags[among].tolist()), share(flags[among & held_out].tolist())]

    def top_1(rankings: list[Ranking]) -> tuple[float, str]:
        flags = are_right(rankings, asked)[present]
        return flags.mean(), share(flags.tolist())

    if (name, half) in TOP_1:
        row(f"{title} top-1", *whole_and_held_out(right, present), *best_of(peers, top_1))
    row(f"{title} right matches", *whole_and_held_out(right & (status == "match"), present))
    row(f"{title} wrong matches", *whole_and_held_out(~right & (status == "match"), present))
    if allowed := FALSE_ACCEPTS.get((name, half)):
        row(f"{title} false accepts", *whole_and_held_out(status != "no_match", ~present))
        theirs = best_of(peers, lambda rankings: at_best_threshold(rankings, asked, allowed))
        row(f"{title} right at {allowed:.0%} false", at_best_threshold(ours, asked, allowed)[1], "", *theirs)
    return [
        (r[0][1], ok) for r, ok, counts in zip(ours, right.tolist(), held_out, strict=True) if r and counts
    ]


def measure_map(catalogs: Catalogs, with_peers: bool) -> None:
    """Each image is a product of its own, so that nothing but the pixels groups a brand's images."""
    folder, brands = catalogs.logo_images()
    asked, relevant = [photo for photo in photos("logos") if photo.product_id], Counter(brands.values())

    def precisions(rankings: Sequence[Ranking]) -> NDArray[np.float64]:
        each = []
        for ranking, photo in zip(rankings, asked, strict=True):
            places = np.flatnonzero([brands[image] == photo.product_id for image, _ in ranking]) + 1
            each.append((np.arange(1, len(places) + 1) / places).sum() / relevant[photo.product_id])
        return np.array(each)

    def mean(rankings: list[Ranking]) -> tuple[float, str]:
        return precisions(rankings).mean(), resampled(precisions(rankings), np.mean)

    ours = [ranking_of(result) for result in search_all(folder, (p.path for p in asked), top=len(brands))]
    peers = peer_rankings([folder.with_suffix(".csv")], asked, 2 * len(brands), False) if with_peers else {}
    held_out = resampled(precisions(ours)[[photo.held_out for photo in asked]], np.mean)
    row("`logos` image mAP", mean(ours)[1], held_out, *best_of(peers, mean))


def object_counts(query: Query, result: SearchResult, held_out_only: bool) -> tuple[int, int, int]:
    """Right, reported and labelled instances."""
    labelled = [(name, box) for name, boxes in query.products.items() for box in boxes]
    labelled = [each for each in labelled if is_held_out(each[0]) or not held_out_only]
    reported = [each for each in result.objects if is_held_out(each.product_id) or not held_out_only]
    left = list(labelled)
    for each in reported:
        fits = [
            (box_iou(each.box, box), (name, box))
            for name, box in left
            if name == each.product_id and each.box
        ]
        if fits and max(fits)[0] >= 0.5:
            left.remove(max(fits)[1])
    return len(labelled) - len(left), len(reported), len(labelled)


def measure_objects(catalogs: Catalogs, name: str) -> None:
    queries, _ = read_queries(DATA / name / "queries.csv")
    results = search_all(catalogs.folder(name), (Path(query.image) for query in queries), all_objects=True)
    cells = []
    for held_out_only in (False, True):
        counts = np.array(
            [object_counts(q, r, held_out_only) for q, r in zip(queries, results, strict=True)], float
        )
        f1 = resampled(counts, lambda some: 2 * some[:, 0].sum() / max(some[:, 1:].sum(), 1))
        cells.append("{}: {:g} right of {:g} reported, {:g} labelled".format(f1, *counts.sum(axis=0)))
    row(f"`{name}` F1", *cells)


def measure_time(catalogs: Catalogs) -> None:
    for name, most in ("covers", None), ("packages", TIMED_WITH_MODEL):
        results = search_all(catalogs.folder(name), [photo.path for photo in photos(name)][:most])
        without = ["model" not in result.timings_ms for result in results]
        median, p95 = np.percentile([result.timings_ms["total"] for result in results], [50, 95])
        print(f"{name}: {share(without)} without the model; median {median:.1f} ms, p95 {p95:.0f} ms")


@click.command(help=__doc__)
@click.option("--peers/--no-peers", "with_peers", default=True)
def main(with_peers: bool) -> None:
    row("Measure", "Packshot", "Packshot, held-out half", *PEERS * with_peers)
    with scratch_catalogs() as catalogs:
        with cached_embeddings():
            sets = dict.fromkeys([*TOP_1, *FALSE_ACCEPTS])
            answers = [each for name, half in sets for each in measure_set(catalogs, name, half, with_peers)]
            measure_map(catalogs, with_peers)
            for name in ("shelves", "objects"):
                measure_objects(catalogs, name)
        for low, high in pairwise((0, 0.2, 0.5, 0.8, 0.95, 1.001)):
            print(f"confidence from {low}: {share([ok for sure, ok in answers if low <= sure < high])} right")
        measure_time(catalogs)


if __name__ == "__main__":
    main()
