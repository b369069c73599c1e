"""Times each of `jt.ops` beside FBGEMM's kernel for the same device, once their results agree.

The goal is to be at least as fast. Ops for which FBGEMM has no kernel here are listed at the end.
"""

import argparse
import functools
import importlib
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import timing
import torch
from jagged.torch import ops
from torch import Tensor
from torch.utils import _pytree as pytree

# The ops of a family, and a function that makes their arguments.
Calls = dict[str, Callable[[], tuple[Any, ...]]]


def offsets_of(lengths: Tensor) -> Tensor:
    return torch.nn.functional.pad(lengths.cumsum(-1, dtype=lengths.dtype), (1, 0))


def histories(scale: int) -> Calls:
    """Users' histories of up to 512 embeddings."""
    B, N, D = 256 * scale, 512, 128
    n = torch.randint(N + 1, [B])
    o, L = offsets_of(n), int(n.sum())
    x, y, picks = torch.randn(L, D), torch.randn(B, N, D), torch.randint(B, [B])
    by_key = n.view(8, -1)
    per_key = offsets_of(by_key.sum(1)).tolist()
    return {
        "jagged_to_padded_dense": lambda: (x, [o], [N]),
        "jagged_2d_to_dense": lambda: (x, o, N),
        "dense_to_jagged": lambda: (y, [o], L),
        "jagged_dense_elementwise_add": lambda: (x, [o], y),
        "jagged_dense_elementwise_add_jagged_output": lambda: (x, [o], y),
        "jagged_dense_dense_elementwise_add_jagged_output": lambda: (x, [o], y, y.flip(0)),
        "jagged_dense_elementwise_mul": lambda: (x, [o], y),
        "sll_jagged_dense_elementwise_add": lambda: (x, o, y, N),
        "batched_dense_vec_jagged_2d_mul": lambda: (torch.randn(4 * B, N), x, o),
        "jagged_softmax": lambda: (x, o, N),
        "sll_jagged_softmax": lambda: (x, o, N),
        "jagged_dense_bmm": lambda: (x, o, torch.randn(B, D, 32), N),
        "sll_jagged_dense_bmm": lambda: (x, torch.randn(B, D, 32), o, N, False),
        "jagged_jagged_bmm": lambda: (torch.randn(L, 32), x, o, N),
        "sll_jagged_jagged_bmm": lambda: (torch.randn(L, 32), x, o, N, False),
        "sll_jagged_dense_flash_attention": lambda: (
            *(x, torch.randn(B, D, 32) / D, x.flip(0), torch.randn(B, N, 32), o, N, False),
        ),
        "jagged_index_select": lambda: (x, n, picks),
        "permute_sequence_embeddings": lambda: (
            *(torch.randperm(8, dtype=torch.int32), by_key * D, x.flatten()),
        ),
        "pack_segments": lambda: (x, n, N),
        "pack_segments_v2": lambda: (x, n, N, True, True),
        "pack_segments_backward": lambda: (y, n, L, N),
        "stacked_jagged_2d_to_dense": lambda: (x, by_key, per_key, [N] * 8),
    }


def features(scale: int) -> Calls:
    """A keyed batch of up to 32 ids for each key and sample."""
    T, B, N = 32 * scale, 4096, 32
    by_key = torch.randint(N + 1, [T, B])
    n, totals = by_key.flatten(), by_key.sum(1)
    o, L = offsets_of(n), int(n.sum())
    ids, weights = torch.randint(10**6, [L]), torch.randn(L)
    keys, rows = (torch.randperm(count, dtype=torch.int32) for count in (T, T * B))
    tables = torch.arange(T + 1)
    return {
        "permute_2D_sparse_data": lambda: (keys, by_key, ids, weights, L),
        "permute_2D_sparse_data_input1D": lambda: (keys, n, ids, B, weights, L),
        "permute_1D_sparse_data": lambda: (rows, n, ids, weights, L),
        "keyed_jagged_index_select_dim1": lambda: (ids, n, o, torch.randint(B, [B]), B, weights),
        "jagged_1d_to_dense": lambda: (ids, o, N, -1),
        "stacked_jagged_1d_to_dense": lambda: (ids, by_key, o[::B].tolist(), [N] * T, -1),
        "asynchronous_exclusive_cumsum": lambda: (n,),
        "asynchronous_inclusive_cumsum": lambda: (n,),
        "asynchronous_complete_cumsum": lambda: (n,),
        "asynchronous_batched_complete_cumsum": lambda: (by_key,),
        "offsets_range": lambda: (o[:-1], L),
        "lengths_range": lambda: (n,),
        "repeat_arange": lambda: (n,),
        "get_source_mask": lambda: (n, n.flip(0), 2 * L),
        "invert_permute": lambda: (rows,),
        "expand_into_jagged_permute": lambda: (
            *(keys.long(), offsets_of(totals), offsets_of(totals[keys]), L),
        ),
        "segment_sum_csr": lambda: (1, o.int(), weights),
        "jagged_slice": lambda: (weights, n, n // 4, N // 2),
        "jagged_1d_to_truncated_values": lambda: (ids, n, N // 2),
        "masked_select_jagged_1d": lambda: (ids, n, weights > 0),
        "block_bucketize_sparse_features": lambda: (
            *(n, ids, False, True, torch.full([T], 10**6 // 8), 8, weights),
        ),
        "jagged_hash_size_cumsum": lambda: (o, ids, B),
        "jagged_unique_indices": lambda: (tables * 10**6, tables, o, ids),
        "jagged_acc_weights_and_counts": lambda: (weights, ids, 10**6),
        "sll_dense_jagged_cat_jagged_out": lambda: (torch.randn(B), weights[: o[B]], o[: B + 1], N),
    }


def pooled(scale: int) -> Calls:
    """The pooled embeddings of 64 keys, which are 32 to 128 wide."""
    B, T = 1024 * scale, 64
    widths, order = 32 * torch.randint(1, 5, [T]), torch.randperm(T)
    x = torch.randn(B, int(widths.sum()))

    def permuting(order: Tensor) -> tuple[Tensor, ...]:
        return x, offsets_of(widths), order, offsets_of(widths[order]), order.argsort()

    halves = [half.tolist() for half in widths.chunk(2)]
    parts = [part.contiguous() for part in x.split_with_sizes(list(map(sum, halves)), 1)]
    keys, groups = (
        [list(map(str, h.tolist())) for h in o.chunk(2)] for o in (order.sort()[0], order)
    )
    repeated = torch.cat([order, order[:8]])
    return {
        "permute_pooled_embs": lambda: permuting(order),
        "permute_pooled_embs_auto_grad": lambda: permuting(order),
        "permute_duplicate_pooled_embs": lambda: permuting(repeated),
        "permute_duplicate_pooled_embs_auto_grad": lambda: permuting(repeated),
        "regroup_keyed_tensor": lambda: (parts, keys, halves, groups),
        "kt_regroup_arguments": lambda: (x, keys, halves, groups),
        "permute_multi_embedding": lambda: (
            parts,
            *ops.kt_regroup_arguments(x, keys, halves, groups),
        ),
        "group_index_select_dim0": lambda: (
            [torch.randn(4 * B, 128) for _ in range(16)],
            [torch.randint(4 * B, [4 * B]) for _ in range(16)],
        ),
    }


def squares(scale: int) -> Calls:
    """Attention within sequences of up to 200, with a head size of 64."""
    B, N, D = 256 * scale, 200, 64
    n = torch.randint(2, N + 1, [B])
    o, pairs = offsets_of(n), offsets_of(n * n)
    q, k, v = torch.randn(3, int(o[-1]), D) / 3
    s = torch.randn(int(pairs[-1]))
    return {
        "sll_jagged_jagged_bmm_jagged_out": lambda: (q, k, n, o, n, o, n * n, pairs, N, False),
        "sll_array_jagged_bmm_jagged_out": lambda: (s, v, n * n, pairs, n, o, n, o, N, False),
        "sll_jagged2_softmax": lambda: (s, o, pairs, N, False),
        "sll_jagged2_to_padded_dense": lambda: (s, pairs, N, 0.0),
        "sll_jagged_dense_elementwise_mul_jagged_out": lambda: (s, torch.randn(N, N), n, pairs, N),
        "sll_jagged_self_substraction_jagged_out": lambda: (
            *(torch.randn(len(q)), o, offsets_of((n - 1) ** 2), N),
        ),
        "sll_jagged_flash_attention_basic": lambda: (q, k, v, o, N, True, False),
        "sll_multi_head_jagged_flash_attention": lambda: (
            *(*(torch.stack([x, x.flip(0)]) for x in (q, k, v)), o, N, False),
        ),
    }


def all_calls(only: re.Pattern[str], device: str) -> Iterator[tuple[str, tuple[Any, ...]]]:
    for family in (histories, features, pooled, squares):
        torch.manual_seed(0)
        for name, make in family(8 if device == "cuda" else 1).items():
            if only.search(name):
                yield name, pytree.tree_map_only(Tensor, lambda x: x.to(device), make())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=re.compile, default="", help="a pattern of op names")
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--target", choices=["cpu", "cuda"], default=default)
    options = parser.parse_args()
    importlib.import_module("fbgemm_gpu.sll")
    timing.reuse_freed_memory()

    print("| Op | Jagged, ms | FBGEMM, ms | Speed-up | Goal |\n|---|--:|--:|--:|---|")
    absent, met = [], []
    for name, arguments in all_calls(options.only, options.target):
        ours = functools.partial(getattr(ops, name), *arguments)
        try:
            theirs = functools.partial(getattr(torch.ops.fbgemm, name), *arguments)
            expected = theirs()
        except (AttributeError, NotImplementedError):
            absent.append(name)
            continue
        for found, wanted in zip(*map(pytree.tree_leaves, (ours(), expected)), strict=True):
            if isinstance(found, Tensor):  # FBGEMM gives an empty tensor for some absent ones.
                tolerance = 1e-3 * found.is_floating_point()
                torch.testing.assert_close(found, wanted, rtol=tolerance, atol=tolerance)
        seconds = timing.measure({"ours": ours, "theirs": theirs}, options.target)
        times = [1e3 * time for time in seconds.values()]
        met.append(times[0] <= times[1])
        goal = "met" if met[-1] else "**missed**"
        print(f"| {name} | {times[0]:.3g} | {times[1]:.3g} | {times[1] / times[0]:.2f} | {goal} |")
    print(f"\n{sum(met)} of {len(met)} goals met.")
    if absent:
        print(f"FBGEMM has no kernel on {options.target} for {', '.join(absent)}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
