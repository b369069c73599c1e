"""Attention written as plain per-row code, against a loop over the rows in f64."""

import math

import jagged.torch as jt
import pytest
import torch
import torch.nn.functional as F
from attention_cases import (
    CAUSAL,
    LONG,
    TIMES,
    VARIANTS,
    PerRow,
    Rows,
    Shared,
    assert_close,
    attend,
    by_hand,
    check,
    compiled,
    gated_pool,
    heads,
    leaves_of,
    list_kernels,
    loop,
    make_arguments,
    masked,
    pool,
    positions,
    rebuild,
    result_and_gradients,
    schedules,
)
from jagged import _devices
from jagged._program import Program
from jagged.torch import _dispatch
from jagged.torch._plan import find_plan
from step_cost import get_peak_bytes


@pytest.fixture
def target(request, set_compiler_option):
    """'cpu', or the chip that the simulator runs the GPU's code for."""
    if request.param != "cpu":
        set_compiler_option("JAGGED_SIMULATE_CUDA", "1")
        set_compiler_option("JAGGED_CUDA_CHIP", request.param)
    _devices._open.cache_clear()
    yield request.param
    _devices._open.cache_clear()


SETTINGS = [
    ("cpu", torch.float32),
    ("sm_80", torch.float32),
    ("sm_80", torch.bfloat16),
    ("sm_90a", torch.bfloat16),
]
ALWAYS = {
    *[(name, *SETTINGS[0]) for name in list(VARIANTS)[:12]],
    ("regrouped", *SETTINGS[0]),
    ("gated_pooling", *SETTINGS[0]),
    ("written_out", *SETTINGS[0]),
    ("causal", *SETTINGS[2]),
    ("tables", *SETTINGS[1]),
    ("pooling", *SETTINGS[3]),
}
CASES = [(name, *setting) for name in VARIANTS for setting in SETTINGS] + [
    (name, *setting)
    for name in ("causal", "pooling")
    for setting in [
        ("cpu", torch.float64),
        ("cpu", torch.bfloat16),
        ("sm_80", torch.float64),
        ("sm_80", torch.float16),
    ]
]


@pytest.mark.parametrize(
    ("name", "target", "dtype"),
    [
        pytest.param(
            *case,
            id="-".join(map(str, case)).replace("torch.", ""),
            marks=() if case in ALWAYS else pytest.mark.release,
        )
        for case in CASES
    ],
    indirect=["target"],
)
def test_variant(name, target, dtype):
    body, specs, num_kernels = VARIANTS[name]
    forward, both = schedules(body, *make_arguments(specs, dtype), target)
    assert (forward.count("attention"), both.count("attention")) == (1, num_kernels)
    assert not {"ragged_m", "ragged_k"} & {*forward, *both}
    check(body, specs, dtype)


@pytest.mark.release
@pytest.mark.parametrize("target", ["sm_80", "sm_90a"], indirect=True)
@pytest.mark.parametrize("name", ["hstu", "pooling", "tables", "cached", "head_128"])
def test_tf32(target, name, monkeypatch):
    load = _dispatch._load
    monkeypatch.setattr(_dispatch, "_load", lambda program, place, _: load(program, place, True))
    body, specs, _ = VARIANTS[name]
    arguments, in_dims = make_arguments(specs, torch.float32)
    results = result_and_gradients(compiled(body, in_dims), arguments, torch.float32)
    exact = result_and_gradients(loop(body, in_dims), arguments, torch.float64)
    # tf32 has the precision of f16. The FMA units would be more exact.
    assert_close(results, exact, torch.float16)
    with pytest.raises(AssertionError):
        assert_close(results, exact, torch.float32)


def on_both(test):
    targets = ["cpu", pytest.param("sm_80", marks=pytest.mark.release)]
    return pytest.mark.parametrize("target", targets, indirect=True)(test)


def aged_pool(history, query, ages, table):
    return (history @ query / 4 + table[ages]).softmax(0).T @ history


def several_tables(q, k, v, shared, own):
    def add_biases(scores, i, j):
        biases = shared[(i - j).abs() * 9] * shared[i + j] + own[(i - j) % 5]
        return (scores + biases).masked_fill(j > i, -math.inf)

    return attend(q, k, v, add_biases)


def long_table(q, k, v, table):
    return attend(q, k, v, lambda s, i, j: s + table[(i - j).abs() * 9].permute(2, 0, 1))


# More tiles than there are copies of a table of 1,200 entries.
MANY = (131, *[3, 0, 9] * 14)
CHAINS = {
    "by_hand": (by_hand, [Rows((32,), (70, 1, 131))] * 3),
    "table_in_pooling": (aged_pool, [Rows((32,)), PerRow((32, 16)), TIMES, Shared((64, 16))]),
    "one_query": (lambda x, q: (x @ q / 4).softmax(0) @ x, [Rows((32,), LONG), PerRow((32,))]),
    "several_tables": (several_tables, [*heads(8), Shared((1200,)), PerRow((5,))]),
    "shared_copies": (long_table, [*heads(8, 2, MANY), Shared((1200, 2))]),
}


@on_both
@pytest.mark.parametrize("name", CHAINS)
def test_chains_of_several_kernels(target, name):
    check(*CHAINS[name])


def test_a_table_has_a_gradient_of_zeros_without_rows():
    table = torch.ones(1200, 2, requires_grad=True)
    x = jt.Jagged(torch.ones(0, 2, 8, requires_grad=True), torch.tensor([0]))
    jt.map_rows(long_table, (0, 0, 0, None))(x, x, x, table).values().sum().backward()
    assert torch.equal(table.grad, torch.zeros(1200, 2))


NAMED_OPS = """
!X = tensor<?x32xf32>
!Q = tensor<?x32x20xf32>
!S = tensor<?x20xf32>
!Y = tensor<?x20x32xf32>
func.func @main(%x: !X, %offsets: tensor<?xi64>, %q: !Q) -> !Y {
  %rows = jagged.partition %x by %offsets : !X, tensor<?xi64>
  %scores = jagged.dense_bmm %x, %q over %rows : !X, !Q -> !S
  %weights = WEIGH
  %y = jagged.jagged_bmm %weights, %x over %rows : !S, !X -> !Y
  return %y : !Y
}
"""


@on_both
@pytest.mark.parametrize(
    ("op", "weigh"),
    [
        ("jagged.softmax %scores over %rows : !S -> !S", lambda s: s.softmax(0)),
        ("math.tanh %scores : !S", torch.tanh),
    ],
    ids=["softmax", "tanh"],
)
def test_named_ops(target, op, weigh):
    program = Program(NAMED_OPS.replace("WEIGH", op))
    assert [kernels.count("attention") for kernels in list_kernels(program, target)] == [1, 2]
    arguments, in_dims = make_arguments([Rows((32,)), PerRow((32, 20))], torch.float32)

    def run(x, q):
        return _dispatch.run(program, x.values(), x.offsets(), q / 4)[0].flatten()

    reference = loop(lambda x, q: weigh(x @ q / 4).T @ x, in_dims)
    assert_close(
        result_and_gradients(run, arguments, torch.float32),
        result_and_gradients(reference, arguments, torch.float64),
        torch.float32,
    )


@on_both
def test_dropout_has_one_mask_in_both_passes(target):
    def dropped(q, k, v):
        return F.dropout((q @ k.T / 6).softmax(-1), 0.25) @ v

    def run(*arguments):
        torch.manual_seed(3)
        return compiled(dropped, in_dims)(*arguments)

    (q, k, v), in_dims = make_arguments([Rows((80,), (70,))] * 3, torch.float32)
    assert schedules(dropped, (q, k, v), in_dims)[1].count("attention") == 3
    # Values that are an identity matrix show the mask.
    kept = run(q, k, v.with_values(torch.eye(76, 82)[:74, 2:])).view(70, 80)[:, :70] != 0
    assert 0.7 < kept.float().mean() < 0.8
    reference = loop(lambda q, k, v: ((q @ k.T / 6).softmax(-1) * kept / 0.75) @ v, in_dims)
    assert_close(
        result_and_gradients(run, (q, k, v), torch.float32),
        result_and_gradients(reference, (q, k, v), torch.float64),
        torch.float32,
    )


@pytest.mark.parametrize("target", ["cpu", "sm_80"], indirect=True)
def test_empty_tiles_are_not_visited(target):
    """A visit shows where a weight of 0 meets a NaN: column c has one at key 64 c."""

    def visible(i, j):
        return (i // 256 == j // 256) | (j // 256 == 3 - i // 256)

    def body(q, k, v):
        return torch.where(visible(*positions(q, k)), q @ k.T, 0) @ v

    ones = jt.Jagged(torch.ones(1024, 16), torch.tensor([0, 1024]))
    probes = torch.ones(1024, 16)
    probes[torch.arange(16) * 64 + 32, torch.arange(16)] = math.nan
    visited = jt.map_rows(body)(ones, ones, ones.with_values(probes)).values().isnan()[::64]
    starts = torch.arange(16) * 64
    assert visited.sum() == 128
    assert torch.equal(visited, visible(starts[:, None], starts[None, :]))


def test_bits_do_not_depend_on_the_threads():
    threads = torch.get_num_threads()
    for name in ("tables", "pooling", "cached"):
        body, specs, _ = VARIANTS[name]
        arguments, in_dims = make_arguments(specs, torch.float32)
        runs = []
        try:
            for count in (1, 3):
                torch.set_num_threads(count)
                runs.append(result_and_gradients(compiled(body, in_dims), arguments, torch.float32))
        finally:
            torch.set_num_threads(threads)
        assert all(map(torch.equal, *runs))


@pytest.mark.parametrize("name", ["column_slices", "cached"])
def test_slices_and_concats_are_read_in_place(name):
    body, specs, _ = VARIANTS[name]
    forward, _ = schedules(body, *make_arguments(specs, torch.float32))
    # A copy would be one more of the kernels that validate each partition's offsets.
    assert forward.count("token_parallel") == len({spec.lengths for spec in specs})


def test_the_backward_of_pooling_is_one_pass_over_the_values():
    body, specs, _ = VARIANTS["pooling"]
    forward, both = schedules(body, *make_arguments(specs, torch.float32))
    # The reduction reads only the result and its cotangent.
    assert both == [*forward, "row_reduction", "attention"]


def windowed(q, k, v, table):
    def add_bias(scores, i, j):
        return (scores + table[(i - j).abs()]).masked_fill((i - j).abs() > 2, -math.inf)

    return attend(q, k, v, add_bias)


def test_memory_is_linear_in_the_values():
    def measure(length, rows, table_size):
        total = length * rows

        def step():
            offsets = torch.arange(rows + 1) * length
            qkv = [jt.Jagged(torch.ones(total, 1, 32).requires_grad_(), offsets) for _ in range(3)]
            table = torch.ones(table_size, requires_grad=True)
            y = jt.map_rows(windowed, (0, 0, 0, None))(*qkv, table).values()
            y.backward(torch.ones_like(y))

        return get_peak_bytes(step, torch.device("cpu")) / total

    base = measure(2048, 1, 2048)
    # Copies of the table for each tile or each row would take 1.6 and 20 times as much.
    for case in [(20480, 1, 20480), (40960, 1, 40960), (4, 5120, 20480)]:
        assert measure(*case) < 1.3 * base


@pytest.fixture
def programs(monkeypatch):
    """Has calls of programs noted and not run."""
    called = []

    def note(program, arguments):
        called.append(program)
        return _dispatch.fake_results(program, arguments)

    monkeypatch.setattr(_dispatch, "_execute", note)
    return called


def make_sized_calls(size):
    offsets = torch.tensor([0, 3, 9])
    x, wide = torch.ones(9, size // 8, size), torch.ones(9, size)
    queries = torch.ones(2, size, 4)
    rows, history = jt.Jagged(x, offsets), jt.Jagged(wide, offsets)
    return {
        "causal": (jt.map_rows(CAUSAL), rows, rows, rows),
        "pooling": (jt.map_rows(pool), history, queries),
        "gated": (jt.map_rows(gated_pool), history, queries.mT.contiguous()),
        "sll": (jt.ops.sll_jagged_flash_attention_basic, wide, wide, wide, offsets, 6),
    }


@pytest.mark.parametrize("name", make_sized_calls(16))
@pytest.mark.parametrize("compiles", [False, pytest.param(True, marks=pytest.mark.release)])
def test_new_head_sizes_stay_tiled(name, compiles, programs):
    def call(function, *arguments):
        return function(*arguments)

    if compiles:
        torch.compiler.reset()
        call = torch.compile(call, backend="aot_eager", fullgraph=True, dynamic=True)
    for size in (16, 24, 32):
        programs.clear()
        call(*make_sized_calls(size)[name])
        assert ": attention" in programs[-1].explain()


def test_vmap_stays_tiled():
    arguments, in_dims = make_arguments(heads(32), torch.float32)
    program = find_plan(CAUSAL, tuple(arguments), {}, in_dims, False)[0].program
    axes = tuple(0 if x.is_float and x.shape else None for x in program.arguments)
    assert [kernels.count("attention") for kernels in list_kernels(program.vmap(axes)[0])] == [1, 3]


@pytest.mark.parametrize(
    ("body", "size", "reason"),
    [
        (CAUSAL, 264, "the head size 264 is over 256"),
        (lambda q, k, v: (q[:, 0] @ k[:, 0].T)[:, 1:].relu() @ v[1:, 0], 8, "slices, pads"),
    ],
    ids=["wide", "sliced"],
)
def test_explain_says_why_a_chain_is_not_tiled(body, size, reason):
    arguments, _ = make_arguments(heads(size), torch.float32)
    assert reason in jt.map_rows(body).explain(*arguments)


def test_an_expert_mlp_stays_two_products():
    def mlp(x, w1, w2):
        return F.gelu(x @ w1) @ w2

    specs = [Rows((64,)), PerRow((64, 128)), PerRow((128, 64))]
    forward, both = schedules(mlp, *make_arguments(specs, torch.float32))
    assert forward.count("ragged_m") == 2
    assert "attention" not in both


@on_both
@pytest.mark.parametrize("transform", ["jvp", "vmap", "second"])
def test_transforms(target, transform):
    body = masked(lambda i, j: j <= i)
    arguments, in_dims = make_arguments(heads(16, 2, (19, 0, 5)), torch.float64)
    leaves = tuple(x.nan_to_num() for x in leaves_of(arguments))
    tangents = tuple(x.flip(0) for x in leaves)

    def apply(wrap):
        def f(*values):
            return wrap(body, in_dims)(*rebuild(arguments, values))

        if transform == "jvp":
            return torch.func.jvp(f, leaves, tangents)
        if transform == "vmap":
            both = torch.stack([leaves[2], tangents[2]])
            return [torch.vmap(f, in_dims=(None, None, 0))(*leaves[:2], both)]
        inputs = [x.clone().requires_grad_() for x in leaves]
        first = torch.autograd.grad(f(*inputs).sin().sum(), inputs, create_graph=True)
        return torch.autograd.grad(first, inputs, tangents)

    assert_close(apply(compiled), apply(loop), torch.float64)
