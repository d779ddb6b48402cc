"""From evidence to odds: a weighted sum of a few measures, fitted by ops/benchmarks/fit_fusion.py."""

import math

from packshot.cluster.evidence import Evidence


def log_odds(evidence: Evidence) -> float:
    """That this image's product is the one shown, against none of the catalog's."""
    if evidence.check is None:
        return -20 + math.log1p(evidence.inliers) - 1 / (1 + evidence.scanned)
    c, s = evidence.check, evidence.shortfall
    return (
        -8.5
        + 13 * c.structure
        + 4 * c.hue
        + 0.9 * math.log1p(evidence.inliers)
        - s.structure
        - s.colour
        - 200 * max(c.conflict - 0.015, 0)
    )
