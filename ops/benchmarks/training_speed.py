"""Learning the default vocabulary's 65,536 words on the CPU and on the GPU, from the same descriptors.

python ops/benchmarks/training_speed.py
"""

import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import torch

from packshot.client.synthetic import packshot
from packshot.vision import k_means
from packshot.vision.k_means import Floats
from packshot.vision.learning import samples_of
from packshot.vision.presets import DEFAULT
from packshot.vision.training import train_vocabulary

PICTURES = 3000


def descriptors_of(seed: int) -> Floats:
    return samples_of(np.asarray(packshot(seed)), DEFAULT.detector, DEFAULT.detector.catalog).descriptors


def main() -> None:
    with ThreadPoolExecutor() as pool:
        descriptors = np.concatenate(list(pool.map(descriptors_of, range(PICTURES))))
    for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
        with patch.object(k_means, "best_device", return_value=torch.device(device)):
            train_vocabulary(descriptors[:1000], 10)  # starts the device
            started = time.perf_counter()
            vocabulary = train_vocabulary(descriptors, DEFAULT.words)
            seconds = time.perf_counter() - started
        points = vocabulary.project(descriptors[::10])
        error = np.square(points - vocabulary.thresholds[vocabulary.nearest_words(points)[:, 0]]).sum(axis=1)
        print(
            f"{device}: {seconds:.1f} s, {len(descriptors):,} descriptors, squared error {error.mean():.1f}"
        )


if __name__ == "__main__":
    main()
