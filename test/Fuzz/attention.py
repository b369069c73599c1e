"""Random attention: two products, with random score functions and masks between them."""

from builder import Block, Body, Dim, Program, listing
from elementwise import convert
from generator import close_body, close_function

HEAD_SIZES = (2, 3, 8, 16, 22)
PREDICATES = ("slt", "sle", "sle", "sgt", "sge", "eq", "ne", "ult", "uge")
NEGATIVE_INFINITY = {"f32": "0xFF800000", "f64": "0xFFF0000000000000"}


class Payload:
    """Scalar code at one pair of a query and a key. `scores` has their axes last."""

    def __init__(self, body, scores):
        self.body, self.p, self.scores = body, body.program, scores
        self.lines, self.element = [], scores.element
        self.integer = self.p.choose(("index", "index", "i64", "i64", "i32", "i8"))

    def emit(self, text, type=None):
        name = self.p.name()
        self.lines.append(f"{name} = {text}" + f" : {type}" * bool(type))
        return name

    def index(self, axis):
        return self.emit(f"linalg.index {axis % self.scores.rank}", "index")

    def cast(self, value, source, target):
        if source == target:
            return value
        if "index" not in (source, target):
            return self.cast(self.cast(value, source, "index"), "index", target)
        return self.emit(f"arith.index_cast {value}", f"{source} to {target}")

    def operand(self, element):
        """An entry of an input that is for each query, each key, or the whole row."""
        axes = self.p.choose(([-2], [-1], []))
        x = self.body.input([self.scores.dims[axis] for axis in axes], element)
        return self.emit(f"tensor.extract {x}[{', '.join(map(self.index, axes))}]", x.type)

    def count(self):
        return self.body.constant(self.p.choose((1, 2, 3, 7, 16, 32, 50, 64, 100)), self.integer)

    def position(self, depth):
        p, type = self.p, self.integer
        if depth == 0:
            if p.chance(0.12):
                return self.cast(self.operand("i32"), "i32", type)
            if p.chance(0.15):
                return self.cast(self.body.size(p.choose(self.scores.dims[-2:])), "index", type)
            return self.cast(self.index(p.choose((-2, -2, -1, -1, 0))), "index", type)
        x = self.position(depth - 1)
        if p.chance(0.1) and type != "index":
            return self.emit(f"math.absi {x}", type)
        if p.chance(0.5):
            op = p.choose(("addi", "subi", "muli", "divsi", "floordivsi", "remsi", "minsi"))
            return self.emit(f"arith.{op} {x}, {self.count()}", type)
        op = p.choose(("subi", "subi", "addi", "minsi", "maxsi"))
        return self.emit(f"arith.{op} {x}, {self.position(p.below(depth))}", type)

    def condition(self, depth):
        p = self.p
        if depth:
            other = self.condition(p.below(depth)) if p.chance(0.85) else None
            op = p.choose(("andi", "andi", "ori", "ori", "xori")) if other else "xori"
            other = other or self.emit("arith.constant true")
            return self.emit(f"arith.{op} {self.condition(depth - 1)}, {other}", "i1")
        bound = self.count() if p.chance(0.4) else self.position(p.below(2))
        operands = f"{self.position(p.below(3))}, {bound}"
        return self.emit(f"arith.cmpi {p.choose(PREDICATES)}, {operands}", self.integer)

    def look_up(self):
        """A table that the rows share or each have, perhaps with a column for each head."""
        p, body = self.p, self.body
        dims = [Dim(p.choose((1, 5, 40, 700)), p.chance(0.5))]
        dims += self.scores.dims[: -2 if p.chance(0.5) else 0]
        table = (body.outer if p.chance(0.8) else body).input(dims, self.element)
        at = self.cast(self.position(1 + p.below(2)), self.integer, "index")
        at = self.emit(f"arith.remui {at}, {body.constant(dims[0].size)}", "index")
        indices = ", ".join([at, *map(self.index, range(table.rank - 1))])
        return self.emit(f"tensor.extract {table}[{indices}]", table.type)

    def finish(self, text):
        every = range(self.scores.rank)
        lines = [*self.lines, f"%r = {text} : {self.element}"]
        return self.body.generic(
            self.scores.dims, [(self.scores, every)], every, self.element, lines
        )


def modify(body, scores):
    code, type = Payload(body, scores), scores.element
    match body.program.below(6):
        case 0:
            return code.finish("math.tanh %a")
        case 1:
            power = code.emit(f"math.exp {code.emit('arith.negf %a', type)}", type)
            divisor = code.emit(f"arith.addf {power}, {body.constant(1, type)}", type)
            return code.finish(f"arith.divf %a, {divisor}")
        case 2:
            op = body.program.choose(("addf", "mulf"))
            return code.finish(f"arith.{op} %a, {code.operand(type)}")
        case 3:
            steps = code.cast(code.position(1), code.integer, "i64")
            slope = code.emit(f"arith.sitofp {steps}", f"i64 to {type}")
            return code.finish(f"math.fma {slope}, {body.constant(2**-9, type)}, %a")
    return code.finish(f"arith.addf %a, {code.look_up()}")


def mask(body, scores, *, before_softmax):
    code, type, p = Payload(body, scores), scores.element, body.program
    visible = code.condition(p.below(3))
    if not before_softmax and p.chance(0.3):
        factor = code.emit(f"arith.uitofp {visible}", f"i1 to {type}")
        return code.finish(f"arith.mulf %a, {factor}")
    hidden = body.constant(0, type)
    if before_softmax and p.smooth:
        # The text has to stay valid with f32 in place of f64.
        hidden = code.emit(f"arith.divf {body.constant(-1, type)}, {hidden}", type)
    elif before_softmax:
        hidden = code.emit(f"arith.constant {NEGATIVE_INFINITY[type]}", type)
    branches = f"%a, {hidden}" if p.chance(0.7) else f"{hidden}, %a"
    return code.finish(f"arith.select {visible}, {branches}")


def multiply(body, x, y, dims):
    """Sums over the one axis that `dims` lacks, in at least f32."""
    loops = list(dict.fromkeys([*dims, *x.dims, *y.dims]))
    wide = "f64" if x.element == "f64" else "f32"
    lines, factors = [], "%a, %b"
    if x.element != wide:
        lines = [f"%{n}w = arith.extf %{n} : {x.element} to {wide}" for n in "ab"]
        factors = "%aw, %bw"
    lines += [f"%m = arith.mulf {factors} : {wide}", f"%r = arith.addf %acc, %m : {wide}"]
    operands = [(z, [loops.index(dim) for dim in z.dims]) for z in (x, y)]
    return body.generic(loops, operands, range(len(dims)), wide, lines, initial=0)


def add_rows(b, rows, longest):
    p = b.program
    lengths = p.random.integers(0, 9, rows.size)
    lengths[: p.chance(0.8)] = min(longest, 12) if p.smooth else longest
    return b.partition(rows, p.random.permutation(lengths))


def generate_attention(seed, smooth=False):
    p = Program(seed, smooth)
    p.max_elements = 10**7
    b, rows = Block(p), Dim(p.choose((0, 1, 2, 3, 3, 5, 5, 5 if smooth else 40)))
    kind = p.choose(("self", "self", "cross", "pooling"))
    is_split = kind != "self" and p.chance(0.2)
    keys = add_rows(b, rows, 2200 if is_split else p.choose((33, 64, 70, 131)))
    # A second name for the keys' length tells the two axes apart.
    i, j = Dim(keys.length.size), keys.length
    if kind == "cross":
        i = add_rows(b, rows, 3 if is_split else p.choose((5, 70, 131))).length
    elif kind == "pooling":
        i = Dim(p.choose((2, 3, 8) if is_split else (2, 8, 20, 70)), p.chance(0.8))
    heads = [Dim(1 + p.below(2), p.chance(0.7))] * p.chance(0.5)
    depth, width = (Dim(p.choose(HEAD_SIZES), p.chance(0.97)) for _ in range(2))

    body = Body(p, outer=b, rows=keys, row=p.name())
    k = body.input([j, *heads[: p.chance(0.8)], depth], p.element)
    v = body.input([j, *heads, width], p.element)
    q = body.input([j if kind == "self" else i, *heads, depth], p.element)
    q = body.add(q.name, [i, *q.dims[1:]], q.element)
    code = Payload(body, multiply(body, q, k, [*heads, i, j]))
    scores = code.finish(f"arith.mulf %a, {body.constant(0.25, code.element)}")
    for _ in range(p.below(3)):
        scores = modify(body, scores)
    if has_softmax := p.chance(0.6):
        scores = mask(body, scores, before_softmax=True) if p.chance(0.85) else scores
        operands = f"ins({listing([scores])}) outs({body.empty(scores.dims, scores.element)} : !R)"
        text = f"linalg.softmax dimension({scores.rank - 1}) {operands} -> !R"
        scores = body.define(text, scores.dims, scores.element)
    if p.chance(0.2 if has_softmax else 0.85):
        scores = mask(body, scores, before_softmax=False)
    y = multiply(body, convert(body, scores, p.element), v, [i, *heads, width])
    y = convert(body, y, p.element)
    y = body.add(y.name, [j if kind == "self" else i, *y.dims[1:]], y.element)
    close_body(body, [y])
    return close_function(b, b.tensors[-1:])
