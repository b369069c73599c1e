"""Addresses past 2^31, though every dimension is small. `make test-large` runs these, in 9 GB."""

import jagged
import pytest
import torch

pytestmark = pytest.mark.large

ROWS, SIZE = 2049, 1024
IR = """
!wide = tensor<?x1024xbf16>
!narrow = tensor<?x16xbf16>
!o = tensor<?xi32>
func.func @pad(%x: tensor<?x1024xf16>, %o: !o, %n: index) -> tensor<?x?x1024xf16> {
  %rows = jagged.partition %x by %o : tensor<?x1024xf16>, !o
  %y = jagged.to_padded %x over %rows cap %n : tensor<?x1024xf16> -> tensor<?x?x1024xf16>
  return %y : tensor<?x?x1024xf16>
}
func.func @permute(%x: !wide, %lengths: tensor<?x1xi32>, %keys: !o) -> !wide {
  %l, %y = jagged.permute %x by %lengths at %keys
      : (!wide), tensor<?x1xi32>, !o -> tensor<?x1xi32>, (!wide)
  return %y : !wide
}
func.func @sum(%x: !wide, %o: !o) -> !wide {
  %rows = jagged.partition %x by %o : !wide, !o
  %y = jagged.reduce sum %x over %rows : !wide -> !wide
  return %y : !wide
}
func.func @widen(%x: !narrow, %o: !o, %w: tensor<?x16x1024xbf16>) -> !wide {
  %rows = jagged.partition %x by %o : !narrow, !o
  %y = jagged.dense_bmm %x, %w over %rows : !narrow, tensor<?x16x1024xbf16> -> !wide
  return %y : !wide
}
func.func @contract(%x: !wide, %o: !o, %y: !narrow) -> tensor<?x1024x16xbf16> {
  %rows = jagged.partition %x by %o : !wide, !o
  %z = jagged.jagged_bmm %x, %y over %rows : !wide, !narrow -> tensor<?x1024x16xbf16>
  return %z : tensor<?x1024x16xbf16>
}
"""


@pytest.fixture(autouse=True)
def _optimize(monkeypatch):
    monkeypatch.setenv("JAGGED_OPTIMIZE", "1")


@pytest.fixture
def marks(device):
    """The value that fills each row."""
    return torch.arange(ROWS, device=device) % 100 + 1


def fill(marks, *shape, dtype=torch.bfloat16):
    return marks.to(dtype)[:, None, None].expand(-1, *shape).contiguous()


def offsets(length, device):
    return torch.arange(ROWS + 1, dtype=torch.int32, device=device) * length


def assert_filled(result, marks):
    """Compares bits, a row at a time, which needs no second tensor of this size."""
    expected = marks.to(result.dtype).view(torch.int16).tolist()
    rows = result.reshape(ROWS, -1).view(torch.int16)
    assert [[int(bound) for bound in row.aminmax()] for row in rows] == [[e, e] for e in expected]


def test_padding(marks, device):
    x = fill(marks, 1, SIZE, dtype=torch.float16)[:, 0]
    padded = jagged.compile(IR, "pad")(x, offsets(1, device), SIZE)
    assert padded.numel() > 2**31 and padded[2048, 0].tolist() == [49] * SIZE
    assert_filled(padded[:, 0], marks)
    assert_filled(padded[:, 1:], 0 * marks)


def test_permute(marks, device):
    x = fill(marks, SIZE, SIZE).flatten(0, 1)
    lengths = torch.full((ROWS, 1), SIZE, dtype=torch.int32, device=device)
    keys = offsets(1, device)[:-1].flip(0)
    assert_filled(jagged.compile(IR, "permute")(x, lengths, keys), marks.flip(0))


def test_reduction_and_a_product_that_reads_far(marks, device):
    x, bounds = fill(marks, SIZE, SIZE).flatten(0, 1), offsets(SIZE, device)
    assert_filled(jagged.compile(IR, "sum")(x, bounds), SIZE * marks)
    assert_filled(jagged.compile(IR, "contract")(x, bounds, x.new_ones(len(x), 16)), SIZE * marks)


def test_a_product_that_writes_far(marks, device):
    w = fill(marks, 16, SIZE)
    y = jagged.compile(IR, "widen")(w.new_ones(ROWS * SIZE, 16), offsets(SIZE, device), w)
    assert_filled(y, 16 * marks)


@pytest.mark.parametrize("chip", ["sm_80", "sm_90a"])
def test_the_simulator_reads_far(chip, monkeypatch):
    """It is too slow for so many values, so all but two rows are slack."""
    monkeypatch.setenv("JAGGED_SIMULATE_CUDA", "1")
    monkeypatch.setenv("JAGGED_CUDA_CHIP", chip)
    start = 2**31 // SIZE
    x = torch.empty(start + 5, SIZE, dtype=torch.bfloat16)
    x[start:] = torch.arange(1, 6)[:, None]
    bounds = torch.tensor([0, 2, 5], dtype=torch.int32) + start
    for entry, others in [("sum", []), ("contract", [x.new_ones(len(x), 16)])]:
        result = jagged.compile(IR, entry)(x, bounds, *others)
        assert [row.unique().tolist() for row in result] == [[3], [12]]
