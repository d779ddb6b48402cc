"""A vision network on torch. This is the only module that imports it; `model.py` does so on first use."""

import json
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from packshot.vision.resize import Pixels, resize

# Rounding depends on a batch's size but not on its other pictures, so every batch has the same size.
# A CPU gains little from more than one.
CUDA_BATCH = 16


class Network:
    """Safe across threads. They take turns, since one pass already uses every core."""

    def __init__(self, folder: Path) -> None:
        settings = json.loads((folder / "preprocessor_config.json").read_bytes())
        size = settings["crop_size"] if settings.get("do_center_crop") else settings["size"]
        self.side: int = min(size.values()) if isinstance(size, dict) else size
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._batch = CUDA_BATCH if self._device.type == "cuda" else 1
        self._dtype = torch.bfloat16 if _gains_by_bfloat16(self._device) else torch.float32
        self._mean, self._spread = (
            255 * torch.tensor(settings[name], device=self._device) for name in ("image_mean", "image_std")
        )
        self._module = _load(folder, self._dtype).to(self._device, memory_format=torch.channels_last)
        self._head = getattr(getattr(self._module, "vision_model", self._module), "head", None)
        self._lock = threading.Lock()

    def embed(self, pictures: Sequence[Pixels]) -> NDArray[np.float32]:
        rows = []
        for first in range(0, len(pictures), self._batch):
            some = pictures[first : first + self._batch]
            with self._lock, torch.inference_mode():
                summary, grid = self._look(some)
                rows.append(self._pool(summary, grid.flatten(1, 2))[: len(some)])
        return np.concatenate(rows)

    def embed_regions(self, picture: Pixels, boxes: NDArray[np.float64]) -> NDArray[np.float32]:
        with self._lock, torch.inference_mode():
            summary, grid = self._look([picture])
            cells = grid.shape[1]
            edges = boxes * cells / np.tile(picture.shape[1::-1], 2)
            firsts = edges[:, :2].round().clip(0, cells - 1).astype(int)
            stops = np.maximum(edges[:, 2:].round().astype(int), firsts + 1)
            rows = [
                self._pool(summary[:1], grid[:1, y1:y2, x1:x2].flatten(1, 2))
                for (x1, y1), (x2, y2) in zip(firsts.tolist(), stops.tolist(), strict=True)
            ]
        return np.concatenate(rows)

    def _look(self, pictures: Sequence[Pixels]) -> tuple[Tensor, Tensor]:
        """The class token (batch, d), or (batch, 0) if there is none, and the grid (batch, h, w, d)."""
        batch = np.zeros((self._batch, self.side, self.side, 3), np.uint8)
        batch[: len(pictures)] = [resize(picture, (self.side, self.side)) for picture in pictures]
        scaled = (torch.from_numpy(batch).to(self._device) - self._mean) / self._spread
        states = self._module(pixel_values=scaled.to(self._dtype).permute(0, 3, 1, 2)).last_hidden_state
        if states.ndim == 4:  # a convolutional network
            return states[:, :0, 0, 0], states.permute(0, 2, 3, 1)
        cells = math.isqrt(states.shape[1])
        leading = states.shape[1] - cells**2
        return states[:, : min(leading, 1)].flatten(1), states[:, leading:].unflatten(1, (cells, cells))

    def _pool(self, summary: Tensor, cells: Tensor) -> NDArray[np.float32]:
        """By the network's attention head (SigLIP) or else the mean, beside the class token if any."""
        pooled = cells.float().mean(dim=1) if self._head is None else self._head(cells).float()
        joined = torch.cat([normalize(summary.float()), normalize(pooled)], dim=1)
        return np.asarray(normalize(joined).cpu().numpy(), np.float32)


def _gains_by_bfloat16(device: torch.device) -> bool:
    """Without instructions for it, bfloat16 is several times slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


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
