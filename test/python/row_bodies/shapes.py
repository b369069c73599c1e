"""Slices, joins, reshapes and lookups."""

import numpy as np
import torch
import torch.nn.functional as F

from .sizes import length

SHAPES = {
    "first": lambda x: (x[:2], x[:2].sum(0), x[:-1]),
    "last": lambda x: (x[-2:], x[1:], x[1:-2]),
    "differences": lambda x: (x[1:] - x[:-1], x - x[:1], torch.cat([x[:1], x[1:] * 2])),
    "per_row_k": lambda x, k: (x[:k], x[k:], x[-k[None] :].sum(0)),
    "steps": lambda x: (x[::2], x[1::3], x[:, ::2], x[: length(x) // 2]),
    "entries": lambda full: (
        full[-1],
        full[0],
        full[1, 2],
        full[length(full) // 2],
        full[full[:, 0].argmax()],
    ),
    "position_table": lambda x, table: x + table[: length(x)] + table[torch.arange(length(x))],
    "mask": lambda x, y, s: (x[s > 0], (x[s > 0] * y[s > 0]).sum(0), x[x > 0]),
    "mask_columns": lambda x, v: (x[:, v > 0].sum(1), x.masked_select(x < 0).sum()),
    "nonzero": lambda x, s: ((x > 0).nonzero(), torch.where(s > 0)[0]),
    "cat": lambda x, z, v: (
        torch.cat([x, z]),
        torch.cat([v[None], x]),
        torch.cat([x, x.float()], 1),
    ),
    "stack": lambda x, y, v: (
        torch.stack([x, y], 1),
        torch.stack([x.sum(0), v]),
        torch.hstack([x, y]),
    ),
    "split": lambda x: (*x.chunk(2, 1), *x.split([1, 3], -1), x.unbind(1)[2], x.narrow(1, 1, 2)),
    "split_row": lambda full: full.split([2, length(full) - 2]),
    "pad": lambda x: (
        F.pad(x, (1, 2), value=3),
        F.pad(x, (0, 0, 1, 0)),
        F.pad(x, (0, 0, 0, 4 - length(x))),
        F.pad(x, (-1, 1)),
    ),
    "pad_cut": lambda x: F.pad(x[-3:], (0, 0, 3 - length(x[-3:]), 0)),
    "flip_roll": lambda x, k: (
        x.flip(0),
        x.flip(0, 1),
        x.roll(1, 0),
        x.roll(-5, 1),
        x.roll(k.item(), 0),
    ),
    "reshapes": lambda x, h: (
        h.flatten(1),
        x.view(-1, 2, 2),
        h.flatten(0, 1),
        x.flatten(),
        h.permute(0, 2, 1).reshape(-1, 8),
        x[:, None, :, None].squeeze(1),
    ),
    "regroup": lambda cube, x: (cube.view(3, 8) * x.sum(), x.unflatten(1, (2, 2)).mT),
    "repeats": lambda x, v: (
        x.repeat(2, 2),
        x.repeat_interleave(2, 1),
        v.expand(length(x), 4),
        v.expand_as(x) * x,
    ),
    "triangles": lambda x: (
        (x @ x.T).tril(-1),
        (x @ x.T).triu(2).sum(0),
        x.triu(),
        (x @ x.T).diagonal(),
    ),
    "windows": lambda full: full.unfold(0, 2, 1).sum(-1),
    "embedding": lambda ids, s, table: (F.embedding(ids, table) * s[:, None]).sum(0),
    "embedding_padding": lambda ids, table: (
        F.embedding(ids, table, padding_idx=2),
        F.embedding(ids[:, None], table[:, :1]),
    ),
    "index": lambda x, s, ids, table: (
        x[s.argsort()],
        table[ids - 4],
        table[ids, ids % 4],
        x[:, [3, 0]],
        x.index_select(1, torch.tensor([1, 1])),
    ),
    "index_apart": lambda h, cube, ids: (
        cube[ids % 4, :, ids % 3],
        h[:, ids[:1] % 2].sum(1),
        cube[:, 1, ids % 3].T,
    ),
    "gather": lambda x, ids: (
        x.gather(1, ids[:, None] % 4),
        x.gather(0, x.argsort(0)),
        x.take_along_dim(x.argsort(1), 1),
    ),
    "scatter": lambda x, y, ids: (
        x.scatter(1, ids[:, None] % 4, y[:, :1]),
        x.scatter(1, ids[:, None] % 4, 2.0),
        x.new_zeros(6, 4).scatter_add(0, ids[:, None].expand(-1, 4), x),
    ),
    "time_buckets": lambda s, ids, bias: (
        torch.searchsorted(bias.sort().values, s.diff(prepend=s[:1])),
        torch.bucketize(ids, torch.from_numpy(np.array([1, 3, 3])), right=True),
    ),
    "one_hot": lambda ids: F.one_hot(ids, 6).sum(0),
}
