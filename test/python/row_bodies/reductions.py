"""Reductions, scans, order and norms."""

import math

import torch
import torch.nn.functional as F

from .sizes import length

REDUCTIONS = {
    "sums": lambda x: (
        x.sum(0),
        x.sum(1, keepdim=True),
        x.sum(),
        x.prod(0),
        x.nansum(0),
        torch.ones_like(x).sum(0),
    ),
    "means": lambda x, h: (x.mean(0), h.mean((1, 2)), h.mean()),
    "maxima": lambda full: (
        full.amax(0),
        full.amin(1),
        full.max(),
        *full.max(0),
        *full.min(1, keepdim=True),
    ),
    "ties": lambda full: (lambda t: (t.max(0).values, t.amax(0)))(
        full - full.detach() + full.detach().round()
    ),
    "argmax": lambda full: (
        full.argmax(0),
        full.argmin(1),
        full.argmax(),
        (full > 0).long().argmin(0),
    ),
    "spread": lambda full: (
        full.var(0),
        full.std(1),
        *torch.var_mean(full, 0, correction=0),
        full.std(),
    ),
    "norms": lambda x: (
        x.norm(dim=1),
        x.norm(1, 0),
        torch.linalg.vector_norm(x, 3, 1),
        x.norm(math.inf, 1),
        x.norm(),
    ),
    "any_all": lambda x: (
        (x > 0).any(0),
        (x > 0).all(1),
        (x > 1).any(),
        (x > 0).sum(0),
        x.count_nonzero(),
    ),
    "softmax": lambda x, s: (
        x.softmax(0),
        x.softmax(1),
        x.log_softmax(0),
        s.softmax(-1),
        F.softmin(x, 1),
        x[:, :1].softmax(1),
    ),
    "logsumexp": lambda x: (x.logsumexp(0), x.logsumexp(1, keepdim=True), x.logsumexp((0, 1))),
    "scans": lambda x, ids: (
        x.cumsum(0),
        x.cumsum(1),
        ids.cumsum(0),
        x.logcumsumexp(0),
        x.flip(0).cumsum(0).flip(0),
    ),
    "sort": lambda x, ids: (*x.sort(0), *x.sort(descending=True), ids.argsort(stable=True)),
    "topk": lambda full, s: (
        *full.topk(2, 0),
        *full.topk(3, largest=False),
        s.topk(torch.sym_min(2, length(s))).values,
    ),
    "layer_norm": lambda x, h, bias: (
        F.layer_norm(x, [4], bias, bias.cos()),
        F.layer_norm(h, [2, 4]),
    ),
    "rms_norm": lambda x, bias: F.silu(F.rms_norm(x, [4], bias, 1e-5)).mean(0),
    "group_norm": lambda x, full, bias: (
        F.group_norm(x, 2, bias, bias),
        F.group_norm(full.T[None], 2, bias)[0].T,
    ),
    "batch_norm": lambda x, bias: F.batch_norm(x, bias.detach(), bias.detach().exp(), bias, bias),
    "instance_norm": lambda full: F.instance_norm(full.T[None])[0].T,
}
