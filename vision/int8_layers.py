"""Moves a transformer's layers to `int8_matrix.py`, so that each core can take a picture of its own."""

import threading
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from transformers.activations import GELUTanh

from packshot.vision.int8_matrix import COLUMNS, ROWS, Floats, Int8Matrix, is_supported
from packshot.vision.jit import fast_kernel
from packshot.vision.workers import Workers

LEAST_SHARE = 0.8  # of a network's weights that must lie in linear layers
LEAST_PANELS = 12  # that are worth waking another thread for
FLAT_TANH = 4.9718  # where the approximation of tanh reaches 1


def suits_int8(module: nn.Module) -> bool:
    linear = sum(layer.weight.numel() for layer in _linear_layers(module))
    return is_supported() and linear >= LEAST_SHARE * sum(each.numel() for each in module.parameters())


def move_to_int8(module: nn.Module) -> Workers:
    """Returns the threads on which `module` is then to be called."""
    cores = _Cores(torch.get_num_threads())
    module.register_forward_pre_hook(lambda *_: cores.busy.add(threading.get_ident()))
    module.register_forward_hook(lambda *_: cores.busy.discard(threading.get_ident()), always_call=True)
    for layer in _linear_layers(module):
        bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
        matrix = Int8Matrix(layer.weight.detach().numpy(), bias.detach().numpy())
        vars(layer)["forward"] = partial(cores.multiply, matrix)
    for part in module.modules():
        if isinstance(part, GELUTanh):
            vars(part)["forward"] = lambda inputs: torch.from_numpy(gelu(inputs.contiguous().numpy()))
    return _one_core_each(cores.count)


class _Cores:
    """Those that have no picture of their own take a part of the others' products."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.busy: set[int] = set()  # the threads that are within a pass
        self._helpers = Workers(count - 1)

    def multiply(self, matrix: Int8Matrix, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1]).numpy()
        rounded = matrix.rounded(rows)
        out = np.empty((len(rounded) * ROWS, matrix.panels * COLUMNS), np.float32)
        parts = max(min(self.count // max(len(self.busy), 1), matrix.panels // LEAST_PANELS), 1)
        own, *others = pairwise(matrix.panels * part // parts for part in range(parts + 1))
        helping = [self._helpers.submit(matrix.multiply, rounded, out, *panels) for panels in others]
        matrix.multiply(rounded, out, *own)
        for each in helping:
            each.result()
        return torch.from_numpy(out[: len(rows)].reshape(*inputs.shape[:-1], -1))


def _one_core_each(count: int) -> Workers:
    """After each of its steps, torch's own threads would spin beside the kernel's."""
    workers, all_here = Workers(count), threading.Barrier(count)

    def limit(_: int) -> None:
        torch.get_num_threads()  # a thread's first call takes the default, over what was set before
        torch.set_num_threads(1)
        all_here.wait()

    list(workers.map(limit, range(count)))
    torch.set_num_threads(count)  # that had also become the default for the program's future threads
    return workers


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
        z = min(max(x * (f32(0.7978846) + f32(0.0356774) * x * x), f32(-FLAT_TANH)), f32(FLAT_TANH))
        square = z * z
        above = z * (f32(135135) + square * (f32(17325) + square * (f32(378) + square)))
        below = f32(135135) + square * (f32(62370) + square * (f32(3150) + square * f32(28)))
        out[i] = f32(0.5) * x * (f32(1) + above / below)
    return out.reshape(inputs.shape)
