"""Runs passes and functions in a `jagged-fuzz-server`, found on PATH."""

import json
import select
import subprocess
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np

# Far longer than any request takes on a busy machine.
HANG_SECONDS = 600


class Refusal(Exception):
    """The compiler gave an error."""


class Crash(Exception):
    pass


@dataclass
class Call:
    ir: str
    entry: str
    inputs: list[np.ndarray]


class Server:
    def __init__(self, folder):
        self.folder = folder
        self.process = None
        self.seconds = Counter()
        # The latest call, and the command that does what the latest request did.
        self.call, self.command = None, ""

    def stop(self):
        if self.process:
            with self.process:
                self.process.kill()
            self.process = None

    def request(self, kind, **fields):
        self.process = self.process or subprocess.Popen(
            ["jagged-fuzz-server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        start = time.monotonic()
        print(json.dumps(fields), file=self.process.stdin, flush=True)
        ready, _, _ = select.select([self.process.stdout], [], [], HANG_SECONDS)
        line = self.process.stdout.readline() if ready else ""
        self.seconds[kind] += time.monotonic() - start
        if not line:
            self.stop()
            raise Crash("the compiler crashed" if ready else "the compiler hangs")
        answer = json.loads(line)
        if "error" in answer:
            raise Refusal(answer["error"])
        return answer

    def transform(self, call, passes):
        self.call = call
        self.command = f"jagged-opt program.mlir --pass-pipeline='builtin.module({passes})'"
        return self.request("passes", ir=call.ir, passes=passes)["ir"]

    def run(self, call, target="interp", fuse=True, optimize=False, chip="sm_80", vector_bits=0):
        self.call = call
        paths = save_inputs(call, self.folder)
        self.command = " ".join(
            [
                f"jagged-run program.mlir --entry={call.entry} --target={target} --check-memory",
                f"--fuse={fuse} --optimize={optimize} --chip={chip}".lower(),
                f"--vector-bits={vector_bits}",
                *(f"--input={path.name}" for path in paths),
            ]
        )
        answer = self.request(
            target,
            ir=call.ir,
            entry=call.entry,
            target=target,
            chip=chip,
            fuse=fuse,
            optimize=optimize,
            vector_bits=vector_bits,
            inputs=[*map(str, paths)],
            outputs=str(self.folder / "output"),
        )
        return [np.load(path) for path in answer["outputs"]]


def save_inputs(call, folder):
    paths = [folder / f"input{number}.npy" for number in range(len(call.inputs))]
    for path, array in zip(paths, call.inputs, strict=True):
        np.save(path, array)
    return paths
