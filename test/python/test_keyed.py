"""`jt.KeyedJagged`, against dictionaries of lists."""

import random

import jagged.torch as jt
import pytest
import torch
import torch.distributed as dist
from jagged import CheckError
from torch.utils import _pytree as pytree

KEYS = ["a", "b", "c"]
STRIDES = pytest.mark.parametrize("strides", [[4, 4, 4], [2, 0, 3], [0, 0, 0]], ids=str)


def draw_rows(strides, seed=0):
    draw = random.Random(seed)
    return [
        (key, [draw.sample(range(99), draw.randint(0, 3)) for _ in range(stride)])
        for key, stride in zip(KEYS, strides, strict=True)
    ]


def batch_of(items):
    """Each weight is half its id."""
    rows = [row for _, rows in items for row in rows]
    strides = [len(rows) for _, rows in items]
    ids = torch.tensor([value for row in rows for value in row], dtype=torch.int64)
    return jt.KeyedJagged(
        [key for key, _ in items],
        ids,
        lengths=torch.tensor([len(row) for row in rows], dtype=torch.int32),
        weights=(ids / 2).requires_grad_(),
        stride_per_key=strides if len(set(strides)) > 1 else None,
    )


def items_of(batch):
    assert batch.weights().tolist() == (batch.values() / 2).tolist()
    parts = zip(batch.keys(), batch.split([1] * len(batch.keys())), strict=True)
    return [(key, [row.tolist() for row in part[key]]) for key, part in parts]


@STRIDES
def test_structure(strides):
    items = draw_rows(strides)
    batch = batch_of(items)
    counts = [sum(map(len, rows)) for _, rows in items]
    assert (batch.stride(), batch.stride_per_key()) == (max(strides), strides)
    assert batch.length_per_key() == counts
    assert batch.offset_per_key() == [0, counts[0], sum(counts[:2]), sum(counts)]
    by_key = batch.to_dict()
    assert [(key, [row.tolist() for row in x]) for key, x in by_key.items()] == items
    weights = {key: x.values() for key, x in batch.with_values(batch.weights()).to_dict().items()}
    joined = jt.KeyedJagged.from_dict(by_key, weights)
    assert items_of(joined) == items
    assert joined.stride_per_key_per_rank() == batch.stride_per_key_per_rank()
    assert items_of(pytree.tree_map(torch.clone, batch).to("cpu")) == items


@STRIDES
def test_split_and_concat(strides):
    items = draw_rows(strides)
    parts = batch_of(items).split([2, 0, 1])
    assert list(map(items_of, parts)) == [items[:2], [], items[2:]]
    joined = jt.KeyedJagged.concat([jt.KeyedJagged.empty(), *parts[::-1]])
    assert items_of(joined) == items[2:] + items[:2]


@STRIDES
@pytest.mark.parametrize("indices", [[2, 0, 1], [2, 2, 0, 2], []], ids=str)
@pytest.mark.parametrize("synced", [False, True])
def test_permute(strides, indices, synced):
    items = draw_rows(strides)
    batch = batch_of(items)
    permuted = (batch.sync() if synced else batch).permute(indices)
    assert items_of(permuted) == [items[t] for t in indices]
    permuted.weights().sum().backward()
    uses = [indices.count(t) for t, (_, rows) in enumerate(items) for row in rows for _ in row]
    assert batch.weights().grad.tolist() == uses


@pytest.mark.parametrize("strides", [[4, 4, 4], [2, 0, 3]], ids=str)
def test_permute_reads_no_data_if_the_total_is_known(strides):
    """A meta tensor has none to read."""
    batch = batch_of(draw_rows(strides))
    assert batch.to("meta").permute([2, 0, 1]).values().shape == batch.values().shape
    counts = batch.length_per_key()
    assert batch.to("meta").permute([2, 2]).length_per_key() == [counts[2]] * 2


@pytest.mark.parametrize(("indices", "synced"), [([2, 0, 1], False), ([2, 2], True), ([1], False)])
def test_permute_compiles_once_for_every_stride(indices, synced):
    torch.compiler.reset()
    permute = torch.compile(
        lambda x: x.permute(indices), fullgraph=True, dynamic=True, backend="aot_eager"
    )
    for stride in (5, 8, 13):
        items = draw_rows([stride] * 3, seed=stride)
        batch = batch_of(items)
        with torch._dynamo.config.patch(error_on_recompile=True):
            permuted = permute(batch.sync() if synced else batch)
        assert items_of(permuted) == [items[t] for t in indices]
        permuted.weights().sum().backward()
        assert batch.weights().grad.sum() == len(permuted.values())


def test_iteration_gives_the_keys():
    assert list(make()) == make().keys() and "absent" not in make()


def test_a_key_without_values_does_not_make_ids_floats():
    values = {"a": torch.tensor([]), "b": torch.tensor([2**24 + 1])}
    batch = jt.KeyedJagged.from_dict({key: jt.Jagged.from_list([x]) for key, x in values.items()})
    assert batch.values().tolist() == [2**24 + 1]


def test_a_repeated_key_means_its_last_rows():
    batch = jt.KeyedJagged(["a", "a"], torch.arange(3), lengths=torch.tensor([1, 2]))
    assert batch["a"].values().tolist() == batch.to_dict()["a"].values().tolist() == [1, 2]


def test_sizes_may_be_tensors():
    batch = make(stride_per_key=torch.tensor([[1, 0], [1, 2]]), length_per_key=torch.tensor([1, 3]))
    assert repr([batch.stride_per_key(), batch.length_per_key()]) == "[[1, 3], [1, 3]]"


def test_inverse_indices_give_the_stride():
    batch = jt.KeyedJagged(
        ["a", "b"],
        torch.arange(3),
        offsets=torch.tensor([0, 1, 1, 3]),
        stride_per_key=[[1, 1], [0, 1]],
        inverse_indices=torch.tensor([[0, 1, 1, 0], [0, 0, 0, 0]]),
    )
    assert (batch.stride(), batch.stride_per_key()) == (4, [2, 1])
    assert batch.lengths().tolist() == [1, 0, 2]
    assert jt.KeyedJagged.concat([batch, batch]).inverse_indices().shape == (4, 4)


def make(**given):
    arguments = {"lengths": torch.tensor([1, 0, 2, 1])} | given
    return jt.KeyedJagged(["a", "b"], torch.arange(4), **arguments)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: make(lengths=None), TypeError, "needs lengths or offsets"),
        (lambda: make(offsets=torch.arange(5)), TypeError, "derives the other"),
        (lambda: make(weights=[1.0] * 4), TypeError, "weights must be a tensor, but is a list"),
        (lambda: make(inverse_indices=torch.arange(2)), CheckError, "rank of inverse_indices"),
        (lambda: make().with_values(torch.ones(4, device="meta")), ValueError, "values on cpu, but got meta"),
        (lambda: make().permute([1, 0], torch.tensor([0, 1])), CheckError, r"indices_tensor to be \[1, 0\]"),
        (lambda: jt.KeyedJagged.from_dict({"a": torch.ones(1)}), TypeError, "must be a Jagged"),
        (lambda: jt.KeyedJagged.concat([make()["a"]]), TypeError, "expected KeyedJagged parts"),
        (lambda: jt.KeyedJagged.concat([make(), make().with_values(torch.ones(4))]), TypeError, "would round"),
        (lambda: make(lengths=torch.tensor([1, 1, 2])), CheckError, "rows in lengths to be 2, but got 3"),
        (lambda: make(weights=torch.ones(3)), CheckError, "weights to be 4, but got 3"),
        (lambda: make(stride_per_key=[5, -1]), CheckError, "cannot have -1"),
        (lambda: make(length_per_key=[1, 2]), CheckError, "sum of length_per_key to be 4"),
        (lambda: make(length_per_key=[2, 2])["b"], CheckError, "puts a key at 2 to 4"),
        (lambda: make(length_per_key=[2, 2]).split([1, 1]), CheckError, "puts a key at 0 to 2"),
        (lambda: make(length_per_key=[1.0, 3]), TypeError, "length_per_key .* holds 1.0"),
        (lambda: make(stride_per_key=2), TypeError, "stride_per_key must be a list, but is 2"),
        (lambda: make().permute(["b", "a"]), TypeError, "indices must hold integers.* 'b'"),
        (lambda: make(length_per_key=[2, 2]).permute([0]), CheckError, "the total is given as 2"),
        (lambda: make(lengths=torch.tensor([1, 0, 2, 0])).sync(), CheckError, "hold 3 values"),
        (lambda: make(lengths=None, offsets=torch.tensor([1, 1, 2, 3, 4])).permute([0]), CheckError, "^KeyedJagged: .* must be 0"),
        (lambda: make()["c"], KeyError, "'c' is not one of the keys"),
        (lambda: make().permute([2]), IndexError, "key 2 is out of range"),
        (lambda: make().split([1]), CheckError, "do not divide 2 keys"),
        (lambda: jt.KeyedJagged.concat([make(), make(weights=torch.ones(4))]), CheckError, "only 1 of the 2 parts have weights"),
        (lambda: make().permute(torch.tensor([0, 0])), TypeError, "indices must be a list"),
        (lambda: jt.KeyedJagged("ab", torch.ones(0)), TypeError, "is the string 'ab'"),
    ],
)  # fmt: skip
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def exchange(rank, store):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    for strides, splits in [
        ([[2, 2, 2], [5, 5, 5]], [2, 1]),
        ([[3, 3, 3], [0, 0, 0]], [0, 3]),
        ([[1, 4, 2], [3, 3, 3]], [2, 1]),
    ]:
        sent = [draw_rows(own, seed) for seed, own in enumerate(strides)]
        batch = batch_of(sent[rank])
        received = batch.all_to_all(splits)
        everyone = [(key, first + second) for (key, first), (_, second) in zip(*sent, strict=True)]
        assert items_of(received) == (everyone[splits[0] :] if rank else everyone[: splits[0]])
        (received.weights() * received.values()).sum().backward()
        assert batch.weights().grad.tolist() == batch.values().tolist()
    with pytest.raises(CheckError, match="the ranks differ"):
        batch.all_to_all([1 + rank, 2 - rank])
    dist.destroy_process_group()


def test_all_to_all_between_two_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(exchange, (tmp_path / "store",), nprocs=2)
