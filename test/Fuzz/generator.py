"""Random functions of named ops, `map_rows`, control flow and dense ops."""

import numpy as np
from builder import (
    INTEGERS,
    Block,
    Body,
    Dim,
    Partition,
    Program,
    Unfit,
    listing,
    need,
    tensor_type,
)
from dense_ops import AXIS_OPS, merge_axes, permute_axes, reduce_axes, take
from elementwise import ELEMENTWISE_OPS, apply, binary, convert, unary
from scalar_code import SCALAR_CODE

DENSE_OPS = (*AXIS_OPS, *ELEMENTWISE_OPS, *SCALAR_CODE)


def add_ops(b, ops, count):
    """An op that turns out not to fit may leave valid code behind, which stays."""
    for _ in range(10 * count):
        try:
            b.program.choose(ops)(b, b.program)
        except Unfit:
            continue
        if (count := count - 1) == 0:
            return


def divide(b, p, extent):
    """A new partition of `extent`."""
    need(extent.uniform)
    rows = p.choose(b.partitions).rows if p.chance(0.6) else Dim(1 + p.below(5))
    cuts = np.sort(p.random.integers(0, extent.size + 1, rows.size))
    return b.partition(rows, np.diff(cuts, prepend=0), extent)


def pick_jagged(b, p, fits=lambda _: True):
    """A tensor, and a partition of its first axis."""
    x = b.pick(lambda x: x.rank and x.dims[0].uniform and fits(x))
    found = [rows for rows in b.partitions if rows.extent is x.dims[0]]
    return x, p.choose(found) if found and p.chance(0.9) else divide(b, p, x.dims[0])


def pick_per_row(b, p, rank):
    """A tensor, and a partition with a row for each of its entries."""
    x = b.pick(lambda x: x.rank >= rank and x.dims[0].uniform and x.dims[0].size < 50)
    found = [rows for rows in b.partitions if rows.rows is x.dims[0]]
    if found and p.chance(0.8):
        return x, p.choose(found)
    return x, b.partition(x.dims[0], p.lengths(x.dims[0].size))


def optional_cap(b, p):
    return f" cap {b.index(p.choose((0, 1, 3, 8, 300)))}" if p.chance(0.35) else ""


def to_padded(b, p):
    x, rows = pick_jagged(b, p)
    levels = [divide(b, p, rows.rows), rows] if p.chance(0.15) else [rows]
    caps = [Dim(p.choose((0, 1, 3, 8, 20))) for _ in levels]
    padding = f" padding({b.constant(-1, x.element)} : {x.element})" * p.chance(0.4)
    over = f"over {', '.join(map(str, levels))}"
    y = b.define(
        f"jagged.to_padded {x} {over} cap {', '.join(b.index(cap.size) for cap in caps)}{padding} : {x.type} -> !R",
        [levels[0].rows, *caps, *x.dims[1:]],
        x.element,
        x.exact,
    )
    if p.chance(0.6):
        add_ops(b, (unary, binary), 1)
        z = b.pick(lambda z: z.dims == y.dims)
        b.define(f"jagged.from_padded {z} {over} : {z.type} -> !R", x.dims, z.element, z.exact)


def from_padded(b, p):
    x, rows = pick_per_row(b, p, 2)
    text = f"jagged.from_padded {x} over {rows} : {x.type} -> !R"
    b.define(text, [rows.extent, *x.dims[2:]], x.element, x.exact)


def reduce_rows(b, p):
    x, rows = pick_jagged(b, p)
    kind = p.choose(("sum", "sum", "max", "min", *["mean"] * x.is_float))
    # The default for an empty row is not finite, or is huge.
    given = p.chance(0.6) or p.smooth or not x.is_float
    empty = f" empty({b.constant(1, x.element)} : {x.element})" * given
    text = f"jagged.reduce {kind} {x} over {rows}{empty} : {x.type} -> !R"
    b.define(text, [rows.rows, *x.dims[1:]], x.element, x.exact and kind in ("max", "min"))


def broadcast_rows(b, p):
    x, rows = pick_per_row(b, p, 1)
    text = f"jagged.broadcast {x} over {rows} : {x.type} -> !R"
    b.define(text, [rows.extent, *x.dims[1:]], x.element, x.exact)


def softmax(b, p):
    x, rows = pick_jagged(b, p, lambda x: x.is_float)
    b.define(f"jagged.softmax {x} over {rows}{optional_cap(b, p)} : !R -> !R", x.dims, x.element)


def row_product(b, p):
    x, rows = pick_jagged(b, p, lambda x: x.is_float and x.rank > 1)
    n, heads, k = p.width(), x.dims[1:-1], x.dims[-1]
    b.admit([*x.dims, n])
    if p.chance(0.4):
        y = b.like([*x.dims[:-1], n], x.element)
        op, dims = f"jagged_bmm {x}, {y}", [rows.rows, *heads, k, n]
    else:
        transposed = p.chance(0.4)
        y = b.like([rows.rows, *heads, *((n, k) if transposed else (k, n))], x.element)
        op, dims = f"dense_bmm {x}, {'transposed ' * transposed}{y}", [*x.dims[:-1], n]
    b.define(
        f"jagged.{op} over {rows}{optional_cap(b, p)} : {x.type}, {y.type} -> !R", dims, x.element
    )


def select_rows(b, p):
    x, rows = pick_jagged(b, p)
    need(rows.rows.size)
    picks = p.random.integers(0, rows.rows.size, p.below(6))
    at = b.input([Dim(len(picks))], p.choose(("i32", "i64")), picks)
    lengths = rows.length.size[picks]
    types = f"{x.type}, {at.type} ->"
    if p.chance(0.5):
        into = b.partition(at.dims[0], lengths)
        text = f"jagged.take_rows {x} over {rows} at {at} into {into} : {types} !R"
        y = b.define(text, [into.extent, *x.dims[1:]], x.element, x.exact)
    else:
        into = Partition(p.name(), at.dims[0], Dim(int(lengths.sum())), Dim(lengths))
        b.admit([into.extent, *x.dims[1:]])
        total = f" total {b.index(into.extent.size)}" if p.chance(0.5) else ""
        y = b.add(p.name(), [into.extent, *x.dims[1:]], x.element, x.exact)
        b.lines.append(
            f"{y.name}, {into} = jagged.index_select {x} over {rows} at {at}{total} : {types} {y.type}"
        )
        b.partitions.append(into)
    if p.chance(0.3):
        text = f"jagged.add_rows {y} over {into} at {at} into {rows} : {y.type}, {at.type} -> !R"
        b.define(text, x.dims, x.element)


def permute(b, p):
    x = b.pick(lambda x: x.rank and x.dims[0].uniform)
    shape = (1 + p.below(3), 1 + p.below(3))
    cuts = np.sort(p.random.integers(0, x.dims[0].size + 1, shape[0] * shape[1]))
    counts = np.diff(cuts, prepend=0).reshape(shape)
    picks = p.random.integers(0, shape[0], p.below(4))
    dims = [Dim(int(counts[picks].sum())), *x.dims[1:]]
    b.admit(dims)
    lengths = b.input([*map(Dim, shape)], "i32", counts)
    keys = b.input([Dim(len(picks))], "i64", picks)
    y = b.add(p.name(), dims, x.element, x.exact)
    b.lines.append(
        f"{p.name()}, {y.name} = jagged.permute {x} by {lengths} at {keys}"
        f" : ({x.type}), {lengths.type}, {keys.type} -> {lengths.type}, ({y.type})"
    )


def lookup(b, p):
    rows, table = p.choose(b.partitions), b.like([Dim(1 + p.below(9)), p.width()], p.element)
    take(
        b,
        table,
        b.input([rows.extent], "i64", p.noise.integers(0, table.dims[0].size, rows.extent.size)),
    )


def row_result(body, y):
    """Brings `y` to a shape that a body may yield. Gives it, its kind and the whole's shape."""
    p, outer = body.program, body.outer
    ragged = [axis for axis, dim in enumerate(y.dims) if not dim.uniform]
    dropped = [axis for axis in ragged if y.dims[axis].from_data or p.chance(0.15)]
    if dropped or len(ragged) > 2:
        return row_result(body, reduce_axes(body, y, dropped or ragged[2:]))
    if ragged != [*range(len(ragged))]:
        order = ragged + [axis for axis in range(y.rank) if axis not in ragged]
        return row_result(body, permute_axes(body, y, order))
    if len(ragged) == 2:
        y = merge_axes(body, y, 0)
    if ragged:
        rows = body.partition_of(y.dims[0]) or outer.partition(body.rows.rows, y.dims[0].size)
        kind, first, dense = f"over {rows}", [rows.extent], y.dims[1:]
    elif p.chance(0.2):
        kind, first, dense = "summed", [], y.dims
    else:
        kind, first, dense = "per_row", [body.rows.rows], y.dims
    sizes = outer.dynamic_sizes(dense)
    return y, f"{kind} [{sizes}]" if sizes else kind, [*first, *dense]


def map_rows(b, p):
    x, rows = pick_jagged(b, p, lambda x: all(dim.uniform for dim in x.dims))
    if p.chance(0.2):
        b.partition(rows.rows, p.lengths(rows.rows.size))
    body = Body(p, outer=b, rows=rows, row=p.name())
    body.bind(x, rows)
    add_ops(body, DENSE_OPS, 1 + p.below(3))
    close_body(body, loose_ends(body, 2))


def close_body(body, yielded):
    b, p, rows = body.outer, body.program, body.rows
    results = [row_result(body, y) for y in yielded]
    for _, _, dims in results:
        b.admit(dims)
    wholes = [
        b.add(p.name(), dims, y.element, y.exact and not kind.startswith("summed"))
        for y, kind, dims in results
    ]
    kinds = ", ".join(f"{kind} : {tensor_type(dims, y.element)}" for y, kind, dims in results)
    b.lines.append(
        f"{', '.join(whole.name for whole in wholes)} = jagged.map_rows {body.row} in {rows}\n"
        f"    ({', '.join(body.inputs)})\n    -> ({kinds}) {{\n"
        f"{body.text('jagged.yield ' + listing([y for y, _, _ in results]))}\n}}"
    )


def region(b, x, start):
    """The text of a region that starts from `start` and yields a tensor like `x`."""
    inner = b.nested()
    inner.tensors.append(start)
    add_ops(inner, FUNCTION_OPS, 1 + b.program.below(2))
    y = convert(inner, inner.tensors[-1], x.element)
    if y.dims != x.dims:
        foreign = [i for i, dim in enumerate(y.dims) if dim not in x.dims or dim in y.dims[:i]]
        y = reduce_axes(inner, y, foreign) if foreign else y
        every = range(x.rank)
        operands = [(start, every), (y, [x.dims.index(dim) for dim in y.dims])]
        y = inner.generic(
            x.dims, operands, every, x.element, [f"%r = arith.addf %a, %b : {x.element}"]
        )
    if start is not x:
        y = apply(inner, "math.tanh", y)
    return f"{{\n{inner.text(f'scf.yield {y} : {y.type}')}\n}}"


def small_count(b, p):
    """A constant, an argument, or a number that the host has to wait for."""
    value = p.below(4)
    if p.chance(0.75):
        return b.constant(value) if p.chance(0.5) else b.index(value)
    held = b.input([], "i32", value)
    return b.emit(
        f"arith.index_cast {b.emit(f'tensor.extract {held}[] : {held.type}')} : i32 to index"
    )


def control_flow(b, p):
    need(b.depth < 2)
    x, count = b.pick(lambda x: x.is_float), small_count(b, p)
    if p.chance(0.5):
        condition = b.emit(f"arith.cmpi slt, {count}, {b.constant(2)} : index")
        otherwise = region(b, x, x) if p.chance(0.5) else f"{{\n  scf.yield {x} : {x.type}\n}}"
        text = f"scf.if {condition} -> !R {region(b, x, x)} else {otherwise}"
    else:
        carried = b.add(p.name(), x.dims, x.element, listed=False)
        text = (
            f"scf.for {p.name()} = {b.constant(0)} to {count} step {b.constant(1)}"
            f" iter_args({carried} = {x}) -> !R {region(b, x, carried)}"
        )
    b.define(text, x.dims, x.element)


def dense_op(b, p):
    p.choose(DENSE_OPS)(b, p)


FUNCTION_OPS = (
    *[map_rows] * 9,
    *[dense_op] * 6,
    *(unary, binary, reduce_rows, row_product, to_padded) * 2,
    *(from_padded, broadcast_rows, softmax, select_rows, permute, lookup, control_flow),
)


def loose_ends(b, most):
    """The latest tensor, and others that nothing uses."""
    return [*[x for x in b.tensors[:-1] if not x.used], b.tensors[-1]][-most:]


def generate(seed, smooth=False):
    """Gives the program, with the function `@f` in its `text`."""
    p = Program(seed, smooth)
    b = Block(p)
    count = p.choose((0, 1, 2, 3, 3, 4, 5, 5, 7, 9, 40))
    rows = b.partition(Dim(count, count > 0 and p.chance(0.15)), p.lengths(count))
    element = p.choose(INTEGERS) if p.chance(0.1) else p.element
    dims = [rows.extent] + [p.width() for _ in range(p.choose((0, 1, 1, 1, 2)))]
    while b.count(dims) > p.max_elements:
        dims.pop()
    b.input(dims, element)
    add_ops(b, FUNCTION_OPS, 2 + p.below(2))
    return close_function(b, loose_ends(b, 3))


def close_function(b, results):
    p = b.program
    arguments = ", ".join(f"{argument.name}: {argument.type}" for argument in p.arguments)
    types = ", ".join(result.type for result in results)
    p.text = (
        f"func.func @f({arguments}) -> ({types}) {{\n{b.text('return ' + listing(results))}\n}}\n"
    ) + "".join(p.functions)
    return p
