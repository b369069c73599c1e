"""Pooled embeddings."""

import torch

from .batches import case, complete, spans


def pooled(d, repeats=False):
    widths = d.ints(4, 5, torch.int64) + 1
    order = d.ints(6, 4, torch.int64) if repeats else d.shuffled(4, torch.int64)
    inverse = complete(widths[order]), order.argsort()
    return d.floats(d.B, int(widths.sum())), complete(widths), order, *inverse


@case(pooled, "permute_pooled_embs_auto_grad")
def permute_pooled_embs(x, offsets, order, *_):
    return torch.cat([x[:, spans(offsets)[t]] for t in order], 1)


@case(lambda d: pooled(d, repeats=True), "permute_duplicate_pooled_embs_auto_grad")
def permute_duplicate_pooled_embs(*arguments):
    return permute_pooled_embs(*arguments)


def regrouping(d):
    keys = [["a", "b", "c"], ["d", "e"]]
    widths = [[d.random.randint(1, 4) for _ in names] for names in keys]
    names = [*d.random.sample("abcde", 5), *d.random.choices("abcde", k=3)]
    groups = [names[:2], names[2:7], names[7:]] if d.tame else [names[:1], names[4:7], names[7:]]
    return [d.floats(d.B, sum(w)) for w in widths], keys, widths, groups


@case(regrouping)
def regroup_keyed_tensor(embeddings, keys, widths, groups):
    blocks = {}
    for x, names, sizes in zip(embeddings, keys, widths, strict=True):
        blocks.update(zip(names, x.split(sizes, 1), strict=True))
    return [torch.cat([blocks[name] for name in group], 1) for group in groups]


@case(lambda d: (d.floats(1), *regrouping(d)[1:]))
def kt_regroup_arguments(_, keys, widths, groups):
    places = {
        name: (t, sum(widths[t][:i]), widths[t][i])
        for t, names in enumerate(keys)
        for i, name in enumerate(names)
    }
    wanted = [name for group in groups for name in group]
    moves = []
    for g, group in enumerate(groups):
        for i, name in enumerate(group):
            later = [p for p in range(len(moves) + 1, len(wanted)) if wanted[p] == name]
            link = [*later, 0][0] if wanted.index(name) == len(moves) else -[*later, len(wanted)][0]
            tensor, offset, width = places[name]
            moves.append([tensor, g, offset, sum(places[n][2] for n in group[:i]), width, link])
    totals = [sum(places[name][2] for name in group) for group in groups]
    tables = (torch.tensor(x, dtype=torch.int32) for x in (moves, list(map(sum, widths)), totals))
    return *tables, totals


@case(lambda d: ((r := regrouping(d))[0], *kt_regroup_arguments(*r)))
def permute_multi_embedding(embeddings, moves, _, __, widths):
    results = [embeddings[0].new_zeros(len(embeddings[0]), width) for width in widths]
    for source, target, start, place, width, _ in moves.tolist():
        results[target][:, place : place + width] = embeddings[source][:, start : start + width]
    return results
