"""The nearest of many int8 centres, in integers: twice as wide as floats, and the same on any CPU."""

from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from packshot.vision.jit import kernel
from packshot.vision.llvm import (
    I1,
    I8,
    I16,
    I32,
    I64,
    call,
    cgutils,
    load,
    operation,
    repeated,
    stepped,
    store,
    types,
)

TILE = 32  # centres that are measured at once
FINER = 16  # steps of a point for each step of a centre
LARGEST = 1 << 13  # steps of a point; over 128 axes the sums then stay far below FAR
FAR = 1 << 30  # the distance of the padding


class Centres:
    def __init__(self, centres: NDArray[np.int8], firsts: NDArray[np.int64] | None = None) -> None:
        """`centres` is (groups, d, largest group), with an even d.

        `firsts` numbers each group's first centre, and ends with their count; one group needs none.
        """
        groups, dimensions, largest = centres.shape
        self._firsts = np.array([0, largest]) if firsts is None else firsts
        padded = np.pad(centres, ((0, 0), (0, 0), (0, -largest % TILE)))
        norms = np.einsum("gdc,gdc->gc", padded, padded, dtype=np.int32) * (FINER // 2)
        norms[np.arange(norms.shape[1]) >= np.diff(self._firsts)[:, None]] = FAR
        self._half_norms = norms.reshape(groups, -1, TILE)
        # (groups, tiles, pairs of axes, TILE, 2), since processors multiply and add neighbours in one step
        self._tiles = padded.reshape(groups, dimensions // 2, 2, -1, TILE).transpose(0, 3, 1, 4, 2).copy()

    def nearest(
        self, points: NDArray[np.float32], keep: int, groups: NDArray[np.int32] | None = None
    ) -> NDArray[np.int32]:
        """(n, keep): each point's nearest centres within its `groups` (n, g), or within the only one."""
        if groups is None:
            groups = np.zeros((len(points), 1), np.int32)
        steps = np.rint(points * FINER).clip(-LARGEST, LARGEST).astype(np.int16)
        keep = min(keep, int(self._firsts[-1]))
        return _nearest(steps, groups, self._tiles, self._half_norms, self._firsts, keep)


def _pair_products(builder: Any, pair_address: Any, pairs: Any) -> Any:
    """The int32 dot product of one int16 pair with each of a vector's pairs: one instruction on x86."""
    lanes = pairs.type.count // 2
    wide, sums = ir.VectorType(I32, 2 * lanes), ir.VectorType(I32, lanes)
    copies = repeated(builder, load(builder, pair_address, I32), lanes)
    own = builder.bitcast(copies, ir.VectorType(I16, 2 * lanes))
    products = builder.mul(builder.sext(own, wide), builder.sext(pairs, wide))
    even, odd = (sums(list(range(first, 2 * lanes, 2))) for first in (0, 1))
    return builder.add(*(builder.shuffle_vector(products, products, half) for half in (even, odd)))


@operation(types.int64(types.int64, types.int64, types.int64, types.int64, types.int64))
def _measure_tile(builder: Any, point: Any, tile: Any, pairs: Any, half_norms: Any, out: Any) -> Any:
    """Writes each centre's half norm less its product with the point to `out`, and returns the least."""
    left = cgutils.alloca_once_value(builder, load(builder, half_norms, ir.VectorType(I32, TILE)))
    with cgutils.for_range(builder, pairs) as loop:
        theirs = load(builder, stepped(builder, tile, loop.index, 2 * TILE), ir.VectorType(I8, 2 * TILE))
        products = _pair_products(builder, stepped(builder, point, loop.index, 4), theirs)
        builder.store(builder.sub(builder.load(left), products), left)
    store(builder, out, builder.load(left))
    return builder.sext(call(builder, f"llvm.vector.reduce.smin.v{TILE}i32", I32, builder.load(left)), I64)


@operation(types.int64(types.int64, types.int32, types.int64))
def _take(builder: Any, tile: Any, distance: Any, least: Any) -> Any:
    """The first of a tile's centres at this distance. It then counts as FAR, also for the tile's `least`."""
    sums = ir.VectorType(I32, TILE)
    apart = load(builder, tile, sums)
    equal = builder.icmp_signed("==", apart, repeated(builder, distance, TILE))
    centre = builder.cttz(builder.bitcast(equal, ir.IntType(TILE)), I1(1))
    is_taken = builder.icmp_signed("==", sums(list(range(TILE))), repeated(builder, centre, TILE))
    left = builder.select(is_taken, sums(FAR), apart)
    store(builder, tile, left)
    store(builder, least, call(builder, f"llvm.vector.reduce.smin.v{TILE}i32", I32, left))
    return builder.zext(centre, I64)


@kernel
def _nearest(
    points: NDArray[np.int16],
    groups: NDArray[np.int32],
    tiles: NDArray[np.int8],
    half_norms: NDArray[np.int32],
    firsts: NDArray[np.int64],
    keep: int,
) -> NDArray[np.int32]:
    """Group by group, so that each group's centres are read from memory once."""
    nearest = np.zeros((len(points), keep), np.int32)
    distances = np.full((len(points), keep), FAR, np.int32)
    apart = np.empty((tiles.shape[1], TILE), np.int32)  # half the squared distance, less the point's constant
    least = np.empty(tiles.shape[1], np.int32)
    latest, earlier = np.full(len(tiles), -1), np.empty(groups.size, np.int64)  # chains of a group's points
    for link, asked in enumerate(groups.flat):
        earlier[link], latest[asked] = latest[asked], link
    for group in range(len(tiles)):
        used, link = -((firsts[group] - firsts[group + 1]) // TILE), latest[group]
        while link >= 0:
            i, link = link // groups.shape[1], earlier[link]
            for tile in range(used):
                place = group * tiles.shape[1] + tile
                least[tile] = _measure_tile(
                    points.ctypes.data + i * points.strides[0],
                    tiles.ctypes.data + place * tiles.strides[1],
                    tiles.shape[2],
                    half_norms.ctypes.data + place * half_norms.strides[1],
                    apart.ctypes.data + tile * apart.strides[0],
                )
            for _ in range(keep):
                tile = 0
                for other in range(used):
                    tile = other if least[other] < least[tile] else tile
                distance, rank = least[tile], keep - 1
                if not used or distance >= distances[i, rank]:
                    break
                centre = _take(
                    apart.ctypes.data + tile * apart.strides[0], distance, least.ctypes.data + 4 * tile
                )
                while rank > 0 and distances[i, rank - 1] > distance:
                    distances[i, rank], nearest[i, rank] = distances[i, rank - 1], nearest[i, rank - 1]
                    rank -= 1
                distances[i, rank], nearest[i, rank] = distance, firsts[group] + tile * TILE + centre
    return nearest
