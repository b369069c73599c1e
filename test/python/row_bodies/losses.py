"""Losses, and their gradients for each row."""

import torch
import torch.nn.functional as F
from torch.func import grad

from .products import attend, hstu
from .sizes import length
from .writes import write_slices


def mlp_loss(w, bias, x):
    hidden = F.gelu(F.layer_norm(x, [4], bias, bias)) @ w
    return (hidden.tanh().softmax(0) * hidden.sigmoid()).sum()


def bag_loss(table, ids, v):
    return F.softplus(F.embedding(ids, table, padding_idx=2).relu().sum(0) @ v)


def sliced_loss(w, full):
    logits = F.silu(F.linear(torch.cat([full[1:], full[-1:]]), w.T))
    return (
        F.cross_entropy(logits, torch.arange(length(logits)) % 3) + logits[0].amax() + logits.mean()
    )


LOSSES = {
    "regression": lambda x, twin: (
        F.mse_loss(x, twin),
        F.l1_loss(x, twin, reduction="sum"),
        F.smooth_l1_loss(x, twin, reduction="none"),
        F.huber_loss(x, twin, reduction="sum"),
    ),
    "binary": lambda x, twin: (
        F.binary_cross_entropy_with_logits(x, twin.sigmoid(), reduction="sum"),
        F.binary_cross_entropy(x.sigmoid(), twin.sigmoid(), reduction="none"),
    ),
    "cross_entropy": lambda x, ids, bias: (
        F.cross_entropy(x, ids % 4, reduction="sum", ignore_index=1),
        F.cross_entropy(x, ids % 4, bias.detach().abs(), reduction="none", label_smoothing=0.1),
    ),
    "listwise": lambda full: (
        F.cross_entropy(full[:, 0], full[:, 1].argmax()),
        F.cross_entropy(full[:, 0], full[:, 1].softmax(0)),
    ),
    "list_mle": lambda s, ids: (lambda r: (r.flip(0).logcumsumexp(0).flip(0) - r).sum())(
        s[ids.argsort(stable=True, descending=True)]
    ),
    "pairwise": lambda s, ids: (
        F.softplus(s[None] - s[:, None]) * (ids[:, None] > ids[None])
    ).sum(),
    "divergence": lambda x, y: (
        F.kl_div(x.log_softmax(1), y.softmax(1), reduction="sum"),
        F.margin_ranking_loss(x, y, x.sign(), reduction="sum"),
        F.triplet_margin_loss(x, y, x * y, reduction="sum"),
    ),
}


PER_EXAMPLE_GRADIENTS = {
    "grad_of_sum": lambda bias, x: grad(lambda b: (b * x.sum(0)).sum() ** 2)(bias),
    "grad_of_mlp": lambda w, bias, x: grad(mlp_loss, (0, 1, 2))(w, bias, x),
    "grad_of_bag": lambda table, ids, v: grad(bag_loss)(table, F.pad(ids, (0, 1)), v),
    "grad_of_slices": lambda w, full: grad(sliced_loss, (0, 1))(w, full),
    "grad_of_attention": lambda h: grad(
        lambda h: hstu(h).sum() + attend(h, h, h, is_causal=True).square().sum()
    )(h),
    "grad_of_indexing": lambda x, s: grad(
        lambda x: x[s > 0].exp().sum() + x[s.argsort()].cumsum(0).square().sum()
    )(x),
    "grad_of_writes": lambda x, v: grad(
        lambda x: write_slices(x.detach(), v * x.sum(0))[0].square().sum()
    )(x),
    "jvp": lambda x, y: torch.func.jvp(lambda x: x.sin().softmax(0), (x,), (y,))[1],
    "vmap": lambda x, v: torch.vmap(lambda token: token.outer(v).sum(0) * token)(x),
}
