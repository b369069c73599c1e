"""The `sll` ops. A *square* tensor is flat, and holds a row-major `n x n` block for each row.

Only the entries below `max_seq_len` take part, and the others are 0 in results. `allow_tf32` and
`use_fbgemm_kernel` choose among FBGEMM's kernels, and change nothing here.
"""

from collections.abc import Callable

from torch import Tensor

from .._builder import (
    Operand,
    Row,
    Rows,
    Size,
    Value,
    dense,
    index,
    maximum,
    minimum,
    program,
    promote,
    require,
    select,
)
from .._modes import autocast, traceable
from ._elementwise import jagged_dense_elementwise_add_jagged_output
from ._padding import as_padding
from ._products import jagged_dense_bmm, jagged_jagged_bmm, jagged_softmax, softmax_gives_f32


@traceable
def sll_jagged_dense_bmm(
    x: Tensor,
    y: Tensor,
    x_offsets: Tensor,
    N: int,
    allow_tf32: bool,
    use_fbgemm_kernel: bool = True,
) -> Tensor:
    """The values of `jagged_dense_bmm`."""
    return jagged_dense_bmm(x, x_offsets, y, N)[0]


@traceable
def sll_jagged_jagged_bmm(
    x: Tensor,
    y: Tensor,
    x_offsets: Tensor,
    N: int,
    allow_tf32: bool,
    use_fbgemm_kernel: bool = True,
) -> Tensor:
    """`jagged_jagged_bmm`."""
    return jagged_jagged_bmm(x, y, x_offsets, N)


@traceable
def sll_jagged_softmax(
    x: Tensor, x_offsets: Tensor, max_seq_len: int, use_fbgemm_kernel: bool = True
) -> Tensor:
    """The values of `jagged_softmax`."""
    return jagged_softmax(x, x_offsets, max_seq_len)[0]


@traceable
def sll_jagged_dense_elementwise_add(
    x: Tensor, x_offsets: Tensor, y: Tensor, max_seq_len: int, use_fbgemm_kernel: bool = True
) -> Tensor:
    """The values of `jagged_dense_elementwise_add_jagged_output`."""
    return jagged_dense_elementwise_add_jagged_output(x, [x_offsets], y)[0]


def _block(row: Row, flat: Value, side: Value) -> Value:
    """A row of a square tensor as a matrix."""
    message = f"row {{}} of {flat.label} has {{}} values, which is not the square of {{}}"
    is_square = (side >= 0) & (side * side).equals(flat.size())
    require(is_square, message, row.index, flat.size(), side)
    return dense.split(flat, 0, [side, side])


def _flat(corner: Value, height: Size, width: Size) -> Value:
    return dense.flatten(dense.pad(corner, [height, width]))


def _map_corners(
    x: Value, offsets: Value, sides: Value, cap: Size, compute: Callable[[Value], Value]
) -> Value:
    """Replaces the part of each block that is not cut."""
    blocks = Rows.by_offsets(x.expect(1), offsets)

    def body(row: Row, flat: Value, side: Value) -> Value:
        n = side[()].to("index")
        return _flat(
            compute(dense.head(_block(row, flat, n), minimum(n, cap), minimum(n, cap))), n, n
        )

    return blocks.map(body, (x, blocks), sides.expect(1, integers=True))


@program(x=1, y=1)
def _sll_jagged_jagged_bmm_jagged_out(
    x: Value, y: Value, x_offsets: Value, y_offsets: Value, z_offsets: Value, max_seq_len: Size
) -> Value:
    x, y = dense.same_entries(x.expect(2, floats=True), y.expect(floats=True))

    def scores(_: Row, x: Value, y: Value) -> Value:
        # Padding the product instead would put each sum under a branch, and stop it vectorising.
        x, y = (
            dense.pad(dense.head(z, minimum(z.size(), max_seq_len)), [z.size()]) for z in (x, y)
        )
        whole = dense.einsum("id,jd->ij", x, y).to(x.dtype)
        is_kept = dense.generate(whole.sizes(), lambda i, j: maximum(i, j) < max_seq_len)
        return dense.flatten(select(is_kept, whole, 0))

    inputs = (x, Rows.by_offsets(x, x_offsets)), (y, Rows.by_offsets(y, y_offsets))
    return Rows.of_offsets(z_offsets).map(scores, *inputs)


@traceable
def sll_jagged_jagged_bmm_jagged_out(
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor,
    x_offsets: Tensor,
    y_lengths: Tensor,
    y_offsets: Tensor,
    z_lengths: Tensor,
    z_offsets: Tensor,
    max_seq_len: int,
    allow_tf32: bool,
) -> Tensor:
    """The flat `x @ y.T` of each row. The lengths are not read."""
    x, y = autocast(x, y)
    return _sll_jagged_jagged_bmm_jagged_out(x, y, x_offsets, y_offsets, z_offsets, max_seq_len)[0]


@program(y=1)
def _sll_array_jagged_bmm_jagged_out(
    x: Value, y: Value, x_offsets: Value, y_offsets: Value, z_offsets: Value, max_seq_len: Size
) -> Value:
    x, y = promote(x.expect(1, floats=True), y.expect(2, floats=True))

    def mix(row: Row, flat: Value, y: Value) -> Value:
        n = index(y.size())
        m = minimum(n, max_seq_len)
        mixed = dense.einsum("ij,jd->id", dense.head(_block(row, flat, n), m, m), dense.head(y, m))
        return dense.pad(mixed.to(y.dtype), [n])

    inputs = (x, Rows.by_offsets(x, x_offsets)), (y, Rows.by_offsets(y, y_offsets))
    return Rows.by_offsets(y, z_offsets).map(mix, *inputs, sizes=y.sizes(1))


@traceable
def sll_array_jagged_bmm_jagged_out(
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor,
    x_offsets: Tensor,
    y_lengths: Tensor,
    y_offsets: Tensor,
    z_lengths: Tensor,
    z_offsets: Tensor,
    max_seq_len: int,
    allow_tf32: bool,
) -> Tensor:
    """Multiplies each block of the square `x` by its row of `y`. The lengths are not read."""
    x, y = autocast(x, y)
    return _sll_array_jagged_bmm_jagged_out(x, y, x_offsets, y_offsets, z_offsets, max_seq_len)[0]


@program()
def _sll_jagged2_softmax(
    x: Value, offsets: Value, offsets_total: Value, max_seq_len: Size, *, axis: int, widen: bool
) -> Value:
    count = offsets.expect(1, integers=True).size() - 1
    sides = dense.window(offsets, [1], [count]) - dense.head(offsets, count)
    x = x.expect(floats=True).widened() if widen else x.expect(floats=True)
    return _map_corners(x, offsets_total, sides, max_seq_len, lambda s: dense.softmax(s, axis))


@traceable
def sll_jagged2_softmax(
    x: Tensor, offsets: Tensor, offsets_total: Tensor, max_seq_len: int, transpose: bool
) -> Tensor:
    """Normalises each line of each block or, with `transpose`, each column."""
    options = {"axis": 0 if transpose else 1, "widen": softmax_gives_f32(x)}
    return _sll_jagged2_softmax(x, offsets, offsets_total, max_seq_len, **options)[0]


@program()
def _sll_jagged2_to_padded_dense(
    values: Value, offsets: Value, max_length: Size, padding_value: Operand
) -> Value:
    blocks = Rows.by_offsets(values.expect(1), offsets)
    sizes = [max_length, max_length]

    def pad(row: Row, flat: Value, side: Value) -> Value:
        n = side[()].to("index")
        m = minimum(n, max_length)
        return dense.pad(dense.head(_block(row, flat, n), m, m), sizes, padding_value)

    sides = dense.sqrt(blocks.lengths().to("f64")).to("i64")
    return blocks.map(pad, (values, blocks), sides, sizes=sizes, per_row=True)


@traceable
def sll_jagged2_to_padded_dense(
    values: Tensor, offsets: Tensor, max_length: int, padding_value: float
) -> Tensor:
    """Pads the blocks of a square tensor to `[B, max_length, max_length]`."""
    padding = as_padding(padding_value, values)
    return _sll_jagged2_to_padded_dense(values, offsets, max_length, padding)[0]


@program()
def _sll_jagged_dense_elementwise_mul_jagged_out(
    x: Value, y: Value, x_seq_lengths: Value, x_offsets: Value, max_seq_len: Size
) -> Value:
    def scale(corner: Value) -> Value:
        return (corner * dense.head(y, *corner.sizes())).to(x.dtype)

    y.expect(2)
    return _map_corners(x, x_offsets, x_seq_lengths, max_seq_len, scale)


@traceable
def sll_jagged_dense_elementwise_mul_jagged_out(
    x: Tensor, y: Tensor, x_seq_lengths: Tensor, x_offsets: Tensor, max_seq_len: int
) -> Tensor:
    """Multiplies each block of the square `x` by the corner of `y`."""
    arguments = x, y, x_seq_lengths, x_offsets, max_seq_len
    return _sll_jagged_dense_elementwise_mul_jagged_out(*arguments)[0]


@program()
def _sll_jagged_self_substraction_jagged_out(
    a: Value, offsets_a: Value, offsets_b: Value, max_seq_len: Size
) -> Value:
    def differences(_: Row, a: Value) -> Value:
        side = maximum(a.size() - 1, 0)
        m = minimum(side, max_seq_len)
        return _flat(dense.generate([m, m], lambda i, j: a[i] - a[j + 1]), side, side)

    return Rows.of_offsets(offsets_b).map(differences, (a, Rows.by_offsets(a.expect(1), offsets_a)))


@traceable
def sll_jagged_self_substraction_jagged_out(
    a: Tensor, offsets_a: Tensor, offsets_b: Tensor, max_seq_len: int
) -> Tensor:
    """The square tensor of `a[i] - a[j + 1]`, whose blocks have sides of `n - 1`."""
    return _sll_jagged_self_substraction_jagged_out(a, offsets_a, offsets_b, max_seq_len)[0]


@program()
def _sll_dense_jagged_cat_jagged_out(
    a: Value, b: Value, a_offsets: Value, max_seq_len: Size
) -> list[Value]:
    a, b = promote(a.expect(1), b.expect(1))
    source = Rows.by_offsets(b, a_offsets)
    offsets = source.offsets() + dense.arange(a_offsets.size(), "i64")

    def prepend(row: Row, first: Value, rest: Value) -> Value:
        kept = dense.head(rest, minimum(rest.size(), max_seq_len))
        return dense.pad(
            dense.concat([dense.generate([1], lambda _: first[()]), kept]), [row.length]
        )

    return [Rows.by_offsets(b.size() + a.size(), offsets).map(prepend, a, (b, source)), offsets]


@traceable
def sll_dense_jagged_cat_jagged_out(
    a: Tensor, b: Tensor, a_offsets: Tensor, max_seq_len: int
) -> tuple[Tensor, Tensor]:
    """Puts `a[r]` in front of row `r` of `b`, which `a_offsets` divides. Gives offsets too."""
    values, offsets = _sll_dense_jagged_cat_jagged_out(a, b, a_offsets, max_seq_len)
    return values, offsets
