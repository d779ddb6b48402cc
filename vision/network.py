"""A vision network on torch. Importing that takes seconds, so `model.py` does so on first use."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from packshot.vision.batching import Batcher
from packshot.vision.device import best_device, best_dtype, recorded
from packshot.vision.int8_layers import move_to_int8, suits_int8
from packshot.vision.resize import Pixels, resize
from packshot.vision.workers import Workers

# Rounding depends on a batch's size but not on its other pictures, so every batch has the same size.
# A CPU gains little from more than one.
BATCH_SIZES = {"cpu": 1, "cuda": 16}


class Seen(NamedTuple):
    summary: Tensor  # the class token (batch, d), or (batch, 0) if there is none
    grid: Tensor  # (batch, h, w, d)
    embeddings: Tensor  # float32, of unit length


class Network:
    """Safe across threads. The pictures of all callers share the batches, or the cores."""

    def __init__(self, folder: Path) -> None:
        settings = json.loads((folder / "preprocessor_config.json").read_bytes())
        size = settings["crop_size"] if settings.get("do_center_crop") else settings["size"]
        self.side: int = min(size.values()) if isinstance(size, dict) else size
        device = best_device()
        self._batch = BATCH_SIZES[device.type]
        self._dtype = best_dtype(device)
        self._mean, self._spread = (
            255 * torch.tensor(settings[name], device=device) for name in ("image_mean", "image_std")
        )
        self._module = _load(folder, self._dtype).to(device, memory_format=torch.channels_last)
        vision = getattr(self._module, "vision_model", self._module)
        self._head = getattr(vision, "head", None)
        vision.use_head = False  # `_pool` calls it, on the whole grid or a part
        self._pass: Callable[[Tensor], Seen] = self._see
        if device.type == "cuda":
            with torch.inference_mode():
                self._pass = recorded(self._see, self._as_batch([]).to(device))
        in_int8 = device.type == "cpu" and self._dtype == torch.float32 and suits_int8(self._module)
        self._workers = move_to_int8(self._module) if in_int8 else Workers(1)  # torch uses the whole device
        self._batcher = Batcher(self._embed_batch, self._batch, self._workers)

    def embed(self, pictures: Sequence[Pixels]) -> NDArray[np.float32]:
        return np.stack(self._batcher.map([resize(each, (self.side, self.side)) for each in pictures]))

    def embed_regions(self, picture: Pixels, boxes: NDArray[np.float64]) -> NDArray[np.float32]:
        return self._workers.submit(self._embed_regions, picture, boxes).result()

    @torch.inference_mode()
    def _embed_batch(self, pictures: Sequence[Pixels]) -> list[NDArray[np.float32]]:
        return list(self._pass(self._as_batch(pictures)).embeddings[: len(pictures)].cpu().numpy())

    @torch.inference_mode()
    def _embed_regions(self, picture: Pixels, boxes: NDArray[np.float64]) -> NDArray[np.float32]:
        summary, grid, _ = self._pass(self._as_batch([resize(picture, (self.side, self.side))]))
        cells = grid.shape[1]
        edges = boxes * cells / np.tile(picture.shape[1::-1], 2)
        firsts = edges[:, :2].round().clip(0, cells - 1).astype(int)
        stops = np.maximum(edges[:, 2:].round().astype(int), firsts + 1)
        rows = [
            self._pool(summary[:1], grid[:1, y1:y2, x1:x2])
            for (x1, y1), (x2, y2) in zip(firsts.tolist(), stops.tolist(), strict=True)
        ]
        return np.asarray(torch.cat(rows).cpu().numpy(), np.float32)

    def _as_batch(self, pictures: Sequence[Pixels]) -> Tensor:
        batch = np.zeros((self._batch, self.side, self.side, 3), np.uint8)
        for row, picture in zip(batch, pictures, strict=False):
            row[:] = picture
        return torch.from_numpy(batch)

    def _see(self, batch: Tensor) -> Seen:
        scaled = ((batch - self._mean) / self._spread).to(self._dtype)
        states = self._module(pixel_values=scaled.permute(0, 3, 1, 2)).last_hidden_state
        if states.ndim == 4:  # a convolutional network
            summary, grid = states[:, :0, 0, 0], states.permute(0, 2, 3, 1)
        else:
            cells = math.isqrt(states.shape[1])
            leading = states.shape[1] - cells**2
            summary = states[:, : min(leading, 1)].flatten(1)
            grid = states[:, leading:].unflatten(1, (cells, cells))
        return Seen(summary, grid, self._pool(summary, grid))

    def _pool(self, summary: Tensor, grid: Tensor) -> Tensor:
        """By the network's attention head (SigLIP) or else the mean, beside the class token if any."""
        cells = grid.flatten(1, 2)
        pooled = cells.float().mean(dim=1) if self._head is None else self._head(cells).float()
        return normalize(torch.cat([normalize(summary.float()), normalize(pooled)], dim=1))


def _load(folder: Path, dtype: torch.dtype) -> Any:
    """Of a model for pictures and text, only the vision half."""
    safe: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    with _quietly():
        config = transformers.AutoConfig.from_pretrained(folder, **safe)
        module, report = transformers.AutoModel.from_pretrained(
            folder,
            config=getattr(config, "vision_config", config),
            dtype=dtype,
            use_safetensors=True,
            output_loading_info=True,
            **safe,
        )
    if missing := sorted(name for name in report["missing_keys"] if "pooler" not in name):
        raise ValueError(f"its weights lack {missing[0]}")
    return module.eval()


@contextmanager
def _quietly() -> Iterator[None]:
    """Loading would draw a progress bar, and list every weight of the text half as unused."""
    logging: Any = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
