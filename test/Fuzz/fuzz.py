# RUN: %python %s --programs=120 --failures=%t
"""Checks random programs: see "The fuzzer" in docs/development.md."""

import argparse
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from attention import generate_attention
from checks import Limit, Mismatch, Subject, Targets, Transforms, compare, is_float
from generator import generate
from server import Call, Crash, Refusal, Server, save_inputs

TARGETS = ("cpu", "cuda-sim")
TRANSFORMS = ("jvp", "vjp", "vmap")
ATTENTION_PERIOD = 25


def is_attention(seed):
    return seed % ATTENTION_PERIOD == 0


def call_of(program):
    return Call(program.text, "f", [argument.data for argument in program.arguments])


def check_attention(server, random, call, tally):
    """Most of its kernels are those of the backward pass."""
    wrt = [i for i, x in enumerate(call.inputs) if is_float(x)]
    ir = server.transform(call, f"jagged-vjp{{func=f wrt={','.join(map(str, wrt))}}}")
    (result,) = server.run(call)
    vjp = Call(ir, "f_vjp", [*call.inputs, random.standard_normal(result.shape)])
    targets = Targets(server, random, vjp)
    compare("f_vjp", targets.expected[:1], [result], targets.tolerance)
    # The simulator takes four times as long.
    for target in TARGETS[: 1 + (random.random() < 0.4)]:
        targets.check(target)
        tally[f"attentions on {target}"] += 1


def check_compiled(server, seed, tally):
    random = np.random.default_rng([seed, 2])
    if is_attention(seed):
        return check_attention(server, random, call_of(generate_attention(seed)), tally)
    targets = Targets(server, random, call_of(generate(seed)))
    fuses = targets.check_passes()
    for target in TARGETS:
        fuse = not fuses or random.random() < 0.7
        targets.check(target, fuse=fuse)
        tally[f"on {target}{'' if fuse else ' unfused'}"] += 1


def check_transformed(server, seed, tally):
    random = np.random.default_rng([seed, 3])
    program = (generate_attention if is_attention(seed) else generate)(seed, smooth=True)
    call = call_of(program)
    subject = Subject(call, server.run(call), [argument.mappable for argument in program.arguments])
    transforms = Transforms(server, random, program.stops_gradient)
    for name in random.choice(TRANSFORMS, random.choice((1, 1, 2, 2, 3))):
        # Differences of infinities, such as the logsumexp of nothing, tell nothing.
        if not all(np.isfinite(result).all() for result in subject.results):
            break
        try:
            subject = getattr(transforms, name)(subject)
            tally[str(name)] += 1
        except Limit:
            tally["did not apply"] += 1
    if not transforms.passes:
        return
    if random.random() < 0.25 / len(transforms.passes):
        Targets(server, random, subject.call).check_passes()
    if random.random() < 0.15 / len(transforms.passes):
        source = replace(call, ir=call.ir.replace("f64", random.choice(("f32", "f64"))))
        final = replace(subject.call, ir=server.transform(source, ",".join(transforms.passes)))
        Targets(server, random, final).check(str(random.choice(TARGETS)))
        tally["compiled after transforms"] += 1


def record_failure(server, folder, failure):
    folder.mkdir(parents=True, exist_ok=True)
    save_inputs(server.call, folder)
    (folder / "program.mlir").write_text(server.call.ir)
    (folder / "command").write_text(f"{server.command}\n")
    print(f"{str(failure).strip()}\n  see {folder}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=1000, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument(
        "--failures", type=Path, default=Path("build/fuzz"), help="where to write them"
    )
    parser.add_argument("--attention", action="store_true", help="only the seeds that give it")
    options = parser.parse_args()
    step = ATTENTION_PERIOD if options.attention else 1
    first = options.first + -options.first % step
    seeds = range(first, first + options.programs * step, step)
    tally = Counter(failed=0)
    with tempfile.TemporaryDirectory() as folder, np.errstate(all="ignore"):
        server = Server(Path(folder))
        for seed in seeds:
            for name, check in (("compiled", check_compiled), ("transformed", check_transformed)):
                try:
                    check(server, seed, tally)
                except (Mismatch, Refusal, Crash) as failure:
                    tally["failed"] += 1
                    print(f"seed {seed} failed: ", end="")
                    record_failure(server, options.failures / f"{seed}-{name}", failure)
            if (seed // step + 1) % 100 == 0 or seed == seeds[-1]:
                counts = ", ".join(f"{count} {what}" for what, count in sorted(tally.items()))
                print(f"seeds {seeds[0]} to {seed}: {counts}", flush=True)
                # An MLIR context never frees what it has interned.
                server.stop()
    print("seconds: " + ", ".join(f"{time:.1f} {what}" for what, time in server.seconds.items()))
    return int(tally["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
