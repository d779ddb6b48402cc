"""A GPU gives what the CPU gives. Skipped without CUDA."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from packshot.client.synthetic import packshot
from packshot.vision import k_means, network
from packshot.vision.model_files import identify, model_folder

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

MODELS = os.environ.get("PACKSHOT_TEST_MODELS", "facebook/dinov2-small").split()


@pytest.mark.parametrize("name", MODELS)
def test_embeddings_agree_with_float32_on_the_cpu_and_depend_on_no_other_picture(name, monkeypatch):
    folder, pictures = model_folder(identify(name)), [np.asarray(packshot(seed)) for seed in range(21)]
    gpu = network.Network(folder)
    monkeypatch.setattr(network, "best_device", lambda: torch.device("cpu"))
    monkeypatch.setattr(network, "best_dtype", lambda _: torch.float32)
    monkeypatch.setattr(network, "suits_int8", lambda _: False)
    cpu, boxes = network.Network(folder), np.array([(0, 0, 200, 200), (100, 50, 300, 400)], float)
    together = gpu.embed(pictures)
    cosines = (together * cpu.embed(pictures)).sum(axis=1)
    regions = (gpu.embed_regions(pictures[0], boxes) * cpu.embed_regions(pictures[0], boxes)).sum(axis=1)
    print(f"{name}: the least cosine is {cosines.min():.5f}, and {regions.min():.5f} for a region")
    assert min(cosines.min(), regions.min()) > 0.998
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            np.concatenate(list(pool.map(lambda p: gpu.embed([p]), pictures))), together
        )


def test_k_means_repeats_itself_and_fits_as_well_as_on_the_cpu(monkeypatch):
    points = np.random.default_rng(0).random((50_000, 64), np.float32) ** 6
    gpu = k_means.k_means(points, 256, 0)
    np.testing.assert_array_equal(k_means.k_means(points, 256, 0), gpu)
    monkeypatch.setattr(k_means, "best_device", lambda: torch.device("cpu"))
    errors = [
        np.square(points - centres[k_means.nearest_centres(points, centres)]).sum()
        for centres in (gpu, k_means.k_means(points, 256, 0))
    ]
    assert errors[0] == pytest.approx(errors[1], rel=1e-3)
