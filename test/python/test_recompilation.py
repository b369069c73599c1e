"""What compiles a program again, and what does not."""

import jagged.torch as jt
import torch
import torch.nn.functional as F
from fbgemm_cases import Draw
from jagged.torch import ops
from jagged.torch._specialize import specialized
from jagged.torch._trace import Operand, trace
from row_models import batch, loop
from torch import nn
from torch.testing import assert_close


def test_lengths_and_row_counts_never_recompile(compilations, traces):
    total, counts = jt.map_rows(lambda row: row.sum()), set()
    for lengths in ([2, 0, 3], [5, 5, 1, 2], [1, 0, 0], [0, 0, 0], [7]):
        ones = torch.ones(2 * sum(lengths), requires_grad=True)[::2]
        x = jt.Jagged.from_lengths(ones, torch.tensor(lengths))
        y = total(x)
        assert y.tolist() == lengths
        assert torch.autograd.grad(y, ones, y)[0].tolist() == [n for n in lengths for _ in range(n)]
        counts.add(compilations())
    assert (len(counts), len(traces)) == (1, 1)
    # Meta tensors have no data that the host could wait for.
    meta = x.to("meta")
    assert torch.autograd.grad(total(meta).sum(), meta.values())[0].shape == (7,)


def test_caps_numbers_and_table_sizes_never_recompile(compilations):
    def first(ids, table, cap, scale):
        return table[ids[:cap]].sum(0) * scale

    ids, counts = jt.Jagged(torch.tensor([0, 1, 2, 1, 0]), torch.tensor([0, 4, 5])), set()
    for size, cap, scale in ((3, 2, 0.5), (9, 3, 0.25), (5, 7, 4.0)):
        shared = torch.randn(size, 4), cap, scale
        found = jt.map_rows(first, (0, None, None, None))(ids, *shared)
        assert_close(found, torch.stack([first(row, *shared) for row in ids]))
        counts.add(compilations())
    assert len(counts) == 1


def test_a_width_is_compiled_for_each_narrow_value_and_twice_for_all_others(compilations):
    total, counts = jt.map_rows(lambda row: row.cos().sum(0)), []
    for width in (8, 9, 10, 3, 8, 7, 3, 11, 7):
        x = batch(2, 1, width=(width,))
        assert_close(total(x), loop(total.__wrapped__, x))
        counts.append(compilations())
    assert [count - counts[0] for count in counts] == [0, 1, 1, 2, 2, 3, 3, 3, 3]
    assert "tensor<?x3xf32>" in total.explain(batch(1, width=(3,)))


def test_a_shared_batch_of_any_size_gives_few_programs():
    """As with in-batch negatives, whose last batch may be small."""
    texts, last = set(), None
    for size in [32, *range(1, 32), *range(1, 8)]:
        last = traced(lambda x, items: x.sum(0) @ items.T, table=size, previous=last)
        texts.add(last.text)
    assert len(texts) == 7 + 2


def test_an_op_is_built_for_each_narrow_size_and_once_more_for_a_wide_one():
    build = specialized(lambda sizes, name: sizes)
    steps = [
        ((4, 8), (4, 8)),
        ((4, 9), (4, None)),
        ((4, 10), (4, None)),
        ((4, 8), (4, 8)),
        ((5, 9), (5, 9)),
        ((8, 9), (8, 9)),
        ((9, 10), (None, None)),
        ((8, 7), (8, 7)),
    ]
    assert [(shape, build(shape, "a")) for shape, _ in steps] == steps
    assert build((9, 10), "b") == (9, 10)


def test_layers_of_different_widths_each_keep_static_sizes():
    for width in (8, 9):
        assert "?x?" not in jt.map_rows(nn.Linear(width, 3)).explain(batch(1, width=(width,)))


def traced(body, width=4, table=9, previous=None):
    operands = [Operand(torch.empty(5, width), partition=0), Operand(torch.empty(table, width))]
    return trace(lambda *tensors: [body(*tensors)], operands, [torch.int64], previous=previous)


def test_numbers_caps_and_table_sizes_are_not_in_the_program():
    def program(scale, cap, table):
        def body(x, entries):
            x = F.dropout(x[-cap:], scale / 8) * scale + (x[-cap:] > 1 / scale).clamp(max=scale)
            ids = x[:, 0].long() % cap
            return F.layer_norm(x, [4], eps=scale) / cap + F.embedding(ids, entries) + entries[ids]

        return traced(body, table=table).text

    assert program(0.5, 3, 9) == program(1.0, 50, 1000) == program(3.0, 1, 4)


def test_a_size_that_changed_becomes_dynamic():
    def body(x, table):
        halves = torch.cat([x, x.sin()], 1).unflatten(1, (2, -1))
        return (
            F.layer_norm(halves, halves.shape[-1:]).flatten(1)[:, 2:].mean(0) * table[0, :3].sum()
        )

    traces = [traced(body, 10)]
    for width in (12, 11, 10):
        traces.append(traced(body, width, previous=traces[-1]))
    assert "tensor<?x10xf32>" in traces[0].text and "tensor<?x?xf32>" in traces[1].text
    assert traces[1].text == traces[2].text == traces[3].text

    mapped = jt.map_rows(body, (0, None))
    for width in (10, 12, 11):
        values, table = torch.randn(5, width), torch.randn(9, width)
        actual = mapped(jt.Jagged(values, torch.tensor([0, 2, 5])), table)
        torch.testing.assert_close(
            actual, torch.stack([body(row, table) for row in values.split([2, 3])])
        )


def test_heads_may_change_within_one_width():
    heads = 0
    mapped = jt.map_rows(lambda x: x.unflatten(1, (heads, -1)).softmax(2).flatten(1))
    values = torch.randn(3, 144)
    for heads in (8, 9, 2):
        actual = mapped(jt.Jagged(values, torch.tensor([0, 3]))).values()
        torch.testing.assert_close(actual, values.view(3, heads, -1).softmax(2).flatten(1))


def test_only_a_new_width_compiles_again_and_only_once(compilations):
    def call(seed, width):
        draw = Draw(seed, torch.float16, torch.int32, width)
        values = draw.floats(draw.L, 2, draw.D)
        padded = ops.jagged_to_padded_dense(values, [draw.offsets], [draw.N], seed / 2)
        ops.dense_to_jagged(padded, [draw.offsets], draw.L)
        return compilations()

    assert len({call(seed, 8) for seed in range(6)}) == 1
    assert len({call(seed, 9 + seed) for seed in range(6)}) == 1


def test_torch_compile_makes_no_graph_for_each_width_of_an_op():
    graphs = []
    pad = torch.compile(
        lambda x: x.to_padded(2), dynamic=True, backend=lambda g, _: graphs.append(g) or g
    )
    for width in (*range(20, 32), 6):
        x = batch(2, 1, width=(width,)).to(torch.int16)
        assert_close(pad(x), x.to_padded(2))
    assert len(graphs) == 3
