"""Random batches, the list of cases, and loops that the definitions share."""

import itertools
import math
import random
from typing import NamedTuple

import torch


class Draw:
    """One random batch. Seed 0 has no rows, and seed 1 only empty ones.

    A `tame` batch has neither slack nor rows past their cap, where FBGEMM's results are undefined.
    """

    def __init__(
        self, seed, dtype=torch.float32, index=torch.int64, width=3, longest=6, levels=1, tame=False
    ):
        self.random, self.generator = random.Random(seed), torch.Generator().manual_seed(seed)
        self.dtype, self.index, self.D, self.tame = dtype, index, width, tame
        self.longest = 0 if seed == 1 else longest
        self.B = 0 if seed == 0 else self.random.randint(3, 6)
        self.lengths = self.draw_lengths(self.B)
        self.total = int(self.lengths.sum())
        self.offsets, self.L = self.place(self.lengths)
        self.N = longest + 1 if tame else self.random.randint(0, longest + 1)
        self.levels, self.caps, self.nested = [self.offsets], [self.N], self.L
        for _ in range(levels - 1):
            offsets, self.nested = self.place(self.ints(self.nested, 3))
            self.levels.append(offsets)
            self.caps.append(3 if tame else self.random.randint(1, 3))

    def ints(self, count, end, dtype=None):
        entries = [self.random.randrange(end) for _ in range(count)] if end else []
        return torch.tensor(entries, dtype=dtype or self.index)

    def draw_lengths(self, count):
        return self.ints(count, self.longest + 1)

    def place(self, lengths):
        """Offsets, and an extent that leaves slack at both ends."""
        before, after = (0 if self.tame else self.random.randint(0, 2) for _ in range(2))
        offsets = complete(lengths) + before
        return offsets, int(offsets[-1]) + after

    def floats(self, *shape):
        return torch.randn(shape, generator=self.generator).to(self.dtype)

    def shuffled(self, count, dtype=torch.int32):
        return torch.randperm(count, generator=self.generator).to(dtype)

    def keyed(self, keys=3):
        """`[T, B]` lengths and their total."""
        lengths = self.draw_lengths(keys * self.B).view(keys, self.B)
        return lengths, int(lengths.sum())

    def squares(self):
        """A square tensor and its offsets."""
        offsets, extent = self.place(self.lengths**2)
        return self.floats(extent), offsets


class Case(NamedTuple):
    draw: object
    define: object


CASES = {}


def case(draw, *other_names):
    def register(define):
        for name in (define.__name__, *other_names):
            CASES[name] = Case(draw, define)
        return define

    return register


def complete(lengths):
    return torch.nn.functional.pad(lengths.cumsum(-1), (1, 0)).to(lengths.dtype)


def spans(offsets, cap=math.inf):
    return [slice(a, min(b, a + cap)) for a, b in itertools.pairwise(offsets.tolist())]


def rows(values, lengths):
    return [values[span] for span in spans(complete(lengths.flatten()))]


def cat(parts, like):
    return torch.cat([like[:0], *parts])


def stack(parts, like, *shape):
    return torch.stack(parts) if parts else like.new_zeros(0, *shape)


def slots(levels, caps):
    """Each index of a padded tensor that has a value, with that value's position."""
    found = [((b,), b) for b in range(len(levels[0]) - 1)]
    for offsets, cap in zip(levels, caps, strict=True):
        kept = spans(offsets, cap)
        found = [
            ((*at, p - kept[row].start), p)
            for at, row in found
            for p in range(kept[row].start, kept[row].stop)
        ]
    return found
