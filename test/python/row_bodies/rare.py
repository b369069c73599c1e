"""Bodies that only `make test-release` runs."""

import torch
import torch.nn.functional as F
from torch.func import grad

from .sizes import length


def rotary(x):
    angles = torch.arange(length(x))[:, None] * 10000 ** (-torch.arange(0, 4, 2).to(x) / 4)
    even, odd = x[..., 0::2], x[..., 1::2]
    turned = [even * angles.cos() - odd * angles.sin(), even * angles.sin() + odd * angles.cos()]
    return torch.stack(turned, -1).flatten(-2)


def write_prefix(x, k):
    padded, count = x.new_zeros(3, 4), torch.sym_min(length(x), 3)
    padded[:count] = x[:count]
    padded[:k, ::2] = 1
    return padded


RARE = {
    "conv1d": lambda full, cube: (
        F.conv1d(full.T, cube, cube[:, 0, 0], padding=2, groups=2).T,
        F.conv1d(full.T, cube.transpose(0, 1), stride=2, padding=2, dilation=2).T,
    ),
    "rotary": rotary,
    "write_prefix": write_prefix,
    "no_self": lambda x: (x @ x.T).fill_diagonal_(0).sum(0),
    "distances": lambda x, z: torch.cdist(x, z),
    "buckets": lambda s, ids: (
        torch.bucketize(s, s.new_tensor([-1, 0, 1])),
        torch.isin(ids, torch.tensor([1, 2])),
    ),
    "searches": lambda s, x, z, bias: (
        torch.searchsorted(s.sort().values, z[:, 0].clone(), side="right"),
        torch.searchsorted(x.sort().values, x.round(), out_int32=True),
        torch.searchsorted(s, bias.log(), sorter=s.argsort()),
        torch.searchsorted(bias.sort().values, 0.0),
    ),
    "higher_differences": lambda x: (x.diff(2, 0), (x > 0).diff()),
    "bilinear": lambda x, w, cube: F.bilinear(x, x @ w, cube.transpose(0, 1), w[0, :2]),
    "skipping_nan": lambda x, y: (torch.fmax(x.detach().log(), y), torch.fmin(x, y.detach().log())),
    "fractions": lambda x: (x[: round(length(x) / 2)], x[: torch.sym_int(length(x) * 0.7)]),
    "tensordot": lambda h, cube: torch.tensordot(h, cube, ([1, 2], [1, 0])),
    "pairs": lambda x, s: (
        x[: length(x) // 2 * 2].reshape(-1, 8),
        s[: length(s) // 2 * 2].view(-1, 2).sum(1),
    ),
    "ramp": lambda x: x * torch.linspace(0, 1, length(x), dtype=x.dtype)[:, None],
    "sizes_from_data": lambda x, full, k: (
        torch.arange(k.abs()),
        torch.cat([x, x.new_zeros(k.abs(), 4)]),
        full[:, 0].topk(k.abs() % 3).values,
    ),
    "edges": lambda full: (
        F.pad(full.T, (1, 1), mode="reflect").T,
        F.pad(full.T, (2, 0), mode="replicate").T,
        full.diff(dim=0),
    ),
    "scatter_sum": lambda x, ids: x.new_ones(6, 4).scatter_reduce(
        0, ids[:, None].expand(-1, 4), x, "sum", include_self=False
    ),
    "contrastive": lambda full: F.cross_entropy(full @ full.T, torch.arange(length(full))),
    "no_elements": lambda x: (x[:0].sum(0), torch.cat([x[:, :0], x], 1), x[:, 2:2].sum(1)),
    "no_dimensions": lambda x: (x.sum().softmax(0), x.sum().sum(), x.sum().cumsum(0)),
    "one_column": lambda x, w: (
        x[:, :1] @ w[:1],
        x[:, :1].cumsum(1),
        x[:, :1].sort(1).values,
        x.sum(0, keepdim=True) @ w,
    ),
    "ones": lambda x: (
        x.new_ones(length(x), length(x)).tril() @ x,
        torch.arange(length(x)).sum(),
        torch.ones(length(x)).cumsum(0),
    ),
    "grad_of_reductions": lambda full: grad(
        lambda x: x.logsumexp(0).sum() + x.max(0).values.sum() + x.var() + x.norm()
    )(full),
    "grad_of_prefix": lambda x, k: grad(lambda x: x[:k].square().sum() + x[-2:].sum())(x),
}
