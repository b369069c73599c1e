"""Times first calls, calls from the disk cache and warm calls of `jagged.torch` on tiny inputs."""

import gc
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable

# The name of a case, and whether it runs the backward too.
CASES = {"jagged_to_padded_dense": False, "pool": True}


def measure(case: str) -> tuple[float, float]:
    """The seconds of the first call in this process, and of a warm one without gradients."""
    import jagged.torch as jt
    import torch

    @jt.map_rows
    def pool(history: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        return (history @ query).softmax(0).T @ history

    values, offsets = torch.randn(5, 16, requires_grad=CASES[case]), torch.tensor([0, 2, 2, 5])
    x, queries = jt.Jagged(values, offsets), torch.randn(3, 16, 4, requires_grad=CASES[case])
    calls: dict[str, Callable[[], torch.Tensor]] = {
        "jagged_to_padded_dense": lambda: jt.ops.jagged_to_padded_dense(values, [offsets], [4]),
        "pool": lambda: pool(x, queries),
    }
    call = calls[case]

    # Importing PyTorch leaves a full collection due, which would take 0.2 s of the call.
    gc.collect()
    start = time.perf_counter()
    result = call()
    if CASES[case]:
        result.sum().backward()
    first = time.perf_counter() - start
    with torch.no_grad():
        return first, min(timeit.repeat(call, number=200, repeat=25)) / 200


def main() -> None:
    print("| Call | First | First, from the disk cache | Warm, no gradients |\n|---|---|---|---|")
    for case, backward in CASES.items():
        with tempfile.TemporaryDirectory() as cache:
            command, env = (
                [sys.executable, __file__, case],
                os.environ | {"JAGGED_CACHE_DIR": cache},
            )
            (cold, _), (cached, warm) = (
                json.loads(subprocess.check_output(command, env=env)) for _ in range(2)
            )
        name = f"`{case}`" + (", first calls with backward" if backward else "")
        print(f"| {name} | {cold:.2f} s | {cached * 1e3:.0f} ms | {warm * 1e6:.1f} us |")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(sys.argv[1])))
    else:
        main()
