"""Looks for cliffs: times each op over widths, types and length distributions.

Every case has about as many values as `uniform` at width 128, and is compared with that case of
its type for each byte or flop, that is, by time over floor.
"""

import argparse
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import floors
import numpy as np
import timing
import workloads
from contenders import OURS
from workloads import SHAPES, Array, Batch, Case, spread_lengths

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import movielens

GOAL = 2
WIDTHS = (1, 3, 64, 100, 1024)
OPS = (
    workloads.from_padded,
    workloads.softmax,
    workloads.row_sum,
    workloads.index_select,
    workloads.dense_bmm,
    workloads.jagged_bmm,
)


def make_variants(tuned: Batch) -> Iterator[tuple[str, Array, int]]:
    """The name, lengths and width of each."""
    for width in WIDTHS:
        yield f"width {width}", spread_lengths(tuned.rows * tuned.width // width, 512), width
    yield "one giant row", np.array([tuned.total]), tuned.width
    sparse = np.zeros((tuned.rows, 10), np.int64)
    sparse[:, 0] = tuned.lengths
    yield "mostly empty", sparse.ravel(), tuned.width
    real = np.diff(movielens.load_histories().offsets)
    yield "MovieLens", np.resize(real, int(tuned.total / real.mean())), tuned.width


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=re.compile, default="", help="a pattern like 'softmax f32'")
    parser.add_argument("--target", choices=["cpu", "cuda"], help="default: the GPU if present")
    options = parser.parse_args()
    target = floors.choose_target(parser, options.target)
    timing.reuse_freed_memory()
    rates = floors.measure(target)
    tuned = SHAPES["uniform"].make_batch(gpu=target == "cuda")
    variants = list(make_variants(tuned))

    def prepare(
        build: Callable[[Batch], Case], lengths: Array, width: int, type: str
    ) -> tuple[timing.Step, float]:
        """A checked call, and its floor."""
        batch = Batch(lengths, int(lengths.max()), type, width)
        case = build(batch)
        # At small widths the offsets are much of the traffic.
        offsets = batch.offsets.nbytes // batch.element_bytes
        work = case.forward._replace(elements=case.forward.elements + offsets)
        trial = timing.Trial(build.__name__, batch, case, target)
        return trial.prepare(OURS, "fwd"), rates.get_floor(work, batch)

    def get_ratios(build: Callable[[Batch], Case], type: str) -> list[float]:
        """The time over floor of the tuned case, and then of each variant."""
        cases = [("tuned", tuned.lengths, tuned.width), *variants]
        calls = {name: prepare(build, lengths, width, type) for name, lengths, width in cases}
        times = timing.measure({name: step for name, (step, _) in calls.items()}, target)
        return [times[name] / floor for name, (_, floor) in calls.items()]

    print(f"{target}: {rates}\n")
    print(f"| Op | Type | Tuned, over floor | {' | '.join(name for name, _, _ in variants)} |")
    print("|---|---|" + "--:|" * (len(variants) + 1))
    for build in OPS:
        for type in timing.DTYPES:
            if options.only.search(f"{build.__name__} {type}"):
                base, *ratios = get_ratios(build, type)
                costs = [ratio / base for ratio in ratios]
                cells = [f"{cost:.2f}" if cost <= GOAL else f"**{cost:.2f}**" for cost in costs]
                print(
                    f"| {build.__name__} | {type} | {base:.2f} | {' | '.join(cells)} |", flush=True
                )


if __name__ == "__main__":
    main()
