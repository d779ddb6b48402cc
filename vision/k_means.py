"""Lloyd's k-means, on the GPU if there is one."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from packshot.vision.device import best_device

Floats = NDArray[np.float32]

ITERATIONS = 12
POINTS_PER_CENTRE = 256  # more hardly move a centre
DISTANCES_AT_ONCE = {"cpu": 1 << 18, "cuda": 1 << 26}  # the former fit a core's cache


def k_means(points: Floats, count: int, seed: int) -> Floats:
    """(count, d), for at least `count` points. A centre that loses all its points moves to a random one."""
    random = np.random.default_rng(seed)
    sample = _on_device(points[random.permutation(len(points))[: POINTS_PER_CENTRE * count]])
    spares = torch.from_numpy(random.integers(len(sample), size=(ITERATIONS, count))).to(sample.device)
    # The last column counts the points. In float64, the order of a GPU's additions does not show.
    counted = torch.cat([sample, torch.ones_like(sample[:, :1])], dim=1).double()
    centres = sample[:count]
    for spare in spares:
        sums = counted.new_zeros(count, counted.shape[1]).index_add_(0, _nearest(sample, centres), counted)
        centres = torch.where(sums[:, -1:] > 0, (sums[:, :-1] / sums[:, -1:]).float(), sample[spare])
    return np.asarray(centres.cpu().numpy(), np.float32)


def nearest_centres(points: Floats, centres: Floats) -> NDArray[np.int64]:
    return np.asarray(_nearest(_on_device(points), _on_device(centres)).cpu().numpy(), np.int64)


def _nearest(points: Tensor, centres: Tensor) -> Tensor:
    half_norms = centres.square().sum(dim=1) / 2
    rows = max(DISTANCES_AT_ONCE[points.device.type] // len(centres), 256)
    distances = (torch.addmm(half_norms, some, centres.T, alpha=-1) for some in torch.split(points, rows))
    return torch.cat([some.min(dim=1).indices for some in distances])


def _on_device(points: Floats) -> Tensor:
    return torch.from_numpy(points).to(best_device(), torch.float32)
