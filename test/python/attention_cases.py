"""Variants of attention as plain per-row code, and the means to compare them with a loop in f64."""

import math
import re
from typing import NamedTuple

import jagged.torch as jt
import torch
import torch.nn.functional as F
from jagged.torch._plan import find_plan

LENGTHS = (70, 0, 1, 131, 17)
TOLERANCES = {torch.float64: 1e-11, torch.float32: 2e-5, torch.bfloat16: 3e-2, torch.float16: 4e-3}


class Rows(NamedTuple):
    """An argument with a row of these sizes for each length."""

    sizes: tuple
    lengths: tuple = LENGTHS


class PerRow(NamedTuple):
    sizes: tuple


class Shared(NamedTuple):
    sizes: tuple


class Integers(NamedTuple):
    """One for each row, or one for each value."""

    values: list
    lengths: tuple | None = None


def make_arguments(specs, dtype):
    """Random arguments, with NaN in the slack before and after the rows."""
    generator = torch.Generator().manual_seed(0)
    count = len(next(spec.lengths for spec in specs if isinstance(spec, Rows)))
    partitions = {}

    def random(*sizes):
        return torch.randn(sizes, generator=generator).to(dtype)

    def with_rows(values, lengths, slack):
        offsets = partitions.setdefault(lengths, torch.tensor((2, *lengths)).cumsum(0))
        padding = values.new_full((2, *values.shape[1:]), slack)
        return jt.Jagged(torch.cat([padding, values, padding]), offsets)

    def make(spec):
        if isinstance(spec, Rows):
            return with_rows(random(sum(spec.lengths), *spec.sizes), spec.lengths, math.nan)
        if isinstance(spec, Integers):
            values = torch.tensor(spec.values)
            return with_rows(values, spec.lengths, 0) if spec.lengths else values
        return random(count, *spec.sizes) if isinstance(spec, PerRow) else random(*spec.sizes)

    return [make(spec) for spec in specs], tuple(None if type(s) is Shared else 0 for s in specs)


def values_of(x):
    return x.values() if isinstance(x, jt.Jagged) else x


def rebuild(arguments, leaves):
    """The arguments, with `leaves` in place of those that are floats."""
    leaves = iter(leaves)

    def replace(x):
        if not values_of(x).is_floating_point():
            return x
        return x.with_values(next(leaves)) if isinstance(x, jt.Jagged) else next(leaves)

    return [replace(x) for x in arguments]


def loop(body, in_dims):
    def run(*arguments):
        def row(x, in_dim, b):
            if isinstance(x, jt.Jagged):
                return x.values()[x.offsets()[b] : x.offsets()[b + 1]]
            return x if in_dim is None else x[b]

        count = len(arguments[0])
        rows = [body(*map(row, arguments, in_dims, [b] * len(in_dims))) for b in range(count)]
        return torch.cat([y.flatten() for y in rows])

    return run


def compiled(body, in_dims):
    def run(*arguments):
        y = jt.map_rows(body, in_dims=in_dims)(*arguments)
        if isinstance(y, jt.Jagged):
            y = y.values()[y.offsets()[0] : y.offsets()[-1]]
        return y.flatten()

    return run


def leaves_of(arguments):
    return [x for x in map(values_of, arguments) if x.is_floating_point()]


def result_and_gradients(function, arguments, dtype):
    leaves = [x.detach().to(dtype).requires_grad_() for x in leaves_of(arguments)]
    y = function(*rebuild(arguments, leaves))
    cotangent = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).bfloat16()
    return [y.detach(), *torch.autograd.grad(y, leaves, cotangent.to(dtype))]


def assert_close(actual, expected, dtype):
    for got, want in zip(actual, expected, strict=True):
        scale = max(want.abs().max().item(), 1e-3)
        torch.testing.assert_close(got.double(), want, rtol=0, atol=TOLERANCES[dtype] * scale)


def check(body, specs, dtype=torch.float32):
    arguments, in_dims = make_arguments(specs, dtype)
    assert_close(
        result_and_gradients(compiled(body, in_dims), arguments, dtype),
        result_and_gradients(loop(body, in_dims), arguments, torch.float64),
        dtype,
    )


def list_kernels(program, target="cpu"):
    """The schedules of the forward pass and of the whole vjp, none of which loops over pairs."""
    wrt = tuple(i for i, x in enumerate(program.arguments) if x.is_float and x.shape is not None)
    texts = [p.explain("cpu" if target == "cpu" else "cuda") for p in (program, program.vjp(wrt))]
    assert "scatters in a fixed order into copies" not in texts[1]
    assert "waits for a size" not in "".join(texts)
    return [re.findall(r"kernel \d+: (\w+)", text) for text in texts]


def schedules(body, arguments, in_dims, target="cpu"):
    return list_kernels(find_plan(body, tuple(arguments), {}, in_dims, False)[0].program, target)


# Bodies


def positions(q, k):
    return torch.arange(q.shape[0])[:, None], torch.arange(k.shape[0])[None, :]


def attend(q, k, v, modify):
    scores = torch.einsum("ihd,jhd->hij", q, k) * q.shape[-1] ** -0.5
    return torch.einsum("hij,jhd->ihd", modify(scores, *positions(q, k)).softmax(-1), v)


def masked(visible):
    def body(q, k, v, *extra):
        return attend(q, k, v, lambda s, i, j: s.masked_fill(~visible(i, j, *extra), -math.inf))

    return body


def sdpa(**options):
    def body(q, k, v):
        heads = (x.transpose(0, 1) for x in (q, k, v))
        return F.scaled_dot_product_attention(*heads, **options).transpose(0, 1)

    return body


def hstu(q, k, v):
    scores = F.silu(torch.einsum("ihd,jhd->hij", q, k) * 0.25).tril() / 200
    return torch.einsum("hij,jhd->ihd", scores, v)


def target_aware(q, k, v, targets):
    i, j = positions(q, k)
    visible = (i == j) | ((j < i) & (j < q.shape[0] - targets))
    return (F.silu(q @ k.T / 8) * visible) @ v


def biased(qkv, times, by_distance, by_wait):
    q, k, v = qkv.unbind(1)
    i, j = positions(q, k)
    waits = (times[:, None] - times[None, :]).abs().clamp(max=11)
    scores = torch.einsum("ihd,jhd->hij", q, k) / 8 + by_distance[(i - j).abs()] + by_wait[waits]
    return torch.einsum("hij,jhd->ihd", F.silu(scores).tril(), v)


def biased_by_head(q, k, v, table):
    return attend(q, k, v, lambda s, i, j: s + table[(i - j).clamp(-8, 8) + 8].permute(2, 0, 1))


def biased_by_value(q, k, v, bias, slope):
    return attend(q, k, v, lambda s, i, j: s * slope[:, None, None] + bias.T[:, None])


def soft_capped(q, k, v):
    return attend(q, k, v, lambda s, i, j: (2 * (s / 2).tanh()).masked_fill(j > i, -math.inf))


def grouped(q, k, v):
    weights = (torch.einsum("ihgd,jhd->hgij", q, k) / 6).softmax(-1)
    return torch.einsum("hgij,jhd->ihgd", weights, v)


def regrouped(q, k, v, slopes):
    n, (i, j) = q.shape[0], positions(q, k)
    scores = torch.einsum("ihgd,jhd->hgij", q.view(n, 2, 2, 32), k).reshape(4, n, n) / 6
    weights = (scores - slopes[:, None, None] * (i - j).abs() / 50).softmax(-1)
    return torch.einsum("hgij,jhd->ihgd", weights.view(2, 2, n, n), v).flatten(1, 2)


def column_slices(x):
    q, k, v = x.split(32, -1)
    return (q @ k.T / 6).softmax(-1) @ v


def cached(q, k, v, old_k, old_v):
    keys, values = torch.cat([old_k, k]), torch.cat([old_v, v])
    return masked(lambda i, j: j <= i + old_k.shape[0])(q, keys, values)


def pool(history, query):
    return (history @ query / 4).softmax(0).T @ history


def gated_pool(history, query):
    return (query @ history.T / 4).sigmoid() @ history


def transposed(q, k, v):
    return (v.T @ (k @ q.T / 6).softmax(0)).T


def written_out(q, k, v):
    weights = ((q[:, None] * k).sum(-1, keepdim=True) / 6).softmax(1)
    return (weights * v).sum(1)


def rotary(q, k, v):
    n = q.shape[0]
    angles = (torch.arange(n)[:, None] / 2.0 ** (torch.arange(32) % 16)).to(q.dtype)

    def rotate(x):
        low, high = x.transpose(0, 1).chunk(2, -1)
        return x.transpose(0, 1) * angles.cos() + torch.cat([-high, low], -1) * angles.sin()

    hidden = torch.full((n, n), -math.inf, dtype=q.dtype).triu(1)
    return ((rotate(q) @ rotate(k).mT / 6 + hidden).softmax(-1) @ v.transpose(0, 1)).transpose(0, 1)


def two_scores(q, k, v, own, shared):
    extra = torch.einsum("ihd,jd->hij", own, shared) / 6
    return attend(q, k, v, lambda s, i, j: s + extra)


def by_hand(q, k, v):
    scores = q @ k.T / 6
    powers = (scores - scores.amax(-1, keepdim=True)).exp()
    return powers @ v / powers.sum(-1, keepdim=True)


def heads(size, count=2, lengths=LENGTHS):
    return [Rows((count, size), lengths)] * 3


CAUSAL = sdpa(is_causal=True)
LONG, FEW = (3, 4500, 0, 40), (2, 3, 5, 0)
TIMES = Integers([t * t // 900 for t in range(sum(LENGTHS))], LENGTHS)
# The body, its arguments, and the number of attention kernels in its vjp.
VARIANTS = {
    "causal": (CAUSAL, heads(32), 3),
    "hstu": (hstu, heads(32), 3),
    "pooling": (pool, [Rows((32,), LONG), PerRow((32, 20))], 2),
    "tables": (biased, [Rows((3, 2, 32)), TIMES, Shared((140,)), Shared((12,))], 3),
    "cached": (cached, heads(32, 1, FEW) + heads(32, 1, LONG)[:2], 3),
    "window": (masked(lambda i, j: (j <= i) & (i - j < 9)), heads(64), 3),
    "prefix": (
        masked(lambda i, j, prefix: (j <= i) | (j < prefix)),
        [*heads(32), Integers([5, 0, 1, 100, 0])],
        3,
    ),
    "targets": (target_aware, [*[Rows((32,))] * 3, Integers([2, 0, 1, 70, 17])], 3),
    "table_by_head": (biased_by_head, [*heads(32), Shared((17, 2))], 3),
    "value_bias": (biased_by_value, [*heads(32), Rows((2,)), PerRow((2,))], 3),
    "soft_cap": (soft_capped, heads(32), 3),
    "grouped": (grouped, [Rows((2, 3, 32)), *heads(32)[:2]], 3),
    "repeated": (sdpa(is_causal=True, enable_gqa=True), [Rows((4, 32)), *heads(32)[:2]], 3),
    "cross": (
        masked(lambda i, j: j >= 0),
        [Rows((2, 32)), *[Rows((2, size), (9, 3, 200, 0, 66)) for size in (32, 48)]],
        3,
    ),
    "column_slices": (column_slices, [Rows((96,))], 3),
    "transposed": (transposed, [Rows((32,))] * 3, 3),
    "shared_queries": (pool, [Rows((64,)), Shared((64, 8))], 2),
    "many_queries": (pool, [Rows((32,)), PerRow((32, 80))], 3),
    "regrouped": (regrouped, [Rows((4, 32)), *heads(32)[:2], Shared((4,))], 3),
    "gated_pooling": (gated_pool, [Rows((32,), LONG), PerRow((16, 32))], 2),
    "decoding": (
        lambda k, v, q: sdpa(enable_gqa=True)(q, k, v),
        [*heads(32, 2, LONG)[:2], PerRow((1, 8, 32))],
        2,
    ),
    "written_out": (written_out, heads(32), 3),
    "rotary": (rotary, heads(32), 3),
    "two_scores": (two_scores, [*heads(32), Rows((2, 16)), Rows((16,))], 3),
    "documents": (masked(lambda i, j, ids: ids[i] == ids[j]), [*heads(32), TIMES], 3),
    "odd_head": (CAUSAL, heads(22), 3),
    "head_128": (CAUSAL, heads(128, 1), 3),
    "head_256": (CAUSAL, heads(256, 1), 3),
}
