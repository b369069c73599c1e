"""Times the workloads through `jagged.torch`, beside their floors and their peers.

Writes a table and a chart. FBGEMM and generative-recommenders run where they can be imported.
Our time includes validating offsets and leaves out compilation. A wrong result of ours ends the
run; a peer that fails or is wrong is left out, with a line that says why.
"""

import argparse
import contextlib
import importlib.util
import re
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import floors
import timing
import torch
from contenders import OURS, Unsuited
from workloads import SHAPES, WITH_PEERS


class Line(NamedTuple):
    name: str
    mode: str
    floor: float
    ours: float
    peers: dict[str, float]
    # The longest time that meets the goals.
    limit: float

    @property
    def fastest_peer(self) -> str | None:
        return min(self.peers, key=lambda peer: self.peers[peer], default=None)

    def format(self) -> str:
        def milliseconds(seconds: float | None) -> str:
            if not seconds:
                return ""
            return f"{1e3 * seconds:,.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f}"

        best = self.peers.get(self.fastest_peer or "")
        cells = [
            *(self.name, self.mode, milliseconds(self.ours), f"{self.ours / self.floor:.2f}"),
            *(milliseconds(self.peers.get("fbgemm")), milliseconds(best), self.fastest_peer or ""),
            f"{best / self.ours:.2f}" if best else "",
            "met" if self.ours <= self.limit else "**missed**",
        ]
        return f"| {' | '.join(cells)} |"


HEADER = (
    "| Workload | Mode | Jagged, ms | Over floor | FBGEMM, ms | Fastest peer, ms | Which "
    "| Speed-up | Goal |\n|---|---|--:|--:|--:|--:|---|--:|---|"
)


def prepare_peers(
    trial: timing.Trial, mode: str, wanted: Callable[[str], object]
) -> dict[str, timing.Step]:
    steps = {}
    for peer in filter(wanted, (name for name in trial.contenders if name != OURS)):
        try:
            steps[peer] = trial.prepare(peer, mode)
        except Unsuited:
            pass
        except Exception as failure:
            print(f"  left out {peer}: {failure!r:.120}")
    return steps


def run_workloads(options: argparse.Namespace, rates: floors.Rates) -> Iterator[Line]:
    gpu = options.target == "cuda"
    for workload in WITH_PEERS:
        for shape in workload.shapes.split():
            name = f"{workload.build.__name__}/{shape}"
            modes = [mode for mode in ("fwd", "train") if options.only.search(f"{name} {mode}")]
            if not modes:
                continue
            torch.compiler.reset()
            batch = SHAPES[shape].make_batch(gpu=gpu)
            case = workload.build(batch)
            trial = timing.Trial(workload.build.__name__, batch, case, options.target)
            for mode in modes:
                if not (work := case.train if mode == "train" else case.forward):
                    continue
                steps = {OURS: trial.prepare(OURS, mode)}
                steps |= prepare_peers(trial, mode, options.peers.search)
                peers = timing.measure(steps, options.target)
                floor, ours = rates.get_floor(work, batch), peers.pop(OURS)
                limits = [workload.get_peer_goal(gpu=gpu) * seconds for seconds in peers.values()]
                limit = min([workload.get_floor_goal(mode, gpu=gpu) * floor, *limits])
                yield Line(name, mode, floor, ours, peers, limit)


def draw_chart(lines: list[Line], title: str, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure((8, 1.2 + 0.2 * len(lines)), layout="constrained")
    axes = figure.subplots()
    series: dict[tuple[str, str], Callable[[Line], float | None]] = {
        ("FBGEMM", "x"): lambda line: line.peers.get("fbgemm"),
        ("fastest peer", "s"): lambda line: line.peers.get(line.fastest_peer or ""),
        ("Jagged", "o"): lambda line: line.ours,
    }
    labels = [f"{line.name} {line.mode}" for line in lines]
    for (name, marker), get_time in series.items():
        ratios = [(get_time(line) or float("nan")) / line.floor for line in lines]
        axes.scatter(ratios, range(len(lines)), marker=marker, s=20, label=name, zorder=2)
    axes.axvline(1, color="gray", linewidth=1)
    axes.set_yticks(range(len(lines)), labels, fontsize=8)
    axes.set(xscale="log", xlabel="time over floor (lower is faster)", ylim=(len(lines), -1))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_title(title, fontsize=9)
    axes.grid(alpha=0.3)
    axes.legend()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", type=re.compile, default="", help="a pattern for names like 'softmax/short fwd'"
    )
    parser.add_argument("--peers", type=re.compile, default="", help="a pattern for their names")
    parser.add_argument("--target", choices=["cpu", "cuda"], help="default: the GPU if present")
    parser.add_argument("--output", type=Path, default="build/bench", help="a folder")
    options = parser.parse_args()
    options.target = floors.choose_target(parser, options.target)
    timing.reuse_freed_memory()
    with contextlib.suppress(ImportError):
        importlib.import_module("fbgemm_gpu")

    rates = floors.measure(options.target)
    title = f"{options.target}, PyTorch {torch.__version__}: {rates}"
    print(title, HEADER, sep="\n\n")
    lines = []
    for line in run_workloads(options, rates):
        lines.append(line)
        print(line.format(), flush=True)
    if not lines:
        parser.error(f"nothing matches '{options.only.pattern}'")
    summary = f"{len(lines)} measured, {sum(line.ours > line.limit for line in lines)} missed."
    for label, is_attention in (("without attention", False), ("of attention", True)):
        chosen = [line for line in lines if ("attention" in line.name) == is_attention]
        if speedups := [min(line.peers.values()) / line.ours for line in chosen if line.peers]:
            mean = statistics.geometric_mean(speedups)
            summary += f" Geometric mean of the speed-ups {label}: {mean:.2f}."

    options.output.mkdir(parents=True, exist_ok=True)
    table, chart = (options.output / f"{options.target}.{suffix}" for suffix in ("md", "svg"))
    rows = "\n".join(line.format() for line in lines)
    table.write_text(f"{title}\n\n{HEADER}\n{rows}\n\n{summary}\n", encoding="utf-8")
    print(f"\n{summary}\nWrote {table}")
    if importlib.util.find_spec("matplotlib"):
        draw_chart(lines, title, chart)
        print(f"Wrote {chart}")


if __name__ == "__main__":
    main()
