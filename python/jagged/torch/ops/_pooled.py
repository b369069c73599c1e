"""Regrouping the column blocks of pooled embeddings, `[B, sum of widths]`."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from jagged import CheckError

from .._builder import Rows, Size, Value, dense, expect_tensors, program, promote, require
from .._modes import traceable
from ._ranges import ranges

# The columns of a table of moves, as `kt_regroup_arguments` lays it out.
_IN_TENSOR, _OUT_TENSOR, _IN_OFFSET, _OUT_OFFSET, _LENGTH, _NEXT = range(6)


@program()
def _permute_pooled_embs(
    pooled_embs: Value, offset_dim_list: Value, permute_list: Value, *, keeps_width: bool
) -> Value:
    count, width = pooled_embs.expect(2).sizes()
    widths = Rows.of_offsets(offset_dim_list, width).lengths()
    new_widths = dense.gather(widths, permute_list.expect(1))
    new_width = Rows.of_lengths(new_widths, width if keeps_width else None).extent

    def for_each_sample(entries: Value, step: Size = 0) -> Value:
        tiled = dense.generate(
            [count, entries.size()], lambda b, t: (b * step).to("i64") + entries[t]
        )
        return dense.flatten(tiled)

    # Each block of each sample is a row.
    flat = dense.flatten(pooled_embs)
    blocks = Rows.by_lengths(flat, for_each_sample(widths))
    picked = Rows.of_lengths(for_each_sample(new_widths), count * new_width)
    moved = blocks.take(flat, for_each_sample(permute_list, widths.size()), picked)
    return dense.split(moved, 0, [count, new_width])


@traceable
def permute_pooled_embs(
    pooled_embs: Tensor,
    offset_dim_list: Tensor,
    permute_list: Tensor,
    inv_offset_dim_list: Tensor,
    inv_permute_list: Tensor,
) -> Tensor:
    """Column block `t` of the result is block `permute_list[t]`. The inverses are not read."""
    return _permute_pooled_embs(pooled_embs, offset_dim_list, permute_list, keeps_width=True)[0]


@traceable
def permute_duplicate_pooled_embs(
    pooled_embs: Tensor,
    offset_dim_list: Tensor,
    permute_list: Tensor,
    inv_offset_dim_list: Tensor,
    inv_permute_list: Tensor,
) -> Tensor:
    """`permute_pooled_embs` in which blocks may repeat or drop out."""
    return _permute_pooled_embs(pooled_embs, offset_dim_list, permute_list, keeps_width=False)[0]


def _moved_columns(permutes: Value, in_widths: Sequence[Size], out_widths: Sequence[Size]) -> Value:
    """For each column of the results, side by side, the one of the inputs, side by side."""
    permutes.expect(2, integers=True).expect_size(1, 6, "the size of a move")
    inputs, outputs = (Rows.of_lengths(dense.stack(w), sum(w)) for w in (in_widths, out_widths))
    in_offsets, out_offsets = inputs.offsets(), outputs.offsets()
    lengths = dense.generate([permutes.size()], lambda p: permutes[p, _LENGTH])
    moves = Rows.of_lengths(lengths, outputs.extent)
    targets = moves.offsets()

    def locate(p: Value, offsets: Value, tensor_column: int, offset_column: int) -> Value:
        tensor, offset = permutes[p, tensor_column].to("index"), permutes[p, offset_column]
        first = offsets[tensor] + offset
        fits = (offset >= 0) & (first + lengths[p] <= offsets[tensor + 1])
        require(fits, "permutes[{}] lies outside its tensor", p)
        return first

    def start(p: Value) -> Value:
        target = locate(p, out_offsets, _OUT_TENSOR, _OUT_OFFSET)
        require(target.equals(targets[p]), "permutes[{}] does not follow the move before it", p)
        return locate(p, in_offsets, _IN_TENSOR, _IN_OFFSET)

    return ranges(moves, dense.generate([permutes.size()], start))


def _side_by_side(parts: Sequence[Value]) -> Value:
    for part in parts:
        part.expect(2).expect_size(0, parts[0].size(), f"that of {parts[0].label}")
    return dense.concat(promote(*parts), axis=1)


@program()
def _permute_multi_embedding(
    pooled_embs: Sequence[Value], permutes: Value, out_lengths: Sequence[Size]
) -> list[Value]:
    joined = _side_by_side(pooled_embs)
    columns = _moved_columns(permutes, [x.size(1) for x in pooled_embs], out_lengths)

    def take(first: Size, width: Size) -> Value:
        own = dense.window(columns, [first], [width])
        return dense.generate([joined.size(), width], lambda b, c: joined[b, own[c]])

    return [take(sum(out_lengths[:i]), width) for i, width in enumerate(out_lengths)]


@traceable
def permute_multi_embedding(
    pooled_embs: list[Tensor],
    permutes: Tensor,
    in_shapes: Tensor,
    out_shapes: Tensor,
    out_lengths: list[int],
) -> list[Tensor]:
    """Regroups column blocks, as the results of `kt_regroup_arguments` describe."""
    if not pooled_embs:
        raise CheckError("permute_multi_embedding: expected at least one of pooled_embs")
    return list(_permute_multi_embedding(pooled_embs, permutes, out_lengths)) if out_lengths else []


@functools.lru_cache(maxsize=256)
def _plan_moves(
    keys: Sequence[Sequence[str]], lengths: Sequence[Sequence[int]], groups: Sequence[Sequence[str]]
) -> tuple[NDArray[np.int32], list[int]]:
    """The moves and the widths of the inputs and results, end to end, and the last on their own."""
    if list(map(len, keys)) != list(map(len, lengths)):
        raise CheckError(f"expected one of the lengths {lengths} for each of the keys {keys}")
    places: dict[str, tuple[int, int, int]] = {}
    for tensor, (names, widths) in enumerate(zip(keys, lengths, strict=True)):
        offset = 0
        for name, width in zip(names, widths, strict=True):
            if width < 0:
                raise CheckError(f"the key {name!r} has the negative length {width}")
            places.setdefault(name, (tensor, offset, width))
            offset += width

    moves: list[list[int]] = []
    out_lengths = [0] * len(groups)
    latest: dict[str, list[int]] = {}
    count = sum(map(len, groups))
    for output, group in enumerate(groups):
        for name in group:
            if name not in places:
                raise CheckError(f"the key {name!r} of groups is not one of keys")
            tensor, offset, width = places[name]
            move = [tensor, output, offset, out_lengths[output], width, 0]
            # FBGEMM's backward follows this chain through the moves of one key. Links are negative
            # after the first, and the last is minus the number of moves.
            if previous := latest.get(name):
                previous[_NEXT] = -len(moves) if previous[_NEXT] else len(moves)
                move[_NEXT] = -count
            latest[name] = move
            moves.append(move)
            out_lengths[output] += width

    flat = [*(entry for move in moves for entry in move), *map(sum, lengths), *out_lengths]
    return np.array(flat, np.int32), out_lengths


@traceable
def kt_regroup_arguments(
    embs: Tensor, keys: list[list[str]], lengths: list[list[int]], groups: list[list[str]]
) -> tuple[Tensor, Tensor, Tensor, list[int]]:
    """The arguments of `permute_multi_embedding` after the first, on the device of `embs`."""
    expect_tensors(embs=embs)
    widths = tuple(tuple(map(int, part)) for part in lengths)
    plan, out_lengths = _plan_moves(tuple(map(tuple, keys)), widths, tuple(map(tuple, groups)))
    count = sum(map(len, groups))
    flat = torch.tensor(plan, device="cpu").to(embs.device, non_blocking=True)
    permutes, in_shapes, out_shapes = flat.split_with_sizes([6 * count, len(keys), len(groups)])
    return permutes.view(count, 6), in_shapes, out_shapes, list(out_lengths)


@traceable
def regroup_keyed_tensor(
    pooled_embs: list[Tensor],
    keys: list[list[str]],
    lengths: list[list[int]],
    groups: list[list[str]],
) -> list[Tensor]:
    """Result `g` joins the column blocks that `groups[g]` names."""
    if not keys or len(pooled_embs) != len(keys):
        raise CheckError(f"expected a list of keys for each of {len(pooled_embs)} pooled_embs")
    arguments = kt_regroup_arguments(pooled_embs[0], keys, lengths, groups)
    return permute_multi_embedding(pooled_embs, *arguments)
