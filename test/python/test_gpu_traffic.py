"""The GPU's memory-bound kernels over widths and lengths: their values, and what the simulator
counts of their accesses."""

import functools
import itertools
import json
import math
from dataclasses import dataclass

import jagged
import numpy as np
import pytest

torch = pytest.importorskip("torch")

SECTOR = 32
TYPES = {"f32": (torch.float32, 2e-5), "bf16": (torch.bfloat16, 2**-6)}
KINDS = ("uniform", "short", "skewed", "giant", "mostly empty")
WIDTHS = ("1", "3", "64", "100", "128", "1024", "?37", "?40")
QUICK = {
    ("softmax", "128", "bf16"),
    ("reduce sum", "1", "bf16"),
    ("from_padded", "100", "bf16"),
    ("to_padded", "3", "f32"),
}

OPS = {
    "to_padded": ("(%x: !X, %o: !O, %cap: index) -> !P", "%x", "%x over %rows cap %cap : !X -> !P"),
    "broadcast": ("(%x: !X, %o: !O, %n: index) -> !X", "%n", "%x over %rows : !X -> !X"),
    "reduce sum": ("(%x: !X, %o: !O) -> !X", "%x", "%x over %rows : !X -> !X"),
    "softmax": ("(%x: !X, %o: !O) -> !X", "%x", "%x over %rows : !X -> !X"),
    "from_padded": ("(%x: !P, %o: !O, %n: index) -> !X", "%n", "%x over %rows : !P -> !X"),
}


@functools.cache
def compile_op(op, width, type):
    signature, extent, operands = OPS[op]
    return jagged.compile(
        f"""
        !X = tensor<?x{width}x{type}>
        !P = tensor<?x?x{width}x{type}>
        !O = tensor<?xi64>
        func.func @f{signature} {{
          %rows = jagged.partition {extent} by %o : {"!X" if extent == "%x" else "index"}, !O
          %y = jagged.{op} {operands}
          return %y : {signature[-2:]}
        }}""",
        "f",
    )


def make_lengths(kind, total):
    """About `total` tokens."""
    if kind == "giant":
        return np.array([total])
    if kind == "skewed":
        return np.maximum(total // 8 // np.arange(1, 500), 1)
    longest = {"short": 16, "uniform": 512, "mostly empty": 512}[kind]
    lengths = np.random.default_rng(0).integers(0, longest + 1, 2 * total // longest)
    return np.kron(lengths, np.eye(1, 10, dtype=int)[0]) if kind == "mostly empty" else lengths


def make_case(op, lengths, width, dtype):
    """The arguments, the result in f64, and the number of elements that have to be read."""
    lengths = torch.from_numpy(lengths)
    offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
    count, total = len(lengths), int(offsets[-1])
    row = torch.repeat_interleave(lengths)
    position = torch.arange(total) - offsets[row]
    cap = total // count + 1
    kept = position < cap
    shape = {"from_padded": (count, cap), "broadcast": (count,)}.get(op, (total,))
    x = torch.randn(*shape, width, generator=torch.Generator().manual_seed(0)).to(dtype)

    def add_rows(values):
        return torch.zeros(count, width, dtype=torch.float64).index_add(0, row, values.double())

    if op == "to_padded":
        y = torch.zeros(count, cap, width, dtype=dtype)
        y[row[kept], position[kept]] = x[kept]
        return (x, offsets, cap), y.double(), int(kept.sum()) * width
    if op == "from_padded":
        y = x[row, position.clamp(max=cap - 1)] * kept[:, None]
        return (x, offsets, total), y.double(), int(kept.sum()) * width
    if op == "broadcast":
        return (x, offsets, total), x[row].double(), x.numel()
    powers = x.double().exp()
    y = powers / add_rows(powers)[row] if op == "softmax" else add_rows(x)
    return (x, offsets), y, x.numel()


@dataclass
class Traffic:
    """Each is a multiple of the floor: every input read once, and the result written once."""

    #: The sectors that blocks need, each with a cache of its own.
    footprint: float
    #: The sectors that warps ask for.
    sectors: float
    #: Warps' requests, where the floor takes 512 bytes at a time.
    requests: float
    #: The footprint of the busiest block, in bytes.
    busiest: int


def measure(op, width, type, kind, report, *, is_dynamic=False):
    dtype, tolerance = TYPES[type]
    lengths = make_lengths(kind, max(2**17 // width, 2600))
    arguments, expected, num_read = make_case(op, lengths, width, dtype)
    report.write_text("")
    result = compile_op(op, "?" if is_dynamic else width, type)(*arguments)
    margin = tolerance * float(expected.abs().mean())
    torch.testing.assert_close(result.double(), expected, rtol=tolerance, atol=margin)

    launches = [json.loads(line) for line in report.read_text().splitlines()]
    floor = (num_read + result.numel()) * dtype.itemsize + arguments[1].nbytes

    def add(name):
        return sum(launch[way][name] for launch in launches for way in ("loads", "stores"))

    return Traffic(
        SECTOR * sum(launch["footprints"] for launch in launches) / floor,
        SECTOR * add("sectors") / floor,
        512 * add("requests") / floor,
        SECTOR * max(launch["largest_footprint"] for launch in launches),
    )


@pytest.fixture
def report(monkeypatch, tmp_path):
    path = tmp_path / "traffic.jsonl"
    monkeypatch.setenv("JAGGED_SIMULATE_CUDA", "1")
    monkeypatch.setenv("JAGGED_SIM_TRAFFIC", str(path))
    return path


@pytest.mark.parametrize(
    ("op", "declared", "type"),
    [
        pytest.param(*case, marks=() if case in QUICK else pytest.mark.release)
        for case in itertools.product(OPS, WIDTHS, TYPES)
    ],
)
def test_traffic_stays_near_the_floor(op, declared, type, report):
    width = int(declared.removeprefix("?"))
    token_bytes = width * TYPES[type][0].itemsize
    vector_bytes = math.gcd(token_bytes, 16)
    for kind in KINDS:
        traffic = measure(op, width, type, kind, report, is_dynamic="?" in declared)
        # A row that is cut is read twice, and a broadcast entry by each block of its row.
        passes = 1.5 if (op, kind) == ("softmax", "giant") else 1.25 if op == "broadcast" else 1
        # Blocks share the sectors at the edges of odd tokens, and the offsets.
        assert traffic.footprint <= passes * (1.1 if token_bytes % 128 == 0 else 1.9)
        assert traffic.requests <= {16: 8, 8: 12}.get(vector_bytes, 70)
        assert traffic.sectors <= (4 if vector_bytes >= 8 else 30 if kind == "short" else 10)
        assert traffic.busiest <= 512 << 10


@pytest.mark.parametrize(("step", "requests", "sectors"), [(1, 2, 32), (16, 8, 256)])
def test_what_is_counted(step, requests, sectors, report):
    """Reads 256 floats that are `step` apart."""
    source = f"tensor<256x{step}xf32>"
    jagged.compile(
        f"""
        func.func @f(%x: {source}) -> tensor<256xf32> {{
          %y = tensor.extract_slice %x[0, 0] [256, 1] [1, 1] : {source} to tensor<256xf32>
          %z = arith.negf %y : tensor<256xf32>
          return %z : tensor<256xf32>
        }}""",
        "f",
    )(np.ones((256, step), np.float32))
    (launch,) = map(json.loads, report.read_text().splitlines())
    assert launch["stores"] == {"bytes": 1024, "requests": 2, "sectors": 32}
    assert launch["loads"] == {"bytes": 1024, "requests": requests, "sectors": sectors}


def test_a_report_that_cannot_be_written(report):
    report.mkdir()
    with pytest.raises(RuntimeError, match="can't write to JAGGED_SIM_TRAFFIC"):
        compile_op("reduce sum", 1, "bf16")(torch.ones(2, 1).bfloat16(), torch.tensor([0, 2]))
