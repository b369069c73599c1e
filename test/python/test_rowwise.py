"""`jt.cat` and the other ops that take and return `Jagged`."""

import jagged.torch as jt
import pytest
import torch
from comparing import assert_same, gradients
from fbgemm_cases import Draw, cat, spans
from jagged import CheckError


def jagged(rows):
    return jt.Jagged.from_list(torch.tensor(row, dtype=torch.float32) for row in rows)


def lists(x):
    return [row.tolist() for row in x]


def test_joining_and_cutting():
    x, y = [[1, 2], [], [3]], [[7], [8], []]
    joined = jt.cat([jagged(x), jagged(y)])
    assert lists(joined) == [[1, 2, 7], [8], [3]]
    assert list(map(lists, jt.split(joined, torch.tensor([2, 0, 1])))) == [x, y]
    joined.values().requires_grad_()
    ends = jt.last(joined, 2, total=4)
    assert lists(ends) == [[2, 7], [8], [3]]
    ends.values().sum().backward()
    assert joined.values().grad.tolist() == [0, 1, 1, 1, 1]


def best(x, k, descending):
    return [part[:k] for part in x.sort(dim=0, descending=descending, stable=True)]


# Each op on two batches with equal rows and one with others, and what it does to their rows.
OPS = {
    "cat": (lambda x, y, z, k: [jt.cat([x, z, y])], lambda x, y, z, k: [torch.cat([x, z, y])]),
    "interleave": (
        lambda x, y, z, k: [jt.interleave([x, y])],
        lambda x, y, z, k: [torch.stack([x, y], 1).flatten(0, 1)],
    ),
    "first": (lambda x, y, z, k: [jt.first(x, 2)], lambda x, y, z, k: [x[:2]]),
    "last": (lambda x, y, z, k: [jt.last(x, k)], lambda x, y, z, k: [x[max(len(x) - k, 0) :]]),
    "split": (lambda x, y, z, k: jt.split(x, k), lambda x, y, z, k: [x[:k], x[k:]]),
    "sort": (lambda x, y, z, k: jt.sort(x), lambda x, y, z, k: best(x, None, False)),
    "topk": (lambda x, y, z, k: jt.topk(x, k), lambda x, y, z, k: best(x, k, True)),
}


def draw_arguments(seed):
    d = Draw(seed)
    places = [(d.offsets, d.L), d.place(d.lengths), d.place(d.draw_lengths(d.B))]
    return [*(jt.Jagged(d.floats(n, 2).round(), offsets) for offsets, n in places), d.ints(d.B, 8)]


def check(name, op, seed):
    def ours(*arguments):
        return [(cat(x.unbind(), x.values()), x.lengths().tolist()) for x in op(*arguments)]

    def loop(x, y, z, k):
        operands = [[part.values()[s] for s in spans(part.offsets())] for part in (x, y, z)]
        no_row = OPS[name][1](*[x.values()[:0]] * 3, 0)
        rows = [OPS[name][1](*row) for row in zip(*operands, k.tolist(), strict=True)]
        return [
            (cat([row[i] for row in rows], empty), [len(row[i]) for row in rows])
            for i, empty in enumerate(no_row)
        ]

    arguments = draw_arguments(seed)
    assert_same(gradients(ours, arguments), gradients(loop, arguments))


@pytest.mark.parametrize("name", OPS)
def test_against_a_loop(name):
    for seed in range(6):
        check(name, OPS[name][0], seed)


@pytest.mark.release
@pytest.mark.parametrize("name", OPS)
def test_on_the_simulated_gpu(name, simulated_gpu):
    check(name, OPS[name][0], 3)


@pytest.mark.parametrize("name", OPS)
def test_compiled(name):
    check(name, torch.compile(OPS[name][0], fullgraph=True, dynamic=True, backend="eager"), 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: jt.cat([x, jagged([[1]])]), r"axis 0 of offsets\[1\] is 2"),
        (lambda x: jt.cat([]), "expected at least one"),
        (
            lambda x: jt.interleave([x, jagged([[1], [2, 3]])]),
            r"row 0 has 2 values in xs\[0\], but 1",
        ),
        (lambda x: jt.first(x, -1), "^first: k is -1"),
        (lambda x: jt.split(x, torch.tensor([1, -2])), r"k\[1\] is -2"),
        (lambda x: jt.last(x, 1, total=3), "the rows hold 2 values, but the total is given as 3"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(CheckError, match=message):
        call(jagged([[1, 2], [3]]))


@pytest.mark.parametrize("k", [1.5, None, [1], torch.tensor([1.0])], ids=str)
def test_k_must_be_whole(k):
    with pytest.raises(TypeError, match="first: k must be an integer"):
        jt.first(jagged([[1]]), k)
