"""Where torch computes, and how to do so quickly there."""

from collections.abc import Callable

import torch
from torch import Tensor


def best_device() -> torch.device:
    """`CUDA_VISIBLE_DEVICES` chooses among GPUs, or hides them."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def best_dtype(device: torch.device) -> torch.dtype:
    """Without instructions for it, bfloat16 is several times slower than float32."""
    if device.type == "cuda":
        gains = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        gains = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
    return torch.bfloat16 if gains else torch.float32


def recorded[Outputs](function: Callable[[Tensor], Outputs], example: Tensor) -> Callable[[Tensor], Outputs]:
    """A CUDA graph, since launching a network's kernels one by one takes longer than running them.

    It takes inputs of the example's shape from any device. Each call overwrites the last one's outputs.
    """
    function(example)  # libraries choose their kernels on the first call, which cannot be recorded
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        outputs = function(example)

    def replay(inputs: Tensor) -> Outputs:
        example.copy_(inputs)
        graph.replay()
        return outputs

    return replay
