"""Matrix products in int8 on AVX2, over twice as fast as in float32 and nearly as exact as in bfloat16.

With one scale for a row, a vision transformer's few huge activations would drown the rest. So each block of
32 terms has its own, and is first turned by a Hadamard matrix, which spreads a huge term over its block.

A block is summed in two int16 lanes: the terms 0, 1, 4, 5, ... and the terms 2, 3, 6, 7, .... The lengths of
a lane's two vectors are bounded so that their product fits (Cauchy-Schwarz), whatever the input.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from packshot.vision.jit import kernel
from packshot.vision.lanes import Lanes
from packshot.vision.llvm import (
    F32,
    I8,
    I16,
    I32,
    I64,
    call,
    cgutils,
    fetch_ahead,
    larger,
    load,
    operation,
    repeated,
    stepped,
    store,
    types,
)

Floats = NDArray[np.float32]

BLOCK = 32  # terms
ROWS, COLUMNS = 4, 16  # of a tile of the result: as many sums as AVX2 has registers for
INPUT_LENGTH, WEIGHT_LENGTH = 190, 165  # of a lane, in steps; rounding adds at most 2 to each
ZERO = 128  # the step that stands for an input of 0, since the processor takes one factor as unsigned

# Blocks as the kernel reads them. Of weights: COLUMNS columns in groups of 4 terms, and for each lane the
# sum that cancels ZERO and the worth of a step, in units of its column.
_INPUTS = np.dtype([("steps", np.uint8, BLOCK), ("worth", np.float32)])
_WEIGHTS = np.dtype(
    [
        ("steps", np.int8, (BLOCK // 4, COLUMNS, 4)),
        ("start", np.int16, (COLUMNS, 2)),
        ("worth", np.int16, (COLUMNS, 2)),
    ]
)
_OFFSETS = {name: field[1] for name, field in (_WEIGHTS.fields or {}).items()}
_VECTOR = 32  # bytes


def is_supported() -> bool:
    return "+avx2" in cpu_target.target_context.codegen().magic_tuple()[2]


class Int8Matrix:
    """`inputs @ weights.T + bias`, for whole blocks of terms and whole panels of COLUMNS columns."""

    def __init__(self, weights: Floats, bias: Floats) -> None:
        weights = np.ascontiguousarray(weights, np.float32)
        self.panels, self._bias = len(weights) // COLUMNS, np.ascontiguousarray(bias, np.float32)
        # A term with small weights tends to have large inputs: meet halfway.
        self._gains = np.sqrt(np.sqrt(np.einsum("ct,ct->t", weights, weights)) + np.float32(1e-12))
        self._weights = _aligned((self.panels, weights.shape[1] // BLOCK), _WEIGHTS)
        self._units = _round_weights(weights, 1 / self._gains, self._weights)

    @staticmethod
    def fits(columns: int, terms: int) -> bool:
        return columns % COLUMNS == terms % BLOCK == 0

    def rounded(self, inputs: Floats) -> NDArray[np.void]:
        """(tiles, blocks, ROWS), for `multiply`."""
        if inputs.shape[1] != len(self._gains):
            raise ValueError(f"the matrix takes {len(self._gains)} terms, not {inputs.shape[1]}")
        blocks = np.zeros((math.ceil(len(inputs) / ROWS), self._weights.shape[1], ROWS), _INPUTS)
        _round_inputs(np.ascontiguousarray(inputs, np.float32), self._gains, blocks)
        return blocks

    def multiply(self, inputs: NDArray[np.void], out: Floats, first: int, stop: int) -> None:
        """Writes the panels `first` to `stop` of `out`, which has ROWS rows for each tile."""
        _multiply(inputs, self._weights, self._units, self._bias, out, first, stop)


def _aligned(shape: tuple[int, int], dtype: np.dtype[np.void]) -> NDArray[np.void]:
    room = np.empty(math.prod(shape) * dtype.itemsize + _VECTOR, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % _VECTOR)


def _turned(builder: Any, values: Any, gains: Any) -> Any:
    """A block times its gains, times a Hadamard matrix, which multiplies dot products by BLOCK."""
    floats = ir.VectorType(F32, BLOCK)
    block = builder.fmul(load(builder, values, floats), load(builder, gains, floats))
    for apart in (1, 2, 4, 8, 16):
        signs = floats([-1.0 if term & apart else 1.0 for term in range(BLOCK)])
        block = builder.fadd(builder.fmul(block, signs), _swapped(builder, block, apart))
    return block


def _swapped(builder: Any, block: Any, apart: int) -> Any:
    return builder.shuffle_vector(block, block, ir.VectorType(I32, BLOCK)([i ^ apart for i in range(BLOCK)]))


def _steps(builder: Any, block: Any, reach: Any, length: int, shared: bool) -> tuple[Any, Any]:
    """A block in int8, and each term's worth of a step: the same within a lane, or in both if `shared`.

    The step is the least that keeps `reach` within 127 steps, and the lanes within `length`.
    """
    floats = block.type
    energy = builder.fmul(block, block)
    for apart in (16, 8, 4, 1):
        energy = builder.fadd(energy, _swapped(builder, energy, apart))
        reach = larger(builder, reach, _swapped(builder, reach, apart))
    by_length = builder.fmul(call(builder, f"llvm.sqrt.v{BLOCK}f32", floats, energy), floats(1 / length))
    worth = builder.fadd(larger(builder, by_length, builder.fmul(reach, floats(1 / 127))), floats(1e-18))
    if shared:
        worth = larger(builder, worth, _swapped(builder, worth, 2))
    steps = call(builder, f"llvm.rint.v{BLOCK}f32", floats, builder.fdiv(block, worth))
    return builder.trunc(builder.fptosi(steps, ir.VectorType(I32, BLOCK)), ir.VectorType(I8, BLOCK)), worth


@operation(types.void(types.int64, types.int64, types.int64))
def _round_input_block(builder: Any, values: Any, gains: Any, out: Any) -> None:
    block = _turned(builder, values, gains)
    sizes = call(builder, f"llvm.fabs.v{BLOCK}f32", block.type, block)
    steps, worth = _steps(builder, block, sizes, INPUT_LENGTH, shared=True)
    store(builder, out, builder.add(steps, steps.type(ZERO)))
    store(builder, builder.add(out, I64(BLOCK)), builder.extract_element(worth, I32(0)))


@operation(types.void(types.int64, types.int64, types.int64, types.int64))
def _round_weight_block(builder: Any, values: Any, gains: Any, out_steps: Any, out_worth: Any) -> None:
    """Two neighbours together stay within 128 steps, so that their products with 255 cannot saturate."""
    block = _turned(builder, values, gains)
    sizes = call(builder, f"llvm.fabs.v{BLOCK}f32", block.type, block)
    together = builder.fadd(sizes, _swapped(builder, sizes, 1))
    steps, worth = _steps(builder, block, together, WEIGHT_LENGTH, shared=False)
    store(builder, out_steps, steps)
    store(builder, out_worth, builder.shuffle_vector(worth, worth, ir.VectorType(I32, 2)([0, 2])))


@kernel
def _round_inputs(inputs: Floats, gains: Floats, out: NDArray[np.void]) -> None:
    for row in range(len(inputs)):
        for block in range(out.shape[1]):
            _round_input_block(
                inputs.ctypes.data + row * inputs.strides[0] + 4 * BLOCK * block,
                gains.ctypes.data + 4 * BLOCK * block,
                out.ctypes.data
                + row // ROWS * out.strides[0]
                + block * out.strides[1]
                + row % ROWS * out.strides[2],
            )


@kernel
def _round_weights(weights: Floats, gains: Floats, out: NDArray[np.void]) -> Floats:
    """Returns each column's unit."""
    blocks = out.shape[1]
    units = np.empty(len(weights), np.float32)
    steps, worth = np.empty((blocks, BLOCK // 4, 4), np.int8), np.empty((blocks, 2), np.float32)
    for column in range(len(weights)):
        for block in range(blocks):
            _round_weight_block(
                weights.ctypes.data + column * weights.strides[0] + 4 * BLOCK * block,
                gains.ctypes.data + 4 * BLOCK * block,
                steps.ctypes.data + BLOCK * block,
                worth.ctypes.data + 8 * block,
            )
        unit, own = worth.max() / 32_767, column % COLUMNS
        units[column] = unit / BLOCK
        for block in range(blocks):
            packed = out[column // COLUMNS, block]
            for lane in range(2):
                total = 0
                for group in range(BLOCK // 4):
                    for term in range(2 * lane, 2 * lane + 2):
                        packed["steps"][group, own, term] = steps[block, group, term]
                        total += steps[block, group, term]
                packed["start"][own, lane] = -ZERO * total  # it may wrap around, and the sum wraps back
                packed["worth"][own, lane] = round(worth[block, lane] / unit)
    return units


def _block_sums(builder: Any, inputs: Any, weights: Any) -> dict[tuple[int, int], Any]:
    """One block's products, as 8 floats for each row and each half of the columns."""
    octets, lanes = ir.VectorType(I8, _VECTOR), ir.VectorType(I16, 16)

    def halves(field: str, kind: Any, group: int = 0) -> list[Any]:
        first = _OFFSETS[field] + 2 * _VECTOR * group
        return [load(builder, builder.add(weights, I64(first + _VECTOR * half)), kind) for half in (0, 1)]

    sums = [halves("start", lanes) for _ in range(ROWS)]
    for group in range(BLOCK // 4):
        theirs = halves("steps", octets, group)
        for row in range(ROWS):
            four = load(builder, builder.add(inputs, I64(row * _INPUTS.itemsize + 4 * group)), I32)
            own = builder.bitcast(repeated(builder, four, 8), octets)
            for half in (0, 1):
                products = call(builder, "llvm.x86.avx2.pmadd.ub.sw", lanes, own, theirs[half])
                sums[row][half] = _in_order(builder, builder.add(sums[row][half], products))
    worth = halves("worth", lanes)
    return {
        (row, half): builder.sitofp(
            call(builder, "llvm.x86.avx2.pmadd.wd", ir.VectorType(I32, 8), sums[row][half], worth[half]),
            ir.VectorType(F32, 8),
        )
        for row in range(ROWS)
        for half in (0, 1)
    }


def _in_order(builder: Any, vector: Any) -> Any:
    """No instruction, but the compiler keeps its place: it would reorder a block's sums and spill them."""
    return builder.asm(ir.FunctionType(vector.type, [vector.type]), "", "=x,0", [vector], side_effect=True)


@operation(types.void(*[types.int64] * 8))
def _tile(builder: Any, *arguments: Any) -> None:
    """ROWS x COLUMNS of the result. Meanwhile it fetches a part of the next panel, from `ahead`."""
    inputs, weights, blocks, ahead, units, bias, out, out_stride = arguments
    floats = ir.VectorType(F32, 8)
    places = {
        (row, half): builder.add(stepped(builder, out, I64(row), out_stride), I64(_VECTOR * half))
        for row in range(ROWS)
        for half in (0, 1)
    }
    totals = {key: cgutils.alloca_once(builder, floats) for key in places}
    for total in totals.values():
        builder.store(floats(None), total)
    with cgutils.for_range(builder, blocks) as loop:
        fetch_ahead(builder, stepped(builder, ahead, loop.index, _VECTOR), keep=2)
        own = stepped(builder, inputs, loop.index, ROWS * _INPUTS.itemsize)
        sums = _block_sums(builder, own, stepped(builder, weights, loop.index, _WEIGHTS.itemsize))
        for (row, half), total in totals.items():
            worth = Lanes.one_at(builder, own, row * _INPUTS.itemsize + BLOCK).value
            builder.store(
                call(builder, "llvm.fmuladd.v8f32", floats, sums[row, half], worth, builder.load(total)),
                total,
            )
    for (row, half), place in places.items():
        unit, offset = (Lanes.at(builder, each, _VECTOR * half).value for each in (units, bias))
        store(builder, place, builder.fadd(builder.fmul(builder.load(totals[row, half]), unit), offset))


@kernel
def _multiply(
    inputs: NDArray[np.void],
    weights: NDArray[np.void],
    units: Floats,
    bias: Floats,
    out: Floats,
    first: int,
    stop: int,
) -> None:
    blocks = weights.shape[1]
    for panel in range(first, stop):
        own, column = weights.ctypes.data + panel * weights.strides[0], 4 * COLUMNS * panel
        for tile in range(len(inputs)):
            _tile(
                inputs.ctypes.data + tile * inputs.strides[0],
                own,
                blocks,
                own + weights.strides[0] + tile // 2 * blocks * _VECTOR,
                units.ctypes.data + column,
                bias.ctypes.data + column,
                out.ctypes.data + tile * ROWS * out.strides[0] + column,
                out.strides[0],
            )
