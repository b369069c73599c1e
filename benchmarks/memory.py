"""Measures the peak memory of a training step of attention, with short rows and with long ones.

Both batches have the same number of values, so the peaks are about equal if memory is linear in it.
HSTU's table has an entry for each distance in the longest row, and so grows with the rows.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import floors
import jagged.torch as jt
import report
import torch
import torch.nn.functional as F
from torch import Tensor

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import step_cost

SHORT, LONG = 2_048, 20_480
HEADS, HEAD_SIZE = 2, 64
GOAL = 1.25


def attention(q: Tensor, k: Tensor, v: Tensor, _: Tensor) -> Tensor:
    q, k, v = (x.transpose(0, 1) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(0, 1)


def hstu_with_bias(q: Tensor, k: Tensor, v: Tensor, table: Tensor) -> Tensor:
    positions = torch.arange(q.shape[0])
    bias = table[(positions[:, None] - positions[None, :]).abs()]
    scores = torch.einsum("ihd,jhd->hij", q, k) * HEAD_SIZE**-0.5 + bias
    return torch.einsum("hij,jhd->ihd", F.silu(scores).tril() / q.shape[0], v)


def measure(body: Callable[..., Tensor], length: int, total: int, device: torch.device) -> int:
    """The bytes that a step holds at most, with its inputs and their gradients."""

    def step() -> None:
        offsets = torch.arange(0, total + 1, length, device=device)
        leaves = [torch.randn(total, HEADS, HEAD_SIZE, device=device) for _ in range(3)]
        rows = [jt.Jagged(x.requires_grad_(), offsets) for x in leaves]
        table = torch.randn(length, device=device, requires_grad=True)
        result = jt.map_rows(body, in_dims=(0, 0, 0, None))(*rows, table).values()
        result.backward(torch.randn_like(result))

    return step_cost.get_peak_bytes(step, device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["cpu", "cuda"], help="default: the GPU if present")
    device = torch.device(floors.choose_target(parser, parser.parse_args().target))
    print(f"{device}: {LONG:,} tokens of {HEADS} heads of {HEAD_SIZE}, in f32")
    report.print_header("peak MiB, with rows of", "mode", f"{LONG:,}", f"{SHORT:,}")
    for body in (attention, hstu_with_bias):
        peaks = [measure(body, length, LONG, device) / 2**20 for length in (LONG, SHORT)]
        report.print_row(body.__name__, "train", peaks, GOAL)


if __name__ == "__main__":
    main()
