"""`jagged.fbgemm.install()`, and (for a release) comparisons with the real FBGEMM and TorchRec."""

import contextlib
import copy
import importlib
import importlib.util
from unittest import mock

import jagged
import jagged.torch as jt
import pytest
import torch
from comparing import assert_same, floats_of, gradients, on_floats, random_like, widen
from fbgemm_cases import CASES, Case, Draw, complete, padding, pooled, rows, selection, spans
from jagged.torch import _install
from jagged.torch._builder import definition
from torch.utils import _pytree as pytree


@contextlib.contextmanager
def installation():
    jagged.fbgemm.install()
    jagged.fbgemm.install()
    try:
        yield torch.ops.fbgemm
    finally:
        _install.register_ops()._destroy()
        _install.register_ops.cache_clear()
        torch.compiler.reset()


@pytest.fixture
def real():
    """`make test-release` puts FBGEMM on the path."""
    importlib.import_module("fbgemm_gpu.sll")
    return torch.ops.fbgemm


def renamed(name, first_only=False):
    draw, define = CASES[name]
    return Case(draw, (lambda *arguments: define(*arguments)[0]) if first_only else define)


def backward_of(name, arrange):
    """`arrange` makes the arguments of a backward op from a cotangent and those of the forward."""
    draw, define = CASES[name]

    def make(d):
        arguments = draw(d)
        results, found = gradients(define, arguments)
        result = floats_of(results)[0]
        return arrange(random_like([result])[0], result.detach(), *arguments), found

    return make


def selecting(d):
    picks = d.ints(7, d.B)
    ends = d.lengths.cumsum(0), d.lengths[picks].cumsum(0)
    return d.floats(d.total, d.D), picks, *ends, int(d.lengths[picks].sum())


def take(values, picks, ends, *_):
    return selection.select(values, ends.diff(prepend=ends.new_zeros(1)), picks)


def adding(d):
    _, picks, ends, picked_ends, count = selecting(d)
    return d.floats(count, d.D), picks, picked_ends, ends, count, d.total


def add(values, picks, _, ends, count, total):
    targets = take(torch.arange(total), picks, ends)
    return values.new_zeros(total, values.shape[1]).index_add(0, targets, values)


def slicing(d):
    others = d.draw_lengths(d.B)
    starts = d.lengths // 2, others // 3
    return d.floats(d.total), d.lengths, starts[0], others, starts[1], int(others.sum()), 2, True


def copy_slices(x, lengths, sources, new_lengths, targets, total, count, _):
    z = x.new_zeros(total)
    pairs = zip(rows(x, lengths), spans(complete(new_lengths)), strict=True)
    for (row, span), source, target in zip(pairs, sources, targets, strict=True):
        part = row[source:][: min(count, span.stop - span.start - target)]
        z[span.start + target :][: len(part)] = part
    return z


def keyed_forward(values, lengths, offsets, indices, stride, weights, _):
    results = CASES["keyed_jagged_index_select_dim1"].define(
        values, lengths, offsets, indices, stride, weights
    )
    saved = torch.tensor([len(results[0]), len(values), stride, 3 if stride else 0])
    return [*results, results[1].cumsum(0), saved]


def keyed_backward(grad, _, *arguments):
    *_, ends, saved = keyed_forward(*arguments, None)
    return grad, arguments[3], ends, arguments[2], saved


SPELLINGS = {
    **{
        f"{name}_forward": renamed(name, first_only=True)
        for name in (
            "dense_to_jagged",
            "jagged_dense_dense_elementwise_add_jagged_output",
            "jagged_dense_elementwise_mul",
            "jagged_dense_bmm",
            "jagged_softmax",
        )
    },
    **{
        f"{name}_forward": renamed(name)
        for name in (
            "jagged_to_padded_dense",
            "jagged_jagged_bmm",
            "batched_dense_vec_jagged_2d_mul",
        )
    },
    **{f"{name}_split": renamed(name) for name in CASES if "pooled_embs" in name},
    "permute_sparse_data": renamed("permute_2D_sparse_data"),
    "permute_2D_sparse_preallocated_out": renamed("permute_2D_sparse_data"),
    "permute_multi_embedding_function": renamed("permute_multi_embedding"),
    "stacked_jagged_2d_to_dense_forward": Case(
        CASES["stacked_jagged_2d_to_dense"].draw,
        lambda *x: (padding.stacked_jagged_2d_to_dense(*x), list(complete(x[1]))),
    ),
    "jagged_index_select_2d_forward": Case(selecting, take),
    "jagged_index_select_2d_forward_v2": Case(lambda d: selecting(d)[:4], take),
    "jagged_index_add_2d_forward": Case(adding, add),
    "jagged_index_add_2d_forward_v2": Case(
        lambda d: (*(x := adding(d))[:4], x[5], x[4]), lambda *x: add(*x[:4], x[5], x[4])
    ),
    "jagged_slice_forward": Case(slicing, copy_slices),
    "keyed_jagged_index_select_dim1_forward": Case(
        lambda d: (*selection.keyed_select(d), None), keyed_forward
    ),
}
BACKWARDS = {
    "jagged_to_padded_dense_backward": backward_of(
        "jagged_to_padded_dense", lambda grad, _, x, offsets, *__: (grad, offsets, len(x))
    ),
    "jagged_dense_elementwise_mul_backward": backward_of(
        "jagged_dense_elementwise_mul", lambda grad, _, x, offsets, y: (grad, offsets, y, x)
    ),
    "batched_dense_vec_jagged_2d_mul_backward": backward_of(
        "batched_dense_vec_jagged_2d_mul", lambda grad, _, *arguments: (grad, *arguments)
    ),
    "jagged_softmax_backward": backward_of(
        "jagged_softmax", lambda grad, z, _, offsets, cap: (grad, z, offsets, cap)
    ),
    "keyed_jagged_index_select_dim1_backward": backward_of(
        "keyed_jagged_index_select_dim1", keyed_backward
    ),
}
FORWARDS = CASES | SPELLINGS


def check_backward(op, name, draw):
    arguments, expected = BACKWARDS[name](draw)
    found = pytree.tree_leaves(op(*arguments))
    assert_same(found, expected[: len(found)])


@pytest.fixture(
    scope="class", params=["absent", pytest.param("present", marks=pytest.mark.release)]
)
def fbgemm(request):
    if (request.param == "present") != bool(importlib.util.find_spec("fbgemm_gpu")):
        pytest.skip(f"needs FBGEMM to be {request.param}")
    with installation() as namespace:
        yield namespace


class TestInstalled:
    def test_every_name_has_a_case(self):
        assert {*_install.replacements()} == {
            *FORWARDS,
            *BACKWARDS,
            "stacked_jagged_2d_to_dense_backward",
        }

    @pytest.mark.parametrize("name", FORWARDS)
    def test_results_and_gradients(self, fbgemm, name):
        op, (draw, define) = getattr(fbgemm, name), FORWARDS[name]
        arguments = draw(Draw(3))
        expected = gradients(define, widen(arguments))
        assert_same(gradients(op, arguments), expected)
        with torch.inference_mode():
            assert_same(
                op(*pytree.tree_map_only(torch.Tensor, torch.clone, arguments)), expected[0]
            )

    @pytest.mark.parametrize("name", BACKWARDS)
    def test_backward_ops(self, fbgemm, name):
        check_backward(getattr(fbgemm, name), name, Draw(3))

    def test_backward_of_stacked_padding(self, fbgemm):
        x, lengths, per_key, *_ = arguments = CASES["stacked_jagged_2d_to_dense"].draw(Draw(3))
        padded, offsets = fbgemm.stacked_jagged_2d_to_dense_forward(*arguments)
        sizes = lengths.shape[1], x.shape[1], len(x)
        found = fbgemm.stacked_jagged_2d_to_dense_backward(
            *sizes, random_like(padded), offsets, per_key
        )
        assert_same([found], gradients(padding.stacked_jagged_2d_to_dense, arguments)[1])

    def test_backward_of_regrouping(self, fbgemm):
        arguments = CASES["permute_multi_embedding"].draw(Draw(3))
        _, moves, in_shapes, out_shapes, _ = arguments
        results, expected = gradients(pooled.permute_multi_embedding, arguments)
        found = fbgemm.permute_multi_embedding_function(
            random_like(results), moves, out_shapes, in_shapes, in_shapes.tolist(), True
        )
        assert_same(found, expected)

    def test_preallocated_results(self, fbgemm):
        arguments = selection.keyed_permute(Draw(3, tame=True))
        expected = selection.permute_2D_sparse_data(*arguments)
        outs = tuple(map(torch.zeros_like, expected))
        with pytest.raises(jagged.CheckError, match="the tensor given for it"):
            fbgemm.permute_2D_sparse_preallocated_out(*arguments, outs[0], outs[1][1:])
        assert not outs[0].any()
        fbgemm.permute_2D_sparse_preallocated_out(*arguments, *outs)
        assert_same(outs, expected)

    def test_graphs_cached_without_it_are_not_reused(self, fbgemm):
        assert jagged._native.compiler_fingerprint() in torch.compiler.config.cache_key_tag

    def test_transforms(self, fbgemm):
        arguments = CASES["jagged_dense_elementwise_mul"].draw(Draw(3))

        def jacobians(op):
            return torch.func.jacfwd(on_floats(op, arguments))(*floats_of(arguments))

        expected = jacobians(padding.jagged_dense_elementwise_mul)
        assert_same(jacobians(fbgemm.jagged_dense_elementwise_mul), expected)

    @pytest.mark.parametrize(
        "name",
        [
            pytest.param(name, marks=[] if name == "jagged_index_select" else pytest.mark.release)
            for name in FORWARDS
        ],
    )
    def test_compiled(self, fbgemm, name):
        torch.compiler.reset()
        op, (draw, define) = getattr(fbgemm, name), FORWARDS[name]
        compiled = torch.compile(
            lambda *x: op(*x), fullgraph=True, dynamic=True, backend="aot_eager"
        )
        arguments = draw(Draw(3))
        assert_same(gradients(compiled, arguments), gradients(define, widen(arguments)))


# Where FBGEMM has no CPU kernel.
ABSENT = {"permute_2D_sparse_preallocated_out", "sll_multi_head_jagged_flash_attention"}
ABSENT |= {"jagged_unique_indices", "jagged_hash_size_cumsum", "stacked_jagged_2d_to_dense_forward"}
ABSENT |= {name for name in FORWARDS | BACKWARDS if name.startswith("keyed")}
# Where it has all gradients on the CPU.
DIFFERENTIATED = (
    {name for name in CASES if name.startswith("sll")}
    - ABSENT
    - {
        "sll_dense_jagged_cat_jagged_out",
        "sll_jagged_dense_elementwise_mul_jagged_out",
        "sll_jagged_self_substraction_jagged_out",
    }
)
DIFFERENTIATED |= {name for name in CASES if name.startswith("jagged_dense")}
DIFFERENTIATED |= {
    *("jagged_to_padded_dense", "jagged_2d_to_dense", "dense_to_jagged", "pack_segments"),
    *("batched_dense_vec_jagged_2d_mul", "jagged_jagged_bmm", "jagged_softmax", "jagged_slice"),
    *("permute_2D_sparse_data", "jagged_index_select", "group_index_select_dim0"),
    *("permute_pooled_embs_auto_grad", "regroup_keyed_tensor", "permute_multi_embedding"),
}


@pytest.mark.release
class TestAgainstFbgemm:
    @pytest.mark.parametrize("name", sorted(FORWARDS.keys() - ABSENT))
    def test_results(self, real, name):
        for seed in range(2, 8):
            arguments = FORWARDS[name].draw(Draw(seed, tame=True))
            with torch.no_grad():
                expected = getattr(real, name)(*arguments)
            assert_same(_install.replacements()[name](*arguments), expected)

    @pytest.mark.parametrize("name", sorted(BACKWARDS.keys() - ABSENT))
    def test_backward_ops(self, real, name):
        check_backward(getattr(real, name), name, Draw(3, tame=True))

    @pytest.mark.parametrize("name", sorted(DIFFERENTIATED))
    def test_gradients(self, real, name):
        arguments = CASES[name].draw(Draw(3, tame=True))
        assert_same(
            gradients(getattr(jt.ops, name), arguments), gradients(getattr(real, name), arguments)
        )

    def test_signatures(self, real):
        def described(schema):
            return [(x.name, str(x.type), x.default_value) for x in schema.arguments], [
                str(x.type) for x in schema.returns
            ]

        for name, function in _install.replacements().items():
            if hasattr(real, name):
                ours = torch._C.parse_schema(_install.schema(name, function))
                assert described(ours) == described(getattr(real, name).default._schema), name

    @pytest.mark.parametrize("seed", range(2, 18))
    def test_options_of_bucketizing(self, real, seed):
        d = Draw(seed, index=torch.int32 if seed % 3 else torch.int64)
        strides = d.ints(3, 4) + 1
        lengths = d.draw_lengths(int(strides.sum()))
        ids = d.ints(int(lengths.sum()), 90) - 4
        options = {"batch_size_per_feature": strides, "max_B": 4, "keep_orig_idx": seed == 5}
        sizes = d.ints(3, 6) + 1
        if seed & 1:
            options["total_num_blocks"] = (d.ints(3, 3) + 1) * 4
        if seed & 2:
            options["block_bucketize_pos"] = [complete(d.ints(4, 9) + 4) for _ in range(3)]
            sizes[0] = 0
        if seed & 4 and seed != 5:
            options["keep_orig_idx_per_feature"] = torch.tensor([False, True, False])
        arguments = lengths, ids, True, True, sizes, 4
        expected = real.block_bucketize_sparse_features(*arguments, **options)
        assert_same(jt.ops.block_bucketize_sparse_features(*arguments, **options), expected)


def draw_kjt(torchrec, seed, stride=5, variable=False):
    d = Draw(seed)
    strides = [2, 0, stride] if variable else [stride] * 3
    lengths = d.draw_lengths(sum(strides)).int()
    total = int(lengths.sum())
    return torchrec.KeyedJaggedTensor(
        ["a", "b", "c"],
        d.ints(total, 20),
        d.floats(total),
        lengths,
        stride_per_key_per_rank=[[s] for s in strides] if variable else None,
    )


def contents(kjt):
    return kjt.keys(), kjt.values(), kjt.weights(), kjt.offsets(), kjt.stride_per_key()


@pytest.mark.release
class TestTorchRec:
    @pytest.fixture
    def torchrec(self):
        return importlib.import_module("torchrec")

    def assert_unchanged(self, compute):
        expected = compute()
        with installation(), mock.patch.object(definition, "run", wraps=definition.run) as run:
            found = compute()
        assert_same(found, expected)
        assert run.called

    @pytest.mark.parametrize("variable", [False, True])
    def test_keyed_jagged_tensor(self, torchrec, variable):
        def compute():
            kjt = draw_kjt(torchrec, 2, variable=variable)
            parts = kjt.split([1, 2])
            joined = torchrec.KeyedJaggedTensor.concat(parts[::-1])
            padded = kjt["c"].to_padded_dense(), kjt["a"].to_padded_dense_weights(3, -1.0)
            return [*map(contents, [kjt.permute([2, 0, 2]), *parts, joined]), padded]

        self.assert_unchanged(compute)

    def test_compiled_permute(self, torchrec):
        kjt = draw_kjt(torchrec, 2).sync()
        expected = contents(kjt.permute([2, 0, 1]))
        with installation():
            permute = torch.compile(lambda x: x.permute([2, 0, 1]), fullgraph=True)
            assert_same(contents(permute(kjt)), expected)

    @pytest.mark.parametrize(
        "groups", [[["c", "a"], ["b"]], [["c", "a", "c"], ["b", "a"]]], ids=str
    )
    def test_regroup(self, torchrec, groups):
        def regroup(x, y):
            keyed = torchrec.KeyedTensor(["a", "b"], [2, 3], x), torchrec.KeyedTensor(["c"], [4], y)
            module = torchrec.sparse.jagged_tensor
            ways = module.KeyedTensor.regroup, module.permute_multi_embedding, module.regroup_kts
            return [way(list(keyed), groups) for way in ways]

        d = Draw(2)
        arguments = d.floats(6, 5), d.floats(6, 4)
        self.assert_unchanged(lambda: gradients(regroup, arguments))

    def test_training_dlrm(self, torchrec):
        tables = [
            torchrec.EmbeddingBagConfig(20, 8, key, feature_names=[key]) for key in ("a", "b", "c")
        ]
        bags = torchrec.EmbeddingBagCollection(tables)
        start = importlib.import_module("torchrec.models.dlrm").DLRM(bags, 4, [16, 8], [8, 1])

        def train():
            model, losses = copy.deepcopy(start), []
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            for step in range(2, 6):
                d, features = Draw(step), draw_kjt(torchrec, step).permute([2, 0, 1])
                logits = model(d.floats(5, 4), features).squeeze(1)
                loss = torch.nn.functional.binary_cross_entropy_with_logits(
                    logits, d.ints(5, 2).float()
                )
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                losses.append(loss.detach())
            return losses, [x.detach() for x in model.parameters()]

        self.assert_unchanged(train)

    @pytest.mark.parametrize("variable", [False, True])
    def test_conversions_share_memory(self, torchrec, variable):
        kjt = draw_kjt(torchrec, 2, variable=variable).sync()
        ours = jt.KeyedJagged.from_torchrec(kjt)
        back = ours.to_torchrec()
        for part in ("values", "weights", "lengths"):
            assert getattr(back, part)() is getattr(kjt, part)()
        assert (ours.stride(), ours.offset_per_key()) == (kjt.stride(), kjt.offset_per_key())
        assert_same(contents(ours.permute([2, 0]).to_torchrec()), contents(kjt.permute([2, 0])))
        assert jt.KeyedJagged.from_torchrec(torchrec.KeyedJaggedTensor.empty()).stride() == 0
