"""The attention ops of `sll`. None scales its scores."""

from torch import Tensor

from .._builder import Row, Rows, Size, Value, dense, index, minimum, program, promote, rows, select
from .._modes import autocast, traceable


def _attend(q: Value, k: Value, v: Value, offsets: Value, cap: Size, masked: bool) -> Value:
    """On `[L, D]`, or `[L, H, D]`."""
    q, k = dense.same_entries(q.expect(floats=True), k.expect(floats=True))
    q, k, v = promote(q, k, v.expect(q.rank, floats=True))
    h = "h" * (q.rank - 2)
    if h:
        v.expect_size(1, q.size(1), "the number of heads")
    segments = Rows.by_offsets(q, offsets)

    def attend(row: Row, q: Value, k: Value, v: Value) -> Value:
        q, k, v = (dense.head(x, minimum(row.length, cap)) for x in (q, k, v))
        weights = dense.softmax(dense.einsum(f"i{h}d,j{h}d->{h}ij", q, k), q.rank - 1)
        if masked:
            weights = select(dense.generate(weights.sizes(), lambda i, j: j >= i), weights, 0)
        mixed = dense.einsum(f"{h}ij,j{h}d->i{h}d", weights, v) / index(cap)
        return dense.pad(mixed.to(v.dtype), [row.length])

    inputs = [(segments.expect_values(x), segments) for x in (q, k, v)]
    return segments.map(attend, *inputs, sizes=v.sizes(1))


# Tiled attention needs static head sizes.
@program(q_weights=1, k_weights=1, v_weights=1, generalizes=False)
def _sll_jagged_flash_attention_basic(
    q_weights: Value,
    k_weights: Value,
    v_weights: Value,
    offsets: Value,
    max_seq_len: Size,
    *,
    use_mask: bool,
) -> Value:
    return _attend(q_weights.expect(2), k_weights, v_weights, offsets, max_seq_len, use_mask)


@traceable
def sll_jagged_flash_attention_basic(
    q_weights: Tensor,
    k_weights: Tensor,
    v_weights: Tensor,
    offsets: Tensor,
    max_seq_len: int,
    use_mask: bool = False,
    allow_tf32: bool = True,
) -> Tensor:
    """`softmax(q @ k.T) @ v / max_seq_len`. The mask is `triu`, after the softmax."""
    q, k, v = autocast(q_weights, k_weights, v_weights)
    return _sll_jagged_flash_attention_basic(q, k, v, offsets, max_seq_len, use_mask=use_mask)[0]


@program(q_weights=2, k_weights=2, v_weights=2, generalizes=False)
def _sll_multi_head_jagged_flash_attention(
    q_weights: Value, k_weights: Value, v_weights: Value, offsets: Value, max_seq_len: Size
) -> Value:
    heads, extent = q_weights.expect(3).size(0), q_weights.size(1)
    for x in (k_weights, v_weights):
        x.expect(3).expect_size(0, heads, "that of q_weights")
        x.expect_size(1, extent, "that of q_weights")
    q, k, v = (dense.transpose(x, 1, 0, 2) for x in (q_weights, k_weights, v_weights))
    return dense.transpose(_attend(q, k, v, offsets, max_seq_len, masked=False), 1, 0, 2)


@traceable
def sll_multi_head_jagged_flash_attention(
    q_weights: Tensor,
    k_weights: Tensor,
    v_weights: Tensor,
    offsets: Tensor,
    max_seq_len: int,
    allow_tf32: bool = True,
) -> Tensor:
    """`sll_jagged_flash_attention_basic` for each head of `[H, L, D]`, without a mask."""
    q, k, v = autocast(q_weights, k_weights, v_weights)
    return _sll_multi_head_jagged_flash_attention(q, k, v, offsets, max_seq_len)[0]


@program(q_weights=1, k_weights=1, v_weights=1, attn_bias=2)
def _sll_jagged_dense_flash_attention(
    q_weights: Value,
    k_weights: Value,
    v_weights: Value,
    attn_bias: Value,
    offsets: Value,
    max_seq_len: Size,
) -> Value:
    q, k, v, bias = promote(
        q_weights.expect(2, floats=True),
        k_weights.expect(3),
        v_weights.expect(2),
        attn_bias.expect(3),
    )
    k.expect_size(1, q.size(1), "axis 1 of q_weights")
    bias.expect_size(2, k.size(2), "that of k_weights")
    segments = Rows.by_offsets(q, offsets)
    terms = segments.dense_bmm(q, k, max_seq_len), rows.from_padded(bias, [segments])
    scores = segments.map(lambda _, x, y: x + y, *((x, segments) for x in terms), sizes=k.sizes(2))
    return segments.jagged_bmm(segments.softmax(scores, max_seq_len), v, max_seq_len)


@traceable
def sll_jagged_dense_flash_attention(
    q_weights: Tensor,
    k_weights: Tensor,
    v_weights: Tensor,
    attn_bias: Tensor,
    offsets: Tensor,
    max_seq_len: int,
    allow_tf32: bool = True,
) -> Tensor:
    """Pools each row: `softmax(q @ k[b] + attn_bias[b], 0).T @ v`."""
    operands = autocast(q_weights, k_weights, v_weights, attn_bias)
    return _sll_jagged_dense_flash_attention(*operands, offsets, max_seq_len)[0]
