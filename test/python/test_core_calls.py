"""Calls of a program on PyTorch's tensors: memory, threads and streams."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jagged
import numpy as np
import pytest
import torch
from core_programs import ADD, PAD, SOFTMAX
from jagged._program import Program, compilations
from jagged.torch._binding import bind_to_tensors


def load(text, device="cpu"):
    return Program(text).load(device, bind=bind_to_tensors)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def add_large_tensors():
    # NumPy's code, as PyTorch's own would hang in a child of `fork`.
    x = np.arange(1 << 21, dtype=np.float32).reshape(-1, 2)
    (result,) = load(ADD)(torch.from_numpy(x), torch.from_numpy(x))
    assert np.array_equal(result.numpy(), 2 * x)


@pytest.mark.parametrize("device", ["cpu", "cuda-sim"])
def test_any_strides_give_ordinary_tensors(device):
    values = torch.tensor([[0.0, 9], [0, 9], [5, 9]], requires_grad=True)[:, 0]
    (result,) = load(SOFTMAX, device)(values, torch.tensor([0, 2, 2, 3]))
    assert result.tolist() == [0.5, 0.5, 1]
    assert not result.requires_grad and result._base is None
    assert result.resize_(100).shape == (100,)
    assert load(SOFTMAX, device)(torch.empty(0), torch.tensor([0]))[0].shape == (0,)
    with pytest.raises(jagged.CheckError, match=r"model\.py:7"):
        load(SOFTMAX, device)(values, torch.tensor([0, 3, 2]))


def test_a_scalar_may_be_a_tensor():
    padded, _ = load(PAD)(torch.ones(1), torch.tensor([0, 1]), torch.tensor(2))
    assert padded.tolist() == [[1, 0]]


def test_arguments_that_are_no_real_tensors():
    x = torch.ones(1, 2)
    with pytest.raises(TypeError, match="argument 1 of @main to be a tensor, but got list"):
        load(ADD)(x, [[1, 1]])
    with pytest.raises(TypeError, match="argument 1 of @main to be a strided tensor with data"):
        load(ADD)(x, x.to("meta"))


def test_running_out_of_memory_is_pytorchs_error():
    with pytest.raises(RuntimeError, match="allocate"):
        load(PAD)(torch.ones(1), torch.tensor([0, 1]), 2**58)


def test_kernels_run_on_pytorchs_threads(threads):
    def thread_ids():
        return {task.name for task in Path("/proc/self/task").iterdir()}

    def new_threads(work):
        """Each calling thread has an OpenMP team of its own."""
        before = thread_ids()
        work()
        return len(thread_ids() - before)

    def work():
        threads(1)
        alone = new_threads(add_large_tensors)
        threads(3)
        return alone, new_threads(add_large_tensors), new_threads(torch.ones(1 << 20).sum)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() == (0, 2, 0)


def test_concurrent_first_calls_compile_once():
    text = ADD + "// for threads"
    before = compilations()

    def work(value):
        x = torch.full((value, 2), float(value))
        return all(torch.equal(load(text)(x, x)[0], 2 * x) for _ in range(50))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))
    assert compilations() == before + 1


def compile_and_call_in_child():
    add_large_tensors()
    assert load(ADD + "// for a child")(*torch.ones(2, 1, 2))[0].tolist() == [[2, 2]]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_of_fork_compiles_and_calls(threads):
    threads(2)
    add_large_tensors()
    child = multiprocessing.get_context("fork").Process(target=compile_and_call_in_child)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_calls_are_captured_from_the_current_stream():
    softmax = load(SOFTMAX, "cuda:0")
    values, offsets = torch.zeros(3, device="cuda"), torch.tensor([0, 2, 2, 3], device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        (result,) = softmax(values, offsets)
    offsets.copy_(torch.tensor([0, 1, 3, 3]))
    graph.replay()
    assert result.tolist() == [1, 0.5, 0.5]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu():
    with pytest.raises(RuntimeError, match=r"CUDA driver|GPU"):
        load(ADD, "cuda:0")
