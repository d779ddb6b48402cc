"""The rest of a long list, in the order of likeness to its leaders (query expansion).

The leaders are clean pictures, so they show what was asked for better than the cluttered photo does.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from packshot.cluster.semantic import embeddings_of, unit
from packshot.cluster.verdict import Judged

LEADERS = (5, 20)  # of each round
LIKELY = 0.05  # the confidence from which a candidate stays ahead of the rest


def in_order_of_kinship(ranking: Sequence[Judged]) -> list[Judged]:
    """For candidates that the model has seen. Scores go on falling along the list."""
    kept = 1 + max((at for at, each in enumerate(ranking) if each.confidence >= LIKELY), default=0)
    embeddings = embeddings_of([each.evidence.entry for each in ranking])
    distinct = unit(embeddings - embeddings.mean(axis=0))
    order = np.arange(len(ranking))
    for count in LEADERS:
        leaders = order[:count]
        cosines = distinct @ unit(
            distinct[leaders].T @ (1 + np.arange(len(leaders), dtype=np.float32)) ** -0.5
        )
        order[kept:] = kept + np.argsort(-cosines[kept:], kind="stable")
    last = ranking[kept - 1].score
    return [
        *ranking[:kept],
        *(replace(ranking[at], score=last - 2 + float(cosines[at])) for at in order[kept:]),
    ]
