"""Products and attention."""

import math

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from .sizes import length


def distances(x):
    positions = torch.arange(x.size(0), device=x.device)
    return positions[:, None] - positions[None, :]


def heads_first(*tensors):
    return [x.transpose(0, 1) for x in tensors]


def attend(query, key, value, **options):
    return F.scaled_dot_product_attention(*heads_first(query, key, value), **options).transpose(
        0, 1
    )


def hstu(h):
    scores = F.silu(torch.einsum("ihd,jhd->hij", h, h.cos()) * 0.3).tril() / 7
    return torch.einsum("hij,jhd->ihd", scores, h.sin())


def split_heads(x, w):
    q = x.view(length(x), 2, 2).transpose(0, 1)
    mixed = (q @ q.mT / math.sqrt(2)).softmax(-1) @ q
    return mixed.transpose(0, 1).reshape(length(x), 4) @ w


PRODUCTS = {
    "pool": lambda x, q: (x @ q).softmax(0).T @ x,
    "linear": lambda x, w, bias: F.linear(x, w.T, bias[:3]),
    "linear_on_heads": lambda h, w: F.linear(h, w.T, w[0]),
    "vectors": lambda x, s, v, w: (x @ v, s @ x, s @ s, v @ w, torch.outer(s, v)),
    "expert": lambda x, q: F.gelu(x @ q) @ q.T,
    "addmm": lambda x, y, v: torch.addmm(v, x.T, y, beta=0.5, alpha=2),
    "einsum_heads": lambda h, cube: torch.einsum("nhd,dhe->nhe", h, cube),
    "einsum_merged": lambda h, x, cube: (
        torch.einsum("nhd,dhe->ne", h, cube),
        torch.einsum("nd,dhe->neh", x, cube),
    ),
    "einsum_three": lambda x, y, s: torch.einsum("ni,nj,n->ij", x, y, s),
    "bmm": lambda h: torch.bmm(h, h.mT),
    "scores": lambda x, z: x @ z.T,
    "scores_with_heads": lambda x, z: x[:, None] * z[None],
    "cross_attention": lambda x, z: (x @ z.T).softmax(1) @ z,
    "hstu": hstu,
    "split_heads": split_heads,
    "causal_attention": lambda h: attend(h, h.cos(), h.sin(), is_causal=True),
    "masked_attention": lambda h: attend(h, h, h, attn_mask=distances(h).abs() < 2, scale=0.7),
    "biased_attention": lambda h, table: attend(
        h, h, h, attn_mask=table[:, 0][distances(h).clamp(-4, 4) + 4]
    ),
    "grouped_attention": lambda h: attend(torch.cat([h, h.cos()], 1), h, h, enable_gqa=True),
    "checkpoint": lambda x, w: checkpoint(lambda x: (x @ w).sin(), x, use_reentrant=False),
    "cosine": lambda x, v: (F.cosine_similarity(x, v[None]), F.normalize(x)),
    "weights_only": lambda x, w, bias: (x @ (w * bias[:, None]).tanh(), w.exp()),
}
