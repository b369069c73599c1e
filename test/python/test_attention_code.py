"""The GPU's code for attention that comes from PyTorch: its instructions and its registers."""

import re
import shutil
import subprocess

import pytest
import torch
import torch.nn.functional as F
from attention_cases import (
    CAUSAL,
    VARIANTS,
    PerRow,
    Rows,
    heads,
    hstu,
    make_arguments,
    pool,
)
from jagged.torch._plan import find_plan

pytestmark = pytest.mark.skipif(not shutil.which("jagged-run"), reason="needs the tools")


def emit_ptx(body, specs, chip):
    """For the whole vjp."""
    arguments, in_dims = make_arguments(specs, torch.bfloat16)
    program = find_plan(body, tuple(arguments), {}, in_dims, False)[0].program
    wrt = tuple(i for i, x in enumerate(program.arguments) if x.is_float and x.shape is not None)
    step = program.vjp(wrt)
    options = [f"--entry={step.entry}", "--emit=ptx", f"--chip={chip}"]
    return subprocess.check_output(["jagged-run", "-", *options], input=step.text, text=True)


def test_silu_takes_one_special_function():
    ptx = emit_ptx(hstu, heads(16, 1), "sm_80")
    assert "tanh.approx" in ptx
    assert "ex2" not in ptx


def dropped(q, k, v):
    return F.dropout((q @ k.T / 6).softmax(-1), 0.25) @ v


BENCHMARK = {
    "attention": (CAUSAL, heads(128, 8)),
    "hstu_attention": (hstu, heads(128, 4)),
    "attention_pool": (pool, [Rows((128,)), PerRow((128, 32))]),
}
BODIES = {name: variant[:2] for name, variant in VARIANTS.items()} | BENCHMARK
BODIES |= {f"head_{size}": (CAUSAL, heads(size)) for size in (64, 96, 192)}
BODIES["dropout"] = (dropped, [Rows((128,))] * 3)


@pytest.mark.release
@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
@pytest.mark.parametrize(
    ("name", "chip"),
    [(name, chip) for name in BODIES for chip in ("sm_80", "sm_90a")]
    + [(name, chip) for name in BENCHMARK for chip in ("sm_100", "sm_120")],
)
def test_no_spill_and_no_serialised_wgmma(name, chip, tmp_path):
    (tmp_path / "step.ptx").write_text(ptx := emit_ptx(*BODIES[name], chip))
    kernels = ",".join(re.findall(r"\.entry (\w+_attention\w*)", ptx))
    command = ["ptxas", "-v", f"--gpu-name={chip}", f"--entry={kernels}", "step.ptx"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not re.findall(r"(?m)^.*(?:\b[1-9]\d* bytes spill|\(C75\d\d\)).*", report.stderr)
