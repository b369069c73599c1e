"""Times the contenders of a workload on PyTorch tensors, once their results are right."""

import ctypes
import time
from collections.abc import Callable, Sequence
from typing import Any

import contenders
import report
import torch
from torch import Tensor
from workloads import Array, Batch, Case

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}

Step = Callable[[], object]


def reuse_freed_memory() -> None:
    """Else glibc maps each large result afresh, and page faults take ten times a copy's time."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(mmap_max, 0)
    libc.mallopt(trim_threshold, -1)


def time_cpu(steps: dict[str, Step]) -> dict[str, float]:
    """The best of up to 15 calls, as noise only ever adds. Taking turns spreads it evenly."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for calls in (5, 10, 15):
        for name, step in steps.items():
            while len(times[name]) < calls and sum(times[name]) < 2 * calls / 15:
                start = time.perf_counter()
                step()
                times[name].append(time.perf_counter() - start)
    return {name: min(seconds) for name, seconds in times.items()}


def time_gpu(step: Step) -> float:
    """The sum of one call's kernels and copies, averaged over ten calls."""
    step()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
        for _ in range(10):
            step()
        torch.cuda.synchronize()
    events: Any = trace.events()
    microseconds: float = sum(e.device_time for e in events if e.device_type.name == "CUDA")
    return microseconds / 10 / 1e6


def measure(steps: dict[str, Step], device: str) -> dict[str, float]:
    if device == "cuda":
        return {name: time_gpu(step) for name, step in steps.items()}
    return time_cpu(steps)


class Trial:
    """One case on one device."""

    def __init__(self, name: str, batch: Batch, case: Case, device: str) -> None:
        self.name, self.batch, self.case, self.device = name, batch, case, device
        arguments = [a if isinstance(a, int) else self.to_tensor(a) for a in case.arguments]
        self.inputs = [a for a in arguments if isinstance(a, Tensor) and a.is_floating_point()]
        self.contenders: contenders.Contenders = getattr(contenders, name)(*arguments)
        self.result = next(result for result in case.results if result.dtype.kind == "f")
        self.training: tuple[Tensor, list[Array]] | None = None

    def to_tensor(self, array: Array) -> Tensor:
        is_value = array.dtype.kind == "f" and not self.case.keeps_f32
        return torch.from_numpy(array).to(
            self.device, DTYPES[self.batch.type] if is_value else None
        )

    def prepare_training(self) -> tuple[Tensor, list[Array]]:
        if not self.training:
            assert self.case.gradients
            cotangent = self.batch.random(*self.result.shape)
            self.training = self.to_tensor(cotangent), self.case.gradients(cotangent)
        return self.training

    def prepare(self, contender: str, mode: str) -> Step:
        """A call that has been made once, and gave the right result."""
        function = self.contenders[contender]
        cotangent, expected = self.prepare_training() if mode == "train" else (None, [self.result])
        inputs = [x.detach().requires_grad_(mode == "train") for x in self.inputs]

        def step() -> Sequence[Tensor]:
            result = function(*inputs)
            return torch.autograd.grad(result, inputs, cotangent) if mode == "train" else [result]

        # Peers may sum in the values' own type.
        tolerance = report.TOLERANCES[self.batch.type] if contender == contenders.OURS else 0.05
        for number, (actual, wanted) in enumerate(zip(step(), expected, strict=True)):
            label = f"gradient {number}" if mode == "train" else "the result"
            report.check(f"{label} of {self.name}", actual.float().cpu().numpy(), wanted, tolerance)
        return step
