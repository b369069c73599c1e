"""Writes to a body's own tensors."""

import torch


def write_slices(x, v):
    out = x.clone()
    view = out[:, 1:3]
    out[:, 0] = 2.5
    view *= x[:, :2]
    out[1:] += v
    out.T[3].neg_()
    return out, view


def write_masks(x, y):
    out = x * 2
    out[x > 0.5] = 0
    out[y[:, 0] > 0] = y[y[:, 0] > 0] * 3
    out.masked_fill_(y < -1, 4.0).relu_()
    return out


def write_indices(x, ids):
    bins = torch.zeros(6, 4, dtype=x.dtype)
    bins.index_add_(0, ids, x)
    seen = torch.zeros(6, dtype=torch.bool)
    seen[ids] = True
    return bins, seen, torch.zeros_like(bins).index_put((ids,), x, accumulate=True)


def write_last_wins(x, ids):
    bins = torch.ones(6, 4, dtype=x.dtype)
    bins[ids] = x.detach()
    return bins


def write_copies(full):
    base = full * 2
    for copy in (
        base.T.contiguous(),
        base.clone(),
        base[:, [0, 1]],
        base[:, :2].contiguous().clone(),
    ):
        copy.unsqueeze_(0).mul_(5)
    base.clone().add_(1)
    base.view(-1, 2, 2)[:, 0].mul_(3)
    return base


def write_diagonal(x):
    scores = x @ x.T
    scores.diagonal().zero_()
    return scores.sum(1), torch.diag(x[:, 0]) @ x


def write_without_gradient(x):
    out = x * 3
    with torch.no_grad():
        out.clamp_(-1, 1)
        scale = x.abs().sum(1, keepdim=True)
    return out * scale


def write_out(x, y):
    out = torch.empty_like(x)
    torch.add(x.detach(), y.detach(), out=out)
    return out * x


WRITES = {
    f.__name__: f
    for f in (
        write_slices,
        write_masks,
        write_indices,
        write_last_wins,
        write_copies,
        write_diagonal,
        write_without_gradient,
        write_out,
    )
}
