"""Running out of memory, `fork` and long runs leave a process usable."""

import contextlib
import ctypes
import gc
import itertools
import multiprocessing
import resource
import sys
import threading
from pathlib import Path

import jagged
import jagged.torch as jt
import numpy as np
import pytest
import torch
from core_programs import ADD, PAD, SOFTMAX
from jagged._program import Program
from jagged.torch._binding import bind_to_tensors
from torch.utils.data import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

# The sums are in the workspace, and the result is tiny.
SCAN = """
func.func @main(%n: index) -> f32 {
  %all = tensor.generate %n {
  ^bb0(%i: index):
    %integer = arith.index_cast %i : index to i64
    %float = arith.sitofp %integer : i64 to f32
    tensor.yield %float : f32
  } : tensor<?xf32>
  %sums = jagged.cumsum inclusive %all : tensor<?xf32> -> tensor<?xf32>
  %two = arith.constant 2 : index
  %sum = tensor.extract %sums[%two] : tensor<?xf32>
  return %sum : f32
}
"""


@jt.map_rows
def center(row):
    return row - row.mean()


def run_in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("simulate", ["0", "1"])
def test_out_of_memory_for_a_result_or_the_workspace(simulate, monkeypatch):
    monkeypatch.setenv("JAGGED_SIMULATE_CUDA", simulate)
    pad, scan = jagged.compile(PAD, "main"), jagged.compile(SCAN, "main")
    x, offsets = np.ones(1, np.float32), np.array([0, 1])
    with pytest.raises(MemoryError, match=f"cannot allocate {2**60} bytes"):
        pad(x, offsets, 2**58)
    with pytest.raises(MemoryError, match=r"cannot allocate \d{19} bytes"):
        scan(2**58)
    assert pad(x, offsets, 2)[0].tolist() == [[1, 0]]
    assert scan(5) == 3


def test_out_of_memory_for_pytorchs_workspace():
    scan = Program(SCAN).load("cpu", bind=bind_to_tensors)
    with pytest.raises(MemoryError, match=r"could not provide \d{19} bytes"):
        scan(2**58)
    assert scan(5)[0] == 3


def test_a_limit_on_memory_also_leaves_no_room_for_threads(monkeypatch):
    monkeypatch.setenv("JAGGED_NUM_THREADS", "8")
    pad = jagged.compile(PAD, "main")
    x, offsets = np.ones(1, np.float32), np.array([0, 1])
    pad(x, offsets, 1)

    def work():
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**23, resource.RLIM_INFINITY))
        with pytest.raises(MemoryError):
            pad(x, offsets, 2**30)
        assert pad(x, offsets, 2**18)[0].sum() == 1

    run_in_child(work)


def collate(lengths):
    x = jt.Jagged.from_lengths(torch.arange(float(sum(lengths))), torch.tensor(lengths))
    return center(x).values().tolist(), jt.map_rows(lambda row: row.cumsum(0))(x).values().tolist()


def test_dataloader_workers_reuse_and_compile_programs():
    center(jt.Jagged(torch.ones(1 << 20), torch.tensor([0, 1 << 20])))
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 120}
    batches = DataLoader([2, 0, 1, 3], batch_size=2, collate_fn=collate, **options)
    assert list(batches) == [([-0.5, 0.5], [0, 1]), ([0, -1, 0, 1], [0, 1, 3, 6])]


@contextlib.contextmanager
def repeating(*works):
    """Has a thread repeat each of `works`."""
    stop = threading.Event()

    def repeat(work):
        while not stop.is_set():
            work()

    threads = [threading.Thread(target=repeat, args=[work], daemon=True) for work in works]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
    for thread in threads:
        thread.join(120)
        assert not thread.is_alive()


def test_fork_while_other_threads_compile_and_run():
    x, numbers = np.ones((1 << 17, 2), np.float32), itertools.count()

    def run(text=ADD):
        assert (jagged.compile(text, "main")(x, x) == 2).all()

    def load():
        Program(f"{ADD}// load {next(numbers)}").load("cpu", bind=bind_to_tensors)

    def parse():
        jagged.compile(f"{ADD}// parse {next(numbers)}", "main")

    run()
    with repeating(run, load, parse):
        for _ in range(3):
            run_in_child(lambda: run(f"{ADD}// child {next(numbers)}"))


def test_a_child_of_fork_is_told_why_it_has_no_gpu():
    add, x = Program(ADD).load("cuda-sim"), np.ones((1, 2), np.float32)

    def work():
        with pytest.raises(RuntimeError, match="a child of fork cannot use a GPU"):
            add(x, x)
        assert jagged.compile(ADD, "main")(x, x).tolist() == [[2, 2]]

    run_in_child(work)
    assert np.from_dlpack(add(x, x)[0]).tolist() == [[2, 2]]


class MallocInfo(ctypes.Structure):
    _fields_ = (("fields", ctypes.c_size_t * 10),)


def measure_memory():
    """The C library's bytes in use, and Python's blocks."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    fields = mallinfo().fields
    mapped, in_heap = fields[4], fields[7]
    return np.array([mapped + in_heap, sys.getallocatedblocks()])


def make_call(kind):
    if kind == "map_rows":

        def train(values, offsets):
            values = torch.from_numpy(values).requires_grad_()
            y = center(jt.Jagged(values, torch.from_numpy(offsets))).values()
            y.backward(y)

        return train
    return Program(SOFTMAX).load(kind)


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        ("cpu", 100_000),
        ("map_rows", 2_000),
        pytest.param("map_rows", 100_000, marks=pytest.mark.release),
        pytest.param("cuda-sim", 5_000, marks=pytest.mark.release),
    ],
)
def test_calls_with_changing_lengths_leak_nothing(kind, count):
    call, values = make_call(kind), np.ones(300, np.float32)

    def repeat(numbers):
        for number in numbers:
            total = 1 + number % 293
            offsets = np.array([0] * (1 + number % 7) + [number % 101 % total, total])
            if number % 50:
                call(values[:total], offsets)
                continue
            with contextlib.suppress(jagged.CheckError):
                call(values[:total], -offsets)

    repeat(range(300))
    before = measure_memory()
    repeat(range(300, 300 + count))
    # Python's own bounded caches are still filling.
    assert (measure_memory() - before < [20_000, 500]).all()
