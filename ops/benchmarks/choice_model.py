"""A conditional logit: each case offers some options, of which one is right."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Measures = dict[str, float]
Floats = NDArray[np.float64]

RIDGE = 0.002  # keeps a weight finite when its measure alone separates the cases
STEPS = 40


@dataclass(frozen=True)
class Choice:
    options: Sequence[Sequence[Measures]]  # an option scores as its best row
    right: int


def fit(choices: Sequence[Choice], signed: Collection[str], scales: Measures) -> Measures:
    """The likeliest weights. Only those in `signed` may be negative: the rest are dropped instead.

    `scales` gives the usual size of the measures for which that is not about 1.
    """
    names = sorted({name for choice in choices for rows in choice.options for row in rows for name in row})
    while True:
        weights = _fit_all(choices, names, np.array([scales.get(name, 1) for name in names]))
        wrong = [name for name in names if weights[name] < 0 and name not in signed]
        if not wrong:
            return {name: round(weight, 2) for name, weight in weights.items() if abs(weight) >= 0.005}
        names.remove(min(wrong, key=lambda name: weights[name] * scales.get(name, 1)))


def _fit_all(choices: Sequence[Choice], names: list[str], scales: Floats) -> Measures:
    widest = max(len(choice.options) for choice in choices)
    deepest = max(len(rows) for choice in choices for rows in choice.options)
    table = np.zeros((len(choices), widest, deepest, len(names)))
    padding = np.full(table.shape[:3], -1e4)
    for case, choice in enumerate(choices):
        for option, rows in enumerate(choice.options):
            table[case, option, : len(rows)] = [[row.get(name, 0) for name in names] for row in rows] / scales
            padding[case, option, : len(rows)] = 0
    right = np.arange(len(choices)), np.array([choice.right for choice in choices])

    def log_chances(weights: Floats) -> Floats:
        scores = (table @ weights + padding).max(axis=2)
        return np.asarray(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))

    def loss(weights: Floats) -> float:
        return float(RIDGE * weights @ weights / 2 - log_chances(weights)[right].sum())

    weights = np.full(len(names), 0.1)
    for _ in range(STEPS):  # Newton's method, on the rows that are best just now
        best = (table @ weights + padding).argmax(axis=2)
        taken = np.take_along_axis(table, best[..., None, None], axis=2)[:, :, 0]
        chances = np.exp(log_chances(weights))
        centred = taken - np.einsum("co,con->cn", chances, taken)[:, None]
        spread = (centred * np.sqrt(chances)[..., None]).reshape(-1, len(names))
        slope = RIDGE * weights - centred[right].sum(axis=0)
        step = np.linalg.solve(spread.T @ spread + RIDGE * np.eye(len(names)), slope)
        before = loss(weights)
        weights = next(
            (w for w in weights - np.outer(0.5 ** np.arange(12), step) if loss(w) < before), weights
        )
        if before - loss(weights) < 1e-3:
            break
    return dict(zip(names, (weights / scales).tolist(), strict=True))
