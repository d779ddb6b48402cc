"""Fit the weights and the threshold in cluster/fusion.json, on half of the products.

python ops/benchmarks/fit_fusion.py
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from catalogs import Catalogs, photos, scratch_catalogs
from choice_model import Choice, Measures, fit
from drawn_families import drawn_members
from embedding_cache import cached_embeddings
from sets import ROOT

from packshot.client.synthetic import photo_of
from packshot.cluster.cascade import SURE, gather
from packshot.cluster.coordinator import Coordinator
from packshot.cluster.evidence import Evidence
from packshot.cluster.fusion import FITTED, measures
from packshot.cluster.inquiry import Inquiry
from packshot.cluster.verdict import judge
from packshot.vision.cutout import Cutout
from packshot.vision.decode import Photo

SETS = [
    ("covers", False),
    ("covers", True),
    ("packages", False),
    ("packages", True),
    ("produce", False),
    ("logos", False),
]
SIGNED = {"base", "located"}
SCALES = {"no_conflict": 0.02}
WRONG_COST = 6  # a wrong "match" does as much harm as this many right ones do good


@dataclass(frozen=True)
class Case:
    catalog: Coordinator
    photo: bytes
    product_id: str  # empty when the right answer is "no match"

    def steps(self) -> Iterator[list[Evidence]]:
        return gather(Inquiry(self.catalog.index, Cutout(Photo(self.photo))), top=5)


def fitting_cases(catalogs: Catalogs, opened: ExitStack, scratch: Path) -> Iterator[Case]:
    def catalog_in(folder: Path) -> Coordinator:
        return opened.enter_context(closing(Coordinator.open(folder, create=False)))

    for name, half in SETS:
        catalog = catalog_in(catalogs.folder(name, half))
        yield from (
            Case(catalog, p.path.read_bytes(), p.product_id) for p in photos(name, half) if not p.held_out
        )
    (scratch / "drawn").mkdir()
    members = list(drawn_members())
    for member in members:
        if member.product_id:
            member.picture.save(scratch / "drawn" / f"{member.product_id}.jpg", quality=90)
    catalogs.load(scratch / "frames", scratch / "drawn")
    catalog = catalog_in(scratch / "frames")
    for seed, member in enumerate(members):
        yield Case(catalog, photo_of(member.picture, seed).jpeg(), member.product_id)


def fit_stage(stage: str, observed: Sequence[tuple[str, list[Evidence]]]) -> None:
    """First which product, where the right one is on offer; then whether it is, given the preferred one."""
    which = []
    for truth, evidence in observed:
        options: dict[str, list[Measures]] = defaultdict(list)
        for item in evidence:
            options[item.entry.product_id].append(measures(item))
        if truth in options:
            which.append(Choice(list(options.values()), list(options).index(truth)))
    FITTED[stage]["which"] = fit(which, SIGNED, SCALES)
    whether = []
    for truth, evidence in observed:
        # A smaller catalog has fewer rivals, so what was located in error must lose without them too.
        for items in [evidence] if truth else [evidence, [item for item in evidence if item.placement]]:
            if items:
                there = any(item.entry.product_id == truth for item in items)
                whether.append(Choice([[{}], [measures(judge(items)[0].evidence)]], int(there)))
    FITTED[stage]["whether"] = fit(whether, SIGNED, SCALES)


def is_sure(evidence: list[Evidence]) -> bool:
    return bool(evidence) and judge(evidence)[0].confidence >= SURE


def best_threshold(answers: Sequence[tuple[str, list[Evidence]]]) -> float:
    firsts = [(judge(evidence)[0], truth) for truth, evidence in answers if evidence]
    gains = [
        (one.confidence, 1 if one.evidence.entry.product_id == truth else -WRONG_COST)
        for one, truth in firsts
    ]
    thresholds = [step / 20 for step in range(11, 19)]  # above a half, so that twins are never a match
    return max(thresholds, key=lambda least: sum(gain for confidence, gain in gains if confidence >= least))


def main() -> None:
    with scratch_catalogs() as catalogs, ExitStack() as opened, cached_embeddings():
        cases = list(fitting_cases(catalogs, opened, catalogs.scratch))
        for _ in range(2):  # the weights choose which variants are compared
            local = []
            for case in cases:
                steps = case.steps()
                local.append((case.product_id, [next(steps), next(steps)][-1]))
            fit_stage("local", local)
        answers = []
        for case in cases:
            for evidence in case.steps():
                if is_sure(evidence):
                    break
            answers.append((case.product_id, evidence))
        fit_stage("with_model", [(truth, items) for truth, items in answers if items and items[0].likeness])
        FITTED["match"] = best_threshold(answers)
    text = json.dumps(FITTED, indent=2) + "\n"
    (ROOT / "cluster" / "fusion.json").write_text(text, encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
