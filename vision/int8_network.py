"""A transformer on `int8_matrix.py`, with one picture on each core."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from transformers.activations import GELUTanh

from packshot.vision.int8_matrix import COLUMNS, ROWS, Floats, Int8Matrix, is_supported
from packshot.vision.jit import fast_kernel

LEAST_SHARE = 0.8  # of a network's weights that must lie in linear layers
LEAST_PANELS = 12  # that are worth waking another thread for


def gains_by_int8(module: nn.Module) -> bool:
    linear = sum(layer.weight.numel() for layer in _linear_layers(module))
    return is_supported() and linear >= LEAST_SHARE * sum(each.numel() for each in module.parameters())


class Int8Network:
    """Rewires `module`, which is then to be called on the threads of `workers`."""

    def __init__(self, module: nn.Module) -> None:
        self._cores = torch.get_num_threads()
        self.workers = ThreadPoolExecutor(self._cores, "packshot-model", self._keep_torch_to_one_core)
        self._helpers = ThreadPoolExecutor(self._cores, "packshot-matrix")
        self._passes: set[int] = set()  # the threads that are within one
        module.register_forward_pre_hook(lambda *_: self._passes.add(threading.get_ident()))
        module.register_forward_hook(lambda *_: self._passes.discard(threading.get_ident()), always_call=True)
        for layer in _linear_layers(module):
            bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
            matrix = Int8Matrix(layer.weight.detach().contiguous().numpy(), bias.detach().numpy())
            vars(layer)["forward"] = partial(self._linear, matrix)
        for activation in module.modules():
            if isinstance(activation, GELUTanh):
                vars(activation)["forward"] = lambda inputs: torch.from_numpy(
                    gelu(inputs.contiguous().numpy())
                )

    def _linear(self, matrix: Int8Matrix, inputs: Tensor) -> Tensor:
        """Cores that have no picture of their own take a part each."""
        rows = inputs.reshape(-1, inputs.shape[-1]).contiguous().numpy()
        rounded = matrix.rounded(rows)
        out = np.empty((len(rounded) * ROWS, matrix.panels * COLUMNS), np.float32)
        parts = max(min(self._cores // max(len(self._passes), 1), matrix.panels // LEAST_PANELS), 1)
        own, *others = pairwise(matrix.panels * part // parts for part in range(parts + 1))
        helping = [self._helpers.submit(matrix.multiply, rounded, out, *panels) for panels in others]
        matrix.multiply(rounded, out, *own)
        for each in helping:
            each.result()
        return torch.from_numpy(out[: len(rows)].reshape(*inputs.shape[:-1], -1))

    def _keep_torch_to_one_core(self) -> None:
        """On this thread: torch's own threads would spin beside the kernel's after each step."""
        torch.get_num_threads()  # a thread's first call takes the default, over what was set before
        torch.set_num_threads(1)
        # That has also changed the default for the program's future threads.
        self._helpers.submit(torch.set_num_threads, self._cores).result()


def _linear_layers(module: nn.Module) -> list[nn.Linear]:
    layers = (layer for layer in module.modules() if isinstance(layer, nn.Linear))
    return [layer for layer in layers if Int8Matrix.fits(*layer.weight.shape)]


@fast_kernel
def gelu(inputs: Floats) -> Floats:
    """The tanh form, to 1e-4, by a Padé approximant: torch takes ten times as long."""
    values, out = inputs.reshape(-1), np.empty(inputs.size, np.float32)
    f32 = np.float32
    for i in range(len(values)):
        x = values[i]
        z = min(
            max(x * (f32(0.7978846) + f32(0.0356774) * x * x), f32(-4.9718)), f32(4.9718)
        )  # tanh is ±1 there
        square = z * z
        above = z * (f32(135135) + square * (f32(17325) + square * (f32(378) + square)))
        below = f32(135135) + square * (f32(62370) + square * (f32(3150) + square * f32(28)))
        out[i] = f32(0.5) * x * (f32(1) + above / below)
    return out.reshape(inputs.shape)
