"""The model against plain `transformers` inference on the same device, the GPU if there is one, in one run.

    python ops/benchmarks/model_speed.py [--model NAME_OR_FOLDER] [--pictures 48]

Both get pictures of the model's size, and give embeddings in the host's memory. The peer needs no image
processor then, and counts with its best batch size.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import click
import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from packshot.vision.device import best_device
from packshot.vision.model import Model
from packshot.vision.model_files import ModelIdentity, identify, model_folder
from packshot.vision.presets import DEFAULT
from packshot.vision.resize import Pixels

SIDE = 224
ROUNDS = 3
BATCHES = {"cpu": (1, 16), "cuda": (16, 64, 256)}


def plain_network(identity: ModelIdentity, dtype: torch.dtype) -> Any:
    folder = model_folder(identity)
    config = transformers.AutoConfig.from_pretrained(folder)
    vision = getattr(config, "vision_config", config)
    return transformers.AutoModel.from_pretrained(folder, config=vision, dtype=dtype).to(best_device()).eval()


@torch.inference_mode()
def plain_embed(network: Any, batch: int, pictures: Sequence[Pixels]) -> NDArray[np.float32]:
    rows = []
    for first in range(0, len(pictures), batch):
        pixels = torch.from_numpy(np.stack(pictures[first : first + batch])).to(network.device)
        scaled = (pixels.permute(0, 3, 1, 2) / 127.5 - 1).to(network.dtype)
        rows.append(network(pixel_values=scaled).pooler_output.float().cpu().numpy())
    return np.concatenate(rows)


def rate(embed: Callable[[Sequence[Pixels]], object], pictures: Sequence[Pixels]) -> float:
    started = time.perf_counter()
    embed(pictures)
    return len(pictures) / (time.perf_counter() - started)


@click.command(help=__doc__)
@click.option("--model", "name", default=DEFAULT.model, show_default=True)
@click.option("--pictures", "count", default=48, show_default=True)
def main(name: str, count: int) -> None:
    transformers.utils.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    identity, device = identify(name), best_device()
    pictures = list(np.random.default_rng(0).integers(0, 256, (count, SIDE, SIDE, 3), np.uint8))
    systems: dict[str, Callable[[Sequence[Pixels]], object]] = {"Packshot": Model(identity).embed}
    for dtype in [torch.float32, torch.bfloat16] if device.type == "cuda" else [torch.float32]:
        network = plain_network(identity, dtype)
        for batch in BATCHES[device.type]:
            systems[f"{dtype}, batches of {batch}"] = partial(plain_embed, network, batch)
    for embed in systems.values():
        embed(pictures[: max(BATCHES[device.type])])
    rounds = [[rate(embed, pictures) for embed in systems.values()] for _ in range(ROUNDS)]
    rates = dict(zip(systems, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    print(torch.cuda.get_device_name() if device.type == "cuda" else f"{torch.get_num_threads()} cores")
    for system, own in rates.items():
        print(f"{system}: {own:.1f} images a second; Packshot is {rates['Packshot'] / own:.2f} times that")


if __name__ == "__main__":
    main()
