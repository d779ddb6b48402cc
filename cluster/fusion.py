"""From evidence to odds, as weighted sums of a few measures.

Two questions are weighed apart: whether the photo shows a product of the catalog at all, and which one.
Each has weights for local evidence alone and for all of it. ops/benchmarks/fit_fusion.py fits them.
"""

import json
import math
from importlib.resources import files
from typing import Any

from packshot.cluster.evidence import Evidence

HARMLESS_CONFLICT = 0.015  # glare and price stickers cause up to this much on 99% of right faces
FULL_CONFLICT = 0.035  # more says no more: a logo on another ground has far more, and is right
FULL_STRUCTURE = 0.35  # a pose with less may be chance, so its size says less
HARMLESS_HUE = 0.15  # poor light leaves at least this agreement on 99% of right faces
CLASH = 100.0  # log odds for each unit below that. Not fitted: the real sets have no such variants

FITTED: dict[str, Any] = json.loads(files(__package__).joinpath("fusion.json").read_bytes())


def preference(evidence: Evidence) -> float:
    """Differences between images are log odds that the one is shown rather than the other."""
    return _weighed(evidence, "which")


def presence(evidence: Evidence) -> float:
    """For the preferred image at a place: the log odds that a product of the catalog is there."""
    return _weighed(evidence, "whether") - _clash(evidence)


def measures(evidence: Evidence) -> dict[str, float]:
    """Those that are left out count as zero. More of each is better."""
    values = {"base": 1.0}
    if placement := evidence.placement:
        check = placement.check
        values |= {
            "located": 1.0,
            "inliers": math.log(placement.inliers),
            "structure": check.structure,
            "peak": check.peak,
            "hue": check.hue,
            "prominence": math.sqrt(placement.share) * min(check.structure / FULL_STRUCTURE, 1),
            "no_conflict": min(HARMLESS_CONFLICT - min(check.conflict, FULL_CONFLICT), 0),
            "structure_lead": -evidence.shortfall.structure,
            "colour_lead": -evidence.shortfall.colour,
        }
    else:
        values["scanned"] = math.tanh(4 * evidence.scanned)  # bounded: alone it proves nothing
    if likeness := evidence.likeness:
        values |= {name: value for name, value in vars(likeness).items() if name != "outline"}
    return values


def _weighed(evidence: Evidence, question: str) -> float:
    weights: dict[str, float] = FITTED["local" if evidence.likeness is None else "with_model"][question]
    return sum(weights.get(name, 0) * value for name, value in measures(evidence).items())


def _clash(evidence: Evidence) -> float:
    """The same artwork in other colours is another product. Once the model has looked, it decides instead."""
    if evidence.placement is None or evidence.likeness:
        return 0
    return CLASH * max(HARMLESS_HUE - evidence.placement.check.hue, 0)
